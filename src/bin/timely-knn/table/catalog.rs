//! Which names a condition may use on an input.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use timely_knn::dynamic::expression::Mention;
use timely_knn::dynamic::meaning::path_pattern;

use super::cells::{Table, is_within};
use super::header::{Header, normal};
use crate::fault::quoted;

/// The names that an input is known to have. It outlives the header, to judge each query's own condition.
///
/// The default is that of a format without columns.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Catalog {
    /// The column of each name. `None` if two have it.
    columns: HashMap<String, Option<usize>>,
    /// The [`path_pattern`] of each path into a nested cell.
    paths: HashSet<String>,
    /// Later records may bring names that the first ones lack.
    open: bool,
    /// The header, for messages.
    listing: String,
    /// Columns that records do not keep, and the names among them or within them that they keep all the same.
    left_out: Vec<String>,
    kept_anyway: HashSet<String>,
}

/// What a name refers to.
pub enum Lookup {
    Column(usize),
    /// A path into a nested cell.
    Field,
    /// The record's id, in an input that has no column called so.
    Id,
    /// Not so far, but a later record may have it.
    Unseen,
}

impl Catalog {
    /// The fields of the cell called `bulk` are not looked at, and no fields at all unless it `has_paths`.
    pub fn new(table: &impl Table, bulk: Option<&str>, has_paths: bool) -> Self {
        let (header, mut paths) = (Header::new(table.names()), HashSet::default());
        if has_paths {
            table.for_each_path(bulk, &mut |path| paths.extend([path_pattern(&normal(path))]));
        }
        let columns = header.normal.iter().enumerate().map(|(column, name)| (name.clone(), header.only(column).ok()));
        Self {
            columns: columns.collect(),
            paths,
            open: !table.has_shown_all_names(),
            listing: header.to_string(),
            ..Self::default()
        }
    }

    /// For an input with no records, in which no name is wrong.
    pub fn of_nothing() -> Self {
        Self { open: true, ..Self::default() }
    }

    /// Makes it an error to name these columns, which are in normal form, but for the names in `except`.
    pub fn without(self, left_out: Vec<String>, except: &[Mention]) -> Self {
        Self { left_out, kept_anyway: except.iter().map(|mention| normal(&mention.name)).collect(), ..self }
    }

    /// `user` is what names the column, for a message.
    pub fn find(&self, name: &str, user: &str) -> Result<Lookup, String> {
        let wanted = normal(name);
        if self.left_out.iter().any(|column| overlap(&wanted, column)) && !self.kept_anyway.contains(&wanted) {
            let name = quoted(name);
            return Err(format!("{name} is part of the position, and is kept for {user} only if --where names it too"));
        }
        match self.columns.get(&wanted) {
            Some(Some(column)) => Ok(Lookup::Column(*column)),
            Some(None) => Err(format!("two columns are called {}: rename one for {user}", quoted(name))),
            None if wanted == "id" => Ok(Lookup::Id),
            None if self.paths.contains(&path_pattern(&wanted)) => Ok(Lookup::Field),
            None if self.open => Ok(Lookup::Unseen),
            None => Err(self.lacks(name, user)),
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.columns.keys().chain(&self.paths).map(String::as_str).collect()
    }

    pub fn lacks(&self, name: &str, user: &str) -> String {
        match &*self.listing {
            "" => format!("no column {} for {user}: their format has no columns", quoted(name)),
            listing => format!("no column {} for {user}, among the columns {listing}", quoted(name)),
        }
    }
}

/// Whether one of the two is the other, or a field within it.
pub fn overlap(name: &str, other: &str) -> bool {
    is_within(name, other) || is_within(other, name)
}

//! Looks columns up by their names.

use anyhow::{Result, anyhow, bail};
use foldhash::HashMap;

use crate::fault::quoted;
use crate::limits;

/// Names are compared in this form.
pub fn normal(name: &str) -> String {
    name.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_lowercase()
}

/// Spells out the ranges among column numbers.
pub fn expand_number_ranges(names: &[String]) -> Vec<String> {
    let range = |name: &str| {
        let (first, last) = name.trim().split_once('-')?;
        let (first, last) = (first.parse::<usize>().ok()?, last.parse::<usize>().ok()?);
        (first <= last && last <= limits::COLUMNS).then(|| (first..=last).map(|number| number.to_string()).collect())
    };
    names.iter().flat_map(|name| range(name).unwrap_or_else(|| vec![name.clone()])).collect()
}

pub struct Header<'a> {
    pub names: &'a [String],
    pub normal: Vec<String>,
    /// The first column of each name, and whether there is a second.
    columns: HashMap<String, (usize, bool)>,
}

impl<'a> Header<'a> {
    pub fn new(names: &'a [String]) -> Self {
        let (normal, mut columns): (Vec<_>, _) = (names.iter().map(|name| normal(name)).collect(), HashMap::default());
        for (column, name) in normal.iter().enumerate() {
            let (first, repeated) = columns.entry(name.clone()).or_insert((column, false));
            *repeated = *first != column;
        }
        Self { names, normal, columns }
    }

    /// The column with the first of these names that is there.
    pub fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|&name| self.columns.get(name)).map(|&(first, _)| first)
    }

    pub fn only(&self, column: usize) -> Result<usize> {
        if self.columns[&self.normal[column]].1 {
            bail!("two columns are called {}: rename one", quoted(&self.names[column]));
        }
        Ok(column)
    }

    pub fn usual(&self, names: &[&str]) -> Result<Option<usize>> {
        self.find(names).map(|column| self.only(column)).transpose()
    }

    pub fn named(&self, name: &str, flag: &str) -> Result<usize> {
        self.usual(&[&normal(name)])?.ok_or_else(|| self.lacks(name, flag))
    }

    /// The column of this name, or else those that it lists between commas.
    pub fn listed(&self, list: &str, flag: &str) -> Result<Vec<usize>> {
        match self.usual(&[&normal(list)])? {
            Some(column) => Ok(vec![column]),
            None => list.split(',').map(|name| self.named(name, flag)).collect(),
        }
    }

    /// The columns of a range such as `f0-f11` or `sepal_length-petal_width`.
    pub fn range(&self, range: &str) -> Option<Vec<usize>> {
        range.match_indices('-').find_map(|(at, _)| {
            let (first, last) = (normal(&range[..at]), normal(&range[at + 1..]));
            let between = self.find(&[&first])?..=self.find(&[&last])?;
            // Counting comes first, since sorted names put f10 between f1 and f2.
            self.counted(&first, &last).or_else(|| (!between.is_empty()).then(|| between.collect()))
        })
    }

    fn counted(&self, first: &str, last: &str) -> Option<Vec<usize>> {
        let stem = first.trim_end_matches(|c: char| c.is_ascii_digit());
        let [from, to] = [first, last].map(|name| name.strip_prefix(stem)?.parse::<usize>().ok());
        let (numbers, width) = (from?..=to?, first.len() - stem.len());
        (!numbers.is_empty())
            .then(|| numbers.map(|number| self.find(&[&format!("{stem}{number:0width$}")])).collect())?
    }

    pub fn quote(&self, columns: &[usize]) -> String {
        match columns {
            [first, _, _, _, .., last] => {
                format!("{} to {} ({} columns)", self.quote(&[*first]), self.quote(&[*last]), columns.len())
            }
            _ => columns.iter().map(|&column| quoted(&self.names[column])).collect::<Vec<_>>().join(" and "),
        }
    }

    pub fn lacks(&self, name: &str, flag: &str) -> anyhow::Error {
        anyhow!("no column {name:?} for {flag}, among the columns {self}")
    }
}

impl std::fmt::Display for Header<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 120;
        let names: Vec<_> = self.names.iter().take(SHOWN).map(quoted).collect();
        write!(f, "{}{}", names.join(", "), if self.names.len() > SHOWN { ", ..." } else { "" })
    }
}

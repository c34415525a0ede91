//! What the user has said about one input's columns.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use foldhash::HashSet;
use timely_knn::dynamic::expression::{ColumnKey, Expression, Mention, Owner};
use timely_knn::dynamic::{Compares, Metric};

use super::catalog::Catalog;
use super::findings::Findings;
use super::header::normal;
use super::numbers::DecimalMark;
use super::velocities::VelocityChoice;
use crate::clock::StampFormat;

#[derive(Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Side {
    #[default]
    Points,
    Queries,
}

#[derive(Clone, Default)]
pub struct ColumnChoice {
    pub side: Side,
    pub no_header: bool,
    pub id: Option<String>,
    /// One name, or two with a comma between them.
    pub time: Option<String>,
    pub op: Option<String>,
    pub k: Option<String>,
    pub radius: Option<String>,
    pub follow: Option<String>,
    /// A query's `exit_margin` and `dwell` are its own rules, and no mere attributes.
    pub reads_rules: bool,
    pub velocity: VelocityChoice,
    pub coords: Vec<String>,
    /// For the queries, the points' `coords`.
    pub inherited_coords: Vec<String>,
    /// Each entry is a column's name, or a list of names.
    pub group: Vec<String>,
    pub keep: Vec<String>,
    pub metric: Option<Metric>,
    /// The wall clock stamps the records.
    pub ignore_time: bool,
    /// The table is the body of one request among many. So it may lack attributes, times, and even a position if it
    /// has only deletes.
    pub is_fragment: bool,
    /// The reader will be given pieces from the middle of the file.
    pub reads_pieces: bool,
    /// Whether the output will need attributes and the text of long ids.
    pub labelled: bool,
    pub decimal: Option<DecimalMark>,
    pub stamps: StampFormat,
    pub conditions: ConditionChoice,
    /// These are queries that are all read before any takes effect, unless they have times.
    pub is_list: bool,
    pub findings: Arc<Findings>,
}

/// What the conditions need of one input.
#[derive(Clone, Default)]
pub struct ConditionChoice {
    /// The columns that `--where` names.
    pub names: Vec<Mention>,
    /// The points' columns that are summed up or watched, each with its flag.
    pub values: Vec<(String, &'static str)>,
    /// The one among the `values` that has to hold numbers.
    pub number: Option<String>,
    pub skip: Vec<Expression>,
    /// The points' columns that the queries' own conditions name, if all are known before the first point is read.
    pub own_names: Arc<OnceLock<HashSet<ColumnKey>>>,
    /// The column with each query's own condition.
    pub own: Option<String>,
    /// These are points, and queries have conditions of their own.
    pub keeps_all: bool,
    /// For the queries, what their own conditions may name among the points.
    pub of_points: Option<Arc<Catalog>>,
}

impl ConditionChoice {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.values.is_empty() && self.skip.is_empty() && self.own.is_none() && !self.keeps_all
    }

    /// Whether a record that has this condition of its own, if any, needs its id among its attributes.
    pub fn reads_id(&self, own: Option<&Expression>) -> bool {
        let of_query = own.iter().flat_map(|own| own.mentions()).filter(|mention| mention.owner == Owner::Query);
        self.keeps_all
            || self.names.iter().chain(of_query).any(|mention| mention.name.trim().eq_ignore_ascii_case("id"))
    }
}

impl ColumnChoice {
    /// What the metric compares, if one was named.
    pub fn compares(&self) -> Option<Compares> {
        self.metric.map(Metric::compares)
    }

    /// The flag for this input, to name in a message.
    pub fn flag(&self, name: &str) -> String {
        format!("--{}{name}", if self.side == Side::Queries { "query-" } else { "" })
    }

    /// All that may be a column's name. A nested format makes columns of the paths among them.
    pub fn mentioned(&self) -> Vec<&str> {
        let lists = self.time.iter().chain(&self.group).flat_map(|list| list.split(','));
        let singles = [&self.id, &self.op, &self.k, &self.radius, &self.follow].into_iter().flatten();
        let names = singles.chain(&self.coords).chain(&self.inherited_coords).chain(&self.keep);
        let values = self.conditions.values.iter().map(|(name, _)| name);
        names.chain(&self.velocity.columns).chain(values).map(String::as_str).chain(lists).collect()
    }

    /// For the formats that have no columns.
    pub fn refuse_columns(&self) -> Result<()> {
        let given = [
            ("id", self.id.is_some()),
            ("time", self.time.is_some()),
            ("k", self.k.is_some()),
            ("radius", self.radius.is_some()),
            ("follow", self.follow.is_some()),
            ("op", self.op.is_some() && self.side == Side::Points),
            ("group", !self.group.is_empty()),
            ("coords", !self.coords.is_empty()),
            ("keep", !self.keep.is_empty()),
        ];
        for (flag, given) in given {
            ensure!(!given, "this format has no columns for {} to name: see --input-format", self.flag(flag));
        }
        let ConditionChoice { names, skip, own, values, .. } = &self.conditions;
        let named = names.iter().any(|mention| normal(&mention.name) != "id");
        let moves = (self.velocity.flag(0), !self.velocity.columns.is_empty());
        let others = [("--where", named), ("--skip", !skip.is_empty()), ("--query-where", own.is_some()), moves];
        for (flag, given) in others.into_iter().chain(values.iter().map(|&(_, flag)| (flag, true))) {
            ensure!(!given, "this format has no columns for {flag} to name: see --input-format");
        }
        Ok(())
    }
}

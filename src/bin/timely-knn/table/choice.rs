//! What the user has said about one input's columns.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::numbers::DecimalMark;
use crate::clock::StampFormat;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Side {
    #[default]
    Points,
    Queries,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Metric {
    Euclidean,
    Manhattan,
    Cosine,
    Dot,
    Haversine,
    Levenshtein,
}

impl Metric {
    pub const NAMES: [(&str, Self); 6] = [
        ("euclidean", Self::Euclidean),
        ("manhattan", Self::Manhattan),
        ("cosine", Self::Cosine),
        ("dot", Self::Dot),
        ("haversine", Self::Haversine),
        ("levenshtein", Self::Levenshtein),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, metric)| *metric == self).expect("every metric is listed").0
    }
}

#[derive(Clone, Default)]
pub struct ColumnChoice {
    pub side: Side,
    pub no_header: bool,
    pub id: Option<String>,
    /// One name, or two with a comma between them.
    pub time: Option<String>,
    pub coords: Vec<String>,
    /// For the queries, the points' `coords`.
    pub inherited_coords: Vec<String>,
    /// Each is a name, or a list of them.
    pub group: Vec<String>,
    pub keep: Vec<String>,
    pub metric: Option<Metric>,
    /// The wall clock stamps the records.
    pub ignore_time: bool,
    /// Whether the output will need attributes and the text of long ids.
    pub labelled: bool,
    pub decimal: Option<DecimalMark>,
    pub stamps: StampFormat,
}

impl ColumnChoice {
    /// The flag for this input, to name in a message.
    pub fn flag(&self, name: &str) -> String {
        format!("--{}{name}", if self.side == Side::Queries { "query-" } else { "" })
    }

    /// All that may be a column's name. A nested format makes columns of the paths among them.
    pub fn mentioned(&self) -> Vec<&str> {
        let lists = self.time.iter().chain(&self.group).flat_map(|list| list.split(','));
        let names = self.id.iter().chain(&self.coords).chain(&self.inherited_coords).chain(&self.keep);
        names.map(String::as_str).chain(lists).collect()
    }

    /// For the formats that have no columns.
    pub fn refuse_columns(&self) -> Result<()> {
        let given = [
            ("id", self.id.is_some()),
            ("time", self.time.is_some()),
            ("group", !self.group.is_empty()),
            ("coords", !self.coords.is_empty()),
            ("keep", !self.keep.is_empty()),
        ];
        for (flag, given) in given {
            ensure!(!given, "this format has no columns for {} to name: see --input-format", self.flag(flag));
        }
        Ok(())
    }
}

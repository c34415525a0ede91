//! What a run reports, in which columns, and where to.

use std::path::PathBuf;
use std::sync::Arc;

use super::addresses::Addresses;
use super::folder::Folder;
use super::tap::Listener;
use crate::kafka::Topic;
use crate::table::CellType;

/// What a run reports: one of `watch`'s five forms, or `search`'s answers or their scores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Changes,
    Events,
    Summaries,
    Counts,
    Final,
    Search,
    Scores,
}

impl Mode {
    /// Whether answers are printed whole, and not as changes.
    pub fn ranks(self) -> bool {
        self == Self::Final || self.is_search()
    }

    pub fn is_search(self) -> bool {
        matches!(self, Self::Search | Self::Scores)
    }

    /// Whether a row stands for a whole answer.
    pub fn is_scores(self) -> bool {
        matches!(self, Self::Summaries | Self::Scores)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputFormat {
    Csv,
    JsonLines,
    Parquet,
}

pub struct OutputSettings {
    /// `None` is standard output, unless there is a listener.
    pub path: Option<PathBuf>,
    /// If the output is a folder, `path` is this process's part in it.
    pub folder: Option<Folder>,
    /// What the path names, if that is no file.
    pub topic: Option<Arc<Topic>>,
    pub addresses: Addresses,
    pub listener: Option<Listener>,
    pub format: OutputFormat,
    pub mode: Mode,
    /// The queries are the points. One label then holds the point's attributes, and after them the query's.
    pub self_join: bool,
    /// The names of the attributes that are printed.
    pub point_attributes: Vec<String>,
    pub query_attributes: Vec<String>,
    /// The attributes whose means and votes a row of scores has.
    pub means: Vec<String>,
    pub votes: Vec<String>,
    /// A pair has the moment of its closest approach, and the side of its crossing.
    pub has_moments: bool,
    pub has_sides: bool,
    pub marks_ticks: bool,
    /// How many threads format the rows.
    pub threads: usize,
}

impl OutputSettings {
    /// The columns between the time and the attributes.
    pub fn columns(&self) -> Vec<(String, CellType)> {
        let (integer, float) = (CellType::Integer { bits: 64, signed: true }, CellType::Float { bits: 64 });
        let usual: &[_] = match self.mode {
            Mode::Changes => &["query", "point", "distance", "diff"],
            Mode::Events => &["query", "point", "distance", "event", "cause"],
            Mode::Counts => &["added", "removed"],
            Mode::Final | Mode::Search => &["query", "rank", "point", "distance"],
            Mode::Summaries | Mode::Scores => &["query", "found", "distance"],
        };
        let cell_type = |name| match name {
            "distance" => float.clone(),
            "diff" | "added" | "removed" | "rank" | "found" => integer.clone(),
            "closest_at" => CellType::Moment,
            _ => CellType::Text,
        };
        let of_motion = [("closest_at", self.has_moments && usual.contains(&"point")), ("side", self.has_sides)];
        let names = usual.iter().copied().chain(of_motion.into_iter().filter_map(|(name, has)| has.then_some(name)));
        let means = self.means.iter().map(|name| (format!("mean.{}", name.trim()), float.clone()));
        let votes = self.votes.iter().map(|name| (format!("vote.{}", name.trim()), CellType::Text));
        names.map(|name| (name.to_owned(), cell_type(name))).chain(means).chain(votes).collect()
    }

    /// Whether each row belongs to one standing query, so that any process can write it.
    pub fn is_divisible(&self) -> bool {
        matches!(self.mode, Mode::Changes | Mode::Events | Mode::Summaries) && !self.marks_ticks
    }

    pub fn is_topic(&self) -> bool {
        self.topic.is_some()
    }
}

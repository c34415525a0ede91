//! An input before and after its header is read.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use encoding_rs::Encoding;

use super::fetching::RemoteFetcher;
use super::merged::Merged;
use super::order::shared::SharedSorter;
use super::pieces::Split;
use crate::kafka::Topic;
use crate::table::{ColumnChoice, Records, Schema};

#[derive(Clone)]
pub struct InputSettings {
    /// `-` is standard input.
    pub path: PathBuf,
    /// What the path names, if that is no file.
    pub topic: Option<Arc<Topic>>,
    pub encoding: Option<&'static Encoding>,
    pub columns: ColumnChoice,
    /// Whether a checkpoint will want the file's checksum.
    pub checksummed: bool,
}

/// An input whose header has been read.
pub struct Opened {
    pub name: String,
    pub schema: Schema,
    pub(super) reading: Reading,
}

type Enter = Box<dyn FnOnce(&SharedSorter, Vec<Arc<dyn RemoteFetcher>>) -> Result<()> + Send>;

pub(super) enum Reading {
    One(Box<Split>),
    Many(Box<Merged>),
    /// It gives its records to the sorter itself.
    #[cfg_attr(not(feature = "kafka"), expect(dead_code))]
    Own(Enter),
}

impl Opened {
    /// `None` for a topic.
    pub fn into_records(self) -> Option<Box<dyn Records>> {
        match self.reading {
            Reading::One(split) => Some(split.lead),
            Reading::Many(merged) => Some(merged),
            Reading::Own(_) => None,
        }
    }
}

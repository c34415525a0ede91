//! What a topic's merger and its fetchers tell each other. A fetcher may be in another process.

#![cfg_attr(not(feature = "kafka"), allow(dead_code))]

use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};

use super::order::entry::Witness;
use super::steps::Steps;
use crate::clock::StampKind;
use crate::table::{Conventions, Sample};

/// Process 0's handle on another process's fetcher.
pub trait RemoteFetcher: Send + Sync {
    fn start(&self, briefing: Briefing, reports: Sender<FetchReport>);
    /// A fetcher that has failed, or is out of reach, says so in a report.
    fn order(&self, order: FetchOrder);
}

/// What a fetcher needs in order to read messages as process 0 does.
#[derive(Clone, Serialize, Deserialize)]
pub struct Briefing {
    pub sample: Sample,
    pub kind: StampKind,
    pub conventions: Conventions,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum FetchOrder {
    Read {
        lane: u32,
        from: u64,
        until: Option<u64>,
        /// A message before `from` that the partition still has to have.
        witness: Option<Witness>,
    },
    /// A delivery of this lane has been dealt with.
    More(u32),
    /// There may be new messages.
    Look,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub enum FetchReport {
    Delivery(Box<Delivery>),
    /// The topic has at least this many.
    Partitions(u32),
    /// A broker is out of reach, so that silence means nothing.
    Outage,
    Failed(String),
}

/// Messages that follow each other in one partition.
#[derive(Default, Serialize, Deserialize)]
pub struct Delivery {
    pub lane: u32,
    pub steps: Steps,
    /// For each row, its offset and where its text ends in `texts`.
    pub places: Vec<(u64, usize)>,
    /// The rows' messages, if a rejects file may want them.
    pub texts: String,
    pub conventions: Conventions,
    /// The offset to go on from. It passes what holds no record, such as the end of a transaction.
    pub next: u64,
    /// Under `--until-end`, nothing follows.
    pub is_last: bool,
}

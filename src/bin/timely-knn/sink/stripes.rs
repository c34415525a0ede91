//! Turns a process's rows into messages, and leaves out those that an earlier run has committed.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::claim::{Claim, key_hash};
use crate::mark::Mark;

const OTHER_ROWS: &str =
    "an earlier run has written other rows to it: to start afresh, give --checkpoint another directory";

pub struct Message<'a> {
    pub key: Option<Cow<'a, str>>,
    /// Without one, the client chooses by the key.
    pub partition: Option<u32>,
    pub row: &'a [u8],
}

/// What decides where a row goes.
#[derive(Deserialize)]
struct Routing<'a> {
    #[serde(borrow)]
    query: Option<Cow<'a, str>>,
    #[serde(default)]
    tick: bool,
}

#[derive(Clone)]
pub struct Stripes {
    claim: Arc<Claim>,
    /// How far this run has come in each. Those of other processes stay as the claim has them.
    pub reached: Vec<Mark>,
    /// How far earlier runs got.
    committed: Vec<Mark>,
}

/// The stripes that the claim's process writes.
pub fn own(claim: &Claim) -> impl Iterator<Item = u32> {
    (0..claim.stripes.len() as u32).filter(|&stripe| claim.writers.of(stripe) == claim.process)
}

impl Stripes {
    pub fn new(claim: Arc<Claim>, committed: Vec<Mark>) -> Result<Self> {
        let agree = |(kept, committed): (&Mark, &Mark)| kept.bytes != committed.bytes || kept.crc == committed.crc;
        ensure!(claim.stripes.iter().zip(&committed).all(agree), OTHER_ROWS);
        Ok(Self { reached: claim.stripes.clone(), claim, committed })
    }

    /// Moves past whole rows, and gives the messages of those that are new.
    pub fn pass<'a>(&mut self, rows: &'a [u8]) -> Result<Vec<Message<'a>>> {
        let (&Claim { partitions, writers, process, .. }, mut messages) = (&*self.claim, Vec::new());
        for line in rows.split_inclusive(|&byte| byte == b'\n') {
            let row = line.trim_ascii_end();
            let Routing { query: key, tick } = serde_json::from_slice(row).expect("rows are JSON objects");
            let hash = key.as_ref().map_or(0, |key| key_hash(key.as_bytes()));
            ensure!(writers.of(hash) == process, "internal error: a row has come to the wrong process");
            let stripe = hash as usize % self.reached.len();
            let (reached, committed) = (&mut self.reached[stripe], self.committed[stripe]);
            let is_committed = reached.bytes < committed.bytes;
            reached.extend(line);
            match key {
                _ if is_committed => ensure!(reached.bytes < committed.bytes || *reached == committed, OTHER_ROWS),
                // The client follows a topic that grows, and two processes might then write one partition.
                Some(_) => {
                    messages.push(Message { key, partition: (writers.groups > 1).then(|| hash % partitions), row })
                }
                // A mark tells a reader nothing about rows in other partitions, so each gets one.
                None => messages.extend((0..if tick { partitions } else { 1 }).map(|partition| Message {
                    key: None,
                    partition: Some(partition),
                    row,
                })),
            }
        }
        Ok(messages)
    }

    /// What the broker is to note of this process's stripes. It has them all each time, so that it forgets no quiet one.
    pub fn to_commit(&self) -> impl Iterator<Item = (u32, Mark)> {
        own(&self.claim).map(|stripe| (stripe, self.reached[stripe as usize].or_later(self.committed[stripe as usize])))
    }
}

//! Collects each tick's results, and writes them once the tick is complete, with any checkpoint that follows it.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::settings::RunSettings;
use crate::clock::Time;
use crate::id::Id;
use crate::sink::{OutputFile, Pair, Printer, SavedOutput, TickResults};
use crate::store::{Checkpoint, Store};
use crate::table::CellType;

/// What a worker sends to worker 0 about a tick.
#[derive(Clone, Serialize, Deserialize)]
pub enum Parcel {
    Pairs(Vec<Pair>),
    Counts { added: u64, removed: u64 },
    Liveness(Vec<(Id, bool)>),
    SavedPoints(ByteBuf),
    SavedQueries(ByteBuf),
}

/// All that is known so far of a tick that is not yet written.
#[derive(Default)]
pub struct Pending {
    pub results: TickResults,
    /// One to finish and commit after this tick's rows.
    pub checkpoint: Option<Box<Checkpoint>>,
}

pub struct Output {
    pub printer: Printer,
    pub rejects: Option<OutputFile>,
    pub ticks: u64,
    pending: BTreeMap<Time, Pending>,
    store: Option<Store>,
}

impl Output {
    /// Opens the files, and cuts them back to where the checkpoint left them.
    pub fn open(
        settings: &RunSettings,
        types: &[CellType],
        store: Option<Store>,
        resumed: Option<&mut Checkpoint>,
    ) -> Result<Self> {
        let kept_rejects = resumed.as_ref().map(|checkpoint| checkpoint.rejects);
        let rejects = settings.rejects.as_deref().map(|path| OutputFile::open(path, kept_rejects)).transpose()?;
        let saved = resumed.map(|checkpoint| SavedOutput {
            mark: checkpoint.output,
            point_labels: std::mem::take(&mut checkpoint.point_labels),
            query_labels: std::mem::take(&mut checkpoint.query_labels),
        });
        let printer = Printer::open(&settings.output, types, &settings.timing, saved)?;
        Ok(Self { printer, rejects, ticks: 0, pending: BTreeMap::new(), store })
    }

    pub fn at(&mut self, tick: Time) -> &mut Pending {
        self.pending.entry(tick).or_default()
    }

    pub fn add(&mut self, tick: Time, parcel: Parcel) {
        if matches!(&parcel, Parcel::Liveness(points) if points.is_empty()) {
            return;
        }
        let Pending { results, checkpoint } = self.at(tick);
        match (parcel, checkpoint) {
            (Parcel::Pairs(pairs), _) => results.pairs.extend(pairs),
            (Parcel::Counts { added, removed }, _) => {
                results.added += added;
                results.removed += removed;
            }
            (Parcel::Liveness(points), _) => results.liveness.extend(points),
            (Parcel::SavedPoints(chunk), Some(checkpoint)) => checkpoint.points.push(chunk),
            (Parcel::SavedQueries(chunk), Some(checkpoint)) => checkpoint.queries.push(chunk),
            (_, None) => unreachable!("a snapshot that nobody asked for"),
        }
    }

    pub fn write_before(&mut self, frontier: Time) -> Result<()> {
        while let Some(first) = self.pending.first_entry().filter(|first| *first.key() < frontier) {
            let (tick, Pending { results, checkpoint }) = first.remove_entry();
            self.ticks += 1;
            self.printer.write_tick(tick, results)?;
            checkpoint.map_or(Ok(()), |checkpoint| self.commit(*checkpoint))?;
        }
        self.printer.flush()
    }

    /// The files reach the disk before the checkpoint that vouches for them.
    fn commit(&mut self, checkpoint: Checkpoint) -> Result<()> {
        let SavedOutput { mark, point_labels, query_labels } = self.printer.save()?;
        self.rejects.as_ref().map_or(Ok(()), OutputFile::sync)?;
        let store = self.store.as_ref().expect("a checkpoint is requested only with a store");
        store.commit(&Checkpoint { output: mark, point_labels, query_labels, ..checkpoint })
    }
}

//! Writes each tick's rows, in one order, once the tick is complete.

mod format;
mod labels;
mod sink;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use timely_knn::Cause;

pub use labels::{Label, LabelChange, Labels};
pub use sink::Sink;

use crate::args::Emit;
use crate::checkpoint::{Checkpoint, Store};
use crate::id::Id;
use crate::input::expand_ranges;
use crate::settings::Settings;
use crate::time::Time;
use format::Formatter;

/// A neighbour that joined or left an answer, or that is in one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pair {
    pub query: Id,
    pub point: Id,
    pub distance: f64,
    pub joined: bool,
    pub cause: Option<Cause>,
}

/// Departures come before arrivals, so that the rows can be applied one by one.
pub fn sort(pairs: &mut [Pair]) {
    pairs.sort_by(|a, b| {
        let by_distance = || a.distance.total_cmp(&b.distance).then(a.point.cmp(&b.point));
        (a.query, a.joined).cmp(&(b.query, b.joined)).then_with(by_distance)
    });
}

/// What a worker sends to worker 0 about a tick.
#[derive(Clone, Serialize, Deserialize)]
pub enum Parcel {
    Pairs(Vec<Pair>),
    Counts {
        added: u64,
        removed: u64,
    },
    /// Points that have labels and a new record or none, and whether each is live.
    Liveness(Vec<(Id, bool)>),
    SavedPoints(ByteBuf),
    SavedQueries(ByteBuf),
}

/// All that is known so far of a tick that is not yet written.
#[derive(Default)]
pub struct Pending {
    pub parcels: Vec<Parcel>,
    pub point_labels: Vec<LabelChange>,
    pub query_labels: Vec<LabelChange>,
    /// One to finish and commit after this tick's rows.
    pub checkpoint: Option<Box<Checkpoint>>,
}

pub struct Printer {
    pub pending: BTreeMap<Time, Pending>,
    pub rejects: Option<Sink>,
    pub store: Option<Store>,
    pub ticks: u64,
    /// Changes, events or neighbours.
    pub rows: u64,
    settings: Arc<Settings>,
    sink: Sink,
    formatter: Formatter,
    points: Labels,
    queries: Labels,
    /// How many attributes of the point a row has, and how many of the query.
    kept: (usize, usize),
}

impl Printer {
    /// Opens the files, and cuts them back to where the checkpoint left them.
    pub fn open(settings: &Arc<Settings>, store: Option<Store>, resumed: Option<&mut Checkpoint>) -> Result<Self> {
        let (input, output) = (&settings.args.input, &settings.args.output);
        let [of_point, of_query] = [&input.keep, &input.query_keep].map(|names| match settings.emit {
            Some(Emit::Counts) => Vec::new(),
            _ if input.no_header => expand_ranges(names),
            _ => names.clone(),
        });
        let fixed = match settings.emit {
            Some(Emit::Changes) => "time,query,point,distance,diff",
            Some(Emit::Events) => "time,query,point,distance,event,cause",
            Some(Emit::Counts) => "time,added,removed",
            Some(Emit::Final) | None => "time,query,rank,point,distance",
        };
        let names = (fixed.split(',').map(str::to_owned))
            .chain(of_point.iter().map(|name| format!("point.{}", name.trim())))
            .chain(of_query.iter().map(|name| format!("query.{}", name.trim())));
        let mut formatter = Formatter::new(output.format, names.collect());
        let (mut points, mut queries, mut marks) = (Labels::default(), Labels::default(), [None; 2]);
        match resumed {
            Some(saved) => {
                points = Labels::restore(std::mem::take(&mut saved.point_labels));
                queries = Labels::restore(std::mem::take(&mut saved.query_labels));
                marks = [Some(saved.output), Some(saved.rejects)];
            }
            None => formatter.header(),
        }
        let rejects = output.rejects.as_deref().map(|path| Sink::file(path, marks[1])).transpose()?;
        let sink =
            output.output.as_deref().map_or_else(|| Ok(Sink::standard_output()), |path| Sink::file(path, marks[0]))?;
        let (pending, settings, kept) = (BTreeMap::new(), Arc::clone(settings), (of_point.len(), of_query.len()));
        let mut printer =
            Self { pending, rejects, store, ticks: 0, rows: 0, settings, sink, formatter, points, queries, kept };
        printer.flush()?;
        Ok(printer)
    }

    pub fn at(&mut self, tick: Time) -> &mut Pending {
        self.pending.entry(tick).or_default()
    }

    pub fn write_before(&mut self, frontier: Time) -> Result<()> {
        while let Some(first) = self.pending.first_entry().filter(|first| *first.key() < frontier) {
            let (tick, pending) = first.remove_entry();
            self.write_tick(tick, pending)?;
        }
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        self.sink.write(&self.formatter.bytes)?;
        self.formatter.bytes.clear();
        Ok(())
    }

    fn write_tick(&mut self, tick: Time, pending: Pending) -> Result<()> {
        let Pending { parcels, point_labels, query_labels, mut checkpoint } = pending;
        self.ticks += 1;
        self.points.apply(point_labels, true);
        self.queries.apply(query_labels, self.settings.emit.is_none());
        let (mut pairs, mut counts) = (Vec::new(), (0, 0));
        for parcel in parcels {
            match (parcel, &mut checkpoint) {
                (Parcel::Pairs(more), _) => pairs.extend(more),
                (Parcel::Counts { added, removed }, _) => counts = (counts.0 + added, counts.1 + removed),
                (Parcel::Liveness(points), _) => {
                    points.into_iter().for_each(|(id, live)| self.points.set_live(id, live))
                }
                (Parcel::SavedPoints(chunk), Some(checkpoint)) => checkpoint.points.push(chunk),
                (Parcel::SavedQueries(chunk), Some(checkpoint)) => checkpoint.queries.push(chunk),
                (_, None) => unreachable!("a snapshot that nobody asked for"),
            }
        }
        self.rows += pairs.len() as u64 + counts.0 + counts.1;
        if counts != (0, 0) || !pairs.is_empty() {
            let time = self.settings.timing.format(tick)?;
            self.formatter.set_time(&time, self.settings.timing.has_dates());
        }
        if counts != (0, 0) {
            self.formatter.start_row();
            self.formatter.integer(counts.0);
            self.formatter.integer(counts.1);
            self.formatter.end_row();
        }
        sort(&mut pairs);
        for answer in pairs.chunk_by(|a, b| a.query == b.query) {
            for (rank, pair) in (1_u64..).zip(answer) {
                self.write_pair(rank, pair);
                if self.formatter.bytes.len() >= 1 << 16 {
                    self.flush()?;
                }
            }
        }
        self.points.forget_the_gone();
        self.queries.forget_the_gone();
        checkpoint.map_or(Ok(()), |checkpoint| self.commit(*checkpoint))
    }

    fn write_pair(&mut self, rank: u64, pair: &Pair) {
        let (out, self_join) = (&mut self.formatter, self.settings.args.input.self_join);
        let queries = if self_join { &self.points } else { &self.queries };
        out.start_row();
        out.id(pair.query, queries);
        if self.settings.ranks() {
            out.integer(rank);
        }
        out.id(pair.point, &self.points);
        out.float(pair.distance);
        if let Some(cause) = pair.cause {
            out.text(if pair.joined { b"enter" } else { b"exit" });
            out.display(cause);
        } else if !self.settings.ranks() {
            out.integer(if pair.joined { 1 } else { -1 });
        }
        // Under --self, one label holds the point's attributes and then the query's.
        let skipped = if self_join { self.kept.0 } else { 0 };
        for (labels, id, range) in
            [(&self.points, pair.point, 0..self.kept.0), (queries, pair.query, skipped..skipped + self.kept.1)]
        {
            if !range.is_empty() {
                labels.of(id).kept[range].iter().for_each(|text| out.text(text.as_bytes()));
            }
        }
        out.end_row();
    }

    /// The files reach the disk before the checkpoint that vouches for them.
    fn commit(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.flush()?;
        self.sink.sync()?;
        self.rejects.as_ref().map_or(Ok(()), Sink::sync)?;
        let (point_labels, query_labels) = (self.points.save(), self.queries.save());
        let store = self.store.as_ref().expect("a checkpoint is requested only with a store");
        store.commit(&Checkpoint { output: self.sink.mark, point_labels, query_labels, ..checkpoint })
    }
}

//! An input's thread: it checks each record while its line is known, orders it, and packs it for the job.

use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, anyhow};
use timely_knn::{Limit, Plan, Query, Update};

use super::feed::{self, Feed, Packer};
use super::order::Order;
use super::{Fault, Op, Opened, Radius, Row, Side, bad};
use crate::id::{Id, IdKey};
use crate::output::LabelChange;
use crate::position::Position;
use crate::settings::Settings;
use crate::shutdown::Interrupted;
use crate::time::{Kind, Time};

/// A record in the form that the dataflow takes.
pub trait Change: Send + 'static {
    type Position: Position;
    const SIDE: Side;

    fn upsert(id: Id, position: Self::Position, limit: Limit, group: Id) -> Self;
    fn delete(id: Id) -> Self;
    fn numbered(self, sequence: u64) -> Self;
}

impl<K: IdKey, P: Position, G: IdKey> Change for Update<K, P, G> {
    type Position = P;
    const SIDE: Side = Side::Points;

    fn upsert(id: Id, position: P, _: Limit, group: Id) -> Self {
        Self::upsert_in(K::from_id(id), position, G::from_id(group))
    }

    fn delete(id: Id) -> Self {
        Self::delete(K::from_id(id))
    }

    fn numbered(self, sequence: u64) -> Self {
        self.with_sequence(sequence)
    }
}

impl<K: IdKey, P: Position, G: IdKey> Change for Query<K, P, G> {
    type Position = P;
    const SIDE: Side = Side::Queries;

    fn upsert(id: Id, position: P, limit: Limit, group: Id) -> Self {
        Self::upsert_in(K::from_id(id), position, limit, G::from_id(group))
    }

    fn delete(id: Id) -> Self {
        Self::delete(K::from_id(id))
    }

    fn numbered(self, sequence: u64) -> Self {
        self.with_sequence(sequence)
    }
}

/// How to read one input.
pub struct Reading {
    pub name: String,
    pub live: bool,
    pub settings: Arc<Settings>,
    /// Whether a radius may have a unit.
    pub in_metres: bool,
    pub merge_ticks: bool,
    /// A checkpoint has dealt with the rejects up to this tick.
    pub resumed_at: Option<Time>,
    /// The checkpoint does not hold this input's records, so they are all passed on again.
    pub replay: bool,
}

impl Reading {
    /// Starts the thread, which first calls `open`.
    pub fn start<D: Change>(
        self,
        plan: Plan<D::Position>,
        open: Box<dyn FnOnce() -> Result<Opened> + Send>,
    ) -> Result<Feed<D>> {
        let (mut packer, feed) = feed::channel(self.name.clone(), self.live, self.merge_ticks);
        let read = move || match open() {
            Ok(input) => Reader::new(&self, plan, input, packer).run(),
            Err(error) => packer.send(Time::MIN, Default::default(), Some(ending(error))),
        };
        thread::Builder::new().name("reader".into()).spawn(read).context("cannot start a thread")?;
        Ok(feed)
    }

    /// The limit of a query that has this `k` and radius of its own.
    pub fn limit(settings: &Settings, k: Option<usize>, radius: Option<Radius>) -> Limit {
        let flags = &settings.args.question;
        match (k.or(flags.k), radius.or(flags.radius)) {
            (Some(k), Some(radius)) => Limit::nearest_within(k, radius.value),
            (None, Some(radius)) => Limit::within(radius.value),
            (k, None) => Limit::nearest(k.unwrap_or(10)),
        }
    }
}

/// Ctrl-C ends a pipe as its writer would.
fn ending(error: anyhow::Error) -> Result<()> {
    if Interrupted::caused(&error) { Ok(()) } else { Err(error) }
}

struct Entry<D> {
    /// `None` for a heartbeat.
    change: Option<D>,
    label: Option<Box<LabelChange>>,
    bytes: usize,
}

struct Reader<'a, D: Change> {
    reading: &'a Reading,
    plan: Plan<D::Position>,
    input: Opened,
    packer: Packer<D>,
    order: Order<'a, Entry<D>>,
    row: Row,
    /// `None` until a record has been accepted.
    kind: Option<Kind>,
    /// Records accepted, in file order, and records passed on, in time order.
    accepted: u64,
    released: u64,
    /// The tick of the last record passed on.
    tick: Time,
}

impl<'a, D: Change> Reader<'a, D> {
    fn new(reading: &'a Reading, plan: Plan<D::Position>, input: Opened, packer: Packer<D>) -> Self {
        let (order, row) = (Order::new(&reading.settings.timing), Row::default());
        Self { reading, plan, input, packer, order, row, kind: None, accepted: 0, released: 0, tick: Time::MIN }
    }

    fn run(mut self) {
        let end = self.read_all().or_else(ending);
        while let Some((stamp, entry)) = self.order.release(end.is_ok()) {
            self.pass_on(Some(stamp), entry);
        }
        self.packer.send(self.frontier(), self.input.meter.mark(), Some(end));
    }

    fn read_all(&mut self) -> Result<()> {
        let (live, arrival) = (self.reading.live, self.reading.settings.timing.arrival);
        let mut promised = Time::MIN;
        loop {
            let outcome = match self.input.source.read(&mut self.row) {
                Ok(false) => return Ok(()),
                Ok(true) => self.accept(),
                Err(fault) => Err(fault),
            };
            let rejected = outcome.is_err();
            if let Err(fault) = outcome {
                self.reject(fault)?;
            }
            // The next read of a pipe may block, so whatever the job can act on goes now.
            if self.packer.is_full() || live && (arrival || rejected || self.frontier() > promised) {
                promised = self.frontier();
                self.packer.send(promised, self.input.meter.mark(), None);
            }
        }
    }

    fn frontier(&self) -> Time {
        match self.order.watermark() {
            Some(watermark) if watermark > self.tick => self.reading.settings.timing.tick_of(watermark),
            _ => self.tick,
        }
    }

    #[inline]
    fn accept(&mut self) -> Result<(), Fault> {
        let id = self.row.id.unwrap_or(Id::from_number(self.accepted));
        let change = match self.row.op {
            Op::Upsert => Some(self.upsert(id)?),
            Op::Delete => Some(D::delete(id)),
            Op::Tick => None,
        };
        let stamp = self.stamp()?;
        let mut bytes = size_of::<D>() + 8 * self.row.numbers.len() + self.row.text.len();
        let mut label = self.row.label.take();
        if let Some(label) = &mut label {
            label.id = id;
            bytes += label.bytes();
        }
        let entry = Entry { change, label, bytes };
        match stamp {
            Some(stamp) if !self.order.is_strict() => {
                self.order.hold(stamp, self.accepted, entry);
                while let Some((stamp, entry)) = self.order.release(false) {
                    self.pass_on(Some(stamp), entry);
                }
            }
            _ => self.pass_on(stamp, entry),
        }
        self.accepted += 1;
        Ok(())
    }

    #[inline]
    fn upsert(&self, id: Id) -> Result<D, Fault> {
        let position = D::Position::of(&self.row);
        self.plan.check(&position).map_err(|reason| bad!("{reason}"))?;
        let limit = Reading::limit(&self.reading.settings, self.row.k, self.row.radius);
        if D::SIDE == Side::Queries {
            if self.row.radius.is_some_and(|radius| radius.in_metres) && !self.reading.in_metres {
                return Err(bad!("the radius has a unit, which only --metric haversine takes"));
            }
            self.plan.check_limit(limit).map_err(|reason| bad!("{reason}"))?;
        }
        Ok(D::upsert(id, position, limit, self.row.group))
    }

    /// The record's stamp, if it has one. This is the last check, so that a bad record takes no part in time.
    #[inline]
    fn stamp(&mut self) -> Result<Option<Time>, Fault> {
        let (kind, stamp) = match self.row.stamp {
            Some(stamp) => stamp,
            None if D::SIDE == Side::Queries || self.reading.settings.timing.arrival => return Ok(None),
            None => (Kind::Integer, Time::from(self.accepted) + 1),
        };
        if self.kind != Some(kind) {
            let stamps = if kind == Kind::Date { "dates" } else { "integer stamps" };
            if self.kind.is_some() {
                return Err(bad!("the records before this one do not have {stamps}"));
            }
            self.reading.settings.timing.settle(kind, &format!("{} has {stamps}", self.reading.name))?;
            self.kind = Some(kind);
        }
        self.order.admit(stamp)?;
        Ok(Some(stamp))
    }

    #[inline]
    fn pass_on(&mut self, stamp: Option<Time>, entry: Entry<D>) {
        if let Some(stamp) = stamp.filter(|&stamp| stamp > self.tick) {
            self.tick = self.reading.settings.timing.tick_of(stamp);
        }
        self.released += 1;
        if Some(self.tick) <= self.reading.resumed_at && !self.reading.replay {
            return;
        }
        let run = self.packer.run_at(self.tick, entry.bytes);
        run.records += 1;
        if let Some(change) = entry.change {
            run.changes.push(change.numbered(self.released));
        }
        if let Some(label) = entry.label {
            run.labels.push(*label);
        }
        if self.packer.is_full() {
            self.packer.send(self.tick, self.input.meter.mark(), None);
        }
    }

    #[cold]
    fn reject(&mut self, fault: Fault) -> Result<()> {
        let (file, line, tick) = (&self.reading.name, self.input.source.line(), self.frontier());
        let reason = match fault {
            Fault::Fatal(error) => return Err(error.context(format!("{file}, line {line}"))),
            Fault::Bad(reason) => reason,
        };
        if Some(tick) <= self.reading.resumed_at {
            return Ok(());
        }
        if self.reading.settings.args.output.rejects.is_none() {
            return Err(anyhow!("{file}, line {line}: {reason} (--rejects FILE sets bad records aside)"));
        }
        let text = serde_json::to_string(&Reject { file, line, reason, record: self.input.source.record(&self.row) })?;
        self.packer.run_at(tick, text.len()).rejects.push(text);
        Ok(())
    }
}

#[derive(serde::Serialize)]
struct Reject<'a> {
    file: &'a str,
    line: u64,
    reason: String,
    record: String,
}

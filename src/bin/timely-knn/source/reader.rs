//! An input's thread: it checks each record while its line is known, orders it, and adds it to a batch for the job.

use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, anyhow};
use timely_knn::Limit;
use timely_knn::expression::{Attributes, Cell, ColumnKey};

use super::feed::{self, BatchWriter, Feed};
use super::input::Opened;
use super::meter::Progress;
use crate::clock::{ReorderBuffer, StampKind, Time, Timing};
use crate::fault::{Fault, bad};
use crate::host::{Host, Interrupted};
use crate::id::Id;
use crate::table::{
    Axes, Change, Checks, ConditionChoice, HeldPosition, LabelChange, LimitChoice, Op, Position, PositionType, Record,
    Shape, Side,
};

/// An input that never ends is judged by its rejects once it has had this many.
const MANY_REJECTS: u64 = 1_000;

pub struct ReaderSettings {
    pub name: String,
    pub side: Side,
    pub live: bool,
    pub timing: Arc<Timing>,
    pub checks: Checks,
    pub limit: LimitChoice,
    /// `None` if the job has no condition, so that records carry no attributes.
    pub conditions: Option<ConditionChoice>,
    pub position_type: PositionType,
    /// The job's positions start with the latitude, so a geometry's coordinates are swapped.
    pub latitude_first: bool,
    /// The job's positions are geometries, so a point's are swapped back once they have been checked.
    pub shapes: bool,
    /// A bad record goes to the rejects, and does not stop the run.
    pub keeps_rejects: bool,
    pub merge_ticks: bool,
    /// A checkpoint has dealt with the rejects up to this tick.
    pub resumed_at: Option<Time>,
    /// The checkpoint does not hold this input's records, so they are all passed on again.
    pub replay: bool,
    pub host: Arc<dyn Host>,
}

/// Starts the thread, which first calls `open`.
pub fn start_reader(settings: ReaderSettings, open: Box<dyn FnOnce() -> Result<Opened> + Send>) -> Result<Feed> {
    let (mut batches, feed) =
        feed::channel(settings.name.clone(), settings.live, settings.position_type, settings.merge_ticks);
    let read = move || match open() {
        Ok(input) => Reader::new(&settings, input, batches).run(),
        Err(error) => batches.send(Time::MIN, Progress::default(), Some(ending(error))),
    };
    thread::Builder::new().name("reader".into()).spawn(read).context("cannot start a thread")?;
    Ok(feed)
}

/// Ctrl-C ends a pipe as its writer would.
fn ending(error: anyhow::Error) -> Result<()> {
    if Interrupted::caused(&error) { Ok(()) } else { Err(error) }
}

/// A record that waits for its place in time. A heartbeat has no change.
type Held = (Option<Change<HeldPosition>>, Option<Box<LabelChange>>, Option<Box<Attributes>>);

struct Reader<'a> {
    settings: &'a ReaderSettings,
    input: Opened,
    batches: BatchWriter,
    order: ReorderBuffer<'a, Held>,
    /// `None` until a record has been accepted.
    kind: Option<StampKind>,
    accepted: u64,
    /// The tick of the last record passed on.
    tick: Time,
    rejected: u64,
    last_reason: String,
    warned_of_rejects: bool,
    warned_of_radius: bool,
    warned_of_shape: bool,
    warned_of_doubt: bool,
}

impl<'a> Reader<'a> {
    fn new(settings: &'a ReaderSettings, input: Opened, batches: BatchWriter) -> Self {
        input.read_ahead.shorten();
        Self {
            settings,
            input,
            batches,
            order: ReorderBuffer::new(&settings.timing),
            kind: None,
            accepted: 0,
            tick: Time::MIN,
            rejected: 0,
            last_reason: String::new(),
            warned_of_rejects: false,
            warned_of_radius: false,
            warned_of_shape: false,
            warned_of_doubt: false,
        }
    }

    fn run(mut self) {
        let end = self.read_all().or_else(ending);
        self.release(end.is_ok());
        self.warn_if_mostly_rejected();
        self.send(self.frontier(), Some(end));
    }

    fn read_all(&mut self) -> Result<()> {
        let (live, arrival) = (self.settings.live, self.settings.timing.arrival);
        let (mut record, mut promised) = (Record::default(), Time::MIN);
        loop {
            let outcome = match self.input.records.read(&mut record) {
                Ok(false) => return Ok(()),
                Ok(true) if record.op == Op::Skip => {
                    if Some(self.frontier()) > self.settings.resumed_at {
                        self.batches.count_skipped();
                    }
                    continue;
                }
                Ok(true) => self.accept(&mut record),
                Err(fault) => Err(fault),
            };
            let rejected = outcome.is_err();
            if let Err(fault) = outcome {
                self.reject(fault, &record)?;
            }
            // The next read of a pipe may block, so whatever the job can act on goes now.
            if self.batches.is_full() || live && (arrival || rejected || self.frontier() > promised) {
                promised = self.frontier();
                self.send(promised, None);
            }
        }
    }

    fn send(&mut self, frontier: Time, end: Option<Result<()>>) {
        let progress = *self.input.meter.progress();
        self.batches.send(frontier, progress, end);
    }

    fn frontier(&self) -> Time {
        match self.order.watermark() {
            Some(watermark) if watermark > self.tick => self.settings.timing.tick_of(watermark),
            _ => self.tick,
        }
    }

    #[inline]
    fn accept(&mut self, record: &mut Record) -> Result<(), Fault> {
        let limit = if record.op == Op::Upsert { self.check_upsert(record)? } else { None };
        let stamp = self.stamp(record)?;
        let id = record.id.unwrap_or(Id::from_number(self.accepted));
        let mut label = record.label.take();
        label.iter_mut().for_each(|label| label.id = id);
        let mut attributes = match &self.settings.conditions {
            Some(conditions) if record.op == Op::Upsert => Some(self.take_attributes(record, conditions)),
            _ => None,
        };
        let position_type = self.settings.position_type;
        let position = (record.op == Op::Upsert).then(|| match (position_type, &record.shape) {
            (PositionType::Text, _) => Position::Text(&record.text),
            (_, Some(shape)) => Position::Shape(shape),
            _ => Position::Doubles(&record.numbers),
        });
        let change = (record.op != Op::Tick).then_some(Change { id, position, group: record.group, limit });
        match stamp {
            Some(stamp) if !self.order.is_strict() => {
                let held = change.map(|change| change.map(|&position| HeldPosition::new(position, position_type)));
                self.order.hold(stamp, self.accepted, (held, label, attributes.map(Box::new)));
                self.release(false);
            }
            _ => self.pass_on(stamp, change, label, attributes.as_mut()),
        }
        self.accepted += 1;
        Ok(())
    }

    fn take_attributes(&mut self, record: &mut Record, conditions: &ConditionChoice) -> Attributes {
        if let Some(doubt) = record.doubt.take().filter(|_| !self.warned_of_doubt) {
            self.warned_of_doubt = true;
            self.settings.host.warn(&format!("{}, line {}: {doubt}", self.settings.name, self.input.records.line()));
        }
        let mut attributes = std::mem::take(&mut record.attributes);
        if record.id.is_none() && conditions.reads_id(attributes.condition.as_ref()) {
            attributes.row.extend([(ColumnKey::of("id"), Cell::from(self.accepted as i64))]);
        }
        attributes
    }

    /// Gives a query's limit.
    #[inline]
    fn check_upsert(&mut self, record: &mut Record) -> Result<Option<Limit>, Fault> {
        let settings = self.settings;
        match &record.shape {
            Some(shape) => self.check_shape(shape)?,
            None => self.check_point(record)?,
        }
        if settings.side == Side::Points {
            return Ok(None);
        }
        let asked = settings.limit.overridden_by(record);
        self.input.schema.has_radii |= record.radius.is_some();
        if self.input.schema.has_radii && asked.k.is_none() && asked.radius.is_none() && !self.warned_of_radius {
            self.warned_of_radius = true;
            let (name, line, k) = (&settings.name, self.input.records.line(), LimitChoice::DEFAULT_K);
            settings.host.warn(&format!(
                "{name}, line {line}: the radius is empty, so this query and any like it get the {k} nearest at any \
                 distance: give --radius or -k for them"
            ));
        }
        settings.checks.limit(asked).map(Some)
    }

    #[inline]
    fn check_point(&self, record: &mut Record) -> Result<(), Fault> {
        let settings = self.settings;
        if settings.latitude_first && matches!(self.input.schema.axes, Axes::Geometry(_)) {
            record.numbers.swap(0, 1);
        }
        settings.checks.position(record)?;
        if settings.latitude_first && settings.shapes {
            record.numbers.swap(0, 1);
        }
        Ok(())
    }

    fn check_shape(&mut self, shape: &Shape) -> Result<(), Fault> {
        if let Some(warning) = self.settings.checks.shape(shape)?.filter(|_| !self.warned_of_shape) {
            self.warned_of_shape = true;
            self.settings.host.warn(&format!("{}, line {}: {warning}", self.settings.name, self.input.records.line()));
        }
        Ok(())
    }

    /// The record's stamp, if it has one. This is the last check, so that a bad record takes no part in time.
    #[inline]
    fn stamp(&mut self, record: &Record) -> Result<Option<Time>, Fault> {
        let (kind, stamp) = match record.stamp {
            Some(stamp) => stamp,
            None if self.settings.side == Side::Queries || self.settings.timing.arrival => return Ok(None),
            None => (StampKind::Integer, Time::from(self.accepted) + 1),
        };
        if self.kind != Some(kind) {
            let stamps = if kind == StampKind::Date { "dates" } else { "integer stamps" };
            if self.kind.is_some() {
                return Err(bad!("the records before this one do not have {stamps}"));
            }
            self.settings.timing.settle(kind, &format!("{} has {stamps}", self.settings.name))?;
            self.kind = Some(kind);
        }
        self.order.admit(stamp)?;
        Ok(Some(stamp))
    }

    fn release(&mut self, input_ended: bool) {
        while let Some((stamp, (change, label, mut attributes))) = self.order.release(input_ended) {
            let change = change.as_ref().map(|change| change.map(HeldPosition::view));
            self.pass_on(Some(stamp), change, label, attributes.as_deref_mut());
        }
    }

    #[inline]
    fn pass_on(
        &mut self,
        stamp: Option<Time>,
        change: Option<Change<Position>>,
        label: Option<Box<LabelChange>>,
        attributes: Option<&mut Attributes>,
    ) {
        if let Some(stamp) = stamp.filter(|&stamp| stamp > self.tick) {
            self.tick = self.settings.timing.tick_of(stamp);
        }
        if Some(self.tick) <= self.settings.resumed_at && !self.settings.replay {
            return;
        }
        self.batches.push(self.tick, change, label);
        if let Some(attributes) = attributes {
            self.batches.attach(std::mem::take(attributes));
        }
        if self.batches.is_full() {
            self.send(self.tick, None);
        }
    }

    #[cold]
    fn reject(&mut self, fault: Fault, record: &Record) -> Result<()> {
        let (file, line, tick) = (&self.settings.name, self.input.records.line(), self.frontier());
        let reason = match fault {
            Fault::Fatal(error) => return Err(error.context(format!("{file}, line {line}"))),
            Fault::Bad(reason) => reason,
        };
        if Some(tick) > self.settings.resumed_at {
            if !self.settings.keeps_rejects {
                return Err(anyhow!("{file}, line {line}: {reason} (--rejects FILE sets bad records aside)"));
            }
            let reject = Reject { file, line, reason: &reason, record: self.input.records.text_of(record) };
            self.batches.push_reject(tick, serde_json::to_string(&reject)?);
        }
        (self.rejected, self.last_reason) = (self.rejected + 1, reason);
        if self.settings.live && self.rejected >= MANY_REJECTS {
            self.warn_if_mostly_rejected();
        }
        Ok(())
    }

    fn warn_if_mostly_rejected(&mut self) {
        let Self { rejected, accepted, last_reason, settings, .. } = &*self;
        if rejected > accepted && !self.warned_of_rejects {
            let (name, all) = (&settings.name, rejected + accepted);
            settings.host.warn(&format!(
                "most of {name} is rejected, {rejected} of {all} records. For the latest, {last_reason}"
            ));
            self.warned_of_rejects = true;
        }
    }
}

#[derive(serde::Serialize)]
struct Reject<'a> {
    file: &'a str,
    line: u64,
    reason: &'a str,
    record: String,
}

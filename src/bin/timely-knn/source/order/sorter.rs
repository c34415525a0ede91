//! Gives each of an input's records its tick, or refuses it for its stamp, and passes them on in order.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::batch::{BatchWriter, Standing};
use super::bookmark::Bookmark;
use super::checked::Checked;
use super::entry::{Entry, Origin};
use super::jumps::Suspects;
use super::parcel::Parcel;
use super::rejects::Rejects;
use super::settings::ReaderSettings;
use crate::clock::{Lane, ReorderBuffer, StampKind, Time, wall_clock};
use crate::journal::Journal;
use crate::table::{Conventions, Cursor, Position, PositionType, Side};

pub struct Sorter {
    settings: Arc<ReaderSettings>,
    /// All but the lanes, which `order` has.
    state: Bookmark,
    order: ReorderBuffer<Waiting>,
    suspects: Suspects,
    rejects: Rejects,
    pub batches: BatchWriter,
    /// `None` while it is being replayed too.
    pub journal: Option<Journal<Entry>>,
    /// Records from before the start are still to come, at ticks that the wall clock has passed.
    pub is_loading: bool,
    /// No record will follow in this run, so the journal need not know how far the floor moves.
    pub is_closed: bool,
    /// The floor as the journal has it.
    journalled_floor: Time,
    /// The tick of the last record passed on.
    tick: Time,
}

impl Sorter {
    pub fn new(settings: &Arc<ReaderSettings>, batches: BatchWriter) -> Result<Self> {
        let state = settings.saved.as_ref().map(|saved| saved.bookmark.clone()).unwrap_or_default();
        state.kind.map_or(Ok(()), |kind| settings.settle(kind))?;
        Ok(Self {
            settings: Arc::clone(settings),
            order: ReorderBuffer::new(&settings.timing, state.lanes.clone()),
            suspects: Suspects::default(),
            rejects: Rejects::new(settings),
            batches,
            journal: None,
            is_loading: settings.journal.is_some() || settings.is_inlet,
            is_closed: false,
            journalled_floor: state.floor,
            tick: Time::MIN,
            state,
        })
    }

    pub fn settings(&self) -> &ReaderSettings {
        &self.settings
    }

    pub fn state(&self) -> &Bookmark {
        &self.state
    }

    pub fn lanes(&self) -> &[Lane] {
        self.order.lanes()
    }

    /// Whether the job has to wait for this input's stamps.
    pub fn holds_back(&self) -> bool {
        self.is_loading || !self.settings.arrival && !self.order.is_idle()
    }

    /// `text` is called only if the record may be refused. The record is lent, since moving one from call to call would
    /// cost more than reading it. Its label and attributes are taken.
    #[inline]
    pub fn add(&mut self, origin: Origin, record: &mut Checked<Position>, text: impl FnOnce() -> String) -> Result<()> {
        if self.journal.is_none() && self.add_if_plain(origin, record)? {
            return Ok(());
        }
        self.catch_up()?;
        let text = if self.is_plain(origin.lane, self.stamp_of(record)) { String::new() } else { text() };
        self.enter(Entry::Record { origin, record: record.held(self.settings.position_type), text })
    }

    /// As `add`, for an input without a journal. It returns `false`, and leaves the record, if that may be refused.
    #[inline]
    pub fn add_if_plain(&mut self, origin: Origin, record: &mut Checked<Position>) -> Result<bool> {
        self.catch_up()?;
        let stamp = self.stamp_of(record);
        let is_plain = self.is_plain(origin.lane, stamp);
        if is_plain {
            self.count(origin);
            self.accept(origin.lane, stamp.map(|(_, stamp)| stamp), record);
        }
        Ok(is_plain)
    }

    /// As `add_if_plain`, for records with ids and one stamp.
    pub fn add_parcel(&mut self, last: Origin, (kind, stamp): (StampKind, Time), parcel: Parcel) -> Result<bool> {
        self.catch_up()?;
        let (count, seen, number) = (parcel.rows.len() as u64, self.state.seen, self.state.accepted);
        // The floor moves at the first record that no earlier run has seen.
        let straddles =
            self.settings.saved.as_ref().is_some_and(|saved| (seen + 1..seen + count).contains(&saved.seen));
        if straddles || !self.is_plain(last.lane, Some((kind, stamp))) {
            return Ok(false);
        }
        self.count_accepted(count, last);
        self.order.admit(last.lane, stamp);
        if self.order.is_next(stamp, last.lane) {
            self.pass_on_parcel(stamp, parcel);
        } else {
            self.order.hold(stamp, last.lane, number, Waiting::Parcel(parcel));
            self.release(false);
        }
        Ok(true)
    }

    /// Why a record with this stamp would be refused, in an input without `--max-jump`.
    #[cfg(feature = "kafka")]
    pub fn refusal(&mut self, origin: Origin, (kind, stamp): (StampKind, Time)) -> Result<Option<String>> {
        Ok(self.settle_kind(origin, kind)?.or_else(|| self.why_late(origin.lane, stamp)))
    }

    #[inline]
    fn is_plain(&self, lane: u32, stamp: Option<(StampKind, Time)>) -> bool {
        stamp.is_none_or(|(kind, stamp)| {
            self.state.kind == Some(kind)
                && self.order.jumps_by(lane, stamp).is_none()
                && self.suspects.is_clear(lane)
                && self.lateness(lane, stamp).is_none()
        })
    }

    /// The last record's tick, and the numbers of the [bare](crate::table::Record::is_bare) records that would follow it
    /// there with nothing to decide. Those may go straight to `batches`, if [`count_bare`](Self::count_bare) follows.
    pub fn room_for_bare(&self) -> Option<(Time, Range<u64>)> {
        let (settings, Bookmark { accepted, floor, frontier, .. }) = (&*self.settings, &self.state);
        let is_in_step = self.order.watermark() == Some(Time::from(*accepted)) && *floor.max(frontier) <= self.tick;
        let is_plain = settings.side == Side::Points
            && settings.position_type != PositionType::Text
            && settings.conditions.is_none()
            && !settings.keeps_stamps
            && settings.journal.is_none()
            && settings.resumed_at.is_none()
            && settings.saved.is_none()
            && settings.timing.lateness == 0
            && settings.timing.max_jump.is_none()
            && self.state.kind == Some(StampKind::Integer);
        (is_in_step && is_plain).then_some((self.tick, *accepted..u64::try_from(self.tick).ok()?))
    }

    /// `last` is where the last of them was.
    pub fn count_bare(&mut self, count: u64, last: Origin) {
        self.count_accepted(count, last);
        self.order.admit(last.lane, self.state.accepted.into());
    }

    fn count_accepted(&mut self, count: u64, last: Origin) {
        self.count(last);
        self.state.seen += count - 1;
        self.state.accepted += count;
    }

    /// Journals the entry, and acts on it.
    pub fn enter(&mut self, entry: Entry) -> Result<()> {
        self.journal_floor()?;
        if let Some(journal) = &mut self.journal {
            journal.append(&entry)?;
            self.state.journal_offset = journal.offset;
        }
        self.apply(entry)
    }

    /// `offset` is that of the next entry.
    pub fn replay(&mut self, entry: Entry, offset: u64) -> Result<()> {
        self.state.journal_offset = offset;
        self.apply(entry)
    }

    /// Moves the floor to where a record that came now would take effect, and gives it.
    #[inline]
    pub fn catch_up(&mut self) -> Result<Time> {
        if let Some(saved) = self.settings.saved.as_ref().filter(|saved| self.state.seen == saved.seen) {
            if saved.ended && self.settings.journal.is_none() {
                self.apply(Entry::Ended)?;
            }
            self.raise_floor(self.settings.first_open_tick());
        }
        if self.settings.timing.arrival {
            self.raise_floor(self.settings.timing.tick_of(wall_clock()));
        }
        Ok(self.state.floor)
    }

    pub fn raise_floor(&mut self, tick: Time) {
        self.state.floor = self.state.floor.max(tick);
    }

    /// The floor moves at every tick, and matters only to a later record or to rows that have been written.
    pub fn journal_floor(&mut self) -> Result<()> {
        if let Some(journal) =
            self.journal.as_mut().filter(|_| self.journalled_floor < self.state.floor && !self.is_closed)
        {
            journal.append(&Entry::Floor(self.state.floor))?;
            self.journalled_floor = self.state.floor;
        }
        Ok(())
    }

    fn apply(&mut self, entry: Entry) -> Result<()> {
        match entry {
            Entry::Record { origin, record, text } => {
                self.count(origin);
                return self.judge(origin, record, text);
            }
            Entry::Bad { origin, reason, text } => {
                self.count(origin);
                return self.reject(origin, reason, text);
            }
            Entry::Skipped(origin) => {
                self.count(origin);
                let is_new = self.settings.saved.as_ref().is_some_and(|saved| self.state.seen > saved.seen);
                self.batches.skipped += u64::from(is_new || Some(self.state.frontier) > self.settings.resumed_at);
            }
            Entry::Awake(lanes) => {
                self.order.wake(lanes as usize);
                self.state.next.resize(self.order.lanes().len(), None);
            }
            Entry::Idle(lane) => {
                self.order.set_idle(lane, true);
                self.release(self.order.is_idle());
            }
            Entry::Woken(lane) => self.order.set_idle(lane, false),
            Entry::Reached(Origin { lane, line }) => self.state.next[lane as usize] = Some(line),
            Entry::LaneEnded(lane) => {
                self.settle_jumps(lane, true)?;
                return self.apply(Entry::Idle(lane));
            }
            Entry::Floor(tick) => self.raise_floor(tick),
            Entry::Ended => {
                (0..self.order.lanes().len()).try_for_each(|lane| self.settle_jumps(lane as u32, true))?;
                self.release(true);
            }
            Entry::Learned(conventions) => self.state.conventions = conventions,
            Entry::Witnessed(lane, witness) => _ = self.state.witnesses.insert(lane, witness),
            Entry::Kept(columns) => self.state.kept = Some(columns),
        }
        self.batches.has_news = true;
        Ok(())
    }

    #[inline]
    fn count(&mut self, origin: Origin) {
        self.state.seen += 1;
        self.state.next[origin.lane as usize] = Some(origin.line + 1);
        self.batches.has_news = true;
    }

    /// The stamp that decides the record's tick, unless its arrival does.
    #[inline]
    fn stamp_of<P>(&self, record: &Checked<P>) -> Option<(StampKind, Time)> {
        match record.stamp {
            _ if self.settings.arrival => None,
            None if self.settings.side == Side::Points => {
                // The end of the input may have completed the tick that the record's number falls in.
                let first_open = self.state.floor.max(self.state.frontier).saturating_sub(self.settings.timing.slide);
                Some((StampKind::Integer, Time::from(self.state.accepted).max(first_open) + 1))
            }
            stamp => stamp,
        }
    }

    /// Why the stamp is late, if it is.
    #[inline]
    fn lateness(&self, lane: u32, stamp: Time) -> Option<Late> {
        let is_complete = stamp + self.settings.timing.slide <= self.state.floor.max(self.state.frontier);
        self.order.late_by(lane, stamp).map(Late::By).or(is_complete.then_some(Late::Complete))
    }

    /// The stamp is checked last, so that a bad record takes no part in time.
    fn judge(&mut self, origin: Origin, mut record: Checked, text: String) -> Result<()> {
        let Some((kind, stamp)) = self.stamp_of(&record) else {
            self.accept(origin.lane, None, &mut record.lend());
            return Ok(());
        };
        if let Some(reason) = self.settle_kind(origin, kind)? {
            return self.reject(origin, reason, text);
        }
        if self.suspects.is_clear(origin.lane) && self.order.jumps_by(origin.lane, stamp).is_none() {
            return self.accept_unless_late(origin, stamp, record, text);
        }
        self.suspects.push(origin, stamp, record, text);
        self.settle_jumps(origin.lane, false)
    }

    /// The first stamp decides the kind. For a later one of another kind, this gives why it is refused.
    fn settle_kind(&mut self, origin: Origin, kind: StampKind) -> Result<Option<String>> {
        if self.state.kind.is_none() {
            self.state.kind = Some(kind);
            self.settings.settle(kind).map_err(|error| error.context(self.settings.place(origin)))?;
        }
        Ok((self.state.kind != Some(kind))
            .then(|| format!("the records before this one do not have {}", kind.plural())))
    }

    fn settle_jumps(&mut self, lane: u32, ended: bool) -> Result<()> {
        while let Some((suspect, jump)) = self.suspects.pop(lane, ended, |stamp| self.order.jumps_by(lane, stamp)) {
            match jump.map(|jump| self.settings.timing.format_span(jump)) {
                None => self.accept_unless_late(suspect.origin, suspect.stamp, suspect.record, suspect.text)?,
                Some(jump) => {
                    let reason = format!("the stamp is {jump} past the latest one, beyond --max-jump");
                    self.reject(suspect.origin, reason, suspect.text)?;
                }
            }
        }
        Ok(())
    }

    fn accept_unless_late(&mut self, origin: Origin, stamp: Time, mut record: Checked, text: String) -> Result<()> {
        if let Some(reason) = self.why_late(origin.lane, stamp) {
            return self.reject(origin, reason, text);
        }
        self.accept(origin.lane, Some(stamp), &mut record.lend());
        Ok(())
    }

    fn why_late(&self, lane: u32, stamp: Time) -> Option<String> {
        self.lateness(lane, stamp).map(|late| match late {
            Late::By(span) => {
                let span = self.settings.timing.format_span(span);
                let sort = if self.settings.live { "" } else { " order the input with --sort," };
                format!(
                    "the record is late, by {span} behind the latest stamp: allow that with --lateness {span},{sort} \
                     or refuse a stamp far ahead with --max-jump"
                )
            }
            Late::Complete => {
                "the record is late: its tick was completed while the input had ended or was idle".to_owned()
            }
        })
    }

    #[inline]
    fn accept(&mut self, lane: u32, stamp: Option<Time>, record: &mut Checked<Position>) {
        let number = self.state.accepted;
        self.state.accepted += 1;
        record.settle_id(number, self.settings.conditions.as_ref());
        let Some(stamp) = stamp else {
            // The floor may lie between two multiples of the slide, to keep one id's records apart.
            self.move_to(self.state.floor);
            return self.pass_on(self.tick, record);
        };
        self.order.admit(lane, stamp);
        if self.order.is_next(stamp, lane) {
            return self.pass_on(stamp, record);
        }
        self.order.hold(stamp, lane, number, Waiting::Record(record.held(self.settings.position_type)));
        self.release(false);
    }

    fn release(&mut self, all: bool) {
        while self.release_one(all) {}
        let reached = if all { self.order.latest() } else { self.order.watermark() };
        if let Some(stamp) = reached.filter(|&stamp| stamp > self.state.frontier) {
            self.state.frontier = self.settings.timing.tick_of(stamp);
        }
    }

    /// Returns whether there was a record.
    pub fn release_one(&mut self, all: bool) -> bool {
        match self.order.release(all) {
            Some((stamp, Waiting::Record(mut record))) => self.pass_on(stamp, &mut record.lend()),
            Some((stamp, Waiting::Parcel(parcel))) => self.pass_on_parcel(stamp, parcel),
            None => return false,
        }
        true
    }

    #[inline]
    fn move_to(&mut self, tick: Time) {
        self.tick = self.tick.max(tick);
        self.state.frontier = self.state.frontier.max(self.tick);
    }

    #[inline]
    fn pass_on(&mut self, stamp: Time, record: &mut Checked<Position>) {
        if stamp > self.tick {
            self.move_to(self.settings.timing.tick_of(stamp));
        }
        if Some(self.tick) > self.settings.resumed_at || self.settings.replay {
            self.batches.push(self.tick, record);
            if self.settings.keeps_stamps && record.change.is_some() {
                // A posted fix takes effect when it arrives, and may still say when it was taken.
                let own = record.stamp.filter(|&(kind, _)| kind == StampKind::Date);
                self.batches.push_stamp(own.map_or(stamp, |(_, own)| own));
            }
            if self.batches.is_full() {
                self.send(None);
            }
        }
    }

    fn pass_on_parcel(&mut self, stamp: Time, parcel: Parcel) {
        self.move_to(self.settings.timing.tick_of(stamp));
        if Some(self.tick) > self.settings.resumed_at {
            self.batches.push_parcel(self.tick, parcel);
            if self.batches.is_full() {
                self.send(None);
            }
        }
    }

    #[cold]
    fn reject(&mut self, origin: Origin, reason: String, text: String) -> Result<()> {
        self.state.rejected += 1;
        let is_new = match &self.settings.saved {
            Some(saved) => self.state.rejected > saved.rejected,
            None => Some(self.state.frontier) > self.settings.resumed_at,
        };
        // Whoever posted a bad record has been told, so one in the journal stops no later run.
        if is_new && !self.settings.keeps_rejects && !self.settings.is_inlet {
            self.state.rejected -= 1;
            bail!("{}: {reason} (--rejects FILE sets bad records aside)", self.settings.place(origin));
        }
        if is_new {
            self.batches.push_reject(self.state.frontier, self.rejects.line(origin, &reason, &text)?);
        }
        self.rejects.note(reason, &self.state);
        if self.batches.is_full() {
            self.send(None);
        }
        Ok(())
    }

    /// Offers the job this place to resume from.
    pub fn bookmark(&mut self, cursor: Option<Cursor>, conventions: Conventions) {
        if self.settings.checkpointed && !self.settings.replay && self.suspects.is_empty() {
            let latest = self.order.latest().map_or(Time::MIN, |stamp| self.settings.timing.tick_of(stamp));
            let (needs, lanes) = (latest.max(self.state.frontier), self.order.lanes().to_vec());
            self.batches.bookmark = Some(Bookmark { needs, lanes, cursor, conventions, ..self.state.clone() });
        }
    }

    /// Between entries, a journal has a place to resume from.
    pub fn bookmark_journal(&mut self) {
        if self.settings.journal.is_some() {
            self.bookmark(None, self.state.conventions);
        }
    }

    /// Sends the job what there is. `end` is why nothing follows.
    pub fn send(&mut self, end: Option<Result<()>>) {
        if end.is_some() {
            self.rejects.warn_if_most(&self.state);
        }
        let Bookmark { frontier, floor, seen, rejected, .. } = self.state;
        let frontier =
            if self.settings.journals_ticks && self.journal.is_some() { frontier.max(floor) } else { frontier };
        let (holds_back, replaying) = (self.holds_back(), self.is_loading);
        self.batches.send(Standing { frontier, holds_back, replaying, seen, rejected, end });
    }
}

/// What waits for its turn.
#[expect(clippy::large_enum_variant, reason = "most are records")]
enum Waiting {
    Record(Checked),
    Parcel(Parcel),
}

enum Late {
    /// So far behind its lane's latest stamp.
    By(Time),
    Complete,
}

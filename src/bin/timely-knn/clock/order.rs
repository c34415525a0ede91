//! Puts an input's records in `(stamp, place in the file)` order, and refuses those that come too late for that.

use std::collections::BTreeMap;

use super::time::Time;
use super::timing::Timing;
use crate::fault::{Fault, bad};

pub struct ReorderBuffer<'a, E> {
    timing: &'a Timing,
    latest: Option<Time>,
    waiting: BTreeMap<(Time, u64), E>,
}

impl<'a, E> ReorderBuffer<'a, E> {
    pub fn new(timing: &'a Timing) -> Self {
        Self { timing, latest: None, waiting: BTreeMap::new() }
    }

    /// No record to come has an earlier stamp than this.
    #[inline]
    pub fn watermark(&self) -> Option<Time> {
        self.latest.filter(|_| !self.timing.sort).map(|latest| latest - self.timing.lateness)
    }

    /// Lets the stamp take part in time, unless it is out of bounds.
    #[inline]
    pub fn admit(&mut self, stamp: Time) -> Result<(), Fault> {
        let latest = self.latest.unwrap_or(stamp);
        if self.watermark().is_some_and(|watermark| stamp < watermark) {
            let span = self.timing.format_span(latest - stamp);
            return Err(bad!(
                "the record is late, by {span} behind the latest stamp: allow that with --lateness {span}, order the \
                 input with --sort, or refuse a stamp far ahead with --max-jump"
            ));
        }
        if self.timing.max_jump.is_some_and(|jump| stamp - latest > jump) {
            return Err(bad!(
                "the stamp is {} past the latest one, beyond --max-jump",
                self.timing.format_span(stamp - latest)
            ));
        }
        self.latest = Some(latest.max(stamp));
        Ok(())
    }

    /// Whether every admitted record is in its place already.
    #[inline]
    pub fn is_strict(&self) -> bool {
        self.timing.lateness == 0 && !self.timing.sort
    }

    pub fn hold(&mut self, stamp: Time, number: u64, entry: E) {
        self.waiting.insert((stamp, number), entry);
    }

    /// The next record that none can come before.
    pub fn release(&mut self, input_ended: bool) -> Option<(Time, E)> {
        let watermark = if input_ended { Time::MAX } else { self.watermark()? };
        let ((stamp, _), entry) = self.waiting.first_entry().filter(|first| first.key().0 <= watermark)?.remove_entry();
        Some((stamp, entry))
    }
}

//! Puts an input's records in order, and tells which come too late for that.
//!
//! An input has one *lane*, or one for each partition of a topic. Stamps are judged within their lane, and records go by
//! `(stamp, lane, place in the lane)`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::time::Time;
use super::timing::Timing;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Lane {
    /// The latest stamp that was admitted.
    pub latest: Option<Time>,
    /// It holds nothing back.
    pub idle: bool,
}

pub struct ReorderBuffer<E> {
    timing: Arc<Timing>,
    lanes: Vec<Lane>,
    /// The least `latest` of the lanes that are not idle.
    slowest: Option<Time>,
    waiting: BTreeMap<(Time, u32, u64), E>,
}

impl<E> ReorderBuffer<E> {
    pub fn new(timing: &Arc<Timing>, lanes: Vec<Lane>) -> Self {
        let mut buffer = Self { timing: Arc::clone(timing), lanes, slowest: None, waiting: BTreeMap::new() };
        buffer.find_slowest();
        buffer
    }

    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    /// Makes sure of `count` lanes, and that none is idle.
    pub fn wake(&mut self, count: usize) {
        self.lanes.resize(count.max(self.lanes.len()), Lane::default());
        self.lanes.iter_mut().for_each(|lane| lane.idle = false);
        self.find_slowest();
    }

    pub fn set_idle(&mut self, lane: u32) {
        self.lanes[lane as usize].idle = true;
        self.find_slowest();
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.iter().all(|lane| lane.idle)
    }

    fn find_slowest(&mut self) {
        self.slowest = self.lanes.iter().filter(|lane| !lane.idle).map(|lane| lane.latest).min().flatten();
    }

    /// The latest stamp of any lane.
    pub fn latest(&self) -> Option<Time> {
        self.lanes.iter().map(|lane| lane.latest).max().flatten()
    }

    /// No record to come has an earlier stamp than this, unless its lane is idle now.
    #[inline]
    pub fn watermark(&self) -> Option<Time> {
        self.slowest.filter(|_| !self.timing.sort).map(|latest| latest - self.timing.lateness)
    }

    /// How far the stamp is behind its lane's latest, if that is more than `--lateness` allows.
    #[inline]
    pub fn late_by(&self, lane: u32, stamp: Time) -> Option<Time> {
        let behind = self.lanes[lane as usize].latest? - stamp;
        (behind > self.timing.lateness && !self.timing.sort).then_some(behind)
    }

    /// How far the stamp is past its lane's latest, if that is more than `--max-jump` allows.
    #[inline]
    pub fn jumps_by(&self, lane: u32, stamp: Time) -> Option<Time> {
        let most = self.timing.max_jump?;
        Some(stamp - self.lanes[lane as usize].latest?).filter(|&ahead| ahead > most)
    }

    /// Lets the stamp take part in time.
    #[inline]
    pub fn admit(&mut self, lane: u32, stamp: Time) {
        let lane = &mut self.lanes[lane as usize];
        let before = std::mem::replace(lane, Lane { latest: lane.latest.max(Some(stamp)), idle: false });
        if before.idle || before.latest == self.slowest && before.latest < Some(stamp) {
            self.find_slowest();
        }
    }

    /// Whether every admitted record is in its place already.
    #[inline]
    pub fn is_strict(&self) -> bool {
        self.timing.lateness == 0 && !self.timing.sort && self.lanes.len() == 1
    }

    /// `number` rises from one record of a lane to the next.
    pub fn hold(&mut self, stamp: Time, lane: u32, number: u64, entry: E) {
        self.waiting.insert((stamp, lane, number), entry);
    }

    /// The next record that none can come before, or the next of `all`.
    pub fn release(&mut self, all: bool) -> Option<(Time, E)> {
        // At the watermark itself, an earlier lane may still have a record.
        let last = if all { Time::MAX } else { self.watermark()? - Time::from(self.lanes.len() > 1) };
        let ((stamp, ..), entry) = self.waiting.first_entry().filter(|first| first.key().0 <= last)?.remove_entry();
        Some((stamp, entry))
    }
}

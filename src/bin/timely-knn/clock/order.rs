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
    /// An idle lane holds back no records of other lanes.
    pub idle: bool,
}

pub struct ReorderBuffer<E> {
    timing: Arc<Timing>,
    lanes: Vec<Lane>,
    /// The least `latest` of the lanes that are not idle, and the first lane that has it.
    slowest: Option<(Time, u32)>,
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

    pub fn set_idle(&mut self, lane: u32, idle: bool) {
        self.lanes[lane as usize].idle = idle;
        self.find_slowest();
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.iter().all(|lane| lane.idle)
    }

    fn find_slowest(&mut self) {
        let awake = self.lanes.iter().zip(0..).filter(|(lane, _)| !lane.idle);
        self.slowest = awake.map(|(lane, number)| Some((lane.latest?, number))).min().flatten();
    }

    /// The latest stamp of any lane.
    pub fn latest(&self) -> Option<Time> {
        self.lanes.iter().map(|lane| lane.latest).max().flatten()
    }

    /// No record to come has an earlier stamp than this, unless its lane is idle now.
    #[inline]
    pub fn watermark(&self) -> Option<Time> {
        self.first_to_come().map(|(stamp, _)| stamp)
    }

    /// The least stamp and lane that a record to come may have.
    #[inline]
    fn first_to_come(&self) -> Option<(Time, u32)> {
        self.slowest.filter(|_| !self.timing.sort).map(|(latest, lane)| (latest - self.timing.lateness, lane))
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
        if before.idle || before.latest == self.slowest.map(|(latest, _)| latest) && before.latest < Some(stamp) {
            self.find_slowest();
        }
    }

    /// Whether a record that has just been admitted is in its place already.
    #[inline]
    pub fn is_next(&self, stamp: Time, lane: u32) -> bool {
        Some((stamp, lane)) <= self.first_to_come()
            && self.waiting.first_key_value().is_none_or(|(first, _)| (first.0, first.1) > (stamp, lane))
    }

    /// `number` rises from one record of a lane to the next.
    pub fn hold(&mut self, stamp: Time, lane: u32, number: u64, entry: E) {
        self.waiting.insert((stamp, lane, number), entry);
    }

    /// The next record that none can come before, or the next of `all`.
    pub fn release(&mut self, all: bool) -> Option<(Time, E)> {
        let last = if all { (Time::MAX, 0) } else { self.first_to_come()? };
        let ((stamp, ..), entry) =
            self.waiting.first_entry().filter(|first| (first.key().0, first.key().1) <= last)?.remove_entry();
        Some((stamp, entry))
    }
}

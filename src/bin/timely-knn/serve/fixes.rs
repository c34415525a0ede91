//! The time of each posted point's latest record, so that one which was delayed on its way does not replace it.
//!
//! A time is kept only while its point is live or about to be, so this never outgrows the window.

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use timely_knn::dynamic::Id;

use super::rounds::bounded;
use crate::clock::{StampKind, Time, wall_clock};
use crate::source::Checked;

type Stamp = (StampKind, Time);

#[derive(Default)]
pub struct Fixes {
    latest: HashMap<Id, Fix>,
    /// The ids that are not known to be live. Under `--last`, a point may come and go within a tick, unreported.
    unconfirmed: Vec<Id>,
}

struct Fix {
    stamp: Stamp,
    /// When the record takes effect.
    tick: Time,
    is_live: bool,
}

impl Fixes {
    /// Checkpoints store this.
    pub fn save(&self) -> Vec<u8> {
        let stamps: Vec<_> = self.latest.iter().map(|(&id, fix)| (id, fix.stamp)).collect();
        bincode::serialize(&stamps).expect("a vector takes any bytes")
    }

    pub fn restore(saved: &[u8]) -> Result<Self> {
        let stamps: Vec<(Id, Stamp)> = match saved {
            [] => Vec::new(),
            _ => bincode::deserialize(saved).context("cannot read the points' times in the checkpoint")?,
        };
        let latest = stamps.into_iter().map(|(id, stamp)| (id, Fix { stamp, tick: Time::MIN, is_live: false }));
        Ok(Self { latest: latest.collect(), unconfirmed: Vec::new() })
    }

    /// Call it once the journal is replayed. The journal's records take effect by the tick `now`.
    pub fn start(&mut self, live: &HashSet<Id>, now: Time) {
        self.unconfirmed.clear();
        let clock = wall_clock();
        for (id, fix) in &mut self.latest {
            // An earlier release stored stamps from the future as they were.
            fix.stamp = bounded(fix.stamp, clock);
            (fix.tick, fix.is_live) = (now, live.contains(id));
            self.unconfirmed.extend((!fix.is_live).then_some(*id));
        }
    }

    /// Integers and dates cannot be compared, so neither is older than the other.
    pub fn is_outdated(&self, record: &Checked) -> bool {
        let Some((id, (kind, stamp))) = record.id.zip(record.stamp) else { return false };
        self.latest.get(&id).is_some_and(|fix| fix.stamp.0 == kind && stamp < fix.stamp.1)
    }

    /// Remembers the stamp of a record that takes effect at `tick`.
    pub fn note(&mut self, record: &Checked, tick: Time) {
        let Some((id, change)) = record.id.zip(record.change.as_ref()) else { return };
        let Some(stamp) = record.stamp.filter(|_| change.position.is_some()) else {
            self.latest.remove(&id);
            return;
        };
        let fix = self.latest.entry(id).or_insert_with(|| {
            self.unconfirmed.push(id);
            Fix { stamp, tick, is_live: false }
        });
        (fix.stamp, fix.tick) = (stamp, tick);
    }

    /// Forgets the times of points that are gone. `changes` are all those of the ticks before `end`: each is an id, and
    /// whether it is then live.
    pub fn follow(&mut self, changes: impl Iterator<Item = (Id, bool)>, end: Time) {
        if self.latest.is_empty() {
            return self.unconfirmed.clear();
        }
        for (id, is_live) in changes {
            if let Some(fix) = self.latest.get_mut(&id) {
                fix.is_live = is_live;
                self.unconfirmed.extend((!is_live).then_some(id));
            }
        }
        self.unconfirmed.retain(|id| match self.latest.get(id) {
            Some(Fix { is_live: false, tick, .. }) if *tick >= end => true,
            Some(Fix { is_live: false, .. }) => self.latest.remove(id).is_none(),
            _ => false,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::{Change, HeldPosition};

    fn fix(id: u64, stamp: Time) -> Checked {
        let (id, position) = (Id::from_number(id), Some(HeldPosition::Text("here".into())));
        let change = Some(Change { id, position, group: Id::default(), limit: None });
        Checked { id: Some(id), stamp: Some((StampKind::Integer, stamp)), change, label: None, attributes: None }
    }

    #[test]
    fn a_time_lasts_as_long_as_its_point() {
        let (mut fixes, id) = (Fixes::default(), Id::from_number);
        let guarded = |fixes: &Fixes| [1, 2, 3].map(|id| fixes.is_outdated(&fix(id, 49)));
        (1..=3).for_each(|id| fixes.note(&fix(id, 50), 10));
        fixes.follow([].into_iter(), 10);
        assert_eq!(guarded(&fixes), [true; 3], "their tick is still open");
        assert!(!fixes.is_outdated(&fix(1, 50)));

        fixes.follow([(id(1), true), (id(2), true)].into_iter(), 11);
        assert_eq!(guarded(&fixes), [true, true, false], "the third came and went");
        assert_eq!(guarded(&Fixes::restore(&fixes.save()).unwrap()), [true, true, false]);

        fixes.note(&fix(2, 60), 30);
        fixes.follow([(id(1), false), (id(2), false)].into_iter(), 21);
        assert_eq!(guarded(&fixes), [false, true, false], "the second expired with a later fix on its way");
        fixes.follow([].into_iter(), 31);
        assert!(fixes.latest.is_empty() && fixes.unconfirmed.is_empty());
    }
}

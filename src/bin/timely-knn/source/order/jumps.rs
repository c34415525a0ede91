//! Tells a wrong clock from an outage. After a wrong stamp the input comes back, and after an outage it does not.

use std::collections::{BTreeMap, VecDeque};

use super::checked::Checked;
use super::entry::Origin;
use crate::clock::Time;

/// How many later records may show that a stamp was wrong.
const WITNESSES: usize = 16;

pub struct Suspect {
    pub origin: Origin,
    pub stamp: Time,
    pub record: Checked,
    pub text: String,
}

/// For each lane that has one, a record beyond `--max-jump` and all that came after it.
#[derive(Default)]
pub struct Suspects(BTreeMap<u32, VecDeque<Suspect>>);

impl Suspects {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn is_clear(&self, lane: u32) -> bool {
        !self.0.contains_key(&lane)
    }

    pub fn push(&mut self, origin: Origin, stamp: Time, record: Checked, text: String) {
        self.0.entry(origin.lane).or_default().push_back(Suspect { origin, stamp, record, text });
    }

    /// The lane's first record if it can be judged by now, with its jump if it is bad.
    pub fn pop(
        &mut self,
        lane: u32,
        ended: bool,
        jumps_by: impl Fn(Time) -> Option<Time>,
    ) -> Option<(Suspect, Option<Time>)> {
        let held = self.0.get_mut(&lane)?;
        let jump = jumps_by(held.front()?.stamp);
        let comes_back = held.iter().skip(1).take(WITNESSES).any(|later| jumps_by(later.stamp).is_none());
        if jump.is_some() && !comes_back && !ended && held.len() <= WITNESSES {
            return None;
        }
        let (first, is_last) = (held.pop_front()?, held.is_empty());
        if is_last {
            self.0.remove(&lane);
        }
        Some((first, jump.filter(|_| comes_back || is_last)))
    }
}

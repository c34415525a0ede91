//! The timestamp of an engine's dataflow. A caller may use one time again and again, and timely may not.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use timely::order::{PartialOrder, TotalOrder};
use timely::progress::timestamp::Refines;
use timely::progress::{PathSummary, Timestamp};

use crate::Window;
use crate::operators::Extent;
use crate::window::{Lifetime, Retention, Stretch};

/// A time, and which of the calls at that time. Every change carries one, so the time is in halves: an `i128` would
/// pad it to a multiple of 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Moment {
    high: i64,
    low: u64,
    round: u64,
}

impl Moment {
    /// Expiries happen here, together with the first call at their time.
    #[inline]
    pub const fn start_of(time: i128) -> Self {
        Self { high: (time >> 64) as i64, low: time as u64, round: 0 }
    }

    #[inline]
    pub fn time(self) -> i128 {
        i128::from(self.high) << 64 | i128::from(self.low)
    }

    pub fn next(self) -> Self {
        Self { round: self.round + 1, ..self }
    }

    pub fn retention(window: &Window<i128>) -> Retention<Self> {
        let Retention { lifetime, keyed, until, .. } = window.retention();
        let lifetime = match lifetime {
            Lifetime::Time(expiry) => {
                Lifetime::Time(Rc::new(move |arrival: &Self| expiry(&arrival.time()).map(Self::start_of)))
            }
            Lifetime::Last(upserts) => Lifetime::Last(upserts),
            Lifetime::Forever | Lifetime::Instant => Lifetime::Forever,
        };
        let shift = |moment: &Self, by| moment.time().checked_add(by).map(Self::start_of);
        let stretch = if let Extent::Time(width) = window.extent { Some(Stretch { width, shift }) } else { None };
        Retention { lifetime, keyed, until: until.map(Self::start_of), stretch }
    }
}

impl PartialOrder for Moment {
    #[inline]
    fn less_equal(&self, other: &Self) -> bool {
        self <= other
    }
}

impl TotalOrder for Moment {}

impl Timestamp for Moment {
    /// No path moves it.
    type Summary = ();

    fn minimum() -> Self {
        Self::start_of(i128::MIN)
    }
}

impl PathSummary<Moment> for () {
    fn results_in(&self, moment: &Moment) -> Option<Moment> {
        Some(*moment)
    }

    fn followed_by(&self, (): &()) -> Option<()> {
        Some(())
    }
}

impl Refines<()> for Moment {
    fn to_inner((): ()) -> Self {
        Self::minimum()
    }

    fn to_outer(self) {}

    fn summarize((): ()) {}
}

//! Rows of positions that move. Each is its position's row, then three words of velocity, two of time, and flags.

use super::approach::{Approach, Target, span};
use super::ground::{Ground, Motion, Xyz};

const WORDS: usize = 6;
const HAS_TIME: u64 = 1;
const HAS_VELOCITY: u64 = 2;
/// No product of such a speed and a time overflows, even when it is squared.
pub(crate) const LARGEST_SPEED: f64 = 1e100;

/// The space of closest approaches.
#[derive(Clone, Copy)]
pub(crate) struct Tracks {
    pub ground: Ground,
    pub horizon: f64,
}

impl Tracks {
    pub fn append(time: Option<i128>, velocity: Option<Xyz>, words: &mut Vec<u64>) {
        let flags = (u64::from(time.is_some()) * HAS_TIME) | (u64::from(velocity.is_some()) * HAS_VELOCITY);
        let time = time.unwrap_or(0);
        words.extend(
            velocity.unwrap_or_default().map(|part| (part.clamp(-LARGEST_SPEED, LARGEST_SPEED) + 0.0).to_bits()),
        );
        words.extend([time as u64, (time >> 64) as u64, flags]);
    }

    /// The position's own row, its time and its velocity.
    #[inline]
    pub fn split(row: &[u64]) -> (&[u64], Option<i128>, Option<Xyz>) {
        let (position, &[x, y, z, low, high, flags]) = row.split_last_chunk::<WORDS>().expect("the row is a track's");
        let time = (flags & HAS_TIME != 0).then_some(i128::from(high as i64) << 64 | i128::from(low));
        (position, time, (flags & HAS_VELOCITY != 0).then(|| [x, y, z].map(f64::from_bits)))
    }

    /// `None` for a shape.
    #[inline]
    pub fn motion(self, row: &[u64]) -> Option<Motion> {
        let (position, time, velocity) = Self::split(row);
        Some(Motion { at: self.ground.place(position)?, velocity: velocity.unwrap_or_default(), time })
    }

    pub fn target(self, row: &[u64]) -> Target {
        self.motion(row).map_or_else(|| Target::still(self.ground, Self::split(row).0), Target::Point)
    }

    #[inline]
    pub fn approach(self, target: &Target, point: &Motion, bound: f64) -> Option<Approach> {
        target.approach(self.ground, point, self.horizon, bound)
    }

    /// The canonical distance. Only `a` may be a shape.
    pub fn distance(self, a: &[u64], b: &[u64]) -> f64 {
        let found = self.motion(b).and_then(|point| self.approach(&self.target(a), &point, f64::INFINITY));
        found.map_or(f64::INFINITY, |found| found.distance)
    }

    /// Gives a point's row that states no velocity the one from the fix that it `replaces`. Returns its own fix.
    ///
    /// If no time has passed since, it keeps the velocity that it had.
    pub fn settle_velocity(self, row: &mut [u64], replaces: Option<&Motion>) -> Motion {
        let own = self.motion(row).expect("a point is no shape");
        let elapsed = replaces.and_then(|old| Some((old, span(old.time?, own.time?))));
        let (Some((old, elapsed)), None) = (elapsed, Self::split(row).2) else { return own };
        let velocity =
            if elapsed > 0.0 { self.ground.way(old.at, own.at).map(|way| way / elapsed) } else { old.velocity };
        let mut words = Vec::with_capacity(WORDS);
        Self::append(own.time, Some(velocity), &mut words);
        row.last_chunk_mut::<WORDS>().expect("the row is a track's").copy_from_slice(&words);
        Motion { velocity, ..own }
    }
}

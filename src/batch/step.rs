//! Times as small numbers.

use serde::{Deserialize, Serialize};

/// A time's place, from 0, in an ascending list of times that travels with the records. Between the window and the
/// answers that list is a *span*: the complete times that the workers have agreed to work on together.
pub(crate) type Step = u16;

/// Later than every step.
pub(crate) const NEVER: Step = Step::MAX;

/// The steps of a span at which a point or query is live: from `birth` up to, and not including, `death`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Life {
    pub birth: Step,
    pub death: Step,
}

impl Life {
    pub const WHOLE: Self = Self { birth: 0, death: NEVER };

    /// The part of this life that falls within `other`, if there is one. It is open at an end that `other` sets, so
    /// that it is [`WHOLE`](Self::WHOLE) if it covers `other`.
    #[inline]
    pub fn seen_during(self, other: Self) -> Option<Self> {
        (self.birth < other.death && other.birth < self.death).then_some(Self {
            birth: if self.birth <= other.birth { 0 } else { self.birth },
            death: if self.death >= other.death { NEVER } else { self.death },
        })
    }
}

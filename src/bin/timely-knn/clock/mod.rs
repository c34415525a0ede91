//! Stamps, durations, ticks and lateness.

mod order;
mod span;
mod stamps;
mod time;
mod timing;

pub use order::{Lane, ReorderBuffer};
pub use span::Span;
pub use stamps::{StampFormat, StampReader, whole_number};
#[cfg(feature = "kafka")]
pub use time::MILLISECOND;
pub use time::{StampKind, Time, Unit, wall_clock};
pub use timing::{TimeSettings, Timing};

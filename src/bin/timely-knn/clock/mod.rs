//! Stamps, durations, ticks and lateness.

mod length;
mod order;
mod stamps;
mod time;
mod timing;

pub use length::TimeLength;
pub use order::{Lane, ReorderBuffer};
pub use stamps::{StampFormat, StampReader, whole_number};
#[cfg(feature = "kafka")]
pub use time::MILLISECOND;
pub use time::{StampKind, Time, Unit, wall_clock};
pub use timing::{TimeSettings, Timing};

//! What is computed from answers and from the records behind them. It knows nothing of timely.
//!
//! Each part takes all the inputs of one time for some keys, in no order, and sees the times in order.

pub(crate) mod approaches;
pub(crate) mod carriers;
mod exact_sum;
pub(crate) mod followers;
mod summary;
pub(crate) mod tallies;

pub use summary::{Summary, Values};

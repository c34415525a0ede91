//! The rows that the job has reported, for subscribers and the webhook.
//!
//! They are one sequence of parts, each a few rows of one tick. A reader holds only its offset in that sequence, so one
//! that is slow costs no memory. The latest parts are in memory. With a state, all are also in a log on the disk.

mod history;
mod log;
mod part;
mod webhook;

pub use history::History;
pub use log::Log;
pub use part::{Boundary, Filter, Part};
pub use webhook::{Delivery, Progress, SECRET_VARIABLE, Webhook};

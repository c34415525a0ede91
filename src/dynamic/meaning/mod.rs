//! What an input means, by rules that all front ends share.
//!
//! What an input declares is believed. Where two readings are plausible and give different answers, a rule gives the
//! reason for a refusal, and the front end adds its own way out.

pub mod angles;
pub mod dates;
pub mod geometry;
mod limit;
mod shape;
pub mod speeds;
mod spelling;
mod system;
mod texts;

pub use limit::NoLimit;
pub(super) use limit::limit_of;
pub(super) use shape::has_long_edge;
pub use shape::{Declared, paths};
pub use spelling::{check_name, is_one_edit, list_names, path_pattern};
pub use system::System;
pub use texts::{DECIMAL_HASHES, HASHES_JUDGED, group_text, is_decimal};

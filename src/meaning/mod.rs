//! What an input means, by rules that all this project's front ends share. It is no part of the API.
//!
//! What an input declares is believed. Where two readings are plausible and give different answers, a rule gives the
//! reason for a refusal, and the front end adds its own way out.

pub mod angles;
pub mod dates;
pub mod geometry;
mod limit;
mod shape;
mod spelling;
mod system;
mod texts;

pub use limit::{NoLimit, limit_of};
pub use shape::{Declared, check_edges, paths};
pub use spelling::{check_name, is_one_edit, list_names, path_pattern};
pub use system::System;
pub use texts::{DECIMAL_HASHES, HASHES_JUDGED, group_text, is_decimal};

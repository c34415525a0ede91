//! From an input's records as they come to batches in the order of their ticks.

pub mod batch;
pub mod bookmark;
pub mod checked;
pub mod checker;
pub mod entry;
mod jumps;
pub mod parcel;
mod rejects;
pub mod settings;
pub mod shared;
pub mod sorter;

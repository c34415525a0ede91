//! Rows that stay in the process which has read them, and go to the workers from there.

use std::ops::Range;
use std::sync::Arc;

use crate::clock::Time;
use crate::table::LabelChange;

/// Rows in another process. They are freed when this is dropped.
pub trait Holder: Send + Sync {
    /// Has these rows take effect at `tick`, with the sequences from `first` on.
    fn feed(&self, rows: Range<usize>, tick: Time, first: u64);
}

pub struct Parcel {
    pub holder: Arc<dyn Holder>,
    pub rows: Range<usize>,
    /// Those of the rows, until they go into a batch.
    pub labels: Vec<LabelChange>,
}

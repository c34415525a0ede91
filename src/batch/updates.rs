//! Checked updates on their way into a window.

use serde::{Deserialize, Serialize};

use super::{Batch, Run, Runs, Turn};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Records<K, G> {
    pub upserts: Batch<K, G>,
    pub deletes: Vec<(Turn, K)>,
}

impl<K, G> Default for Records<K, G> {
    fn default() -> Self {
        Self { upserts: Batch::default(), deletes: Vec::new() }
    }
}

/// Within a time they are in no order.
pub(crate) type Updates<T, K, G> = Runs<T, Records<K, G>>;

impl<T: Clone + Ord, K, G> Updates<T, K, G> {
    pub fn len(&self) -> usize {
        self.data.upserts.entries.len() + self.data.deletes.len()
    }

    /// Leaves an empty chunk with room for about as much again, so that filling it copies nothing.
    pub fn take(&mut self) -> Self {
        let data = Records { upserts: self.data.upserts.empty_like(), deletes: Vec::new() };
        std::mem::replace(self, Self { runs: Vec::new(), data })
    }

    /// Whether a record at `time` may be appended.
    #[inline]
    pub fn takes(&self, time: &T) -> bool {
        let full = self.data.upserts.is_full() || self.data.deletes.len() >= 1 << 14;
        !full && self.runs.last().is_none_or(|run| run.time <= *time)
    }

    /// Gives this time to the records appended since the last call.
    #[inline]
    pub fn stamp(&mut self, time: &T) {
        let (upserts, deletes) = (self.data.upserts.entries.len() as u32, self.data.deletes.len() as u32);
        match self.runs.last_mut() {
            Some(run) if run.time == *time => (run.upserts, run.deletes) = (upserts, deletes),
            _ => self.runs.push(Run { time: time.clone(), upserts, deletes }),
        }
    }
}

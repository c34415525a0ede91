//! What an output format has to do.

use anyhow::{Result, bail};

use crate::clock::Time;
use crate::mark::Mark;

/// Takes rows cell by cell, in the order of the columns that it was made with. Every row starts with its time.
pub trait RowWriter {
    /// The time of the rows that follow.
    fn set_time(&mut self, tick: Time) -> Result<()>;
    fn start_row(&mut self);
    fn integer(&mut self, value: i64);
    fn float(&mut self, value: f64);
    /// A time in another column than the first.
    fn moment(&mut self, time: Time) -> Result<()>;

    /// A cell with no value, in a column that is not an attribute's.
    fn empty(&mut self);
    /// An id that is a plain integer, which is text like any other id.
    fn digits(&mut self, value: u128);
    fn text(&mut self, text: &[u8]);
    fn end_row(&mut self) -> Result<()>;
    /// Ends a row that has only its time, to say that the tick is complete.
    fn end_mark(&mut self) -> Result<()> {
        bail!("--mark-ticks needs CSV or JSON Lines output")
    }

    /// Takes whole rows that are in its format already.
    fn append(&mut self, _rows: &[u8]) -> Result<()> {
        bail!("internal error: only CSV and JSON Lines are drafted")
    }

    /// While it is muted, rows go only to a listener.
    fn mute(&mut self, _is_muted: bool) {}

    /// Lets a reader see the rows so far, if the format can be read before its end.
    fn flush(&mut self) -> Result<()>;
    /// Where a resumed run may go on from, after the rows that have been flushed.
    fn mark(&self) -> Mark {
        Mark::default()
    }
    /// How far the last sync has brought each of a topic's stripes.
    fn stripes(&self) -> &[Mark] {
        &[]
    }
    /// Puts the rows so far on the disk, if the format can be continued.
    fn sync(&mut self) -> Result<()> {
        Ok(())
    }
    /// Drops the rows that an earlier run wrote and this one did not come to, if the format can.
    fn drop_stale(&mut self) -> Result<()> {
        Ok(())
    }
    /// No row comes after this.
    fn finish(&mut self) -> Result<()>;
}

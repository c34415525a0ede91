//! Formats many rows of text at once, a share on each thread.

use std::ops::Range;
use std::thread;

use anyhow::{Context, Result};

use super::layout::{Layout, PairRow};
use super::rows::RowWriter;
use super::text::TextWriter;
use crate::clock::Time;

/// How many rows a thread is given.
const FEWEST_ROWS: usize = 2_048;
const MOST_ROWS: usize = 16_384;
/// A thread stops once its rows take this much, since one label may be very long.
const DRAFT_BYTES: usize = 4 << 20;

/// Gives the row in this place, and its tick.
pub trait RowAt: Fn(usize) -> (Time, PairRow) + Sync {}
impl<F: Fn(usize) -> (Time, PairRow) + Sync> RowAt for F {}

/// A *draft* is a writer without a file, which formats rows in memory. There is one for each thread that may be used.
pub struct Drafts(pub Vec<TextWriter>);

impl Drafts {
    /// Writes some of the first `rows`, and gives those that are left.
    pub fn write_some(
        &mut self,
        out: &mut dyn RowWriter,
        layout: &Layout,
        mut rows: Range<usize>,
        row_at: &impl RowAt,
    ) -> Result<Range<usize>> {
        let threads = (rows.len() / FEWEST_ROWS).clamp(1, self.0.len());
        let (size, all) = (rows.len().div_ceil(threads).min(MOST_ROWS), rows.clone());
        let share = |thread: usize| all.start + thread * size..all.end.min(all.start + (thread + 1) * size);
        let draft = |thread, draft: &mut TextWriter| {
            write_rows(draft, layout, share(thread), row_at, |draft| draft.bytes().len() < DRAFT_BYTES)
        };
        let (own, others) = self.0[..threads].split_first_mut().expect("there is a thread");
        let ends = thread::scope(|scope| {
            let start = |(number, other)| thread::Builder::new().spawn_scoped(scope, move || draft(number, other));
            let started =
                (1..).zip(others).map(start).collect::<Result<Vec<_>, _>>().context("cannot start a thread")?;
            let ends = started.into_iter().map(|thread| thread.join().expect("a panic ends the process"));
            anyhow::Ok([draft(0, own)].into_iter().chain(ends).collect::<Vec<_>>())
        })?;
        for (thread, (draft, end)) in self.0.iter_mut().zip(ends).enumerate() {
            let text = draft.take();
            if share(thread).start == rows.start {
                rows.start = end?;
                out.append(text.as_slice())?;
            }
        }
        Ok(rows)
    }
}

/// Goes on while the writer `has_room`, and gives the first row that was not written.
pub fn write_rows<W: RowWriter + ?Sized>(
    out: &mut W,
    layout: &Layout,
    rows: Range<usize>,
    row_at: &impl RowAt,
    has_room: impl Fn(&W) -> bool,
) -> Result<usize> {
    let mut time = None;
    for place in rows.clone() {
        if !has_room(out) {
            return Ok(place);
        }
        let (tick, row) = row_at(place);
        if time.replace(tick) != Some(tick) {
            out.set_time(tick)?;
        }
        out.start_row();
        layout.write_pair(out, row)?;
    }
    Ok(rows.end)
}

//! Reading one file on many threads, in this process and in others.
//!
//! The file's own reader, the *lead*, orders *pieces* of what lies ahead. A parser guesses where the first row of its
//! piece starts, and reads and checks the rows. The lead takes a piece if the one before has ended at that very place,
//! and if nothing in it would have taught the lead anything. Otherwise it reads those rows itself. So the records, the
//! rejects and their lines are always those of one reader.

mod piece;
mod sites;
mod split;

pub use piece::{Parsed, Piece, Reply, Task};
pub use sites::{Site, Sites};
pub use split::{Source, Split};

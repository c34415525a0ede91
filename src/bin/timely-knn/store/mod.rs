//! Checkpoints. See `docs/clusters-and-recovery.md`.

mod asked;
mod checkpoint;
mod contents;
mod directory;
mod notes;
mod resume;
mod sealed;
mod shares;

pub use asked::form;
pub use checkpoint::{Checkpoint, Header, Redo};
pub use contents::Contents;
pub use directory::Store;
pub use notes::{FileQueries, Note, Written, WrittenNote};
pub use resume::{Resumed, RunFiles, open};
pub use shares::Shares;

//! Checkpoints. See `docs/clusters-and-recovery.md`.

mod asked;
mod checkpoint;
mod directory;
mod notes;
mod resume;

pub use asked::form;
pub use checkpoint::{Checkpoint, Contents, Header, Redo};
pub use directory::Store;
pub use notes::{FileQueries, Note, Written, WrittenNote};
pub use resume::{Resumed, RunFiles, open};

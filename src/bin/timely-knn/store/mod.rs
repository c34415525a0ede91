//! Checkpoints. See `docs/clusters-and-recovery.md`.

mod checkpoint;
mod directory;
mod resume;

pub use checkpoint::{Checkpoint, Contents, Header};
pub use directory::Store;
pub use resume::{Resumed, RunFiles, open};

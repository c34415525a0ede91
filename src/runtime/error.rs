//! What can go wrong around a running job.

use crate::ConfigError;

/// Why an [`Engine`](crate::Engine) or a cluster could not do what was asked. Only `Failed` ends a running job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EngineError {
    /// A setting cannot work.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A call named a time before that of an earlier call. It changed nothing.
    #[error("the time {time} is before the latest time, {latest}")]
    TimeWentBack {
        /// The time that was named.
        time: i128,
        /// The engine's time.
        latest: i128,
    },
    /// The call needs what [`without_copies`](crate::EngineBuilder::without_copies) has turned off.
    #[error("this engine was built without copies of its points and queries")]
    NoCopies,
    /// The processes of a cluster could not connect.
    #[error("{0}")]
    Connect(String),
    /// A worker panicked, a peer was lost, or some process gave up. Every later call gives the same error.
    #[error("{0}")]
    Failed(String),
    /// Process 0 has stopped the engine that this process is a member of.
    #[error("the engine has been stopped")]
    Stopped,
    /// An interactive caller has stopped waiting, and the workers go on.
    #[error("the call was interrupted")]
    Interrupted,
    /// A snapshot is damaged, is from a later release, or does not fit the plan.
    #[error("cannot restore the snapshot: {0}")]
    Snapshot(String),
    /// A snapshot could not be read or written, or a thread could not be started.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

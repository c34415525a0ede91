//! Bounds on what clients may ask of a server. They are listed in `docs/serve.md`.

use std::time::Duration;

pub const BODY_BYTES: usize = 64 << 20;
/// All the bodies that are being received or applied.
pub const BODIES_BYTES: usize = 256 << 20;
/// The records of all the bodies that are being applied. A body that unfolds to more has this to itself.
pub const UNFOLDED_BYTES: usize = 256 << 20;
/// A body that unfolds to more is read twice: once to count, and again when there is room for it.
pub const UNCOUNTED_BYTES: usize = 32 << 20;
/// Records in one body.
pub const RECORDS: usize = 4_000_000;
/// Bad records in one body.
pub const REJECTS: usize = 10_000;
/// A request's line and headers.
pub const HEAD_BYTES: usize = 64 << 10;
/// Under the usual limit of 1,024 open files, this leaves some for checkpoints.
pub const CONNECTIONS: usize = 900;
pub const SUBSCRIBERS: usize = 500;
/// Neighbours in the answer to a new query or a search.
pub const ANSWER: usize = 1_000_000;
pub const SNAPSHOT_BYTES: usize = 256 << 20;
/// All the snapshots and answers that are being sent.
pub const REPLIES_BYTES: usize = 1 << 30;
/// Beyond this, a subscriber gets a snapshot that another is still reading, and then the ticks since.
pub const CROWDED_BYTES: usize = 16 << 20;

/// How long a client may stay silent between requests or within one, or leave a reply unread.
pub const SILENCE: Duration = Duration::from_secs(30);
pub const WHOLE_BODY: Duration = Duration::from_secs(300);
/// How long a request waits for a job that has not started.
pub const START: Duration = Duration::from_secs(10);
/// A job that has not come round for this long is not healthy.
pub const STALL: Duration = Duration::from_secs(30);

pub const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A minute, and room for a subscriber whose last event is as old as [`KEEP_ALIVE`].
pub const HISTORY: Duration = Duration::from_secs(90);
pub const HISTORY_BYTES: usize = 64 << 20;
/// In memory, if the rows are also in a log.
pub const LOGGED_HISTORY_BYTES: usize = 8 << 20;
pub const LOG_BYTES: u64 = 1 << 30;
/// While there are subscribers, younger ticks are held up to the larger size, so that one burst does not drop them all.
pub const BURST: Duration = Duration::from_secs(2);
pub const BURST_BYTES: usize = 256 << 20;
/// The attributes of one body, which may unfold to many times its size.
pub const ATTRIBUTE_BYTES: usize = 1 << 30;

//! The replies that are being sent, within one limit on their bytes.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use foldhash::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::events::{Boundary, Filter};
use super::limits;
use super::locks::lock;
use super::refusal::Refusal;

struct Held {
    bytes: Vec<u8>,
    _share: OwnedSemaphorePermit,
}

struct Owner(Arc<Held>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

pub struct Replies {
    /// A permit for each byte.
    room: Arc<Semaphore>,
    /// The latest snapshot for each filter, with the boundary that its stream goes on from.
    snapshots: Mutex<HashMap<Filter, (Weak<Held>, Boundary)>>,
}

impl Replies {
    pub fn new() -> Self {
        Self { room: Arc::new(Semaphore::new(limits::REPLIES_BYTES)), snapshots: Mutex::default() }
    }

    fn count(&self, bytes: Vec<u8>) -> Result<Arc<Held>, Refusal> {
        let share = Arc::clone(&self.room).try_acquire_many_owned(bytes.len().try_into().unwrap_or(u32::MAX));
        let share = share.map_err(|_| Refusal::unavailable("the server holds as many replies as it can: try again"))?;
        Ok(Arc::new(Held { bytes, _share: share }))
    }

    /// Counts a reply against the limit, until it has been sent.
    pub fn hold(&self, bytes: Vec<u8>) -> Result<Bytes, Refusal> {
        self.count(bytes).map(|held| Bytes::from_owner(Owner(held)))
    }

    pub fn hold_snapshot(&self, filter: &Filter, bytes: Vec<u8>, place: Boundary) -> Result<Bytes, Refusal> {
        let (held, mut snapshots) = (self.count(bytes)?, lock(&self.snapshots));
        snapshots.retain(|_, (held, _)| held.strong_count() > 0);
        snapshots.insert(filter.clone(), (Arc::downgrade(&held), place));
        Ok(Bytes::from_owner(Owner(held)))
    }

    /// A snapshot that is still being sent, if replies are piling up. Subscribers that stall then share one copy.
    pub fn shared_snapshot(&self, filter: &Filter) -> Option<(Bytes, Boundary)> {
        let is_crowded = limits::REPLIES_BYTES - self.room.available_permits() > limits::CROWDED_BYTES;
        let snapshots = lock(&self.snapshots);
        let (held, place) = snapshots.get(filter).filter(|_| is_crowded)?;
        Some((Bytes::from_owner(Owner(held.upgrade()?)), *place))
    }
}

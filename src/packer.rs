//! Checks records, and packs them into chunks for the workers whose windows have their keys.
//! Nothing after this knows the type of a position.

use crate::batch::{Entry, Updates};
use crate::routing::worker_of;
use crate::{Key, Limit, Plan, Query, Reason, Update};

/// A point's update or a query's.
pub(crate) trait Record<K, P, G>: 'static {
    fn parts(self) -> (Update<K, P, G>, Option<Limit>);
}

impl<K: 'static, P: 'static, G: 'static> Record<K, P, G> for Update<K, P, G> {
    fn parts(self) -> (Self, Option<Limit>) {
        (self, None)
    }
}

impl<K: 'static, P: 'static, G: 'static> Record<K, P, G> for Query<K, P, G> {
    fn parts(self) -> (Update<K, P, G>, Option<Limit>) {
        (self.update, Some(self.limit))
    }
}

/// What an input takes, besides good positions and limits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Accepts {
    Anything,
    NoDeletes,
    OnlyRanges,
}

pub(crate) struct Packer<T, K, G> {
    accepts: Accepts,
    /// By worker.
    open: Vec<Updates<T, K, G>>,
    sealed: Vec<(usize, Updates<T, K, G>)>,
}

impl<T: Clone + Ord, K: Key, G: Key> Packer<T, K, G> {
    pub fn new(accepts: Accepts, workers: usize) -> Self {
        Self { accepts, open: vec![Updates::default(); workers], sealed: Vec::new() }
    }

    #[inline]
    pub fn push<P>(&mut self, plan: &Plan<P>, time: &T, record: impl Record<K, P, G>) -> Result<(), (K, Reason)> {
        let (Update { key, sequence, place }, limit) = record.parts();
        let worker = if self.open.len() > 1 { worker_of(&key, self.open.len()) } else { 0 };
        let chunk = &mut self.open[worker];
        if !chunk.takes(time) {
            self.sealed.push((worker, std::mem::take(chunk)));
        }
        match place {
            None if self.accepts == Accepts::NoDeletes => return Err((key, Reason::DeleteInAppendOnly)),
            None => chunk.data.deletes.push((sequence, key)),
            Some((position, group)) => {
                let checked = match limit {
                    Some(Limit { k: Some(_), .. }) if self.accepts == Accepts::OnlyRanges => Err(Reason::NotARange),
                    Some(limit) => plan.check_limit(limit),
                    None => Ok(()),
                };
                let batch = &mut chunk.data.upserts;
                if let Err(reason) = checked.and_then(|()| plan.encode(&position, &mut batch.rows)) {
                    return Err((key, reason));
                }
                batch.entries.push(Entry::new(key, group, sequence));
                batch.limits.extend(limit);
            }
        }
        chunk.stamp(time);
        Ok(())
    }

    /// The chunks so far, each with its worker.
    pub fn take(&mut self) -> Vec<(usize, Updates<T, K, G>)> {
        let started = self.open.iter_mut().enumerate().filter(|(_, chunk)| !chunk.runs.is_empty());
        self.sealed.extend(started.map(|(worker, chunk)| (worker, std::mem::take(chunk))));
        std::mem::take(&mut self.sealed)
    }
}

//! Checks records, and packs them into chunks for the workers whose windows have their keys.
//! Nothing after this knows the type of a position.

use std::borrow::Borrow;

use crate::batch::{Entry, Saved, Turn, Updates};
use crate::metric::Side;
use crate::records::Expiry;
use crate::routing::worker_of;
use crate::{Key, Limit, Plan, Query, Reason, SavedPoint, Update};

/// A point's update or a query's.
pub(crate) trait Record<K, P, G> {
    fn parts(self) -> (Update<K, P, G>, Option<Limit>);
}

impl<K, P, G> Record<K, P, G> for Update<K, P, G> {
    fn parts(self) -> (Self, Option<Limit>) {
        (self, None)
    }
}

impl<K, P, G> Record<K, P, G> for Query<K, P, G> {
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

impl Accepts {
    pub fn for_window(keyed: bool) -> Self {
        if keyed { Self::Anything } else { Self::NoDeletes }
    }
}

pub(crate) struct Packer<T, K, G> {
    accepts: Accepts,
    /// The [`Turn::arrival`] of the latest record.
    arrival: u64,
    /// By worker.
    open: Vec<Updates<T, K, G>>,
    sealed: Vec<(usize, Updates<T, K, G>)>,
}

impl<T: Clone + Ord, K: Key, G: Key> Packer<T, K, G> {
    /// `source` is the worker that is fed the records.
    pub fn new(accepts: Accepts, source: usize, workers: usize) -> Self {
        let arrival = u64::MAX / workers as u64 * source as u64;
        Self { accepts, arrival, open: vec![Updates::default(); workers], sealed: Vec::new() }
    }

    /// Gives the number of words that the position took. A large one may be lent, which spares copying it from call to call.
    #[inline]
    pub fn push<P, B: Borrow<P>>(
        &mut self,
        plan: &Plan<P>,
        time: &T,
        record: impl Record<K, B, G>,
    ) -> Result<usize, (K, Reason)> {
        let (update, limit) = record.parts();
        self.arrival += 1;
        let turn = Turn { sequence: update.sequence, arrival: if update.is_unordered { 0 } else { self.arrival } };
        let worker = worker_of(&update.key, self.open.len());
        let chunk = &mut self.open[worker];
        if !chunk.takes(time) {
            self.sealed.push((worker, chunk.take()));
        }
        let words = chunk.data.upserts.rows.words();
        match update.place {
            None if self.accepts == Accepts::NoDeletes => return Err((update.key, Reason::DeleteInAppendOnly)),
            None => chunk.data.deletes.push((turn, update.key)),
            Some((ref position, _)) => {
                let checked = match limit {
                    Some(Limit { k: Some(_), .. }) if self.accepts == Accepts::OnlyRanges => Err(Reason::NotARange),
                    Some(limit) => plan.check_limit(limit),
                    None => Ok(()),
                };
                let (batch, side) = (&mut chunk.data.upserts, if limit.is_some() { Side::Query } else { Side::Point });
                if let Err(reason) = checked.and_then(|()| plan.encode(position.borrow(), side, &mut batch.rows)) {
                    return Err((update.key, reason));
                }
                batch.entries.push(entry_of(update, turn));
                batch.limits.extend(limit);
            }
        }
        chunk.stamp(time);
        Ok(chunk.data.upserts.rows.words() - words)
    }

    /// Adds a change to a query whose row has been checked. Of a key's changes at one time, the greatest sequence counts.
    pub fn push_row(&mut self, time: &T, key: K, sequence: u64, record: Option<(G, &[u64], Limit)>) {
        let (worker, turn) = (worker_of(&key, self.open.len()), Turn::unordered(sequence));
        let chunk = &mut self.open[worker];
        if !chunk.takes(time) {
            self.sealed.push((worker, chunk.take()));
        }
        match record {
            Some((group, row, limit)) => chunk.data.upserts.push(Entry::new(key, group, turn), row, Some(limit)),
            None => chunk.data.deletes.push((turn, key)),
        }
        chunk.stamp(time);
    }

    /// The chunks so far, each with its worker.
    pub fn take(&mut self) -> Vec<(usize, Updates<T, K, G>)> {
        let started = self.open.iter_mut().enumerate().filter(|(_, chunk)| !chunk.runs.is_empty());
        self.sealed.extend(started.map(|(worker, chunk)| (worker, chunk.take())));
        std::mem::take(&mut self.sealed)
    }
}

/// What is left of an upsert once its position has been encoded.
#[inline]
fn entry_of<K, P, G>(Update { key, place, .. }: Update<K, P, G>, turn: Turn) -> Entry<K, G> {
    Entry::new(key, place.expect("an upsert has a place").1, turn)
}

/// Packs saved points for the workers that later updates to their keys will reach. `refuse` gets those that cannot be
/// restored, with the reason unless they are deletes.
pub(crate) fn pack_saved<T: Clone, K: Key, P, G: Clone>(
    points: impl IntoIterator<Item = SavedPoint<T, K, P, G>>,
    (plan, workers): (&Plan<P>, usize),
    mut refuse: impl FnMut(Update<K, P, G>, Option<Reason>),
) -> Vec<(usize, Saved<T, K, G>)> {
    let (mut open, mut sealed) = (vec![Saved::default(); workers], Vec::new());
    for SavedPoint { update, expiry } in points {
        let (worker, turn) = (worker_of(&update.key, workers), Turn::unordered(update.sequence));
        let Saved { batch, expiries, .. } = &mut open[worker];
        match update.position().map(|position| plan.encode(position, Side::Point, &mut batch.rows)) {
            Some(Ok(())) => {
                batch.entries.push(entry_of(update, turn));
                expiries.push(expiry);
            }
            other => refuse(update, other.and_then(Result::err)),
        }
        sealed.extend(batch.is_full().then(|| (worker, std::mem::take(&mut open[worker]))));
    }
    sealed.extend(open.into_iter().enumerate().filter(|(_, saved)| !saved.expiries.is_empty()));
    sealed
}

/// Turns a snapshot's batch back into the user's types.
pub(crate) fn unpack_saved<T, K, P, G, R>(
    Saved { batch, expiries, .. }: Saved<T, K, G>,
    plan: &Plan<P>,
    record: impl Fn(Update<K, P, G>, Option<Limit>, Expiry<T>) -> R,
) -> Vec<R> {
    let (mut records, mut expiries) = (Vec::with_capacity(expiries.len()), expiries.into_iter());
    batch.for_each(|Entry { key, group, turn, .. }, row, limit| {
        let update = Update::new(key, turn.sequence, Some((plan.codec.decode(row), group)));
        records.push(record(update, limit, expiries.next().expect("each record has an expiry")));
    });
    records
}

//! The owner of a query: it keeps the answer, and reports each change to it.
//!
//! A query has a guard, a `(distance, key)` bound, and its owner holds exactly the live points at or below that. No
//! shard's guard is lower. With `k` such candidates, or a guard as wide as the radius, the answer is known; otherwise
//! the owner asks the shards again. A query whose answer keeps being swept away has no guard, and asks at every time.

mod asking;
mod hits;
mod outcome;
mod post;

pub(crate) use outcome::{Change, Outbox, Outcome};

use crate::batch::{Candidate, Entry, Orders, Removal, Report, Row};
use crate::index::EVERYTHING;
use crate::kernel::prefetch_entry;
use crate::plan::Settings;
use crate::routing::{Parcel, Workers};
use crate::slots::{NONE, SlotMap, put};
use crate::{Counts, Index, Key, Limit};
use asking::Why;
use post::Post;

/// When the queries are the points themselves: their limit, and each one's key as a point.
pub(crate) type Own<Q, K> = (Limit, fn(&Q) -> &K);

/// What kind of queries an owner has.
pub(crate) struct Duty<Q, K> {
    pub standing: bool,
    pub own: Option<Own<Q, K>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Free,
    Guarded,
    /// The candidates are the answer as last reported.
    Asking,
    /// As `Asking`, but that answer is current until any point changes.
    Pulling,
}

/// The part of a query that every hit touches.
#[derive(Clone)]
struct Held<Q, K> {
    key: Q,
    /// Nearest first, except for a guarded range query: it only appends, and lists its losses in `aside`.
    candidates: Vec<Candidate<K>>,
    /// The guard, unless that is the radius.
    cut: Option<Candidate<K>>,
    k: u32,
    /// With more candidates than this, the guard is narrowed.
    most: u32,
    /// The head of this time's list of hits.
    last_hit: u32,
    state: State,
}

#[derive(Clone)]
struct Detail<K, G> {
    group: G,
    row: Row,
    sequence: u64,
    radius: f64,
    /// How far the latest search had to go.
    bound: f64,
    /// The shards that have the query, or were asked about it.
    shards: Workers,
    /// The replies so far while asking, and otherwise a range query's losses.
    aside: Vec<Candidate<K>>,
    awaited: u32,
    want: u32,
    /// The round of the latest ask.
    asked_in: u64,
    /// Whether that ask leads to a guard.
    guarding: bool,
    /// Whether it found the answer much as it was.
    calm: bool,
    /// Another owner is retracting the old answer.
    migrated: bool,
}

pub(crate) struct Owner<Q, K, G> {
    duty: Duty<Q, K>,
    /// A pull costs about as much as a few hits, as it does in few dimensions.
    cheap_pulls: bool,
    slots: SlotMap,
    held: Vec<Held<Q, K>>,
    details: Vec<Detail<K, G>>,
    /// Includes queries that have left that state since.
    pulling: Vec<u32>,
    /// Counts the times at which something happened.
    round: u64,
    post: Post<K, G>,
    counts: Counts,
}

impl<Q: Key, K: Key, G: Key> Owner<Q, K, G> {
    pub fn new(settings: &Settings, duty: Duty<Q, K>, index: usize, shards: usize) -> Self {
        Self {
            duty,
            cheap_pulls: settings.index == Index::Grid,
            slots: SlotMap::default(),
            held: Vec::new(),
            details: Vec::new(),
            pulling: Vec::new(),
            round: 0,
            post: Post::new(index, shards, settings.space.clone()),
            counts: Counts::default(),
        }
    }

    /// Starts a time, given all its changes to the queries and all that the shards pushed.
    pub fn begin<T: Clone>(&mut self, parcels: Vec<Parcel<Q, G>>, pushed: Vec<Report<K>>, out: &mut Outbox<T, Q, K>) {
        self.round += 1;
        let cells = parcels.iter().find_map(|parcel| parcel.cells.clone());
        let redrawn = cells.is_some();
        self.post.cells = cells.or(self.post.cells.take());
        for Parcel { source, delta, .. } in &parcels {
            for &(slot, why) in delta.removed.iter().filter(|(_, why)| *why != Removal::Replaced) {
                self.remove(*source, slot, why, out);
            }
        }
        for Parcel { source, delta, .. } in parcels {
            for batch in delta.added {
                let known: Vec<_> = batch.entries.iter().map(|entry| self.slots.get(source, entry.slot)).collect();
                let mut ahead = known.iter().skip(8);
                batch.for_each(|entry, row, limit| {
                    ahead.next().copied().flatten().inspect(|&slot| self.prefetch(slot));
                    self.upsert(source, entry, row, limit);
                });
            }
        }
        if redrawn {
            for slot in 0..self.held.len() as u32 {
                if matches!(self.held[slot as usize].state, State::Guarded | State::Pulling) {
                    self.ask_again(slot, Why::New);
                }
            }
        }
        if !pushed.is_empty() {
            self.apply_hits(pushed, out);
            for slot in std::mem::take(&mut self.pulling) {
                if self.held[slot as usize].state == State::Pulling {
                    self.ask(slot, Why::Poll);
                }
            }
        } else if self.pulling.len() > 2 * self.held.len() {
            self.pulling.sort_unstable();
            self.pulling.dedup();
        }
    }

    pub fn orders(&mut self) -> Vec<(usize, Orders<K, G>)> {
        self.post.collect()
    }

    pub fn take_counts(&mut self) -> Counts {
        std::mem::take(&mut self.counts)
    }

    #[inline]
    fn prefetch(&self, slot: u32) {
        prefetch_entry(&self.held, slot);
        prefetch_entry(&self.details, slot);
    }

    fn remove<T: Clone>(&mut self, source: usize, theirs: u32, why: Removal, out: &mut Outbox<T, Q, K>) {
        let slot = self.slots.unlink(source, theirs);
        self.keep_answer_alone(slot);
        let (held, detail) = (&self.held[slot as usize], &mut self.details[slot as usize]);
        if why == Removal::Migrated {
            out.migrate(&held.key, &held.candidates, -1);
        } else {
            out.difference(&held.key, &held.candidates, &[]);
        }
        self.post.forget(std::mem::take(&mut detail.shards), slot);
        self.free(slot);
    }

    fn free(&mut self, slot: u32) {
        let (held, detail) = (&mut self.held[slot as usize], &mut self.details[slot as usize]);
        (held.state, held.candidates, detail.aside, detail.row) = (State::Free, Vec::new(), Vec::new(), Row::new());
        self.slots.slots.release(slot);
    }

    fn upsert(&mut self, source: usize, entry: Entry<Q, G>, row: &[u64], limit: Option<Limit>) {
        let limit = limit.or(self.duty.own.map(|(limit, _)| limit)).expect("a query has a limit");
        let (k, radius, row) = (limit.k.map_or(EVERYTHING, |k| k as u32), limit.radius(), Row::from_slice(row));
        if let Some(slot) = self.slots.get(source, entry.slot) {
            self.keep_answer_alone(slot);
            let detail = &mut self.details[slot as usize];
            (self.held[slot as usize].k, detail.radius, detail.row, detail.group) = (k, radius, row, entry.group);
            return self.ask(slot, Why::Replaced);
        }
        let slot = if self.duty.standing { self.slots.insert(source, entry.slot) } else { self.slots.slots.take() };
        let held =
            Held { key: entry.key, candidates: Vec::new(), cut: None, k, most: k, last_hit: NONE, state: State::Free };
        let detail = Detail {
            group: entry.group,
            row,
            sequence: entry.sequence,
            radius,
            bound: f64::INFINITY,
            shards: Workers::default(),
            aside: Vec::new(),
            awaited: 0,
            want: k,
            asked_in: 0,
            guarding: false,
            calm: false,
            migrated: entry.migrated,
        };
        put(&mut self.held, slot, held);
        put(&mut self.details, slot, detail);
        self.ask(slot, Why::New);
    }

    /// Leaves the candidates as the answer that was last reported, nearest first.
    fn keep_answer_alone(&mut self, slot: u32) {
        let held = &mut self.held[slot as usize];
        if held.state == State::Guarded && held.k == EVERYTHING {
            hits::subtract(&mut held.candidates, &mut self.details[slot as usize].aside);
        }
        held.candidates.truncate(held.k as usize);
    }
}

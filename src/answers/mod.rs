//! The owner of a query: it keeps the answer, and reports each change to it.
//!
//! A query's *guard* is a `(distance, key)` bound a little beyond its k-th neighbour. The owner holds the live points
//! at or below the guard, its *candidates*, and shards report every *hit*: a point that arrives or leaves there. With
//! `k` candidates, or a guard as wide as the radius, the answer is known.
//!
//! ```text
//!            new, replaced                a reply, for a query that has lately been calm
//!    Free ----------------->  Asking  ----------------------------------------------->  Guarded
//!     ^                       |  ^  ^                                                      |
//!     +--- a reply, for a ----+  |  +------- replaced, short of k, or flooded with hits ---+
//!          query that ends    |  |
//!          in this span       |  +--- any point changes ---+
//!                             +---- any other reply ---> Polling
//! ```
//!
//! An owner goes through a span in two parts. [`Owner::begin`] applies the changes to the queries, and replays each
//! guarded query's hits in order of step. A query that is new at some step, or runs short there, asks about the rest of
//! the span. [`Owner::pulled`] takes the reply, which has all that the query needs until the span ends, and replays
//! that too. So a query asks at most once in a span.
//!
//! A query that is replaced after a span's first step counts as two: one that ends at that step, and one that starts.

mod asking;
mod cancel;
mod candidates;
mod hits;
mod long;
mod outcome;
mod post;

pub(crate) use outcome::{Change, Outbox, Outcome};

use crate::batch::{Candidate, Edit, Entry, Hit, Life, NEVER, Orders, Removal, Removed, Report, Row, Step, Turn};
use crate::derived::followers::followed_in;
use crate::index::EVERYTHING;
use crate::kernel::prefetch_entry;
use crate::plan::Settings;
use crate::routing::{Parcel, Workers};
use crate::slots::{NONE, SlotMap, put};
use crate::{Counts, Index, Key, Limit};
use asking::Why;
use cancel::Canceller;
use candidates::{Held, State};
use post::Post;

/// How long queries last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Until they are replaced or deleted. They report changes.
    Standing,
    /// For their own time. They report whole answers.
    Once,
}

/// When the queries are the points themselves: their limit, and each one's key as a point.
pub(crate) type Own<Q, K> = (Limit, fn(&Q) -> &K);

#[derive(Clone)]
struct Detail<K, G> {
    group: G,
    row: Row,
    /// The point that it follows, and so leaves out.
    followed: Option<Box<K>>,
    turn: Turn,
    radius: f64,
    /// How far the latest search had to go.
    bound: f64,
    /// The shards that have the query, or were asked about it.
    shards: Workers,
    losses: Vec<Candidate<K>>,
    /// While more replies are awaited.
    replies: Option<Box<Replies<K>>>,
    awaited: u32,
    want: u32,
    /// The points that the latest ask met at its bound, and had no use for.
    ties: u32,
    /// The span and step of the latest ask.
    asked_in: u64,
    asked_at: Step,
    /// Whether that ask leads to a guard.
    guarding: bool,
    /// Whether it found the answer much as it was.
    calm: bool,
    /// Its key had another query until its first step, whose answer someone else retracts.
    has_predecessor: bool,
    /// And the same for its end.
    has_successor: bool,
}

/// Several shards' replies, end to end.
#[derive(Clone)]
struct Replies<K> {
    found: Vec<Candidate<K>>,
    later: Vec<Hit<K>>,
    bound: f64,
}

pub(crate) struct Owner<Q, K, G> {
    mode: Mode,
    own: Option<Own<Q, K>>,
    /// The rows are those of [placed](crate::derived::followers) queries.
    pub has_followers: bool,
    /// A pull costs about as much as a few hits, as it does in few dimensions.
    cheap_pulls: bool,
    slots: SlotMap,
    held: Vec<Held<Q, K>>,
    details: Vec<Detail<K, G>>,
    /// Includes queries that have left that state since.
    polling: Vec<u32>,
    /// Counts spans.
    round: u64,
    post: Post<K, G>,
    counts: Counts,
}

impl<Q: Key, K: Key, G: Key> Owner<Q, K, G> {
    /// `number` is what the shards call this owner, and `home` is the shard on its own worker.
    pub fn new(
        settings: &Settings,
        mode: Mode,
        own: Option<Own<Q, K>>,
        number: usize,
        (home, shards): (usize, usize),
    ) -> Self {
        Self {
            mode,
            own,
            has_followers: false,
            cheap_pulls: settings.index == Index::Grid,
            slots: SlotMap::default(),
            held: Vec::new(),
            details: Vec::new(),
            polling: Vec::new(),
            round: 0,
            post: Post::new(number, home, shards, settings.space.clone()),
            counts: Counts::default(),
        }
    }

    /// Starts a span, given all its changes to the queries and all that the shards pushed.
    pub fn begin<T: Clone>(
        &mut self,
        parcels: Vec<Parcel<Q, G>>,
        pushed: Vec<Report<K>>,
        out: &mut Outbox<'_, T, Q, K>,
    ) {
        self.round += 1;
        let redrawn = out.span.cells.clone().map(|cells| self.post.cells = Some(cells)).is_some();
        let ending = self.apply_queries(parcels, out);
        if redrawn {
            for slot in 0..self.held.len() as u32 {
                if matches!(self.held[slot as usize].state, State::Guarded | State::Polling) {
                    self.ask_again(slot, Why::New, 0);
                }
            }
        }
        if self.apply_hits(pushed, out) {
            for slot in std::mem::take(&mut self.polling) {
                if self.held[slot as usize].state == State::Polling {
                    self.ask(slot, Why::Poll, 0);
                }
            }
        } else if self.polling.len() > 2 * self.held.len() {
            self.polling.sort_unstable();
            self.polling.dedup();
        }
        for slot in ending {
            if self.held[slot as usize].state != State::Asking {
                self.end(slot, out);
            }
        }
    }

    /// Gives the queries that end after the first step.
    fn apply_queries<T: Clone>(&mut self, parcels: Vec<Parcel<Q, G>>, out: &mut Outbox<'_, T, Q, K>) -> Vec<u32> {
        let (mut ending, mut starting, last_step) = (Vec::new(), Vec::new(), (out.span.times.len() - 1) as Step);
        for Parcel { source, delta } in parcels {
            let added = delta.added.iter().flat_map(|batch| &batch.entries);
            let known: Vec<_> = added.skip(8).map(|entry| self.slots.get(source, entry.slot)).collect();
            let mut ahead = known.into_iter();
            delta.for_each(|edit| match edit {
                // Such a query keeps its slot, and so reports only the difference between its answers.
                Edit::Remove(Removed { step: 0, why: Removal::Replaced, .. }) => {}
                Edit::Remove(Removed { slot, step, why }) => {
                    let slot = self.slots.unlink(source, slot);
                    self.held[slot as usize].end = step;
                    self.details[slot as usize].has_successor = matches!(why, Removal::Replaced | Removal::Migrated);
                    if step == 0 { self.end(slot, out) } else { ending.push(slot) }
                }
                Edit::Add(entry, row, limit) => {
                    ahead.next().flatten().inspect(|&slot| self.prefetch(slot));
                    let step = entry.step;
                    let (slot, why) = self.upsert(source, entry, row, limit);
                    // An ask has to say where the query ends.
                    if step == last_step { self.ask(slot, why, step) } else { starting.push((slot, why, step)) }
                }
            });
        }
        starting.into_iter().for_each(|(slot, why, step)| self.ask(slot, why, step));
        ending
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

    /// Retracts the answer of a query that has reached its end.
    fn end<T: Clone>(&mut self, slot: u32, out: &mut Outbox<'_, T, Q, K>) {
        self.keep_answer_alone(slot);
        let (held, detail) = (&self.held[slot as usize], &mut self.details[slot as usize]);
        out.at(held.end);
        if detail.has_successor {
            out.half(&held.key, &held.candidates, -1);
        } else {
            out.difference(&held.key, &held.candidates, &[]);
        }
        self.post.forget(std::mem::take(&mut detail.shards), slot);
        self.free(slot);
    }

    fn free(&mut self, slot: u32) {
        let (held, detail) = (&mut self.held[slot as usize], &mut self.details[slot as usize]);
        (held.state, held.candidates, detail.losses, detail.row) = (State::Free, Vec::new(), Vec::new(), Row::new());
        self.slots.slots.release(slot);
    }

    /// Stores the query, and says why it has to ask.
    #[inline]
    fn upsert(&mut self, source: usize, entry: Entry<Q, G>, row: &[u64], limit: Option<Limit>) -> (u32, Why) {
        let limit = limit.or(self.own.map(|(limit, _)| limit)).expect("a query has a limit");
        let (row, followed) = if self.has_followers { followed_in(row) } else { (row, None) };
        let followed = followed.map(Box::new);
        let (k, radius, row) = (limit.k.map_or(EVERYTHING, |k| k as u32), limit.bound(), Row::from_slice(row));
        if let Some(slot) = self.slots.get(source, entry.slot) {
            self.keep_answer_alone(slot);
            let detail = &mut self.details[slot as usize];
            (self.held[slot as usize].k, detail.radius, detail.row, detail.group) = (k, radius, row, entry.group);
            detail.followed = followed;
            return (slot, Why::Replaced);
        }
        let (slot, end) = match self.mode {
            Mode::Standing => (self.slots.insert(source, entry.slot), NEVER),
            Mode::Once => (self.slots.slots.take(), entry.step + 1),
        };
        let (key, state) = (entry.key, State::Free);
        let held = Held { key, candidates: Vec::new(), cut: None, k, most: k, place: NONE, end, state };
        let detail = Detail {
            group: entry.group,
            row,
            followed,
            turn: entry.turn,
            radius,
            bound: f64::INFINITY,
            shards: Workers::default(),
            losses: Vec::new(),
            replies: None,
            awaited: 0,
            want: k,
            ties: 0,
            asked_in: 0,
            asked_at: 0,
            guarding: false,
            calm: false,
            has_predecessor: entry.continues,
            has_successor: false,
        };
        put(&mut self.held, slot, held);
        put(&mut self.details, slot, detail);
        (slot, Why::New)
    }

    /// Leaves the candidates as the answer that was last reported, nearest first.
    fn keep_answer_alone(&mut self, slot: u32) {
        let held = &mut self.held[slot as usize];
        if held.state == State::Guarded && held.k == EVERYTHING {
            held.subtract(&mut self.details[slot as usize].losses, &mut Canceller::default());
            held.candidates.sort_by(Candidate::rank);
        }
        held.candidates.truncate(held.k as usize);
    }

    /// The steps that the query's latest ask is about.
    fn asked_about(&self, slot: u32) -> Life {
        Life { birth: self.details[slot as usize].asked_at, death: self.held[slot as usize].end }
    }
}

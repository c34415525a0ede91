//! Asking the shards for a query's nearest points, and settling its answer and guard from their replies.

use smallvec::SmallVec;

use super::candidates::Scratch;
use super::{Mode, Outbox, Owner, Replies, State};
use crate::Key;
use crate::batch::{Ask, Candidate, Guard, Hit, NEVER, Report, Row, Step};
use crate::index::EVERYTHING;
use crate::kernel::prefetch;
use crate::routing::Workers;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Why {
    New,
    Replaced,
    /// It ran out of candidates, or was flooded with them.
    Refill,
    /// It has no guard, and points changed.
    Poll,
}

/// The candidates kept beyond `k`. Under steady turnover their number wanders by about the root of `k`. Each spare one
/// costs hits, so where a refill is cheap it pays to run out more often.
fn spare(k: u32, cheap_pulls: bool) -> u32 {
    (f64::from(k).sqrt() * if cheap_pulls { 1.7 } else { 3.2 }) as u32 + 2
}

/// Among ties, keys decide, and keys often follow age. The candidates are then the next points to expire, and each refill
/// meets all the ties again. So a query keeps a share of them spare, up to this many, and this many for all of an owner's.
const MOST_SPARE_TIES: (u32, u32) = (2048, 1 << 22);

/// A distance that will usually hold `want` points, given one that held `had`. It assumes two dimensions.
fn likely(bound: f64, had: u32, want: u32) -> f32 {
    let (had, want) = (had as f32, want as f32);
    bound as f32 * ((want + 2.0 * want.sqrt()) / had).sqrt()
}

impl<Q: Key, K: Key, G: Key> Owner<Q, K, G> {
    pub(super) fn ask_again(&mut self, slot: u32, why: Why, step: Step) {
        self.keep_answer_alone(slot);
        self.ask(slot, why, step);
    }

    /// Asks about the span from `step` on, and decides whether the query then gets a guard.
    ///
    /// A guard pays if it outlasts a few spans. Placing one costs about as much as a cheap pull, so a query that is
    /// *restless* does without, and polls instead. It becomes restless by having to ask in two spans running, and stays
    /// so until a poll finds its answer much as it was. Where a pull scans the window, a guard always pays.
    pub(super) fn ask(&mut self, slot: u32, why: Why, step: Step) {
        let room = MOST_SPARE_TIES.0.min(MOST_SPARE_TIES.1 / self.held.len() as u32);
        let (held, detail) = (&mut self.held[slot as usize], &mut self.details[slot as usize]);
        let ties = std::mem::take(&mut detail.ties);
        let restless = match why {
            Why::Refill | Why::Poll if ties > detail.want => false,
            Why::New => false,
            Why::Replaced | Why::Refill => detail.asked_in + 1 == self.round,
            Why::Poll => !detail.calm,
        };
        detail.guarding = held.end == NEVER && !(restless && self.cheap_pulls);
        // A query that has just moved is likely to move again, whatever its answer did.
        (held.state, detail.asked_in, detail.asked_at, detail.calm) =
            (State::Asking, self.round, step, why != Why::Replaced);
        let spare = if detail.guarding && held.k != EVERYTHING { spare(held.k, self.cheap_pulls) } else { 0 };
        let for_ties = if detail.guarding && why == Why::Refill && ties > 0 { (ties + detail.want) / 4 } else { 0 };
        let spare = spare.max(for_ties.min(room));
        let finds_itself = self.mode == Mode::Standing && self.own.is_some() || detail.followed.is_some();
        let want = held.k.saturating_add(spare + u32::from(finds_itself));
        let likely = likely(detail.bound, std::mem::replace(&mut detail.want, want), want);
        held.most = detail.want.saturating_add(spare);
        *if why == Why::Refill { &mut self.counts.refills } else { &mut self.counts.pulls } += 1;

        let known = !self.cheap_pulls && why == Why::Refill;
        if !known {
            self.post.forget(std::mem::take(&mut detail.shards), slot);
        }
        let radius = detail.radius;
        self.send_ask(slot, self.post.nearest(), (radius, likely), known);
        if !self.cheap_pulls {
            // Long positions are worth keeping only once, and every shard now has this one.
            self.details[slot as usize].row = Row::new();
        }
    }

    fn send_ask(&mut self, query: u32, shards: Workers, (within, likely): (f64, f32), known: bool) {
        let during = self.asked_about(query);
        let (held, detail) = (&self.held[query as usize], &mut self.details[query as usize]);
        let own = self.own.filter(|_| self.mode == Mode::Once);
        let before = own.map(|(_, as_point)| Box::new((detail.turn, as_point(&held.key).clone())));
        let group = (!known).then(|| detail.group.clone());
        let ask = Ask { query, want: detail.want, within, during, likely, group, standing: detail.guarding, before };
        detail.awaited = self.post.ask(shards, &ask, &detail.row);
        detail.shards = detail.shards.with(shards);
    }

    /// Takes a shard's replies to the asks of the current span.
    pub fn pulled<T: Clone>(&mut self, report: Report<K>, out: &mut Outbox<'_, T, Q, K>) {
        let Report::Pulled { replies, found, later } = report else { unreachable!("pushes start a span") };
        self.counts.answer_updates += (found.len() + later.len()) as u64;
        let (mut found, mut later, mut scratch) = (found.as_slice(), later.as_slice(), Scratch::new());
        for (index, reply) in replies.iter().enumerate() {
            if let Some(ahead) = replies.get(index + 8) {
                self.prefetch(ahead.query);
                prefetch(&self.held[replies[index + 4].query as usize].candidates);
            }
            let lists = found.split_off(..reply.found as usize).zip(later.split_off(..reply.later as usize));
            let (slot, (found, later)) = (reply.query, lists.expect("replies and their lists add up"));
            let detail = &mut self.details[slot as usize];
            (detail.awaited, detail.ties) = (detail.awaited - 1, detail.ties.saturating_add(reply.ties));
            let bound = detail.replies.as_ref().map_or(reply.bound, |earlier| earlier.bound.min(reply.bound));
            let complete = self.has_all_replies(slot, bound);
            let earlier = &mut self.details[slot as usize].replies;
            if complete && earlier.is_none() {
                self.settle(slot, found, later, &mut scratch, out);
                continue;
            }
            let all = earlier.get_or_insert_with(|| Box::new(Replies { found: Vec::new(), later: Vec::new(), bound }));
            all.found.extend_from_slice(found);
            all.later.extend_from_slice(later);
            all.bound = bound;
            if let Some(mut all) = earlier.take_if(|_| complete) {
                all.found.sort_by(Candidate::rank);
                all.later.sort_by_key(|hit| hit.step);
                self.settle(slot, &all.found, &all.later, &mut scratch, out);
            }
        }
    }

    /// Once no reply is awaited, this asks the shards that the bound reaches and that have not been asked.
    #[inline]
    fn has_all_replies(&mut self, slot: u32, bound: f64) -> bool {
        let detail = &self.details[slot as usize];
        if detail.awaited > 0 {
            return false;
        }
        let unasked = self.post.within(&detail.row, bound).without(detail.shards);
        if !unasked.is_empty() {
            self.send_ask(slot, unasked, (bound, f32::INFINITY), false);
        }
        unasked.is_empty()
    }

    /// Tells the shards that the guard reaches where it is, and the others to forget the query.
    pub(super) fn send_guard(&mut self, query: u32) {
        let (cut, detail) = (self.held[query as usize].cut.as_ref(), &mut self.details[query as usize]);
        let guard = Guard {
            query,
            distance: cut.map_or(detail.radius, |cut| cut.distance),
            key: cut.map(|cut| cut.key.clone()),
        };
        let touched = self.post.within(&detail.row, guard.distance);
        self.post.forget(std::mem::replace(&mut detail.shards, touched).without(touched), query);
        self.post.guard(touched, &guard);
    }

    /// Reports the answer at the step that was asked about, and then follows it to the end of the span.
    fn settle<T: Clone>(
        &mut self,
        slot: u32,
        found: &[Candidate<K>],
        later: &[Hit<K>],
        scratch: &mut Scratch<K>,
        out: &mut Outbox<'_, T, Q, K>,
    ) {
        let (held, detail) = (&mut self.held[slot as usize], &mut self.details[slot as usize]);
        let k = held.k as usize;
        out.at(detail.asked_at);
        if self.mode == Mode::Once {
            out.answer(&held.key, &found[..found.len().min(k)]);
            return self.free(slot);
        }
        let own = self.own.map(|(_, as_point)| as_point(&held.key)).or(detail.followed.as_deref());
        let without_own: Vec<_>;
        let (found, want) = match own.and_then(|own| found.iter().position(|point| point.key == *own)) {
            None => (found, detail.want as usize),
            Some(0) => (&found[1..], detail.want as usize - 1),
            Some(place) => {
                without_own = [&found[..place], &found[place + 1..]].concat();
                (&without_own[..], detail.want as usize - 1)
            }
        };
        let answer = &found[..found.len().min(k)];
        if std::mem::take(&mut detail.has_predecessor) {
            out.half(&held.key, answer, 1);
        } else {
            detail.calm &= 3 * (out.difference(&held.key, &held.candidates, answer) + later.len() / 2) < k;
        }
        let found = if later.is_empty() { &found[..found.len().min(want)] } else { found };
        held.candidates.clear();
        if held.candidates.capacity() < found.len() || held.candidates.capacity() > 4 * found.len() + 16 {
            held.candidates = Vec::with_capacity(found.len() + if detail.guarding { 2 } else { 0 });
        }
        held.candidates.extend_from_slice(found);
        held.cut = None;
        if !later.is_empty() {
            held.state = State::Guarded;
            let order: SmallVec<[u32; 64]> = (0..later.len() as u32).collect();
            held.replay(later, &order, scratch, &mut detail.losses, out)
                .expect("without a cut, a query cannot run short");
            held.candidates.truncate(want);
        }
        let cut = held.candidates.get(want - 1);
        detail.bound = cut.map_or(detail.radius, |cut| cut.distance);
        if detail.guarding {
            (held.state, held.cut) = (State::Guarded, cut.cloned());
            return self.send_guard(slot);
        }
        // The shards have forgotten it.
        detail.shards = Workers::default();
        if held.end != NEVER {
            return self.end(slot, out);
        }
        self.keep_answer_alone(slot);
        self.held[slot as usize].state = State::Polling;
        self.polling.push(slot);
    }
}

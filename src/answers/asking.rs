//! Asking the shards for a query's nearest points, and settling its answer and guard from their replies.

use super::{Outbox, Owner, State};
use crate::Key;
use crate::batch::{Ask, Candidate, Report, Row};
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

/// A distance that will usually hold `want` points, given one that held `had`. It assumes two dimensions.
fn likely(bound: f64, had: u32, want: u32) -> f32 {
    let (had, want) = (had as f32, want as f32);
    bound as f32 * ((want + 2.0 * want.sqrt()) / had).sqrt()
}

impl<Q: Key, K: Key, G: Key> Owner<Q, K, G> {
    pub(super) fn ask_again(&mut self, slot: u32, why: Why) {
        self.keep_answer_alone(slot);
        self.ask(slot, why);
    }

    pub(super) fn ask(&mut self, slot: u32, why: Why) {
        let (held, detail) = (&mut self.held[slot as usize], &mut self.details[slot as usize]);
        let restless = match why {
            Why::New => false,
            Why::Replaced | Why::Refill => detail.asked_in + 1 == self.round,
            Why::Poll => !detail.calm,
        };
        detail.guarding = self.duty.standing && !(restless && self.cheap_pulls);
        // A query that has just moved is likely to move again, whatever its answer did.
        (held.state, detail.asked_in, detail.calm) = (State::Asking, self.round, why != Why::Replaced);
        let spare = if detail.guarding && held.k != EVERYTHING { spare(held.k, self.cheap_pulls) } else { 0 };
        let want = held.k.saturating_add(spare + u32::from(self.duty.standing && self.duty.own.is_some()));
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
        let (held, detail) = (&self.held[query as usize], &mut self.details[query as usize]);
        let own = self.duty.own.filter(|_| !self.duty.standing);
        let before = own.map(|(_, as_point)| Box::new((detail.sequence, as_point(&held.key).clone())));
        let group = (!known).then(|| detail.group.clone());
        let ask = Ask { query, want: detail.want, within, likely, group, standing: detail.guarding, before };
        detail.awaited = self.post.ask(shards, &ask, &detail.row);
        detail.shards = detail.shards.with(shards);
    }

    /// Takes a shard's replies to the asks of the current time.
    pub fn pulled<T: Clone>(&mut self, report: Report<K>, out: &mut Outbox<T, Q, K>) {
        let Report::Pulled { replies, found } = report else { unreachable!("pushes start a time") };
        self.counts.answer_updates += found.len() as u64;
        let mut rest = found.as_slice();
        for (index, reply) in replies.iter().enumerate() {
            if let Some(ahead) = replies.get(index + 8) {
                self.prefetch(ahead.query);
                prefetch(&self.held[replies[index + 4].query as usize].candidates);
            }
            let found = rest.split_off(..reply.len as usize).expect("replies and their points add up");
            let detail = &mut self.details[reply.query as usize];
            detail.awaited -= 1;
            if detail.aside.is_empty() {
                self.advance(reply.query, found, out);
            } else {
                let mut merged = std::mem::take(&mut detail.aside);
                merged.extend_from_slice(found);
                merged.sort_by(Candidate::rank);
                merged.truncate(detail.want as usize);
                self.advance(reply.query, &merged, out);
            }
        }
    }

    /// `found` is the best of the replies so far.
    fn advance<T: Clone>(&mut self, slot: u32, found: &[Candidate<K>], out: &mut Outbox<T, Q, K>) {
        let detail = &mut self.details[slot as usize];
        if detail.awaited == 0 {
            let cut = found.get(detail.want as usize - 1);
            let bound = cut.map_or(detail.radius, |cut| cut.distance);
            let touched = self.post.within(&detail.row, bound);
            let unasked = touched.without(detail.shards);
            if unasked.is_empty() {
                detail.bound = bound;
                if detail.guarding {
                    self.send_guard(slot, touched, bound);
                }
                return self.settle(slot, found, cut, out);
            }
            self.send_ask(slot, unasked, (bound, f32::INFINITY), false);
        }
        self.details[slot as usize].aside.extend_from_slice(found);
    }

    pub(super) fn send_guard(&mut self, slot: u32, touched: Workers, distance: f64) {
        let shards = std::mem::replace(&mut self.details[slot as usize].shards, touched);
        self.post.forget(shards.without(touched), slot);
        self.post.guard(touched, slot, distance);
    }

    fn settle<T: Clone>(
        &mut self,
        slot: u32,
        found: &[Candidate<K>],
        cut: Option<&Candidate<K>>,
        out: &mut Outbox<T, Q, K>,
    ) {
        let (held, detail) = (&mut self.held[slot as usize], &mut self.details[slot as usize]);
        if !self.duty.standing {
            out.answer(&held.key, found);
            return self.free(slot);
        }
        let own = self.duty.own.map(|(_, as_point)| as_point(&held.key));
        let without_own: Vec<_>;
        let found = match own.and_then(|own| found.iter().position(|point| point.key == *own)) {
            None => found,
            Some(0) => &found[1..],
            Some(place) => {
                without_own = [&found[..place], &found[place + 1..]].concat();
                &without_own
            }
        };
        let answer = &found[..found.len().min(held.k as usize)];
        if std::mem::take(&mut detail.migrated) {
            out.migrate(&held.key, answer, 1);
        } else {
            detail.calm &= 3 * out.difference(&held.key, &held.candidates, answer) < held.k as usize;
        }
        // Without a guard the candidates are the answer, and ties can leave a self-join one more than that.
        let found = if detail.guarding { found } else { answer };
        held.candidates.clear();
        if held.candidates.capacity() < found.len() || held.candidates.capacity() > 4 * found.len() + 16 {
            held.candidates = Vec::with_capacity(found.len() + if detail.guarding { 2 } else { 0 });
        }
        held.candidates.extend_from_slice(found);
        if detail.guarding {
            (held.state, held.cut) = (State::Guarded, cut.cloned());
        } else {
            (held.state, detail.shards) = (State::Pulling, Workers::default());
            self.pulling.push(slot);
        }
    }
}

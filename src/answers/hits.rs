//! Applying the points that arrived or left within queries' guards.

use super::asking::Why;
use super::candidates::Scratch;
use super::{Outbox, Owner, State};
use crate::Key;
use crate::batch::{Cut, Hit, NEVER, Report};
use crate::index::EVERYTHING;
use crate::kernel::{prefetch, prefetch_entry};
use crate::slots::NONE;

/// How many hits or queries ahead their memory is requested.
const AHEAD: usize = 8;

impl<Q: Key, K: Key, G: Key> Owner<Q, K, G> {
    /// Says whether any point changed, within a guard or not.
    pub(super) fn apply_hits<T: Clone>(&mut self, reports: Vec<Report<K>>, out: &mut Outbox<'_, T, Q, K>) -> bool {
        let (mut hits, mut cuts, mut any_changed) = (Vec::new(), Vec::new(), false);
        for report in reports {
            let Report::Pushed { changed, hits: mut more, cuts: more_cuts } = report else {
                unreachable!("nothing was asked yet")
            };
            if more.len() > hits.len() {
                std::mem::swap(&mut hits, &mut more);
            }
            hits.append(&mut more);
            cuts.extend(more_cuts);
            any_changed |= changed;
        }
        self.counts.answer_updates += hits.len() as u64;
        for &Cut { query, .. } in cuts.iter().filter(|cut| cut.last.is_none()) {
            if self.held[query as usize].state == State::Guarded {
                self.ask_again(query, Why::Refill, 0);
            }
        }
        let (touched, earlier) = self.link(&hits);
        let mut scratch = Scratch::new();
        let mut crowded = Vec::new();
        for (index, &slot) in touched.iter().enumerate() {
            if let Some(&ahead) = touched.get(index + 2 * AHEAD) {
                prefetch_entry(&self.held, ahead);
                prefetch(&self.held[touched[index + AHEAD] as usize].candidates);
            }
            let held = &mut self.held[slot as usize];
            let last = std::mem::replace(&mut held.last_hit, NONE);
            let replayed = if earlier[last as usize] == NONE && held.k != EVERYTHING {
                held.apply_one(&hits[last as usize], out)
            } else {
                scratch.order.clear();
                scratch.order.extend(std::iter::successors(Some(last), |&hit| {
                    Some(earlier[hit as usize]).filter(|&hit| hit != NONE)
                }));
                // In the order of the push, keys often ascend, which spares whoever sorts the changes most of the work.
                scratch.order.reverse();
                if out.span.times.len() > 1 {
                    scratch.order.sort_unstable_by_key(|&hit| hits[hit as usize].step);
                }
                held.replay(&hits, &mut scratch, &mut self.details[slot as usize].losses, out)
            };
            match replayed {
                Err(step) => self.ask_again(slot, Why::Refill, step),
                Ok(()) if held.candidates.len() > held.most as usize && held.end == NEVER => crowded.push(slot),
                Ok(()) => {}
            }
        }
        self.lower_guards(cuts, crowded);
        any_changed
    }

    /// Chains each query's hits. Gives the queries that have any, and for each hit the one before it.
    fn link(&mut self, hits: &[Hit<K>]) -> (Vec<u32>, Vec<u32>) {
        let (mut touched, mut earlier) = (Vec::with_capacity(hits.len()), vec![NONE; hits.len()]);
        for (index, hit) in hits.iter().enumerate() {
            hits.get(index + 2 * AHEAD).inspect(|ahead| prefetch_entry(&self.held, ahead.query));
            let held = &mut self.held[hit.query as usize];
            if held.state == State::Guarded
                && hit.step < held.end
                && held.cut.as_ref().is_none_or(|cut| hit.point.rank(cut).is_le())
            {
                earlier[index] = std::mem::replace(&mut held.last_hit, index as u32);
                if earlier[index] == NONE {
                    touched.push(hit.query);
                }
            }
        }
        (touched, earlier)
    }

    /// Follows the shards' cuts, and narrows the guards that hold far more than they need.
    fn lower_guards(&mut self, cuts: Vec<Cut<K>>, mut lowered: Vec<u32>) {
        for (query, last) in cuts.into_iter().filter_map(|cut| Some((cut.query, cut.last?))) {
            let held = &mut self.held[query as usize];
            if held.state == State::Guarded
                && held.end == NEVER
                && held.cut.as_ref().is_none_or(|cut| last.rank(cut).is_lt())
            {
                held.candidates.truncate(held.candidates.partition_point(|point| point.rank(&last).is_le()));
                lowered.push(query);
            }
        }
        lowered.sort_unstable();
        lowered.dedup();
        for slot in lowered {
            let (held, detail) = (&mut self.held[slot as usize], &self.details[slot as usize]);
            held.candidates.truncate(detail.want as usize);
            held.candidates.shrink_to(held.most as usize + 4);
            held.cut = Some(held.candidates.last().expect("a cut follows k points").clone());
            self.send_guard(slot);
        }
    }
}

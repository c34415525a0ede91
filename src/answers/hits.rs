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

/// A query that has hits.
#[derive(Clone, Copy)]
struct Touched {
    slot: u32,
    /// Where they end in the list. They start where those of the query before it end.
    end: u32,
}

impl<Q: Key, K: Key, G: Key> Owner<Q, K, G> {
    /// Says whether any point changed, within a guard or not.
    pub(super) fn apply_hits<T: Clone>(&mut self, reports: Vec<Report<K>>, out: &mut Outbox<'_, T, Q, K>) -> bool {
        let (mut hits, mut cuts, mut any_changed) = (Vec::new(), Vec::new(), false);
        for report in reports {
            let Report::Pushed { changed, hits: mut more, cuts: more_cuts, .. } = report else {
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
        let (touched, mut order) = self.group_by_query(&hits);
        let (mut scratch, mut crowded, mut start) = (Scratch::new(), Vec::new(), 0);
        for (index, &Touched { slot, end }) in touched.iter().enumerate() {
            if let Some(&ahead) = touched.get(index + 2 * AHEAD) {
                prefetch_entry(&self.held, ahead.slot);
                prefetch(&self.held[touched[index + AHEAD].slot as usize].candidates);
            }
            let held = &mut self.held[slot as usize];
            let own = &mut order[std::mem::replace(&mut start, end as usize)..end as usize];
            held.place = NONE;
            let replayed = match own {
                [only] if held.k != EVERYTHING => held.apply_one(&hits[*only as usize], out),
                _ => {
                    if out.span.times.len() > 1 {
                        own.sort_unstable_by_key(|&hit| hits[hit as usize].step);
                    }
                    held.replay(&hits, own, &mut scratch, &mut self.details[slot as usize].losses, out)
                }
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

    /// Gives the queries that have hits, and a list of those hits, query by query. A query's hits keep the order of
    /// the push, in which keys often ascend. That spares whoever sorts the changes most of the work.
    fn group_by_query(&mut self, hits: &[Hit<K>]) -> (Vec<Touched>, Vec<u32>) {
        let (mut touched, mut places) = (Vec::<Touched>::with_capacity(hits.len()), vec![NONE; hits.len()]);
        for (index, (hit, place)) in hits.iter().zip(&mut places).enumerate() {
            hits.get(index + 2 * AHEAD).inspect(|ahead| prefetch_entry(&self.held, ahead.query));
            let held = &mut self.held[hit.query as usize];
            if held.state == State::Guarded
                && hit.step < held.end
                && held.cut.as_ref().is_none_or(|cut| hit.point.rank(cut).is_le())
            {
                if held.place == NONE {
                    held.place = touched.len() as u32;
                    touched.push(Touched { slot: hit.query, end: 0 });
                }
                touched[held.place as usize].end += 1;
                *place = held.place;
            }
        }
        // Each count becomes a start, and then moves up to its end as the list is filled.
        let total = touched.iter_mut().fold(0, |start, query| start + std::mem::replace(&mut query.end, start));
        let mut order = vec![0; total as usize];
        for (index, place) in (0..).zip(places) {
            if let Some(query) = touched.get_mut(place as usize) {
                order[query.end as usize] = index;
                query.end += 1;
            }
        }
        (touched, order)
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
        for (index, &slot) in lowered.iter().enumerate() {
            if let Some(&ahead) = lowered.get(index + AHEAD) {
                self.prefetch(ahead);
                prefetch(&self.held[lowered[index + AHEAD / 2] as usize].candidates);
            }
            let (held, detail) = (&mut self.held[slot as usize], &self.details[slot as usize]);
            held.candidates.truncate(detail.want as usize);
            held.candidates.shrink_to(held.most as usize + 4);
            held.cut = Some(held.candidates.last().expect("a cut follows k points").clone());
            self.send_guard(slot);
        }
    }
}

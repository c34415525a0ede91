//! Applies hits to an answer so long that moving its candidates for each would be most of the cost.
//!
//! A hit moves the end of the answer by one place at most. So for a run of hits, all but the last few neighbours stay in the
//! answer unless they leave themselves. Only the *edge*, from those few on, is kept in order as the hits come.

use super::Outbox;
use super::candidates::{Held, Scratch, merge};
use crate::Key;
use crate::batch::{Hit, Step};

/// The most hits of one run.
const RUN: usize = 512;

impl<Q: Key, K: Key> Held<Q, K> {
    /// How many of the first hits make a run of whole steps that is worth [`apply_run`](Self::apply_run).
    pub(super) fn run_length(&self, hits: &[Hit<K>], order: &[u32]) -> Option<usize> {
        let (most, step) =
            (RUN.min(self.candidates.len().min(self.k as usize) / 2), |&hit: &u32| hits[hit as usize].step);
        let len =
            order.get(most).map_or(order.len(), |next| order[..most].partition_point(|hit| step(hit) < step(next)));
        (len > 2).then_some(len)
    }

    /// As [`replay`](Self::replay).
    #[inline(never)]
    pub(super) fn apply_run<T: Clone>(
        &mut self,
        hits: &[Hit<K>],
        run: &[u32],
        Scratch { arrived, left, merged, canceller }: &mut Scratch<K>,
        out: &mut Outbox<'_, T, Q, K>,
    ) -> Result<(), Step> {
        let first = self.candidates[self.candidates.len().min(self.k as usize) - run.len() - 1].clone();
        let mut edge = self.candidates.split_off(self.candidates.partition_point(|point| point.rank(&first).is_lt()));
        // The answer has this many of the edge.
        let (mut wanted, mut outcome) = (self.k as usize - self.candidates.len(), Ok(()));
        let (mut joining, mut leaving) = (Vec::new(), Vec::new());
        arrived.clear();
        left.clear();
        for step in run.chunk_by(|&a, &b| hits[a as usize].step == hits[b as usize].step) {
            let those = |arrived| step.iter().map(|&hit| &hits[hit as usize]).filter(move |hit| hit.arrived == arrived);
            let at = hits[step[0] as usize].step;
            if self.cut.is_some() && edge.len() + those(true).count() < wanted + those(false).count() {
                outcome = Err(at);
                break;
            }
            for Hit { point, arrived: arrives, .. } in those(true).chain(those(false)) {
                let (own, others) = if *arrives { (&mut joining, &mut leaving) } else { (&mut leaving, &mut joining) };
                let place = edge.partition_point(|other| other.rank(point).is_lt());
                let is_in_answer = match (point.rank(&first).is_lt(), arrives) {
                    (true, true) => {
                        arrived.push(point.clone());
                        wanted -= 1;
                        true
                    }
                    (true, false) => {
                        left.push(point.clone());
                        wanted += 1;
                        true
                    }
                    (false, true) => {
                        edge.insert(place, point.clone());
                        place < wanted
                    }
                    // A copy of the cut that was not held.
                    (false, false) if place == edge.len() => false,
                    (false, false) => {
                        edge.remove(place);
                        place < wanted
                    }
                };
                if is_in_answer {
                    own.push(point.clone());
                    others.extend(edge.get(wanted - usize::from(!arrives)).cloned());
                }
            }
            canceller.cancel(&mut joining, &mut leaving);
            out.at(at);
            leaving.drain(..).for_each(|point| out.change(&self.key, &point, -1));
            joining.drain(..).for_each(|point| out.change(&self.key, &point, 1));
        }
        canceller.cancel(arrived, left);
        merge(&self.candidates, arrived, left, merged);
        merged.append(&mut edge);
        self.take_candidates(merged);
        outcome
    }
}

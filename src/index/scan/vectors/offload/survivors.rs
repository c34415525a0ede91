//! Gives a job's survivors their canonical distances, query by query.
//!
//! The device tested them against the bound as it was. Here the likeliest go first and each is tested again, with the
//! product that the device found, so that under a wide bound most never need a distance.

use super::Vectors;
use super::mirror::Mirror;
use crate::index::{Best, PointFacts};
use crate::kernel::gpu::Survivor;
use crate::kernel::prefetch;

/// Fewer queries than this are not worth a thread.
const FEWEST_TO_SHARE: usize = 64;

#[derive(Clone, Copy, Default)]
struct Candidate {
    /// Its place in the job's list, and then its slot.
    point: u32,
    product: i32,
    /// Larger for a point that seems nearer.
    promise: f32,
}

#[derive(Default)]
pub(super) struct Survivors {
    /// In the order of their queries.
    candidates: Vec<Candidate>,
    /// Where each query's candidates end.
    ends: Vec<u32>,
}

impl Survivors {
    /// Sorts them by counting, and says how many there are.
    pub fn load(&mut self, found: &[Survivor], queries: usize) -> usize {
        self.ends.clear();
        self.ends.resize(queries, 0);
        found.iter().for_each(|survivor| self.ends[survivor.query as usize] += 1);
        self.ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        self.candidates.resize(found.len(), Candidate::default());
        for &Survivor { query, point, product } in found {
            let end = &mut self.ends[query as usize];
            self.candidates[*end as usize] = Candidate { point, product, promise: 0.0 };
            *end += 1;
        }
        found.len()
    }

    /// `points` and `best` are the job's lists. Gives the number of pairs verified.
    pub fn offer(
        &mut self,
        vectors: &Vectors,
        mirror: &Mirror,
        points: &[u32],
        best: &mut [Best],
        keys: &dyn PointFacts,
    ) -> u64 {
        let (mut shares, mut rest, mut start) = (Vec::new(), &mut self.candidates[..], 0);
        for (best, &end) in best.iter_mut().zip(&self.ends) {
            if end > start {
                shares.push((best, rest.split_off_mut(..(end - start) as usize).expect("the ends are in range")));
            }
            start = end;
        }
        vectors.pool.sum(&mut shares, FEWEST_TO_SHARE, |shares| {
            let mut verified = 0;
            for index in 0..shares.len() {
                shares.get(index + 1).inspect(|(next, _)| prefetch(&vectors.queries.rows[next.query as usize]));
                let (best, candidates) = &mut shares[index];
                candidates.iter_mut().for_each(|candidate| candidate.point = points[candidate.point as usize]);
                verified += offer_to_one(vectors, mirror, candidates, best, keys);
            }
            verified
        })
    }
}

fn offer_to_one(
    vectors: &Vectors,
    mirror: &Mirror,
    candidates: &mut [Candidate],
    best: &mut Best,
    keys: &dyn PointFacts,
) -> u64 {
    let (mut terms, mut verified) = (vectors.query_terms(best), 0);
    let scale = vectors.full.queries.shapes[best.query as usize].scale;
    for candidate in &mut *candidates {
        let point = mirror.point_terms(candidate.point);
        candidate.promise = scale * point.scale * candidate.product as f32 - point.need;
    }
    candidates.sort_unstable_by(|a, b| b.promise.total_cmp(&a.promise));
    for (index, candidate) in candidates.iter().enumerate() {
        if terms.passes(&mirror.point_terms(candidate.point), candidate.product) {
            candidates.get(index + 1).inspect(|next| prefetch(&vectors.points.rows[next.point as usize]));
            verified += 1;
            if vectors.verify(best, candidate.point, keys) {
                terms = vectors.query_terms(best);
            }
        }
    }
    // The next job is then tested against the lowest bound there is.
    best.settle(keys);
    verified
}

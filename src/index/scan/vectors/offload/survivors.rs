//! Hands a job's survivors to the shortlists that the CPU's own survivors go through.

use super::mirror::Mirror;
use super::queries::{BATCH, Queries};
use crate::index::PointFacts;
use crate::index::scan::vectors::Vectors;
use crate::index::scan::vectors::searches::Searches;
use crate::index::scan::vectors::tiles::Sweeper;
use crate::kernel::gpu::Survivor;

#[derive(Default)]
pub(super) struct Survivors {
    /// By batch of the sweep. Each names its query by its place in that batch.
    by_batch: Vec<Vec<Survivor>>,
}

impl Survivors {
    /// Takes those of a job whose queries start at this place in the sweep, and says how many there are.
    pub fn load(&mut self, found: &[Survivor], first: usize, batches: usize) -> usize {
        self.by_batch.resize_with(self.by_batch.len().max(batches), Vec::new);
        for &survivor in found {
            let place = first + survivor.query as usize;
            self.by_batch[place / BATCH].push(Survivor { query: (place % BATCH) as u32, ..survivor });
        }
        found.len()
    }

    /// `points` is the job's list. Gives the number of distances.
    pub fn offer(
        &mut self,
        vectors: &Vectors,
        mirror: &Mirror,
        points: &[u32],
        queries: &mut Queries<'_, impl Searches>,
        keys: &dyn PointFacts,
    ) -> u64 {
        let shares = queries.0.iter_mut().zip(&mut self.by_batch).filter(|(_, survivors)| !survivors.is_empty());
        vectors.pool.sum(&mut shares.collect::<Vec<_>>(), 1, |shares| {
            let mut sweeper = Sweeper::new(vectors, keys, true);
            for (batch, survivors) in shares {
                for Survivor { query, point, product } in survivors.drain(..) {
                    let point = points[point as usize];
                    sweeper.meet(*batch, query as usize, (point, &mirror.point_terms(point)), product);
                }
                // A job of wide bounds has far more than the usual one.
                survivors.shrink_to(8 * BATCH);
                sweeper.verify(points, *batch);
            }
            sweeper.distances
        })
    }
}

//! The sieve that tries every pair, for any metric.

use std::sync::Arc;

use super::{Sieve, Sweep};
use crate::Counts;
use crate::index::Best;
use crate::kernel::Pool;
use crate::metric::{Item, Space};
use crate::slots::put;

/// This many points stay in the cache while every query visits them.
const BLOCK: usize = 64;

pub(crate) struct Pairs {
    space: Space,
    pool: Pool,
    points: Vec<Option<Item>>,
    queries: Vec<Option<Item>>,
}

impl Pairs {
    pub fn new(space: Space, pool: Pool) -> Self {
        Self { space, pool, points: Vec::new(), queries: Vec::new() }
    }
}

impl Sieve for Pairs {
    fn insert_point(&mut self, slot: u32, _: u32, row: Arc<[u64]>) {
        put(&mut self.points, slot, Some(self.space.item(row)));
    }

    fn remove_point(&mut self, slot: u32, _: u32) {
        self.points[slot as usize] = None;
    }

    fn insert_query(&mut self, slot: u32, row: &[u64]) {
        put(&mut self.queries, slot, Some(self.space.item(row.into())));
    }

    fn remove_query(&mut self, slot: u32, _: u32) {
        self.queries[slot as usize] = None;
    }

    fn sweep(&mut self, sweep: &Sweep<'_>, best: &mut [Best], counts: &mut Counts) {
        let pairs = (sweep.points.len() * best.len()) as u64;
        counts.pairs += pairs;
        counts.distances += self.pool.sum(best, 4096 / sweep.points.len(), |best| {
            for block in sweep.points.chunks(BLOCK) {
                for best in &mut *best {
                    let query = Item::live(&self.queries, best.query);
                    for &point in block {
                        if best.admits(point, sweep.keys)
                            && let Some(distance) =
                                self.space.distance_within(query, Item::live(&self.points, point), best.bound)
                        {
                            best.offer(distance, point, sweep.keys);
                        }
                    }
                }
            }
            (sweep.points.len() * best.len()) as u64
        });
    }
}

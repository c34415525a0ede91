//! The sieve for hashes, sets and texts: sizes and sketches rule out most pairs. Each metric proves its own bound.

mod queries;
mod search;
mod shelves;

use std::sync::Arc;

use super::{Sieve, Sweep};
use crate::Counts;
use crate::index::Best;
use crate::kernel::{Isa, Pool};
use crate::metric::Sketched;
use crate::slots::grown;
use queries::{Queries, Query};
use search::Search;
use shelves::{Label, Shelves};

pub(crate) struct SketchSieve {
    metric: Arc<dyn Sketched>,
    isa: Isa,
    pool: Pool,
    groups: Vec<Shelves>,
    /// Each point's shelf, and its place there.
    places: Vec<(Label, u32)>,
    queries: Queries,
}

impl SketchSieve {
    pub fn new(metric: Arc<dyn Sketched>, isa: Isa, pool: Pool) -> Self {
        Self { metric, isa, pool, groups: Vec::new(), places: Vec::new(), queries: Queries::default() }
    }

    /// Some of a group's points, on shelves of their own.
    fn copy(&self, group: &Shelves, points: &[u32]) -> Shelves {
        let mut copy = Shelves::default();
        for &slot in points {
            let (label, place) = self.places[slot as usize];
            let (shelf, place) = (group.get(label), place as usize);
            copy.insert(label, slot, shelf.rows.get(place).cloned(), |sketch| {
                sketch.copy_from_slice(shelf.sketch(place))
            });
        }
        copy
    }
}

impl Sieve for SketchSieve {
    fn insert_point(&mut self, slot: u32, group: u32, row: Arc<[u64]>) {
        let metric = &*self.metric;
        let label = Label::new(metric.size(&row), metric.layout(&row));
        let kept = (!metric.sketch_is_exact()).then(|| Arc::clone(&row));
        let sketch = |sketch: &mut [u64]| metric.sketch(&row, label.layout, sketch);
        *grown(&mut self.places, slot) = (label, grown(&mut self.groups, group).insert(label, slot, kept, sketch));
    }

    fn remove_point(&mut self, slot: u32, group: u32) {
        let (label, place) = self.places[slot as usize];
        if let Some(moved) = self.groups[group as usize].remove(label, place) {
            self.places[moved as usize].1 = place;
        }
    }

    fn insert_query(&mut self, slot: u32, row: &[u64]) {
        self.queries.set(slot, Query { row: row.into(), size: self.metric.size(row) });
    }

    fn remove_query(&mut self, slot: u32, _: u32) {
        self.queries.set(slot, Query::default());
    }

    fn sweep(&mut self, sweep: &Sweep<'_>, best: &mut [Best], counts: &mut Counts) {
        let group = &self.groups[sweep.group as usize];
        let live: usize = group.all().iter().map(|shelf| shelf.slots.len()).sum();
        let mut arrivals = sweep.arrivals.then(|| self.copy(group, sweep.points));
        let shelves = arrivals.as_mut().unwrap_or(&mut self.groups[sweep.group as usize]);
        shelves.slice(self.isa);
        shelves.all().iter().for_each(|shelf| self.queries.expect(shelf.label.layout));
        let search = Search {
            metric: &*self.metric,
            isa: self.isa,
            shelves: shelves.all(),
            queries: &self.queries,
            keys: sweep.keys,
            points: sweep.points.len(),
            // A guard is seldom much too wide for a small part of the window.
            trial_bounds: if 2 * sweep.points.len() > live { self.metric.trial_bounds() } else { &[] },
        };
        counts.pairs += (sweep.points.len() * best.len()) as u64;
        counts.distances += self.pool.sum(best, 100_000 / sweep.points.len(), |best| search.run(best));
    }
}

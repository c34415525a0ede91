//! Moves vectors between the scan and the grid, by how flat they turn out to be.
//!
//! The grid sees only the leading coordinates. That prunes nothing in data that fills many dimensions, but a plane is
//! still a plane in nine of them, and a scan would compare every pair. So the points start in a scan, and a sample
//! says now and then which index suits them. The choice never changes the output.
//!
//! After a move, the new index knows nothing of what the queries have found. The next push reports those with a guard
//! as flooded, which makes them search again.

use std::sync::Arc;

use super::{Changed, Matcher, PointFacts, Pull, Pushed, Reply, plain_matcher};
use crate::batch::Rows;
use crate::kernel::exact;
use crate::metric::{Dense, Form, Space};
use crate::plan::{MOST_GRID_DIMENSIONS as LEADING, Settings};
use crate::slots::{NONE, grown};
use crate::{Counts, Index};

/// In more dimensions, the leading ones hold too little of even a plane.
const MOST_DIMENSIONS: usize = 64;
/// The points and the queries of a trial.
const SAMPLE: usize = 1024;
const PROBES: usize = 32;
/// A scan of this many pairs takes several times as long as a trial.
const FEWEST_PAIRS: usize = 40_000_000;
/// A scan of this many pairs takes as long as a point or a search does in the grid.
const PAIRS_PER_ENTRY: usize = 2000;
/// The grid suits if a probe meets at most this share of the sample, which is so in about five dimensions.
const MOST_MET: f64 = 0.04;

#[derive(Clone)]
struct Entry {
    group: u32,
    row: Arc<[u64]>,
}

#[derive(Clone, Copy, Default)]
struct Watch {
    guarded: bool,
    /// Its last search was in an index that has since been replaced.
    outdated: bool,
}

/// Points or queries, by slot.
#[derive(Default)]
struct Entries {
    by_slot: Vec<Option<Entry>>,
    live: usize,
}

impl Entries {
    fn insert(&mut self, slot: u32, group: u32, row: Arc<[u64]>) {
        *grown(&mut self.by_slot, slot) = Some(Entry { group, row });
        self.live += 1;
    }

    fn remove(&mut self, slot: u32) {
        self.by_slot[slot as usize] = None;
        self.live -= 1;
    }

    fn iter(&self) -> impl Iterator<Item = (u32, &Entry)> {
        (0..).zip(&self.by_slot).filter_map(|(slot, entry)| Some((slot, entry.as_ref()?)))
    }

    /// The embeddings of up to `size` of them, evenly spaced.
    fn sample(&self, dense: &Dense, size: usize) -> Vec<Vec<f64>> {
        let embed = |(_, entry): (u32, &Entry)| {
            let mut vector = vec![0.0; dense.dims];
            dense.embed(&entry.row, &mut vector);
            vector
        };
        self.iter().step_by(self.live.div_ceil(size).max(1)).map(embed).collect()
    }
}

pub(super) struct AdaptiveIndex {
    /// They name the index in use.
    settings: Settings,
    dense: Dense,
    index: Box<dyn Matcher>,
    points: Entries,
    queries: Entries,
    watches: Vec<Watch>,
    /// The index was replaced since the last push.
    moved: bool,
    /// Since the last trial: the pairs that a scan would have compared, and the arrivals and searches that made them.
    pairs: usize,
    entries: usize,
    /// The pairs after which the next trial is due.
    patience: usize,
}

impl AdaptiveIndex {
    /// Nothing for a space that the grid could never serve, or if a GPU has the scan.
    pub fn new(settings: &Settings) -> Option<Self> {
        let &Space::Dense(dense) = &settings.space else { return None };
        let suits = dense.form != Form::Dot && (LEADING + 1..=MOST_DIMENSIONS).contains(&dense.dims);
        (suits && settings.index == Index::Scan && settings.gpu.is_none()).then(|| Self {
            settings: settings.clone(),
            dense,
            index: plain_matcher(settings),
            points: Entries::default(),
            queries: Entries::default(),
            watches: Vec::new(),
            moved: false,
            pairs: 0,
            entries: 0,
            patience: FEWEST_PAIRS,
        })
    }

    fn is_grid(&self) -> bool {
        self.settings.index == Index::Grid
    }

    /// Comes before `entries` arrivals or searches that each have `others` to meet. Says whether the index changed.
    fn review(&mut self, entries: usize, others: usize) -> bool {
        (self.pairs, self.entries) =
            (self.pairs.saturating_add(entries.saturating_mul(others)), self.entries + entries);
        if self.pairs < self.patience || self.points.live < SAMPLE / 4 {
            return false;
        }
        // The index in use gets the benefit of the doubt.
        let leeway = if self.is_grid() { 2 } else { 1 };
        let wants_grid = self.pairs.saturating_mul(leeway) >= self.entries * PAIRS_PER_ENTRY
            && self.share_met() <= MOST_MET * leeway as f64;
        // A move makes every query search again, so the work between two trials is at least as much.
        let all_pairs = self.points.live.saturating_mul(self.queries.live.max(PAIRS_PER_ENTRY));
        (self.pairs, self.entries, self.patience) = (0, 0, all_pairs.max(8 * FEWEST_PAIRS));
        let moves = wants_grid != self.is_grid();
        if moves {
            self.replace_index();
        }
        moves
    }

    /// The share of a sample that a query would meet in the grid, on the way to its nearest among them. A tree's boxes
    /// stick out of a ball, so that is taken to be twice as wide.
    fn share_met(&self) -> f64 {
        let (points, probes) = (self.points.sample(&self.dense, SAMPLE), self.queries.sample(&self.dense, PROBES));
        let met = |probe: &Vec<f64>| {
            let distances = points.iter().map(|point| exact::euclidean(probe, point));
            // A self-join finds the query itself.
            let nearest = distances.filter(|&distance| distance > 0.0).fold(f64::INFINITY, f64::min);
            let is_met = |point: &&Vec<f64>| exact::euclidean(&probe[..LEADING], &point[..LEADING]) <= 2.0 * nearest;
            points.iter().filter(is_met).count()
        };
        probes.iter().map(met).sum::<usize>() as f64 / (points.len() * probes.len()) as f64
    }

    fn replace_index(&mut self) {
        self.settings.index = if self.is_grid() { Index::Scan } else { Index::Grid };
        (self.index, self.moved) = (plain_matcher(&self.settings), true);
        let (mut slots, mut groups, mut rows) = (Vec::new(), Vec::new(), Rows::default());
        for (slot, Entry { group, row }) in self.points.iter() {
            slots.push(slot);
            groups.push(*group);
            rows.push_shared(row);
        }
        self.index.insert_points(&slots, &groups, &rows);
        self.index.settle();
        for (slot, Entry { group, row }) in self.queries.iter() {
            self.index.insert_query(slot, *group, row);
            self.watches[slot as usize].outdated = true;
        }
    }
}

impl Matcher for AdaptiveIndex {
    fn remove_points(&mut self, slots: &[u32]) {
        slots.iter().for_each(|&slot| self.points.remove(slot));
        self.index.remove_points(slots);
    }

    fn insert_points(&mut self, slots: &[u32], groups: &[u32], rows: &Rows) {
        let mut shared = Rows::default();
        for (index, (&slot, &group)) in slots.iter().zip(groups).enumerate() {
            let row = rows.shared(index);
            shared.push_shared(&row);
            if slot != NONE {
                self.points.insert(slot, group, row);
            }
        }
        self.index.insert_points(slots, groups, &shared);
    }

    fn settle(&mut self) {
        self.index.settle();
    }

    fn insert_query(&mut self, slot: u32, group: u32, row: &[u64]) {
        self.queries.insert(slot, group, row.into());
        *grown(&mut self.watches, slot) = Watch::default();
        self.index.insert_query(slot, group, row);
    }

    fn set_guard(&mut self, slot: u32, guard: Option<f64>) {
        let watch = &mut self.watches[slot as usize];
        watch.guarded = guard.is_some();
        self.index.set_guard(slot, guard.filter(|_| !watch.outdated));
    }

    fn remove_query(&mut self, slot: u32) {
        self.queries.remove(slot);
        self.watches[slot as usize] = Watch::default();
        self.index.remove_query(slot);
    }

    fn push(&mut self, changed: &Changed, keys: &dyn PointFacts, pushed: &mut Pushed, counts: &mut Counts) {
        // A new index has no guards, and has never had the points that have just left.
        if !self.review(changed.arrived.len(), self.queries.live) {
            self.index.push(changed, keys, pushed, counts);
        }
        if std::mem::take(&mut self.moved) {
            let lost = (0..).zip(&mut self.watches).filter(|(_, watch)| watch.outdated && watch.guarded);
            for (slot, watch) in lost {
                watch.guarded = false;
                pushed.cuts.push((slot, None));
            }
        }
    }

    fn pull(&mut self, pulls: &[Pull], keys: &dyn PointFacts, reply: &mut Reply<'_>, counts: &mut Counts) {
        self.review(pulls.len(), self.points.live);
        pulls.iter().for_each(|pull| self.watches[pull.query as usize] = Watch::default());
        self.index.pull(pulls, keys, reply, counts);
    }
}

#[cfg(test)]
mod tests;

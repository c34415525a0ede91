//! Indexes: one worker's share of the points, and the queries that watch them.
//!
//! An index knows points, queries and groups only by dense slots, so it is compiled once for all key types.

mod adaptive;
mod best;
mod conditioned;
mod extras;
pub(crate) mod grid;
pub(crate) mod hulls;
mod roster;
pub(crate) mod sat;
mod scan;
mod scored;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

pub(crate) use best::Best;
pub(crate) use extras::{Extra, Presence, Role};
pub(crate) use scored::Scored;

use crate::batch::Rows;
use crate::metric::Space;
use crate::plan::Settings;
use crate::{Counts, Index};
use adaptive::AdaptiveIndex;
use conditioned::ConditionedIndex;
use grid::GridIndex;
use scan::ScanIndex;

/// The `want` of a query without a `k`.
pub(crate) const EVERYTHING: u32 = u32::MAX;

/// A span removes and inserts points, calls `settle` and one `push`, and then has its pulls. A point that leaves at the
/// first step is removed before the push, and keeps its slot until after it. One that leaves later is removed in the
/// next span. Each pull is followed by `set_guard` or `remove_query` before the next push.
pub(crate) trait Matcher: Send {
    fn remove_points(&mut self, slots: &[u32]);

    /// Leaves out the rows whose slot is `NONE`.
    fn insert_points(&mut self, slots: &[u32], groups: &[u32], rows: &Rows);

    /// Ends a round of point changes.
    fn settle(&mut self) {}

    /// The query starts without a guard.
    fn insert_query(&mut self, slot: u32, group: u32, row: &[u64]);

    /// Sets a guard at most as wide as the query's last pull or guard reached, or takes it away.
    fn set_guard(&mut self, slot: u32, guard: Option<f64>);

    fn remove_query(&mut self, slot: u32);

    /// Finds the changed points that lie within guards.
    fn push(&mut self, changed: &Changed, keys: &dyn PointFacts, pushed: &mut Pushed, counts: &mut Counts);

    /// Answers each pull once, in any order, with its index.
    fn pull(&mut self, pulls: &[Pull], keys: &dyn PointFacts, reply: &mut Reply<'_>, counts: &mut Counts);

    /// Why the GPU was given up, once.
    fn take_failure(&mut self) -> Option<String> {
        None
    }
}

pub(crate) type Reply<'a> = dyn FnMut(usize, Found<'_>) + 'a;

/// What a search found.
#[derive(Clone, Copy)]
pub(crate) struct Found<'a> {
    /// Up to `want` steady points, nearest first.
    pub steady: &'a [Scored],
    /// In no order.
    pub extras: &'a [Extra],
    /// The distance that holds `want` points at every step, or else that of the whole search.
    pub bound: f64,
    /// How many more points the search had to meet at the bound, which lost on their keys.
    pub ties: u32,
}

/// The little that an index needs to know of points besides their positions.
pub(crate) trait PointFacts: Sync {
    /// Breaks a tie in distance.
    fn order(&self, a: u32, b: u32) -> Ordering;

    /// Whether the query's condition holds of the point. If not, its role is [`Role::Hidden`].
    fn admits(&self, _query: u32, _point: u32) -> bool {
        true
    }

    /// What the point is to the query, in the push or pull that is under way.
    fn role(&self, query: u32, point: u32) -> Role;

    /// Whether the query wants to hear of a point that lies exactly at its guard's distance.
    fn wins_tie(&self, query: u32, point: u32) -> bool;
}

/// The points that change in a span. One may both arrive and leave.
#[derive(Clone, Default)]
pub(crate) struct Changed {
    pub arrived: Vec<u32>,
    pub leaving: Vec<u32>,
    /// Stacks whose members change.
    pub stacks: Vec<u32>,
    /// Some arrivals may not be [`Role::Steady`].
    pub filtered: bool,
    /// A pair is a hit only if [`PointFacts::admits`] it.
    pub screened: bool,
}

/// A query as its owner knows it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Asker {
    pub owner: u32,
    pub query: u32,
}

/// A search of the query's group for the `want` nearest points within a distance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pull {
    pub query: u32,
    pub want: u32,
    pub within: f64,
    /// A guess at a distance that holds them, which may be wrong.
    pub likely: f32,
    /// Some points may not be [`Role::Steady`].
    pub filtered: bool,
    /// A guard will follow.
    pub guarding: bool,
    /// Whom the reply is for. It lies here because the search has just had this in the cache.
    pub asker: Asker,
}

/// What a push found, by query slot.
#[derive(Default)]
pub(crate) struct Pushed {
    pub arrived: Vec<(u32, Scored)>,
    pub left: Vec<(u32, Scored)>,
    pub stacks: Vec<(u32, Scored)>,
    /// Arrivals beyond this one were left out. Without one, the query was flooded, and has lost its guard and its hits.
    pub cuts: Vec<(u32, Option<Scored>)>,
}

pub(crate) fn matcher(settings: &Settings) -> Box<dyn Matcher> {
    let index = || match AdaptiveIndex::new(settings).filter(|_| settings.adapts) {
        Some(index) => Box::new(index),
        None => plain_matcher(settings),
    };
    let Some(condition) = &settings.condition else { return index() };
    Box::new(ConditionedIndex::new(condition.table(), [index(), index()], settings))
}

fn plain_matcher(settings: &Settings) -> Box<dyn Matcher> {
    let (space, pool) = (settings.space.clone(), settings.pool.clone());
    #[cfg(feature = "shapes")]
    if let (Index::Grid, &Space::Shapes(surface)) = (settings.index, &space) {
        return Box::new(grid::fences::FenceIndex::new(surface, settings.isa));
    }
    match (settings.index, space.embedded_dimensions(), space.quantizable()) {
        (Index::Grid, Some(..=2), _) => Box::new(GridIndex::<2>::new(space, settings.isa)),
        (Index::Grid, Some(3), _) => Box::new(GridIndex::<3>::new(space, settings.isa)),
        (Index::Grid, ..) => Box::new(GridIndex::<8>::new(space, settings.isa)),
        (Index::Sat, ..) => Box::new(ScanIndex::new(sat::Forest::new(space, pool))),
        (_, _, Some(dense)) => Box::new(ScanIndex::new(scan::Vectors::new(dense, pool, settings.gpu.clone()))),
        _ => match space {
            Space::Sketched(metric) => Box::new(ScanIndex::new(scan::SketchSieve::new(metric, settings.isa, pool))),
            Space::Tracks(tracks) if tracks.ground.dimensions() == 2 => {
                Box::new(ScanIndex::new(scan::TrackSieve::<2>::new(tracks, settings.isa)))
            }
            Space::Tracks(tracks) => Box::new(ScanIndex::new(scan::TrackSieve::<3>::new(tracks, settings.isa))),
            _ => Box::new(ScanIndex::new(scan::Pairs::new(space, pool))),
        },
    }
}

//! A query on its way through a distributed tree, and what one worker does for it.
//!
//! Workers search a level of the tree side by side, so a `k`-th distance found on the way would come too late to prune
//! much. A query with a `k` therefore first scouts one path, always to the nearest child, and starts from that bound.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::Share;
use crate::Limit;
use crate::batch::Row;
use crate::index::{Best, EVERYTHING, PointFacts, Role};
use crate::metric::{Item, Space};

/// A node to search, the query's length to it, and the least length met on the way down.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Visit {
    node: u32,
    length: f64,
    least: f64,
}

impl Visit {
    fn entrance(node: u32) -> Self {
        Self { node, length: 0.0, least: f64::INFINITY }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Scouting {
    entrance: u32,
    /// The least distances on the path so far, each to another point.
    distances: Vec<f64>,
}

/// A query, and the nodes that it has yet to search on one worker.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RoamingQuery {
    row: Row,
    pub want: u32,
    /// Nothing farther is in the answer.
    pub bound: f64,
    scouting: Option<Box<Scouting>>,
    visits: Vec<Visit>,
}

impl RoamingQuery {
    pub fn new(row: &[u64], limit: Limit, entrance: u32) -> Self {
        Self {
            row: Row::from_slice(row),
            want: limit.k.map_or(EVERYTHING, |k| k as u32),
            bound: limit.bound(),
            scouting: limit.k.map(|_| Box::new(Scouting { entrance, distances: Vec::new() })),
            visits: vec![Visit::entrance(entrance)],
        }
    }

    /// The same query, for other nodes.
    pub fn fork(&self, visits: Vec<Visit>) -> Self {
        Self { row: self.row.clone(), scouting: self.scouting.clone(), visits, ..*self }
    }

    pub fn merge(&mut self, other: Self) {
        self.bound = self.bound.min(other.bound);
        self.visits.extend(other.visits);
    }

    pub fn is_done(&self) -> bool {
        self.visits.is_empty()
    }
}

/// One worker's share, with its positions decoded.
pub(super) struct LocalNodes<K, G: Ord> {
    pub share: Share<K, G>,
    items: Vec<Item>,
    space: Space,
    here: usize,
}

/// What came of running an roaming.
#[derive(Default)]
pub(super) struct Progress {
    pub distances: u64,
    pub visits: u64,
    pub found_any: bool,
    /// Nodes to search on other workers.
    pub onward: Vec<(u32, Visit)>,
}

impl<K: Ord + Sync, G: Ord + Sync> PointFacts for LocalNodes<K, G> {
    fn order(&self, a: u32, b: u32) -> Ordering {
        self.share.keys[a as usize].cmp(&self.share.keys[b as usize])
    }

    fn role(&self, _: u32, _: u32) -> Role {
        Role::Steady
    }

    fn wins_tie(&self, _: u32, _: u32) -> bool {
        true
    }
}

impl<K: Ord + Sync, G: Ord + Sync> LocalNodes<K, G> {
    pub fn new(mut share: Share<K, G>, space: Space, here: usize) -> Self {
        let items = std::mem::take(&mut share.rows).into_iter().map(|row| space.item(row[..].into())).collect();
        Self { share, items, space, here }
    }

    /// Searches the roaming's nodes and those below them on this worker, nearest first. Once `allowed` distances are
    /// spent it stops before the next node, and leaves the rest in the roaming.
    pub fn run(&self, roaming: &mut RoamingQuery, best: &mut Best, allowed: u64) -> Progress {
        let (space, item) = (&self.space, self.space.item(roaming.row[..].into()));
        let (probe, mut progress, mut below) = (space.probe(&item), Progress::default(), Vec::new());
        // The node breaks ties, so that the order in which messages arrived does not show in the counts.
        roaming.visits.sort_unstable_by(|a, b| b.length.total_cmp(&a.length).then(a.node.cmp(&b.node)));
        best.bound = best.bound.min(roaming.bound);
        while progress.distances < allowed
            && let Some(Visit { node, length, mut least }) = roaming.visits.pop()
        {
            let ((cover, first), reach) = (self.share.nodes[&node], space.length(best.bound));
            let children = match roaming.scouting {
                Some(_) => cover.children.min(cover.neighbours + roaming.want),
                None if cover.floor(space, length, least) > reach => continue,
                None => cover.children_to_try(space, length, reach),
            };
            for child in first..first + children {
                let distance = probe.distance(&self.items[child as usize]);
                if let Some(scouting) = &mut roaming.scouting {
                    scouting.distances.push(distance);
                } else if distance <= best.bound {
                    best.offer(distance, child, self);
                    // This worker's own `k`-th point may be farther than a bound that came from another.
                    best.bound = best.bound.min(roaming.bound);
                    progress.found_any = true;
                }
                if child - first < cover.neighbours {
                    least = least.min(space.length(distance));
                    below.extend(self.share.links[child as usize].map(|link| (link, space.length(distance))));
                }
            }
            progress.distances += u64::from(children);
            progress.visits += 1;

            let reach = space.length(best.bound);
            below.retain(|(link, length)| {
                link.cover.floor(space, *length, least).partial_cmp(&reach) != Some(Ordering::Greater)
            });
            below.sort_by(|a, b| b.1.total_cmp(&a.1));
            if let Some(scouting) = &mut roaming.scouting {
                below.drain(..below.len().saturating_sub(1));
                scouting.distances.sort_by(f64::total_cmp);
                scouting.distances.truncate(roaming.want as usize);
                best.bound =
                    scouting.distances.get(roaming.want as usize - 1).map_or(best.bound, |last| last.min(best.bound));
                if below.is_empty() {
                    roaming.visits.push(Visit::entrance(scouting.entrance));
                    roaming.scouting = None;
                }
            }
            for (link, length) in below.drain(..) {
                let visit = Visit { node: link.node, length, least };
                match link.worker.filter(|&worker| worker as usize != self.here) {
                    Some(worker) => progress.onward.push((worker, visit)),
                    None => roaming.visits.push(visit),
                }
            }
        }
        if progress.found_any {
            best.settle(self);
        }
        roaming.bound = roaming.bound.min(best.bound);
        progress
    }
}

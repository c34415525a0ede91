//! Deals the nodes of one tree for each group to the workers.
//!
//! Searching a node means comparing the query with its children, so whoever holds a node holds copies of those. A leaf
//! has nothing to search, and exists only as such a copy.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::tree::{Cover, Tree};
use super::{Dealing, Supersteps};
use crate::Key;
use crate::batch::{Entry, Row};
use crate::plan::Settings;

/// The way to a node that has children.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Link {
    /// Absent for a node that is on every worker.
    pub worker: Option<u32>,
    pub node: u32,
    /// A copy, so that no query travels only to be turned away.
    pub cover: Cover,
}

/// What one worker holds. `keys`, `rows` and `links` are columns of children, and siblings lie together.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Share<K, G: Ord> {
    /// For each group, a node whose one child is the root.
    pub(super) entrances: BTreeMap<G, u32>,
    /// Each node's cover and first child.
    pub(super) nodes: foldhash::HashMap<u32, (Cover, u32)>,
    pub(super) keys: Vec<K>,
    pub(super) rows: Vec<Row>,
    pub(super) links: Vec<Option<Link>>,
}

impl<K, G: Ord> Default for Share<K, G> {
    fn default() -> Self {
        let (entrances, nodes, keys, rows, links) = Default::default();
        Self { entrances, nodes, keys, rows, links }
    }
}

type Point<'a, K, G> = (&'a Entry<K, G>, &'a [u64]);

struct Dealer<K, G: Ord> {
    dealing: Dealing,
    shares: Vec<Share<K, G>>,
    nodes: u32,
    turn: u32,
}

/// Builds the trees and gives each worker's share. Adds the distances computed to `calls`.
pub(crate) fn deal<K: Key, G: Key>(
    mut points: Vec<Point<'_, K, G>>,
    settings: &Settings,
    supersteps: Supersteps,
    workers: usize,
    calls: &mut u64,
) -> Vec<Share<K, G>> {
    // So that the tree does not depend on where the points came from.
    points.sort_unstable_by_key(|&(entry, row)| (&entry.group, &entry.key, row));
    let mut dealer = Dealer { dealing: supersteps.dealing, shares: vec![Share::default(); workers], nodes: 0, turn: 0 };
    for points in points.chunk_by(|a, b| a.0.group == b.0.group) {
        let items: Vec<_> = points.iter().map(|(_, row)| settings.space.item(row)).collect();
        dealer.deal(&Tree::build(&settings.space, &settings.pool, &items, supersteps.construction, calls), points);
    }
    dealer.shares
}

impl<K: Key, G: Key> Dealer<K, G> {
    /// Goes level by level, since nodes at one depth are searched about equally often.
    fn deal(&mut self, tree: &Tree, points: &[Point<'_, K, G>]) {
        let cover = Cover { radius: f64::INFINITY, bucket_radius: 0.0, neighbours: 1, children: 1 };
        let entrance = self.link(None, cover);
        for share in &mut self.shares {
            share.entrances.insert(points[0].0.group.clone(), entrance.node);
        }
        let mut waiting = VecDeque::from([(entrance, 0..1, 0)]);
        while let Some((parent, children, depth)) = waiting.pop_front() {
            let holders = parent.worker.map_or(0..self.shares.len(), |worker| worker as usize..worker as usize + 1);
            for share in &mut self.shares[holders.clone()] {
                share.nodes.insert(parent.node, (parent.cover, share.keys.len() as u32));
            }
            for child in &tree.nodes[children] {
                let link = (child.cover.children > 0).then(|| {
                    let worker = self.holder(depth, parent.worker);
                    self.link(worker, child.cover)
                });
                waiting.extend(link.map(|link| (link, child.children(), depth + 1)));
                let (entry, row) = points[child.member as usize];
                for share in &mut self.shares[holders.clone()] {
                    share.keys.push(entry.key.clone());
                    share.rows.push(Row::from_slice(row));
                    share.links.push(link);
                }
            }
        }
    }

    fn holder(&mut self, depth: u32, parents: Option<u32>) -> Option<u32> {
        match (self.dealing, depth) {
            (_, 0) | (Dealing::RoundRobin, 1) => None,
            (Dealing::Subtrees, 2..) => parents,
            _ => {
                self.turn = (self.turn + 1) % self.shares.len() as u32;
                Some(self.turn)
            }
        }
    }

    fn link(&mut self, worker: Option<u32>, cover: Cover) -> Link {
        self.nodes += 1;
        Link { worker, node: self.nodes, cover }
    }
}

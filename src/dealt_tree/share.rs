//! Deals the nodes of one tree for each group to the workers.
//!
//! Searching a node means comparing the query with its children, so whoever holds a node holds copies of those. A leaf
//! has nothing to search, and exists only as such a copy.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Dealing, Supersteps};
use crate::Key;
use crate::batch::{Entry, Row};
use crate::index::sat::{Cover, Tree};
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

type Point<'a, K, G> = (Entry<K, G>, &'a [u64]);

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
    points.sort_unstable_by(|a, b| (&a.0.group, &a.0.key, a.1).cmp(&(&b.0.group, &b.0.key, b.1)));
    let mut dealer = Dealer { dealing: supersteps.dealing, shares: vec![Share::default(); workers], nodes: 0, turn: 0 };
    for points in points.chunk_by(|a, b| a.0.group == b.0.group) {
        let items: Vec<_> = points.iter().map(|&(_, row)| settings.space.item(row.into())).collect();
        dealer.deal(&Tree::build(&settings.space, &settings.pool, &items, supersteps.construction, calls), points);
    }
    dealer.shares
}

impl<K: Key, G: Key> Dealer<K, G> {
    fn deal(&mut self, tree: &Tree, points: &[Point<'_, K, G>]) {
        let cover = Cover { radius: f64::INFINITY, bucket_radius: 0.0, neighbours: 1, children: 1 };
        let (entrance, links) = (self.link(None, cover), self.links(tree));
        for share in &mut self.shares {
            share.entrances.insert(points[0].0.group.clone(), entrance.node);
        }
        let parents = links.iter().zip(&tree.nodes).filter_map(|(&link, node)| Some((link?, node.children())));
        for (parent, children) in parents.chain([(entrance, 0..1)]) {
            let holders = parent.worker.map_or(0..self.shares.len(), |worker| worker as usize..worker as usize + 1);
            for share in &mut self.shares[holders] {
                share.nodes.insert(parent.node, (parent.cover, share.keys.len() as u32));
                for child in children.clone() {
                    let (entry, row) = &points[tree.nodes[child].member as usize];
                    share.keys.push(entry.key.clone());
                    share.rows.push(Row::from_slice(row));
                    share.links.push(links[child]);
                }
            }
        }
    }

    /// Finds a worker for each node that has children.
    ///
    /// A node's cost is its children, times how often it is searched, which its depth and radius foretell. Dealing in
    /// order of those gives each worker a like hand.
    fn links(&mut self, tree: &Tree) -> Vec<Option<Link>> {
        let (mut links, mut level, mut depth) = (vec![None; tree.nodes.len()], vec![(0, None)], 0);
        let cover = |&(node, _): &(usize, Option<u32>)| tree.nodes[node].cover;
        while !level.is_empty() {
            level.retain(|node| cover(node).children > 0);
            level.sort_by(|a, b| {
                let (a, b) = (cover(a), cover(b));
                b.children.cmp(&a.children).then(b.radius.total_cmp(&a.radius))
            });
            for (node, parents) in std::mem::take(&mut level) {
                let worker = self.holder(depth, parents);
                links[node] = Some(self.link(worker, tree.nodes[node].cover));
                level.extend(tree.nodes[node].children().map(|child| (child, worker)));
            }
            depth += 1;
        }
        links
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

//! Addresses an owner's orders to the shards that they concern.

use std::sync::Arc;

use crate::batch::{Ask, Guard, Orders};
use crate::metric::Space;
use crate::routing::{CellMap, Workers};

pub(super) struct Post<K, G> {
    owner: usize,
    home: usize,
    space: Space,
    /// Without cells, any shard may hold a query's neighbours.
    pub cells: Option<Arc<CellMap>>,
    open: Vec<Orders<K, G>>,
    sealed: Vec<(usize, Orders<K, G>)>,
}

impl<K: Clone, G: Clone> Post<K, G> {
    pub fn new(owner: usize, home: usize, shards: usize, space: Space) -> Self {
        Self { owner, home, space, cells: None, open: vec![Orders::new(owner); shards], sealed: Vec::new() }
    }

    /// The shards to ask first. By cell, that is the owner's own, whose reply bounds the search of the others.
    pub fn nearest(&self) -> Workers {
        if self.cells.is_some() { Workers::one(self.home) } else { Workers::ALL }
    }

    #[inline]
    pub fn within(&self, row: &[u64], distance: f64) -> Workers {
        let Some(cells) = &self.cells else { return Workers::ALL };
        let mut workers = Workers::default();
        self.space.for_boxes_around(row, distance, |low, high| workers = workers.with(cells.workers_in(&[low, high])));
        workers
    }

    #[inline]
    pub fn forget(&mut self, shards: Workers, query: u32) {
        shards.for_each(self.open.len(), |shard| self.open[shard].forgets.push(query));
    }

    #[inline]
    pub fn guard(&mut self, shards: Workers, guard: &Guard<K>) {
        shards.for_each(self.open.len(), |shard| self.open[shard].guards.push(guard.clone()));
    }

    /// Gives the number of replies to expect.
    #[inline]
    pub fn ask(&mut self, shards: Workers, ask: &Ask<K, G>, row: &[u64]) -> u32 {
        let mut asked = 0;
        shards.for_each(self.open.len(), |shard| {
            let orders = &mut self.open[shard];
            orders.asks.push(ask.clone());
            if ask.group.is_some() {
                orders.rows.push(row);
            }
            if orders.is_full() {
                let next = Orders { asks: Vec::with_capacity(orders.asks.len()), ..Orders::new(self.owner) };
                self.sealed.push((shard, std::mem::replace(orders, next)));
            }
            asked += 1;
        });
        asked
    }

    /// The orders so far, by shard. Each shard must apply its own in this order.
    pub fn collect(&mut self) -> Vec<(usize, Orders<K, G>)> {
        for (shard, orders) in self.open.iter_mut().enumerate() {
            if !(orders.forgets.is_empty() && orders.guards.is_empty() && orders.asks.is_empty()) {
                self.sealed.push((shard, std::mem::replace(orders, Orders::new(self.owner))));
            }
        }
        std::mem::take(&mut self.sealed)
    }
}

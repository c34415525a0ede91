//! Checks and packs records on the caller's thread, so that the workers never know the type of a position.

use std::borrow::Borrow;
use std::sync::Arc;

use foldhash::HashMap;
use timely::progress::Timestamp;

use super::Reporting;
use super::dataflow::{Blueprint, Orders};
use super::moment::Moment;
use super::worker::Command;
use crate::metric::{Side, row_of};
use crate::packer::{Accepts, Packer};
use crate::runtime::{EngineError, Site};
use crate::window::Order;
use crate::{Key, Limit, Plan, Query, Reason, Update};

pub(super) struct Intake<Q, K, P, G> {
    pub plan: Plan<P>,
    /// Records take effect here. All earlier moments are closed.
    pub now: Moment,
    /// The latest frontier that the workers were given.
    pub promised: Moment,
    /// About how much work the packed records are, in points of the plane.
    pub load: usize,
    settled: Moment,
    settled_sequence: u64,
    pub workers: usize,
    #[cfg(feature = "cluster")]
    pub processes: usize,
    pub is_fixed: bool,
    /// The sequence of the latest record, or of the latest point that was restored.
    pub sequence: u64,
    points: Packer<Moment, K, G>,
    queries: Packer<Moment, Q, G>,
    /// The workers follow the standing queries.
    follows_queries: bool,
    orders: Orders<K>,
    searches: Packer<Moment, Q, G>,
    /// The standing queries, unless the engine keeps no copies.
    standing: Option<HashMap<Q, KeptQuery<G>>>,
}

/// A snapshot shares the row.
#[derive(Clone)]
struct KeptQuery<G> {
    row: Arc<[u64]>,
    group: G,
    limit: Limit,
}

impl<G: Key> KeptQuery<G> {
    fn query<Q: Key, P>(&self, key: Q, plan: &Plan<P>) -> Query<Q, P, G> {
        Query::upsert_in(key, plan.codec.decode(&self.row), self.limit, self.group.clone())
    }
}

impl<Q: Key, K: Key, P: 'static, G: Key> Intake<Q, K, P, G> {
    pub fn new(plan: Plan<P>, blueprint: &Blueprint<Q, K, G>, site: &Site) -> Self {
        let (workers, source) = (site.workers, site.process * site.local_workers());
        Self {
            plan,
            now: Moment::minimum(),
            promised: Moment::minimum(),
            load: 0,
            settled: Moment::minimum(),
            settled_sequence: 0,
            workers,
            #[cfg(feature = "cluster")]
            processes: workers / site.local_workers(),
            is_fixed: blueprint.fixed.is_some(),
            sequence: 0,
            points: Packer::new(Accepts::for_window(blueprint.window.retention().keyed), source, workers),
            queries: Packer::new(Accepts::Anything, 0, workers),
            follows_queries: blueprint.report != Reporting::Nothing && blueprint.self_join.is_none(),
            orders: Vec::new(),
            searches: Packer::new(Accepts::Anything, 0, workers),
            standing: blueprint.copies.then(HashMap::default),
        }
    }

    /// Calls apply in order, so that order replaces the records' own sequences.
    #[inline]
    fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    #[inline]
    pub fn point(&mut self, update: Update<K, impl Borrow<P>, G>) -> Result<(), (K, Reason)> {
        let sequence = self.next_sequence();
        self.point_with_own_sequence(update.with_sequence(sequence))
    }

    #[inline]
    pub fn point_with_own_sequence(&mut self, update: Update<K, impl Borrow<P>, G>) -> Result<(), (K, Reason)> {
        self.points.push(&self.plan, &self.now, update).map(|words| self.add_load(words))
    }

    pub fn query(&mut self, query: Query<Q, P, G>) -> Result<(), (Q, Reason)> {
        let query = query.with_sequence(self.next_sequence());
        if let Some(position) = query.position()
            && let Err(reason) =
                self.plan.check_limit(query.limit).and_then(|()| self.plan.codec.check_as(position, Side::Query))
        {
            return Err((query.update.key, reason));
        }
        match (&mut self.standing, &query.update.place) {
            (None, _) => {}
            (Some(standing), None) => _ = standing.remove(query.key()),
            (Some(standing), Some((position, group))) => {
                let row = row_of(&*self.plan.codec, position).into();
                standing.insert(query.key().clone(), KeptQuery { row, group: group.clone(), limit: query.limit });
            }
        }
        if self.follows_queries {
            self.queries.push(&self.plan, &self.now, query).map(|words| self.add_load(words))?;
        }
        Ok(())
    }

    pub fn search(&mut self, query: Query<Q, impl Borrow<P>, G>) -> Result<(), (Q, Reason)> {
        let query = query.with_sequence(self.next_sequence());
        self.searches.push(&self.plan, &self.now, query).map(|words| self.add_load(words))
    }

    /// For a row that is known to be good.
    pub fn search_row(&mut self, key: Q, record: (G, &[u64], Limit)) {
        self.add_load(record.1.len());
        let sequence = self.next_sequence();
        self.searches.push_row(&self.now, key, sequence, Some(record));
    }

    pub fn order(&mut self, worker: usize, order: Order<K>) {
        self.orders.push((worker, (order, self.now)));
        self.load += 1;
    }

    pub fn order_all(&mut self, order: Order<K>) {
        (0..self.workers).for_each(|worker| self.order(worker, order.clone()));
    }

    /// Whether the workers may not have done all that was sent, even if none of it is in flight.
    pub fn is_open(&self) -> bool {
        self.now != self.settled || self.sequence != self.settled_sequence
    }

    /// Notes that the workers have done all that was sent.
    pub fn settle(&mut self) {
        (self.settled, self.settled_sequence) = (self.now, self.sequence);
    }

    #[inline]
    fn add_load(&mut self, words: usize) {
        self.load += 1 + words / 64;
    }

    pub fn check_copies(&self) -> Result<(), EngineError> {
        self.standing.is_some().then_some(()).ok_or(EngineError::NoCopies)
    }

    /// The standing query with this key, or all of them. An engine without copies has none.
    pub fn standing(&self, key: Option<&Q>) -> impl Iterator<Item = Query<Q, P, G>> + use<'_, Q, K, P, G> {
        let standing = self.standing.as_ref();
        let one = standing.zip(key).and_then(|(standing, key)| standing.get_key_value(key));
        let all = standing.filter(|_| key.is_none()).into_iter().flatten();
        one.into_iter().chain(all).map(|(key, kept)| kept.query(key.clone(), &self.plan))
    }

    /// The standing queries as they are now. They are decoded only as they are read.
    #[cfg(feature = "dynamic")]
    pub fn copy_standing(&self) -> impl Iterator<Item = Query<Q, P, G>> + Send + use<Q, K, P, G> {
        let (plan, standing) = (self.plan.clone(), self.standing.clone());
        standing.into_iter().flatten().map(move |(key, kept)| kept.query(key, &plan))
    }

    #[cfg(feature = "dynamic")]
    pub fn standing_keys(&self) -> impl Iterator<Item = &Q> {
        self.standing.iter().flat_map(HashMap::keys)
    }

    #[cfg(feature = "dynamic")]
    pub fn standing_count(&self) -> usize {
        self.standing.as_ref().map_or(0, HashMap::len)
    }

    /// All that has been packed, with its load, unless the workers would learn nothing.
    pub fn take(&mut self) -> Option<(Command<Q, K, G>, usize)> {
        if self.load == 0 && self.promised == self.now {
            return None;
        }
        self.promised = self.now;
        let (points, queries, searches) = (self.points.take(), self.queries.take(), self.searches.take());
        let orders = std::mem::take(&mut self.orders);
        Some((Command::Feed { points, queries, searches, orders, frontier: self.now }, std::mem::take(&mut self.load)))
    }
}

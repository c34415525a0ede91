//! The loop between one window's shards and the owners of all that is asked of it.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use timely::dataflow::operators::{Concatenate, ConnectLoop, Enter, Feedback, Leave};
use timely::dataflow::{Scope, StreamVec};

use super::Time;
use super::answers::{OwnerSetup, answers};
use super::exchange::{Lanes, Parcels, Queue, Spread};
use super::matching::matching;
use super::plumbing::Addressed;
use super::query_index::query_index;
use super::spans::{Counted, census, in_spans};
use super::window::Deltas;
use crate::answers::{Mode, Outcome, Own, Owner};
use crate::batch::{Orders, Report};
use crate::plan::Settings;
use crate::routing::Subject;
use crate::shard::Shard;
use crate::{Index, Key, Limit, Routing};

pub(crate) type Outcomes<'s, T, Q, K> = StreamVec<'s, T, Outcome<T, Q, K>>;

/// A question's outcomes, which exist only once the loop has been built.
pub(crate) struct Deferred<'s, T: Time, Q, K>(Rc<Cell<Option<Outcomes<'s, T, Q, K>>>>);

impl<'s, T: Time, Q, K> Deferred<'s, T, Q, K> {
    pub fn take(self) -> Outcomes<'s, T, Q, K> {
        self.0.take().expect("the loop has been built")
    }
}

/// The questions asked of one window so far.
pub(crate) struct Questions<'s, T: Time, K, G> {
    outer: Scope<'s, T>,
    settings: Arc<Settings>,
    by_cell: bool,
    points: Queue<T, K, G>,
    censuses: Vec<Counted<'s, T>>,
    asked: Vec<Box<dyn Question<'s, T, K, G> + 's>>,
    self_searches: bool,
}

/// One stream of queries, with its key type erased.
trait Question<'s, T: Time, K, G> {
    fn add_lane(&mut self, lanes: &mut Lanes<'s, T>, points: &Parcels<'s, T, T, K, G>, spread: &dyn Fn(Mode) -> Spread);

    /// Builds its owners, and gives their orders.
    fn own<'i>(
        self: Box<Self>,
        reports: Addressed<'i, (T, u32), Report<K>>,
        settings: &Settings,
        number: usize,
        setup: OwnerSetup,
    ) -> Addressed<'i, (T, u32), Orders<K, G>>;
}

/// Turns the points' parcels into the queries', where those are one and the same.
type AsQueries<'s, T, Q, K, G> = fn(Parcels<'s, T, T, K, G>) -> Parcels<'s, T, T, Q, G>;

enum Source<'s, T: Time, Q, K, G> {
    Window(Queue<T, Q, G>),
    Points(AsQueries<'s, T, Q, K, G>),
}

struct Typed<'s, T: Time, Q, K, G> {
    source: Source<'s, T, Q, K, G>,
    parcels: Option<Parcels<'s, T, T, Q, G>>,
    mode: Mode,
    own: Option<Own<Q, K>>,
    has_followers: bool,
    outcomes: Deferred<'s, T, Q, K>,
}

impl<'s, T: Time, Q: Key, K: Key, G: Key> Question<'s, T, K, G> for Typed<'s, T, Q, K, G> {
    fn add_lane(
        &mut self,
        lanes: &mut Lanes<'s, T>,
        points: &Parcels<'s, T, T, K, G>,
        spread: &dyn Fn(Mode) -> Spread,
    ) {
        self.parcels = Some(match &self.source {
            Source::Window(queue) => lanes.add(Rc::clone(queue), spread(self.mode)),
            Source::Points(as_queries) => as_queries(points.clone()),
        });
    }

    fn own<'i>(
        self: Box<Self>,
        reports: Addressed<'i, (T, u32), Report<K>>,
        settings: &Settings,
        number: usize,
        setup: OwnerSetup,
    ) -> Addressed<'i, (T, u32), Orders<K, G>> {
        let (parcels, inner) = (self.parcels.expect("lanes come first"), reports.scope());
        let (outer, here, workers) = (parcels.scope(), inner.index(), inner.peers());
        let mut owner = Owner::new(settings, self.mode, self.own, number * workers + here, (here, workers));
        owner.has_followers = self.has_followers;
        let (orders, outcomes) = answers(parcels.enter(inner), reports, owner, setup);
        self.outcomes.0.set(Some(outcomes.leave(outer)));
        orders
    }
}

impl<'s, T: Time, K: Key, G: Key> Questions<'s, T, K, G> {
    pub fn new(points: Deltas<'s, T, K, G>, settings: &Arc<Settings>) -> Self {
        let outer = points.scope();
        let by_cell = outer.peers() > 1
            && match settings.routing {
                Routing::Auto => settings.index == Index::Grid && settings.is_ungrouped::<G>(),
                routing => routing == Routing::Cell,
            };
        let (points, census) = census(points, Subject::Points, by_cell.then(|| settings.space.clone()));
        let (settings, censuses) = (Arc::clone(settings), vec![census]);
        Self { outer, settings, by_cell, points, censuses, asked: Vec::new(), self_searches: false }
    }

    /// Whether a query may change its worker.
    pub fn by_cell(&self) -> bool {
        self.by_cell
    }

    /// With `own`, the queries are the arrivals, and each sees only the points before it. With `has_followers`, they have
    /// been [placed](crate::derived::followers).
    pub fn ask<Q: Key>(
        &mut self,
        queries: Deltas<'s, T, Q, G>,
        mode: Mode,
        own: Option<Own<Q, K>>,
        has_followers: bool,
    ) -> Deferred<'s, T, Q, K> {
        let subject = if mode == Mode::Once { Subject::Searches } else { Subject::StandingQueries };
        let (queue, census) = census(queries, subject, self.by_cell.then(|| self.settings.space.clone()));
        self.censuses.push(census);
        self.self_searches |= own.is_some();
        self.add(Source::Window(queue), mode, own, has_followers)
    }

    /// Makes each live point a standing query.
    pub fn join_self(&mut self, limit: Limit) -> Deferred<'s, T, K, K> {
        self.add(Source::Points(|points| points), Mode::Standing, Some((limit, |key| key)), false)
    }

    fn add<Q: Key>(
        &mut self,
        source: Source<'s, T, Q, K, G>,
        mode: Mode,
        own: Option<Own<Q, K>>,
        has_followers: bool,
    ) -> Deferred<'s, T, Q, K> {
        let outcomes = Rc::default();
        self.asked.push(Box::new(Typed {
            source,
            parcels: None,
            mode,
            own,
            has_followers,
            outcomes: Deferred(Rc::clone(&outcomes)),
        }));
        Deferred(outcomes)
    }

    pub fn build(self) {
        let Self { outer, settings, by_cell, points, censuses, mut asked, self_searches } = self;
        let spread = |mode| if by_cell { Spread::ByCell(settings.space.clone(), mode) } else { Spread::ByKey };
        let workers = outer.peers();
        let (points, gate) = in_spans(outer, censuses, |lanes| {
            let points = lanes.add(points, spread(Mode::Standing));
            asked.iter_mut().for_each(|question| question.add_lane(lanes, &points, &spread));
            points
        });
        let parcels = spread(Mode::Standing).parcels(workers);
        let setup = |number| OwnerSetup { parcels, gate: (number == 0).then(|| Rc::clone(&gate)) };
        // A tuple orders lexicographically, so every pass of a span comes before the next span. `iterative` would not.
        outer.scoped::<(T, u32), _, _>("Knn", |inner| {
            let (handle, orders) = inner.feedback((Default::default(), 1));
            let shard = Shard::new(&settings, asked.len() * workers, self_searches);
            let jobs = query_index(points.enter(inner), orders, shard, &settings, parcels, Rc::clone(&gate));
            let reports = matching(jobs, asked.len(), |log, reports| log.bytes(reports));
            let owners = asked.into_iter().zip(reports).enumerate();
            let mut orders: Vec<_> = owners
                .map(|(number, (question, reports))| question.own(reports, &settings, number, setup(number)))
                .collect();
            let only = if orders.len() == 1 { orders.pop() } else { None };
            only.unwrap_or_else(|| inner.concatenate(orders)).connect_loop(handle);
        });
    }
}

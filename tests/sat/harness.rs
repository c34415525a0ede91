//! Runs a search on real workers, and by brute force.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;

use timely_knn::timely::container::CapacityContainerBuilder;
use timely_knn::timely::dataflow::operators::{Input, Inspect};
use timely_knn::timely::{self, CommunicationConfig, Config, WorkerConfig};
use timely_knn::{Index, LOGGER, Limit, LogEvent, Metric, Plan, Points, Query, Supersteps, Update, Window};

/// A user-defined metric on pairs of numbers.
#[derive(Clone, Copy)]
pub struct Rule(pub fn(&Spot, &Spot) -> f64);
pub type Spot = (f64, f64);

impl Metric for Rule {
    type Point = Spot;

    fn distance(&self, a: &Spot, b: &Spot) -> f64 {
        self.0(a, b)
    }

    fn obeys_triangle_inequality(&self) -> bool {
        true
    }
}

pub struct Ask<P> {
    pub time: u64,
    pub group: u8,
    pub at: P,
    pub k: Option<usize>,
    pub radius: Option<f64>,
}

/// Each point's key is its index, and so is each query's. Queries are in the order of their times.
pub struct Case<P> {
    pub points: Vec<(P, u8)>,
    pub asks: Vec<Ask<P>>,
}

/// By time and query.
pub type Answers = BTreeMap<(u64, usize), Vec<(usize, f64)>>;

pub struct Run {
    pub answers: Answers,
    /// With the worker that logged each.
    pub events: Vec<(usize, LogEvent)>,
}

impl<P> Ask<P> {
    fn limit(&self) -> Limit {
        match (self.k, self.radius) {
            (Some(k), Some(radius)) => Limit::nearest_within(k, radius),
            (Some(k), None) => Limit::nearest(k),
            (None, radius) => Limit::within(radius.unwrap_or(f64::INFINITY)),
        }
    }
}

impl<P: Clone + Send + Sync + 'static> Case<P> {
    pub fn brute_force(&self, metric: &impl Metric<Point = P>) -> Answers {
        let answer = |ask: &Ask<P>| {
            let group = self.points.iter().enumerate().filter(|(_, point)| point.1 == ask.group);
            let mut all: Vec<_> = group.map(|(key, point)| (key, metric.distance(&ask.at, &point.0))).collect();
            all.retain(|&(_, distance)| ask.radius.is_none_or(|radius| distance <= radius));
            all.sort_by(|a, b| a.1.total_cmp(&b.1));
            all.truncate(ask.k.unwrap_or(usize::MAX));
            all
        };
        self.asks.iter().enumerate().map(|(key, ask)| ((ask.time, key), answer(ask))).collect()
    }

    /// Without `supersteps` each worker searches trees of its own points. Every message is serialised.
    pub fn run(&self, metric: impl Metric<Point = P>, workers: usize, supersteps: Option<Supersteps>) -> Run {
        let plan = Plan::builder(metric).index(Index::Sat).build().unwrap();
        let points = self.points.iter().enumerate();
        let points: Vec<_> = points.map(|(key, (at, group))| Update::upsert_in(key, at.clone(), *group)).collect();
        let asks = self.asks.iter().enumerate();
        let asks: Vec<_> = asks
            .map(|(key, ask)| {
                (ask.time, Query::upsert_in(key, ask.at.clone(), ask.limit(), ask.group).with_sequence(key as u64))
            })
            .collect();
        let ((answered, answers), (logged, events)) = (mpsc::channel(), mpsc::channel());
        let config =
            Config { communication: CommunicationConfig::ProcessBinary(workers), worker: WorkerConfig::default() };
        let guards = timely::execute(config, move |worker| {
            let (here, answered, logged) = (worker.index(), answered.clone(), logged.clone());
            type Events = CapacityContainerBuilder<Vec<(Duration, LogEvent)>>;
            worker.log_register().unwrap().insert::<Events, _>(LOGGER, move |_, events| {
                events.iter().flatten().for_each(|(_, event)| logged.send((here, event.clone())).unwrap());
            });
            let (mut point_input, mut query_input) = worker.dataflow::<u64, _, _>(|scope| {
                let (point_input, points) = scope.new_input::<Vec<_>>();
                let (query_input, queries) = scope.new_input::<Vec<_>>();
                let live = points.window(Window::all(), &plan);
                let searches = match supersteps {
                    Some(supersteps) => live.search_fixed(queries, supersteps).unwrap(),
                    None => live.search(queries),
                };
                searches.answers.inspect_core(move |event| {
                    let Ok((stamp, answers)) = event else { return };
                    let time = *stamp.iter().next().unwrap();
                    answers
                        .iter()
                        .for_each(|answer| answered.send(((time, answer.query), answer.neighbors.clone())).unwrap());
                });
                (point_input, query_input)
            });
            points.iter().skip(here).step_by(workers).for_each(|point| point_input.send(point.clone()));
            for (time, query) in asks.iter().skip(here).step_by(workers) {
                query_input.advance_to(*time);
                query_input.send(query.clone());
            }
        });
        guards.unwrap().join().into_iter().for_each(|result| result.unwrap());
        let answers: Vec<_> = answers.try_iter().collect();
        assert_eq!(answers.len(), self.asks.len(), "each query has one answer");
        Run { answers: answers.into_iter().collect(), events: events.try_iter().collect() }
    }
}

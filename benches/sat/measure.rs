//! Runs one search on real workers, and adds up what its supersteps logged.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use timely_knn::timely::container::CapacityContainerBuilder;
use timely_knn::timely::dataflow::operators::ToStream;
use timely_knn::timely::{self, Config};
use timely_knn::{LOGGER, Limit, LogEvent, Plan, Points, Query, Supersteps, Update, Window};

/// A collection, split at random into nine tenths to index and one tenth to ask.
pub struct Split<P> {
    pub plan: Plan<P>,
    pub points: Arc<[P]>,
    pub queries: Arc<[P]>,
}

/// One superstep, over all workers.
#[derive(Clone, Copy, Default)]
pub struct Step {
    distances: u64,
    /// The distances of the busiest worker.
    most: u64,
    visits: u64,
    messages: u64,
    pub limit: Option<u64>,
}

pub struct Run {
    pub workers: usize,
    pub steps: Vec<Step>,
}

impl<P: Clone + Send + Sync + 'static> Split<P> {
    pub fn new(plan: Plan<P>, mut points: Vec<P>) -> Self {
        fastrand::Rng::with_seed(1).shuffle(&mut points);
        let queries = points.split_off(points.len() - points.len().div_ceil(10));
        Self { plan, points: points.into(), queries: queries.into() }
    }

    pub fn run(&self, limit: Limit, workers: usize, supersteps: Supersteps) -> Run {
        let (plan, points, queries) = (self.plan.clone(), Arc::clone(&self.points), Arc::clone(&self.queries));
        let steps = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&steps);
        let guards = timely::execute(Config::process(workers), move |worker| {
            let steps = Arc::clone(&shared);
            type Events = CapacityContainerBuilder<Vec<(Duration, LogEvent)>>;
            worker.log_register().expect("workers have a log").insert::<Events, _>(LOGGER, move |_, events| {
                events.iter().flatten().for_each(|(_, event)| add(&mut steps.lock().expect("no worker failed"), event));
            });
            let here = worker.index();
            let mine = |all: &[P]| (0u32..).zip(all.iter().cloned()).skip(here).step_by(workers).collect::<Vec<_>>();
            let points = mine(&points).into_iter().map(|(key, at)| Update::upsert(key, at));
            let queries = mine(&queries).into_iter().map(move |(key, at)| Query::upsert(key, at, limit));
            worker.dataflow::<u64, _, _>(|scope| {
                let live = points.to_stream(scope).window(Window::all(), &plan);
                live.search_fixed(queries.to_stream(scope), supersteps).expect("the settings are good");
            });
        });
        guards.expect("the workers start").join().into_iter().for_each(|result| result.expect("no worker failed"));
        let mut steps = std::mem::take(&mut *steps.lock().expect("no worker failed"));
        // The last one may only have delivered statistics.
        steps.retain(|step: &Step| step.distances > 0);
        Run { workers, steps }
    }

    /// The percentage of the points that the average query was compared with.
    pub fn compared(&self, run: &Run) -> f64 {
        100.0 * run.total(|step| step.distances) / (self.points.len() * self.queries.len()) as f64
    }
}

fn add(steps: &mut Vec<Step>, event: &LogEvent) {
    let LogEvent::Superstep { step, distances, visits, messages, limit, .. } = *event else { return };
    steps.resize(steps.len().max(step as usize + 1), Step::default());
    let step = &mut steps[step as usize];
    step.distances += distances;
    step.most = step.most.max(distances);
    step.visits += visits;
    step.messages += messages;
    step.limit = step.limit.or(limit);
}

impl Run {
    fn total(&self, count: fn(&Step) -> u64) -> f64 {
        self.steps.iter().map(count).sum::<u64>() as f64
    }

    /// The paper's Ef: the average worker's distances over the busiest worker's, averaged over the supersteps.
    pub fn efficiency(&self) -> f64 {
        let each = self.steps.iter().map(|step| step.distances as f64 / (self.workers as u64 * step.most) as f64);
        each.sum::<f64>() / self.steps.len() as f64
    }

    /// The same with each superstep weighted by its length: the speed-up per worker if only distances took time.
    pub fn weighted_efficiency(&self) -> f64 {
        self.total(|step| step.distances) / (self.workers as f64 * self.total(|step| step.most))
    }

    pub fn messages_per_visit(&self) -> f64 {
        self.total(|step| step.messages) / self.total(|step| step.visits)
    }
}

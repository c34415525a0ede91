//! Plays a script through the operators, with string and struct keys, `Duration` times, and many times in flight.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use timely_knn::timely::dataflow::StreamVec;
use timely_knn::timely::dataflow::channels::pact::Pipeline;
use timely_knn::timely::dataflow::operators::{Input, Operator, ToStream};
use timely_knn::timely::{self, Config};
use timely_knn::{Answers, Key, Limit, Neighbor, Plan, Points, Query, SavedPoint, Searches, Update, Window};

use crate::oracle::{EventRow, Row};
use crate::script::{Extent, Script, Step, Wish};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Knn,
    KnnSelf,
    Search,
    SearchSelf,
    Filter,
}

pub trait Name: Key {
    fn of(number: u32) -> Self;
    fn number(&self) -> u32;
}

impl Name for String {
    fn of(number: u32) -> Self {
        format!("{number:06}")
    }

    fn number(&self) -> u32 {
        self.parse().unwrap()
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket {
    desk: u8,
    number: u32,
}

impl Name for Ticket {
    fn of(number: u32) -> Self {
        Self { desk: number as u8 % 3, number }
    }

    fn number(&self) -> u32 {
        self.number
    }
}

pub struct Snapshot<P> {
    pub time: u64,
    pub points: Vec<SavedPoint<Duration, String, P, u8>>,
    pub queries: Vec<Query<Ticket, P, u8>>,
}

pub struct Output<P> {
    pub rows: Vec<Row>,
    pub events: Vec<EventRow>,
    pub snapshot: Snapshot<P>,
}

pub struct Job<P> {
    pub script: Script<P>,
    pub plan: Plan<P>,
    pub mode: Mode,
    pub snapshot_at: Option<u64>,
    pub resume: Option<Snapshot<P>>,
    /// After each time, a worker takes one of these numbers of steps. The fewer, the longer the spans.
    pub steps: &'static [usize],
}

type Shared<P> = Arc<Mutex<Output<P>>>;

fn limit(wish: Wish) -> Limit {
    match (wish.k, wish.radius) {
        (Some(k), Some(radius)) => Limit::nearest_within(k, radius),
        (Some(k), None) => Limit::nearest(k),
        (None, radius) => Limit::within(radius.unwrap()),
    }
}

fn keep<D: 'static, P: 'static>(
    stream: StreamVec<'_, Duration, D>,
    output: &Shared<P>,
    store: fn(&mut Output<P>, u64, &D),
) {
    let output = Arc::clone(output);
    stream.sink(Pipeline, "Keep", move |(input, _)| {
        input.for_each(|message, records| {
            let time = message.least().unwrap().as_secs();
            records.iter().for_each(|record| store(&mut output.lock().unwrap(), time, record));
        });
    });
}

fn keep_changes<Q: Name, P: 'static>(
    changes: StreamVec<'_, Duration, (Neighbor<Q, String>, Duration, isize)>,
    output: &Shared<P>,
) {
    keep(changes, output, |output, time, (pair, own_time, diff)| {
        assert_eq!(time, own_time.as_secs());
        output.rows.push((time, pair.query.number(), pair.point.number(), pair.distance.to_bits(), *diff));
    });
}

fn keep_answers<Q: Name, P: Clone + 'static>(answers: &Answers<'_, Duration, Q, String, P, u8>, output: &Shared<P>) {
    keep_changes(answers.changes.clone(), output);
    keep(answers.events(), output, |output, time, event| {
        let Neighbor { query, point, distance, .. } = &event.neighbor;
        output.events.push((time, query.number(), point.number(), distance.to_bits(), event.entered, event.cause));
    });
    keep(answers.saved_points.clone(), output, |output, _, point| output.snapshot.points.push(point.clone()));
}

fn keep_searches<Q: Name, P: Clone + 'static>(searches: Searches<'_, Duration, Q, String, P, u8>, output: &Shared<P>) {
    keep(searches.answers, output, |output, time, answer| {
        let (query, ranked) = (answer.query.number(), (0..).zip(&answer.neighbors));
        output
            .rows
            .extend(ranked.map(|(rank, (point, distance))| (time, query, point.number(), distance.to_bits(), rank)));
        output.rows.push((time, query, 0, 0, -1));
    });
    keep(searches.saved_points, output, |output, _, point| output.snapshot.points.push(point.clone()));
}

impl<P: Clone + Send + Sync + 'static> Job<P> {
    pub fn new(script: &Script<P>, plan: &Plan<P>, mode: Mode) -> Self {
        Self {
            script: script.clone(),
            plan: plan.clone(),
            mode,
            snapshot_at: None,
            resume: None,
            steps: &[0, 0, 1, 3, 30],
        }
    }

    /// Gives what this process's workers reported, sorted.
    pub fn run(self, config: Config) -> Output<P> {
        let snapshot = Snapshot { time: self.snapshot_at.unwrap_or(0), points: Vec::new(), queries: Vec::new() };
        let output = Arc::new(Mutex::new(Output { rows: Vec::new(), events: Vec::new(), snapshot }));
        let shared = Arc::clone(&output);
        let workers = timely::execute(config, move |worker| self.work(worker, &shared)).unwrap();
        workers.join().into_iter().for_each(Result::unwrap);
        let mut output = Arc::into_inner(output).unwrap().into_inner().unwrap();
        output.rows.sort_unstable();
        output.events.sort_unstable();
        output
    }

    fn window(&self) -> Window<Duration> {
        let window = match self.script.extent {
            Extent::Time(width) => Window::time(Duration::from_secs(width)).unwrap(),
            Extent::Last(upserts) => Window::last(upserts).unwrap(),
            Extent::All => Window::all(),
        };
        if self.script.append_only { window.append_only() } else { window }.until(Duration::from_secs(self.script.end))
    }

    fn work(&self, worker: &mut timely::worker::Worker, output: &Shared<P>) {
        let (index, peers) = (worker.index(), worker.peers());
        let (mut points, mut queries, mut snapshots) = worker.dataflow(|scope| {
            let (points, updates) = scope.new_input::<Vec<Update<String, P, u8>>>();
            let (queries, asked) = scope.new_input::<Vec<Query<Ticket, P, u8>>>();
            let (snapshots, requests) = scope.new_input::<Vec<()>>();
            let mut live = updates.window(self.window(), &self.plan).snapshot_on(requests);
            if let Some(snapshot) = &self.resume {
                let share: Vec<_> = snapshot.points.iter().skip(index).step_by(peers).cloned().collect();
                live = live.resume(Duration::from_secs(snapshot.time), share.to_stream(scope));
            }
            let keep_query =
                |output: &mut Output<P>, _, query: &Query<_, _, _>| output.snapshot.queries.push(query.clone());
            match self.mode {
                Mode::Knn => {
                    let answers = live.knn(asked);
                    keep_answers(&answers, output);
                    keep(answers.saved_queries, output, keep_query);
                }
                Mode::KnnSelf => keep_answers(&live.knn_self(limit(self.script.wish)).unwrap(), output),
                Mode::Search => keep_searches(live.search(asked), output),
                Mode::SearchSelf => keep_searches(live.search_self(limit(self.script.wish)).unwrap(), output),
                Mode::Filter => {
                    let matches = live.partition().query_index(asked).matches();
                    keep_changes(matches.changes, output);
                    keep(matches.saved_points, output, |output, _, point| output.snapshot.points.push(point.clone()));
                    keep(matches.saved_queries, output, keep_query);
                }
            }
            (points, queries, snapshots)
        });
        let saved = self.resume.iter().flat_map(|snapshot| &snapshot.queries);
        saved.skip(index).step_by(peers).for_each(|query| queries.send(query.clone()));

        // Each worker feeds its share backwards, and steps when it pleases, so that the workers drift apart.
        let mut rng = Rng::with_seed(index as u64);
        for time in self.resume.as_ref().map_or(0, |snapshot| snapshot.time + 1)..=self.script.end {
            points.advance_to(Duration::from_secs(time));
            queries.advance_to(Duration::from_secs(time));
            snapshots.advance_to(Duration::from_secs(time));
            let mine = |step: &&Step<P>| step.time == time && step.sequence as usize % peers == index;
            for Step { key, position, group, sequence, .. } in self.script.points.iter().rev().filter(mine).cloned() {
                let update =
                    position.map_or(Update::delete(Name::of(key)), |at| Update::upsert_in(Name::of(key), at, group));
                points.send(update.with_sequence(sequence));
            }
            for Step { key, position, group, sequence, wish, .. } in
                self.script.queries.iter().rev().filter(mine).cloned()
            {
                let upsert = |at| Query::upsert_in(Name::of(key), at, limit(wish), group);
                queries.send(position.map_or(Query::delete(Name::of(key)), upsert).with_sequence(sequence));
            }
            if self.snapshot_at == Some(time) && index + 1 == peers {
                snapshots.send(());
            }
            (0..self.steps[rng.usize(..self.steps.len())]).for_each(|_| _ = worker.step());
        }
    }
}

//! A simulated fleet: riders watch their nearest vehicles, and brute force checks what they were told.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use timely_knn::timely::dataflow::operators::{Exchange, Input, Inspect, Probe};
use timely_knn::timely::worker::Worker;
use timely_knn::timely::{self, Config};
use timely_knn::{Coordinates, Euclidean, Limit, Neighbor, Plan, Points, Query, Update, Window};

use crate::args::DemoArgs;
use crate::clock::Time;
use crate::cluster::shutdown;
use crate::id::{Id, IdKey};
use crate::run::position::Vector;

const K: usize = 3;
const CITY_METRES: f64 = 20_000.0;
const CHECKED_RIDERS: usize = 200;
const SHOWN_CHANGES: usize = 6;

type Place = [f64; 2];
// These are the types that `watch` runs on, so that the operators are compiled once for both.
type Change = (Neighbor<Id, Id>, Time, isize);

pub fn run(args: DemoArgs) -> Result<()> {
    let plan = Plan::builder(Euclidean::new(2)).build()?;
    let workers = timely::execute(Config::process(args.workers), move |worker| {
        simulate(worker, &plan, args).unwrap_or_else(|error| shutdown::fail(&error));
    });
    workers.map(drop).map_err(anyhow::Error::msg)
}

fn simulate(worker: &mut Worker, plan: &Plan<Vector<f64>>, args: DemoArgs) -> Result<()> {
    let changes = Rc::new(RefCell::new(Vec::<Change>::new()));
    let (mut positions, mut requests, probe) = worker.dataflow::<Time, _, _>(|scope| {
        let ((positions, points), (requests, queries)) = (scope.new_input(), scope.new_input());
        let inbox = Rc::clone(&changes);
        let answers = Points::window(points, Window::all(), plan).knn(queries).changes.exchange(|_| 0);
        (positions, requests, answers.inspect(move |change| inbox.borrow_mut().push(change.clone())).probe().0)
    });
    if worker.index() != 0 {
        return Ok(());
    }

    let (DemoArgs { vehicles, riders, ticks, .. }, mut out) = (args, io::stdout());
    let moving = vehicles.div_ceil(100);
    writeln!(
        out,
        "{riders} riders each watch the {K} nearest of {vehicles} vehicles, and {moving} move at every tick.\n"
    )?;
    let mut random = fastrand::Rng::with_seed(args.seed);
    // The sum of two draws crowds the centre of the city.
    let mut place = || [(); 2].map(|()| (random.f64() + random.f64()) * CITY_METRES / 2.0);
    let mut fleet: Vec<Place> = (0..vehicles).map(|_| place()).collect();
    let waiting: Vec<Place> = (0..riders).map(|_| place()).collect();
    let (key, at) = (Id::from_number, |place: &Place| Vector::from_coordinates(place));
    (0..).zip(&fleet).for_each(|(id, place)| positions.send(Update::upsert(key(id), at(place))));
    (0..).zip(&waiting).for_each(|(id, place)| requests.send(Query::upsert(key(id), at(place), Limit::nearest(K))));
    drop(requests);

    let (mut answers, mut busy, mut changed) = (BTreeSet::new(), Duration::ZERO, 0);
    for tick in 0..=ticks as Time {
        let start = Instant::now();
        for sequence in 0..if tick > 0 { moving as u64 } else { 0 } {
            let id = random.usize(..vehicles);
            fleet[id] = fleet[id].map(|metres| metres + 200.0 * (random.f64() - 0.5));
            positions.send(Update::upsert(key(id as u64), at(&fleet[id])).with_sequence(sequence));
        }
        positions.advance_to(tick + 1);
        worker.step_or_park_while(None, || probe.less_equal(&tick));
        let (elapsed, mut changes) = (start.elapsed(), changes.take());
        changes.sort_by_key(|(neighbor, _, diff)| (neighbor.query, *diff, neighbor.clone()));
        if tick == 0 {
            writeln!(out, "tick 0: every rider has an answer, after {elapsed:.1?}")?;
        } else {
            (busy, changed) = (busy + elapsed, changed + changes.len());
        }
        if tick == 1 {
            writeln!(out, "tick 1: {} changes in {elapsed:.1?}, among them", changes.len())?;
            for (Neighbor { query, point, distance, .. }, _, diff) in changes.iter().take(SHOWN_CHANGES) {
                let [query, point] = [*query, *point].map(u64::from_id);
                let verb = if *diff > 0 { "gains" } else { "loses" };
                writeln!(out, "    rider {query} {verb} vehicle {point} at {distance:.0} m")?;
            }
        }
        for (neighbor, _, diff) in changes {
            let applied = if diff > 0 { answers.insert(neighbor) } else { answers.remove(&neighbor) };
            ensure!(applied, "a change at tick {tick} does not fit the answer before it");
        }
    }
    let (each, rate) = (busy / ticks as u32, (ticks * moving) as f64 / busy.as_secs_f64());
    writeln!(out, "ticks 1 to {ticks}: {changed} changes, {each:.2?} a tick, {rate:.0} moves a second\n")?;
    let checked = check(&answers, &fleet, &waiting)?;
    Ok(writeln!(out, "Brute force agrees with the final answers of all {checked} riders that it checked.")?)
}

fn check(answers: &BTreeSet<Neighbor<Id, Id>>, fleet: &[Place], riders: &[Place]) -> Result<usize> {
    let sample = (0..).zip(riders).step_by(riders.len().div_ceil(CHECKED_RIDERS));
    for (rider, &[x, y]) in sample.clone() {
        let mut all: Vec<(f64, u64)> =
            fleet.iter().map(|[a, b]| (a - x) * (a - x) + (b - y) * (b - y)).zip(0..).collect();
        let nearest = K.min(all.len());
        all.select_nth_unstable_by(nearest - 1, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let expected: BTreeSet<_> = all[..nearest].iter().map(|&(_, vehicle)| vehicle).collect();
        let answer = answers.iter().filter(|pair| pair.query == Id::from_number(rider));
        let told: BTreeSet<_> = answer.map(|pair| u64::from_id(pair.point)).collect();
        ensure!(told == expected, "rider {rider} was told {told:?}, and brute force finds {expected:?}");
    }
    Ok(sample.count())
}

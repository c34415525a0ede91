//! A simulated fleet: riders watch their nearest vehicles, and brute force checks what they were told.

#[cfg(feature = "serve")]
pub mod served;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use timely_knn::{Engine, Euclidean, Limit, Neighbor, Plan, Query, Update, Window};

use crate::args::DemoArgs;
use crate::clock::Time;

const K: usize = 3;
const CITY_METRES: f64 = 20_000.0;
const CHECKED_RIDERS: usize = 200;
const SHOWN_CHANGES: usize = 6;

type Metres = [f64; 2];

pub fn run(args: DemoArgs) -> Result<()> {
    let plan = Plan::builder(Euclidean::new(2)).build()?;
    let mut engine = Engine::builder(&plan, Window::all()).workers(args.workers).without_copies().start()?;
    let (&DemoArgs { vehicles, riders, ticks, .. }, mut out) = (&args, io::stdout());
    let moving = vehicles.div_ceil(100);
    writeln!(
        out,
        "{riders} riders each watch the {K} nearest of {vehicles} vehicles, and {moving} move at every tick.\n"
    )?;
    let mut random = fastrand::Rng::with_seed(args.seed);
    let mut fleet: Vec<Metres> = (0..vehicles).map(|_| place(&mut random)).collect();
    let waiting: Vec<Metres> = (0..riders).map(|_| place(&mut random)).collect();
    let mut start = Instant::now();
    for (id, &place) in (0_u64..).zip(&fleet) {
        engine.send_point(0, Update::upsert(id, place))?;
    }
    for (id, &place) in (0_u64..).zip(&waiting) {
        engine.send_query(0, Query::upsert(id, place, Limit::nearest(K)))?;
    }

    let (mut answers, mut busy, mut changed) = (BTreeSet::new(), Duration::ZERO, 0);
    for tick in 0..=ticks as Time {
        let moves = (0..if tick > 0 { moving } else { 0 }).map(|_| {
            let id = random.usize(..vehicles);
            fleet[id] = fleet[id].map(|metres| metres + 200.0 * (random.f64() - 0.5));
            Update::upsert(id as u64, fleet[id])
        });
        let changes = engine.push(tick, moves)?.changes;
        let elapsed = start.elapsed();
        if tick == 0 {
            writeln!(out, "tick 0: every rider has an answer, after {elapsed:.1?}")?;
        } else {
            (busy, changed) = (busy + elapsed, changed + changes.len());
        }
        if tick == 1 {
            let lead_in = if changes.is_empty() { "" } else { ", among them" };
            writeln!(out, "tick 1: {} changes in {elapsed:.1?}{lead_in}", changes.len())?;
            for (Neighbor { query, point, distance, .. }, _, diff) in changes.iter().take(SHOWN_CHANGES) {
                let verb = if *diff > 0 { "gains" } else { "loses" };
                writeln!(out, "    rider {query} {verb} vehicle {point} at {distance:.0} m")?;
            }
        }
        for (neighbor, _, diff) in changes {
            let applied = if diff > 0 { answers.insert(neighbor) } else { answers.remove(&neighbor) };
            ensure!(applied, "a change at tick {tick} does not fit the answer before it");
        }
        start = Instant::now();
    }
    let (each, rate) = (busy / ticks as u32, (ticks * moving) as f64 / busy.as_secs_f64());
    writeln!(out, "ticks 1 to {ticks}: {changed} changes, {each:.2?} a tick, {rate:.0} moves a second\n")?;
    let checked = check(&answers, &fleet, &waiting)?;
    Ok(writeln!(out, "Brute force agrees with the final answers of all {checked} riders that it checked.")?)
}

/// The sum of two draws crowds the centre of the city.
fn place(random: &mut fastrand::Rng) -> Metres {
    [(); 2].map(|()| (random.f64() + random.f64()) * CITY_METRES / 2.0)
}

fn check(answers: &BTreeSet<Neighbor<u64, u64>>, fleet: &[Metres], riders: &[Metres]) -> Result<usize> {
    let sample = (0..).zip(riders).step_by(riders.len().div_ceil(CHECKED_RIDERS));
    for (rider, &[x, y]) in sample.clone() {
        let mut all: Vec<(f64, u64)> =
            fleet.iter().map(|[a, b]| (a - x) * (a - x) + (b - y) * (b - y)).zip(0..).collect();
        let nearest = K.min(all.len());
        all.select_nth_unstable_by(nearest - 1, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let expected: BTreeSet<_> = all[..nearest].iter().map(|&(_, vehicle)| vehicle).collect();
        let answer = answers.iter().filter(|pair| pair.query == rider);
        let told: BTreeSet<_> = answer.map(|pair| pair.point).collect();
        ensure!(told == expected, "rider {rider} was told {told:?}, and brute force finds {expected:?}");
    }
    Ok(sample.count())
}

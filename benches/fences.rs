//! Moving objects against shapes on the globe, on one worker: the time of a tick, and the bytes allocated.
//!
//! An argument picks the workloads whose names contain it.

use std::cell::Cell;
use std::f64::consts::TAU;
use std::rc::Rc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use timely_knn::geo_types::{Geometry, LineString, Point, Polygon};
use timely_knn::timely::container::CapacityContainerBuilder;
use timely_knn::timely::dataflow::InputHandleVec;
use timely_knn::timely::dataflow::operators::{Inspect, Probe};
use timely_knn::{LOGGER, Limit, LogEvent, Plan, Points, Query, Shapes, Stage, Update, Window};

#[global_allocator]
static ALLOCATOR: cap::Cap<mimalloc::MiMalloc> = cap::Cap::new(mimalloc::MiMalloc, usize::MAX);

/// Everything lies in a square of this many degrees, around this place.
const SIDE: f64 = 10.0;
const MIDDLE: [f64; 2] = [10.0, 48.0];
const MOVES_PER_TICK: usize = 100_000;
const TICKS: u64 = 21;

struct Workload {
    name: &'static str,
    objects: usize,
    fences: usize,
    /// Fences that are drawn anew in each tick.
    redrawn: usize,
    metres: f64,
    draw: fn(&mut Rng) -> Geometry,
}

fn place(rng: &mut Rng) -> [f64; 2] {
    MIDDLE.map(|x| x + SIDE * (rng.f64() - 0.5))
}

fn ring(centre: [f64; 2], corners: u32, mut radius: impl FnMut(f64) -> f64) -> Geometry {
    let corner = |index| {
        let angle = TAU * f64::from(index) / f64::from(corners);
        let radius = radius(angle);
        [centre[0] + radius * angle.cos(), centre[1] + radius * angle.sin()]
    };
    Polygon::new((0..corners).map(corner).collect(), Vec::new()).into()
}

/// About 2 km across.
fn yard(rng: &mut Rng) -> Geometry {
    ring(place(rng), 16, |_| 0.008 + 0.008 * rng.f64())
}

/// As large as the country, so that as many points are inside.
fn hexagon(_: &mut Rng) -> Geometry {
    ring(MIDDLE, 6, |_| 0.385 * SIDE)
}

/// Its border has bays within bays.
fn country(_: &mut Rng) -> Geometry {
    let bays = |angle: f64| (0..9).map(|level| (3f64.powi(level + 1) * angle).sin() / 2f64.powi(level)).sum::<f64>();
    ring(MIDDLE, 100_000, |angle| SIDE * (0.35 + 0.05 * bays(angle)))
}

/// From the western side to the eastern, with a corner about every kilometre.
fn route(rng: &mut Rng) -> Geometry {
    let (from, to) = (place(rng)[1], place(rng)[1]);
    let corner = |share: f64| [MIDDLE[0] + SIDE * (share - 0.5), from + share * (to - from) + 0.003 * rng.f64()];
    (0..1000).map(|index| f64::from(index) / 999.0).map(corner).collect::<LineString>().into()
}

fn diagonal(_: &mut Rng) -> Geometry {
    let corner = |share: f64| MIDDLE.map(|x| x + SIDE * (share - 0.5));
    (0..100_000).map(|index| corner(f64::from(index) / 99_999.0)).collect::<LineString>().into()
}

fn run(Workload { name, objects, fences, redrawn, metres, draw }: Workload) {
    let plan = Plan::builder(Shapes::globe()).build().unwrap();
    timely_knn::timely::execute_directly(move |worker| {
        let (in_index, changes) = (Rc::new(Cell::new(Duration::ZERO)), Rc::new(Cell::new(0)));
        let (spent, counted) = (Rc::clone(&in_index), Rc::clone(&changes));
        type Events = CapacityContainerBuilder<Vec<(Duration, LogEvent)>>;
        worker.log_register().unwrap().insert::<Events, _>(LOGGER, move |_, events| {
            for (_, event) in events.iter().flatten() {
                if let LogEvent::Work { stage: Stage::QueryIndex | Stage::Match, elapsed, .. } = event {
                    spent.set(spent.get() + *elapsed);
                }
            }
        });
        let (mut points, mut queries) = (InputHandleVec::new(), InputHandleVec::new());
        let probe = worker.dataflow::<u64, _, _>(|scope| {
            let answers = points.to_stream(scope).window(Window::all(), &plan).knn(queries.to_stream(scope));
            answers.changes.inspect(move |_| counted.set(counted.get() + 1)).probe().0
        });
        let (rng, mut ticks, mut most) = (&mut Rng::with_seed(0), Vec::new(), 0);
        let mut places: Vec<_> = (0..objects).map(|_| place(rng)).collect();
        for time in 0..=TICKS {
            let mut moves = Vec::new();
            for index in 0..if time == 0 { objects } else { MOVES_PER_TICK } {
                let key = if time == 0 { index } else { rng.usize(..objects) };
                places[key] = places[key].map(|x| x + 0.005 * (rng.f64() - 0.5));
                moves.push((key as u64, places[key]));
            }
            let keys: Vec<_> =
                if time == 0 { (0..fences).collect() } else { (0..redrawn).map(|_| rng.usize(..fences)).collect() };
            let drawn: Vec<_> = keys.iter().map(|&key| Query::upsert(key, draw(rng), Limit::within(metres))).collect();
            let start = Instant::now();
            moves.into_iter().for_each(|(key, at)| points.send(Update::upsert(key, Geometry::from(Point::from(at)))));
            drawn.into_iter().for_each(|query| queries.send(query));
            points.advance_to(time + 1);
            queries.advance_to(time + 1);
            worker.step_while(|| {
                most = most.max(ALLOCATOR.allocated());
                probe.less_equal(&time)
            });
            worker.log_register().unwrap().flush();
            ticks.push((start.elapsed(), in_index.take(), changes.take()));
        }
        let (first, _, _) = ticks.remove(0);
        ticks.sort_unstable();
        let (tick, in_index, changes) = ticks[ticks.len() / 2];
        println!(
            "  {name}: a tick {tick:.1?}, {:.0} ns a move in the index, {changes} changes; the first {first:.2?}; \
             {:.0} MB, at most {:.0}",
            in_index.as_secs_f64() * 1e9 / MOVES_PER_TICK as f64,
            ALLOCATOR.allocated() as f64 / 1e6,
            most as f64 / 1e6,
        );
    });
}

fn main() {
    println!("fences: {MOVES_PER_TICK} moves a tick");
    let many =
        |name, redrawn, metres| Workload { name, objects: 1_000_000, fences: 100_000, redrawn, metres, draw: yard };
    let few = |name, fences, metres, draw| Workload { name, objects: 200_000, fences, redrawn: 0, metres, draw };
    let workloads = [
        many("1,000,000 objects, 100,000 polygons", 0, 0.0),
        many("the same, 100 redrawn a tick", 100, 0.0),
        many("the same, none redrawn, within 100 m", 0, 100.0),
        few("one small fence", 1, 0.0, yard),
        few("a hexagon", 1, 0.0, hexagon),
        few("a hexagon, within 1 km", 1, 1000.0, hexagon),
        few("a country of 100,000 corners", 1, 0.0, country),
        few("the country, within 1 km", 1, 1000.0, country),
        few("a diagonal of 100,000 corners, within 1 km", 1, 1000.0, diagonal),
        few("100 long routes, within 100 m", 100, 100.0, route),
    ];
    let wanted = std::env::args().nth(1).filter(|word| !word.starts_with('-')).unwrap_or_default();
    workloads.into_iter().filter(|workload| workload.name.contains(&wanted)).for_each(run);
}

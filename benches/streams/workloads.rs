//! Seeded streams of points, made one tick at a time.

use std::iter::repeat_n;

use fastrand::Rng;

pub const K: usize = 10;

/// Keys and positions.
pub type Tick<P> = Vec<(u64, P)>;
pub type Place = [f64; 2];

pub struct Workload<P> {
    /// Absent in a self-join.
    pub queries: Option<Vec<P>>,
    /// The size of an append-only count window. Without one, keys move and never expire.
    pub last: Option<u64>,
    /// These first ticks fill the window, and are not measured.
    pub warm_up: usize,
    pub ticks: Box<dyn Iterator<Item = Tick<P>> + Send>,
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// 64 Gaussian clusters in the unit square, of very unequal size and spread.
pub fn clustered(seed: u64) -> impl Iterator<Item = Place> + Send {
    let mut rng = Rng::with_seed(0);
    let clusters: Vec<_> = (0..64).map(|_| ([rng.f64(), rng.f64()], 0.002 + 0.05 * rng.f64() * rng.f64())).collect();
    rng.seed(seed);
    std::iter::repeat_with(move || {
        let (centre, spread) = clusters[(rng.f64() * rng.f64() * 64.0) as usize];
        centre.map(|x| x + spread * normal(&mut rng))
    })
}

pub fn appended<P: 'static>(
    positions: impl Iterator<Item = P> + Send + 'static,
    queries: Vec<P>,
    (window, fill): (usize, usize),
    slides: impl Iterator<Item = usize> + Send + 'static,
) -> Workload<P> {
    let mut points = (0..).zip(positions);
    let sizes = repeat_n(fill, window / fill).chain(slides);
    let ticks = Box::new(sizes.map(move |size| points.by_ref().take(size).collect()));
    Workload { queries: Some(queries), last: Some(window as u64), warm_up: window / fill, ticks }
}

pub fn plane(window: usize, slide: usize, ticks: usize) -> Workload<Place> {
    plane_by(window, repeat_n(slide, ticks))
}

/// A tenth as many queries as points, from the same clusters. Each slide is the number of arrivals in a tick.
pub fn plane_by(window: usize, slides: impl Iterator<Item = usize> + Send + 'static) -> Workload<Place> {
    appended(clustered(1), clustered(2).take(window / 10).collect(), (window, window / 100), slides)
}

/// A small cloud crosses the square, so that most answers change at every tick.
pub fn drift() -> Workload<Place> {
    let mut rng = Rng::with_seed(3);
    let queries = (0..10_000).map(|_| [rng.f64(), rng.f64()]).collect();
    let path = (0..).map(move |step| [0; 2].map(|_| f64::from(step) / 500_000.0 + 0.02 * normal(&mut rng)));
    appended(path, queries, (100_000, 10_000), repeat_n(10_000, 40))
}

/// At each tick, `moving` of the objects take a small step.
pub fn fleet(objects: usize, moving: usize, queries: Option<usize>, ticks: usize) -> Workload<Place> {
    let (mut places, mut rng): (Vec<_>, _) = (clustered(1).take(objects).collect(), Rng::with_seed(4));
    let first = (0..).zip(places.clone()).collect();
    let mut keys: Vec<_> = (0..objects).collect();
    let steps = std::iter::repeat_with(move || {
        let step = |place: usize| {
            keys.swap(place, rng.usize(place..objects));
            let at = &mut places[keys[place]];
            *at = at.map(|x| x + 2e-4 * normal(&mut rng));
            (keys[place] as u64, *at)
        };
        (0..moving).map(step).collect()
    });
    let ticks = Box::new(std::iter::once(first).chain(steps.take(ticks + 2)));
    Workload { queries: queries.map(|count| clustered(2).take(count).collect()), last: None, warm_up: 3, ticks }
}

/// Vectors of 384 dimensions around 200 topics, with a slowly falling spectrum.
pub fn embeddings() -> Workload<Vec<f32>> {
    embeddings_by(60_000, 1_000, 30)
}

pub fn embeddings_by(window: usize, slide: usize, ticks: usize) -> Workload<Vec<f32>> {
    let mut rng = Rng::with_seed(5);
    let topics: Vec<Vec<_>> = (0..200).map(|_| (0..384).map(|_| 0.6 * normal(&mut rng)).collect()).collect();
    let mut vectors = std::iter::repeat_with(move || {
        let topic = (1..).zip(&topics[rng.usize(..200)]);
        topic.map(|(axis, x)| ((x + normal(&mut rng)) * f64::from(axis).powf(-0.35)) as f32).collect()
    });
    let queries = vectors.by_ref().take(10_000).collect();
    appended(vectors, queries, (window, slide), repeat_n(slide, ticks))
}

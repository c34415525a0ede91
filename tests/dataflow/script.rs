//! Random histories of points and queries.

use fastrand::Rng;

#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Time(u64),
    Last(u64),
    All,
}

#[derive(Clone, Copy, Debug)]
pub struct Wish {
    pub k: Option<usize>,
    pub radius: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Step<P> {
    pub time: u64,
    pub sequence: u64,
    pub key: u32,
    /// Absent in a delete.
    pub position: Option<P>,
    pub group: u8,
    pub wish: Wish,
}

#[derive(Clone, Debug)]
pub struct Script<P> {
    pub extent: Extent,
    pub append_only: bool,
    pub points: Vec<Step<P>>,
    pub queries: Vec<Step<P>>,
    /// For self-joins.
    pub wish: Wish,
    /// No record comes later, and nothing expires later.
    pub end: u64,
}

pub struct Shape<P> {
    /// About this many points are live.
    pub size: u32,
    pub groups: u8,
    pub radius: f64,
    /// Draws a position at a time, so that a cloud can drift.
    pub position: fn(&mut Rng, u64) -> P,
}

impl<P> Script<P> {
    pub fn random(seed: u64, shape: &Shape<P>) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let extent = match rng.u8(..5) {
            0 | 1 => Extent::Time(rng.u64(1..12)),
            2 | 3 => Extent::Last(rng.u64(1..u64::from(shape.size))),
            _ => Extent::All,
        };
        let wish = |rng: &mut Rng| {
            let (k, radius) = (Some([1, 2, 3, 7, 20][rng.usize(..5)]), Some((rng.f64() * shape.radius).round()));
            [Wish { k, radius: None }, Wish { k, radius: None }, Wish { k: None, radius }, Wish { k, radius }]
                [rng.usize(..4)]
        };
        let append_only = rng.u8(..4) == 0;
        let mut script =
            Self { extent, append_only, points: Vec::new(), queries: Vec::new(), wish: wish(rng), end: 30 };
        let mut sequence = 0;
        for time in 0..25 {
            // Quiet times, trickles and bursts take queries in and out of every state.
            let points = [0, 1, 3, shape.size / 8, shape.size / 8, shape.size][rng.usize(..6)];
            let queries = if time == 1 { shape.size / 4 } else { [0, 0, 1, shape.size / 8][rng.usize(..4)] };
            for is_query in (0..points).map(|_| false).chain((0..queries).map(|_| true)) {
                sequence += 1;
                let (fresh, keys) = (append_only && !is_query, if is_query { shape.size / 4 } else { shape.size });
                let key = if fresh { sequence as u32 } else { rng.u32(..keys) };
                let position = (fresh || rng.u8(..6) > 0).then(|| (shape.position)(rng, time));
                let step = Step { time, sequence, key, position, group: rng.u8(..shape.groups), wish: wish(rng) };
                if is_query { &mut script.queries } else { &mut script.points }.push(step);
            }
        }
        script
    }

    /// Spreads the records over many times: most get one of their own, and some pauses are longer than the window.
    pub fn fine(seed: u64, shape: &Shape<P>) -> Self {
        let (mut script, rng) = (Self::random(seed, shape), &mut Rng::with_seed(seed));
        // The oracle's cost is the square of the length.
        [&mut script.points, &mut script.queries]
            .into_iter()
            .for_each(|steps| steps.retain(|step| step.sequence < 240));
        let mut steps: Vec<_> = script.points.iter_mut().chain(&mut script.queries).collect();
        steps.sort_by_key(|step| step.sequence);
        let mut time = 0;
        for step in steps {
            time += if rng.u32(..150) == 0 { 80 } else { rng.u64(..3).min(1) };
            step.time = time;
        }
        script.extent = match script.extent {
            Extent::Time(width) => Extent::Time(7 * width),
            Extent::All if script.append_only => Extent::Last(shape.size.into()),
            extent => extent,
        };
        Self { end: time + 20, ..script }
    }
}

//! Random histories on a short line, and the alerts that they should give, from recomputing everything at every time.

use std::collections::BTreeMap;

use timely_knn::{Alert, AlertKind, Cause, Limit, Query, Update};

pub const END: i128 = 60;

/// A time, query, kind, distance, point and cause. Distances are whole numbers, so rows sort as an engine's do.
pub type Row = (i128, u8, AlertKind, i64, u8, Option<Cause>);

pub fn row(alert: &Alert<u8, u8>, time: i128) -> Row {
    (time, alert.neighbor.query, alert.kind, alert.neighbor.distance as i64, alert.neighbor.point, alert.cause)
}

/// A position and a radius.
type Circle = (i64, i64);

#[derive(Clone)]
pub struct History {
    pub margin: i64,
    pub dwell: Option<i128>,
    pub window: i128,
    /// The points are the queries, with this radius.
    pub self_radius: Option<i64>,
    /// By time. `None` deletes.
    points: Vec<Vec<(u8, Option<i64>)>>,
    queries: Vec<Vec<(u8, Option<Circle>)>>,
}

impl History {
    pub fn new(seed: u64, self_join: bool) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut points, mut queries) = (Vec::new(), Vec::new());
        for time in 0..END {
            // Quiet stretches leave expiries and dwell times to fire by themselves.
            let most = if time % 20 > 13 { 0 } else { 3 };
            let (moves, edits) = (random.usize(..=most), random.usize(..=most / 2) * usize::from(!self_join));
            points
                .push((0..moves).map(|_| (random.u8(..8), (random.u8(..8) > 0).then(|| random.i64(0..16)))).collect());
            // Few positions, so that a query often changes only its radius.
            let mut edit = |_| (random.u8(..4), (random.u8(..6) > 0).then(|| (7 * random.i64(0..3), random.i64(0..6))));
            queries.push((0..edits).map(&mut edit).collect());
        }
        let dwell = random.choice([None, Some(0), Some(1), Some(3), Some(9)]).unwrap();
        let self_radius = self_join.then(|| random.i64(0..4));
        Self { margin: random.i64(0..5), dwell, window: random.i128(4..30), self_radius, points, queries }
    }

    pub fn points(&self, time: i128) -> impl Iterator<Item = Update<u8, [f64; 1]>> {
        (0..).zip(&self.points[time as usize]).map(|(sequence, &(key, x))| {
            x.map_or(Update::delete(key), |x| Update::upsert(key, [x as f64])).with_sequence(sequence)
        })
    }

    pub fn queries(&self, time: i128) -> impl Iterator<Item = Query<u8, [f64; 1]>> {
        (0..).zip(&self.queries[time as usize]).map(|(sequence, &(key, place))| {
            let upsert = |(x, radius)| Query::upsert(key, [x as f64], Limit::within(radius as f64));
            place.map_or(Query::delete(key), upsert).with_sequence(sequence)
        })
    }

    /// In order, for all times before the end.
    pub fn expected(&self) -> Vec<Row> {
        let (mut points, mut queries) = (BTreeMap::<u8, (i64, i128)>::new(), BTreeMap::new());
        // When each pair entered, and its latest distance.
        let (mut inside, mut rows) = (BTreeMap::<(u8, u8), (i128, i64)>::new(), Vec::new());
        for time in 0..END {
            let mut causes = BTreeMap::new();
            for (key, x) in BTreeMap::from_iter(self.points[time as usize].iter().copied()) {
                let cause = match x {
                    Some(x) => Some(points.insert(key, (x, time)).map_or(Cause::New, |_| Cause::Moved)),
                    None => points.remove(&key).map(|_| Cause::Deleted),
                };
                causes.extend(cause.map(|cause| (key, cause)));
            }
            let expired = points.extract_if(.., |_, (_, since)| *since + self.window <= time);
            causes.extend(expired.map(|(key, _)| (key, Cause::Expired)));
            let mut edited: Vec<_> = self.queries[time as usize].iter().map(|&(key, _)| key).collect();
            for &(key, place) in &self.queries[time as usize] {
                queries.remove(&key);
                queries.extend(place.map(|place| (key, place)));
            }
            if let Some(radius) = self.self_radius {
                queries = points.iter().map(|(&key, &(x, _))| (key, (x, radius))).collect();
                edited = causes.keys().copied().collect();
            }
            for (query, point) in (0..8).flat_map(|query| (0..8).map(move |point| (query, point))) {
                let both = queries.get(&query).zip(points.get(&point));
                let both = both.filter(|_| self.self_radius.is_none() || query != point);
                let within = |slack| {
                    let (&(centre, radius), &(x, _)) = both?;
                    Some((x - centre).abs()).filter(|&distance| distance <= radius + slack)
                };
                let cause = causes.get(&point).copied().or(edited.contains(&query).then_some(Cause::Query));
                let was = inside.remove(&(query, point));
                let is = within(if was.is_some() { self.margin } else { 0 });
                match (was, is) {
                    (Some((_, last)), None) => rows.push((time, query, AlertKind::Exit, last, point, cause)),
                    (None, Some(distance)) => rows.push((time, query, AlertKind::Enter, distance, point, cause)),
                    _ => {}
                }
                if let Some((distance, since)) = is.zip(Some(was.map_or(time, |(since, _)| since))) {
                    inside.insert((query, point), (since, distance));
                    if self.dwell == Some(time - since) {
                        rows.push((time, query, AlertKind::Dwell, distance, point, None));
                    }
                }
            }
        }
        rows.sort();
        rows
    }
}

//! The same workloads on other libraries. Each gives its time for a tick, and the fingerprint of its final answers.

use std::cell::Cell;
use std::num::NonZero;
use std::rc::Rc;
use std::time::{Duration, Instant};

use kiddo::{ImmutableKdTree, SquaredEuclidean};
use rstar::RTree;
use rstar::primitives::GeomWithData;
use timely_knn::differential_dataflow::input::Input;

use crate::report::{fingerprint, mean};
use crate::workloads::{K, Place, Tick, Workload};

/// Ticks timed for each peer, spread evenly back from the last.
const SAMPLES: usize = 3;

/// The live points.
struct Live {
    last: Option<u64>,
    slots: Tick<Place>,
}

impl Live {
    /// Gives the points that the tick displaces.
    fn apply(&mut self, tick: &Tick<Place>) -> Tick<Place> {
        let mut displaced = Vec::new();
        for &point in tick {
            match self.slots.get_mut(self.last.map_or(point.0, |last| point.0 % last) as usize) {
                Some(slot) => displaced.push(std::mem::replace(slot, point)),
                None => self.slots.push(point),
            }
        }
        displaced
    }
}

/// Calls `timed` for the sampled ticks, with the window after the tick, the queries, and the tick's changes.
fn sample(
    workload: Workload<Place>,
    mut timed: impl FnMut(&Tick<Place>, &Tick<Place>, [&Tick<Place>; 2]) -> (Duration, u64),
) -> (Duration, u64) {
    let (ticks, mut live) = (workload.ticks.collect::<Vec<_>>(), Live { last: workload.last, slots: Vec::new() });
    let (stride, mut times, mut last) = ((ticks.len() - workload.warm_up).div_ceil(SAMPLES), Vec::new(), 0);
    for (index, tick) in ticks.iter().enumerate() {
        let displaced = live.apply(tick);
        if index >= workload.warm_up && (ticks.len() - 1 - index) % stride == 0 {
            // In spatial order, which suits both trees best. The sorting is not timed.
            let mut queries =
                workload.queries.as_ref().map_or(live.slots.clone(), |queries| (0..).zip(queries.clone()).collect());
            queries.sort_by(|(_, a), (_, b)| {
                ((a[0] * 256.0).floor(), a[1]).partial_cmp(&((b[0] * 256.0).floor(), b[1])).unwrap()
            });
            let (time, answers) = timed(&live.slots, &queries, [&displaced, tick]);
            times.push(time);
            last = answers;
        }
    }
    (mean(&times), last)
}

fn add_up(pairs: impl Iterator<Item = (u64, u64)>) -> u64 {
    pairs.fold(0, |sum, (query, point)| sum.wrapping_add(fingerprint(query, point)))
}

/// Builds a tree on the window, and answers every query.
pub fn kiddo(workload: Workload<Place>) -> (Duration, u64) {
    let own = usize::from(workload.queries.is_none());
    sample(workload, |live, queries, _| {
        let (places, k): (Vec<_>, _) = (live.iter().map(|point| point.1).collect(), NonZero::new(K + own).unwrap());
        let (start, mut pairs) = (Instant::now(), Vec::with_capacity(queries.len() * K));
        let tree: ImmutableKdTree<f64, 2> = ImmutableKdTree::new_from_slice(&places).unwrap();
        for (query, place) in queries {
            let nearest = tree.query(place).nearest_n::<SquaredEuclidean<f64>>(k).execute();
            pairs.extend(nearest[own..].iter().map(|found| (*query, found.item)));
        }
        (start.elapsed(), add_up(pairs.into_iter().map(|(query, slot)| (query, live[slot as usize].0))))
    })
}

/// Removes and inserts the tick's points in place, and answers every query.
pub fn rstar(workload: Workload<Place>) -> (Duration, u64) {
    let (own, item) =
        (usize::from(workload.queries.is_none()), |&(key, place): &(u64, Place)| GeomWithData::new(place, key));
    sample(workload, |live, queries, [displaced, arrived]| {
        let new: std::collections::HashSet<_> = arrived.iter().map(|point| point.0).collect();
        let mut tree =
            RTree::bulk_load(live.iter().filter(|point| !new.contains(&point.0)).chain(displaced).map(item).collect());
        let start = Instant::now();
        displaced.iter().for_each(|point| _ = tree.remove(&item(point)));
        arrived.iter().for_each(|point| tree.insert(item(point)));
        let answers = add_up(queries.iter().flat_map(|(query, place)| {
            tree.nearest_neighbor_iter(*place).skip(own).take(K).map(|found| (*query, found.data))
        }));
        (start.elapsed(), answers)
    })
}

/// Joins every query with every point, and reduces to the least `K`. It keeps all the pairs, so it needs a small workload.
pub fn differential(workload: Workload<Place>) -> (Duration, u64) {
    let workload = std::sync::Mutex::new(workload);
    timely_knn::timely::execute_directly(move |worker| {
        let (workload, sum) = (workload.into_inner().unwrap(), Rc::new(Cell::new(0u64)));
        let record = |&(key, place): &(u64, Place)| ((), (key, place.map(f64::to_bits)));
        let (mut points, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let (input, points) = scope.new_collection();
            let queries: Vec<_> = (0..).zip(workload.queries.unwrap()).map(|query| record(&query)).collect();
            let pairs = scope.new_collection_from(queries).1.join_map(
                points,
                |(), &(query, a), &(point, b): &(u64, [u64; 2])| {
                    let [x, y] = [0, 1].map(|axis| f64::from_bits(a[axis]) - f64::from_bits(b[axis]));
                    (query, ((x * x + y * y).to_bits(), point))
                },
            );
            let (answers, sum) = (
                pairs.reduce(|_, pairs, out| out.extend(pairs.iter().take(K).map(|pair| (pair.0.1, 1isize)))),
                Rc::clone(&sum),
            );
            let add = move |&((query, point), _, diff): &_| {
                sum.set(sum.get().wrapping_add(fingerprint(query, point).wrapping_mul(diff as u64)))
            };
            (input, answers.inspect(add).probe().0)
        });
        let (mut live, mut times) = (Live { last: workload.last, slots: Vec::new() }, Vec::new());
        for (time, tick) in (1..).zip(workload.ticks) {
            let start = Instant::now();
            live.apply(&tick).iter().for_each(|point| points.remove(record(point)));
            tick.iter().for_each(|point| points.insert(record(point)));
            if time >= workload.warm_up as u64 {
                points.advance_to(time);
                points.flush();
                worker.step_while(|| probe.less_than(&time));
                times.push(start.elapsed());
            }
        }
        (mean(&times[1..]), sum.get())
    })
}

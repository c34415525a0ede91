//! Payloads, whole answers and live keys, on several workers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use timely_knn::timely::dataflow::operators::{Input, Inspect, ToStream};
use timely_knn::{Euclidean, Limit, Plan, Points, Query, Tagged, Update, Window, timely};

const WINDOW: u64 = 5;
const CENTRES: [f64; 3] = [0.0, 20.0, 500.0];
const RADIUS: f64 = 8.0;

#[derive(Default)]
struct Seen {
    /// Time, diff, and then query, point and payload.
    pairs: Vec<(u64, isize, (u8, u8, u8))>,
    answers: Vec<(u64, u8, Vec<u8>)>,
    keys: Vec<(u64, isize, u8)>,
}

fn held_at<D: Ord + Copy>(changes: &[(u64, isize, D)], now: u64) -> BTreeSet<D> {
    let mut counts = BTreeMap::new();
    changes.iter().filter(|change| change.0 <= now).for_each(|&(_, diff, it)| *counts.entry(it).or_insert(0) += diff);
    assert!(counts.values().all(|count| (0..=1).contains(count)));
    counts.into_iter().filter(|&(_, count)| count == 1).map(|(it, _)| it).collect()
}

#[test]
fn payloads_come_and_go_with_their_points() {
    let mut rng = fastrand::Rng::with_seed(0);
    // A position that is not a number is rejected, and must leave the earlier payload alone.
    let mut record = |time| (time, rng.u8(..12), [f64::NAN, 3.0, 7.0, 14.0, 25.0][rng.usize(..5)], rng.u8(..3));
    let records: Vec<(u64, u8, f64, u8)> = (0..40).flat_map(|time| [time; 3]).map(&mut record).collect();
    let (seen, plan) =
        (Arc::new(Mutex::new(Seen::default())), Plan::builder(Euclidean::new(1)).payloads::<u8>().build().unwrap());
    let (sent, sink) = (records.clone(), Arc::clone(&seen));
    let job = timely::execute(timely::Config::process(3), move |worker| {
        let (is_first, [a, b, c]) = (worker.index() == 0, [(); 3].map(|()| Arc::clone(&sink)));
        let mut input = worker.dataflow::<u64, _, _>(|scope| {
            let (input, points) = scope.new_input::<Vec<_>>();
            let query = |(key, x)| Query::upsert(key, Tagged::query([x], ()), Limit::within(RADIUS));
            let queries = (0_u8..).zip(CENTRES).filter(move |_| is_first).map(query).to_stream(scope);
            let answers = points.window(Window::time(WINDOW).unwrap(), &plan).knn(queries);
            answers.payloads(|position| *position.point_attributes().unwrap()).inspect(
                move |((pair, payload), time, diff)| {
                    a.lock().unwrap().pairs.push((*time, *diff, (pair.query, pair.point, *payload)));
                },
            );
            answers.whole().inspect_core(move |event| {
                let Ok((stamp, answers)) = event else { return };
                let keys = |answer: &timely_knn::Answer<u8, u8>| answer.neighbors.iter().map(|it| it.0).collect();
                let time = *stamp.iter().next().unwrap();
                b.lock().unwrap().answers.extend(answers.iter().map(|answer| (time, answer.query, keys(answer))));
            });
            answers.live_keys().inspect(move |&(key, time, diff)| c.lock().unwrap().keys.push((time, diff, key)));
            input
        });
        for (sequence, &(time, key, x, payload)) in (0..).zip(&sent).filter(|_| is_first) {
            input.advance_to(time);
            input.send(Update::upsert(key, Tagged::point([x], payload)).with_sequence(sequence));
        }
    });
    drop(job.unwrap());

    let seen = seen.lock().unwrap();
    for now in 0..40 {
        let recent = records.iter().filter(|(time, _, x, _)| (*time..time + WINDOW).contains(&now) && x.is_finite());
        let live: BTreeMap<_, _> = recent.map(|&(_, key, x, payload)| (key, (x, payload))).collect();
        assert_eq!(held_at(&seen.keys, now), live.keys().copied().collect());
        let mut pairs = BTreeSet::new();
        for (query, centre) in (0..).zip(CENTRES) {
            let mut inside: Vec<_> = live.iter().filter(|(_, (x, _))| (x - centre).abs() <= RADIUS).collect();
            inside.sort_by_key(|(_, (x, _))| (x - centre).abs() as u32);
            pairs.extend(inside.iter().map(|&(&key, &(_, payload))| (query, key, payload)));
            let latest = seen.answers.iter().filter(|it| it.0 <= now && it.1 == query).max_by_key(|it| it.0);
            assert!(latest.expect("an empty one too").2.iter().eq(inside.iter().map(|it| it.0)), "at {now}");
        }
        assert_eq!(held_at(&seen.pairs, now), pairs, "at {now}");
    }
}

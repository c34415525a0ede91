//! Summaries, followers and windows that change, against a model that recomputes everything.

use std::collections::BTreeMap;

use fastrand::Rng;
use timely_knn::dynamic::expression::{Attributes, Cell, ColumnKey};
use timely_knn::dynamic::{Engine, Extras, Id, Job, Metric, Output, Place, Query, Resources, Update};
use timely_knn::{Limit, Reporting};

use crate::dynamic::{restarted, start};

#[derive(Clone, Copy)]
struct Point {
    x: f64,
    price: Option<f64>,
    label: &'static str,
    /// Its time, or the number of its upsert.
    age: i128,
}

/// The count, the farthest distance, the mean and the vote.
type Cells = (usize, Option<f64>, Option<f64>, Option<String>);

fn upsert(id: u64, Point { x, price, label, .. }: Point) -> Update {
    let cells = [("price", price.map(|price| price.to_string()).unwrap_or_default()), ("label", label.to_owned())];
    let row = cells.into_iter().map(|(name, text)| (ColumnKey::of(name), Cell::new(&text))).collect();
    Update::upsert_in(
        Id::from_number(id),
        Place::doubles(&[x]).with(Attributes { row, condition: None }),
        Id::default(),
    )
}

fn expected(live: &BTreeMap<u64, Point>, place: Result<f64, u64>, limit: Limit) -> Cells {
    let centre = place.ok().or_else(|| Some(live.get(&place.err()?)?.x));
    let others = live.iter().filter(|(id, _)| place != Err(**id));
    let mut found: Vec<_> = others.filter_map(|(_, point)| Some(((point.x - centre?).abs(), point))).collect();
    found.retain(|(distance, _)| limit.radius().is_none_or(|radius| *distance <= radius));
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    found.truncate(limit.k().unwrap_or(usize::MAX));
    let prices: Vec<_> = found.iter().filter_map(|(_, point)| point.price).collect();
    let labels: Vec<_> = found.iter().map(|(_, point)| point.label).filter(|label| !label.is_empty()).collect();
    let vote = labels.iter().rev().max_by_key(|label| labels.iter().filter(|other| other == label).count());
    let mean = (!prices.is_empty()).then(|| prices.iter().sum::<f64>() / prices.len() as f64);
    (found.len(), found.last().map(|last| last.0), mean, vote.map(|&label| label.to_owned()))
}

fn apply(output: Output, reported: &mut BTreeMap<u64, Cells>) {
    assert_eq!(output.rejected, []);
    for (summary, _) in output.summaries {
        let (id, values) = (summary.query.number().unwrap(), summary.values);
        let cells =
            summary.found.map(|found| (found, summary.distance, values.number(0), values.text(0).map(Into::into)));
        let before = reported.remove(&id);
        assert_ne!(before, cells, "a row that changes nothing");
        reported.extend(cells.map(|cells| (id, cells)));
    }
}

#[test]
fn summaries_follow_points_followers_and_the_size_of_the_window() {
    for seed in 0..6 {
        let (mut job, mut rng, by_time) = (Job::new(Metric::Euclidean, 1), Rng::with_seed(seed), seed % 2 == 0);
        let extent = |size: i128| (by_time.then_some(size / 4), (!by_time).then_some(size as u64));
        let mut size = 40;
        (job.report, job.has_followers, (job.window, job.last)) = (Reporting::Summaries, true, extent(size));
        (job.means, job.votes, job.conditions) =
            (vec!["price".into()], vec!["label".into()], (seed < 3).then(Vec::new));
        let (mut engine, mut upserts) = (start(&job), 0);
        let (mut live, mut standing, mut reported) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for time in 0..120 {
            for _ in 0..rng.usize(..8) {
                let (id, is_delete) = (rng.u64(..30), rng.u8(..8) == 0);
                upserts += i128::from(!is_delete);
                let (price, label) = (rng.bool().then(|| rng.i8(..).into()), ["", "a", "b", "c"][rng.usize(..4)]);
                let point = Point { x: rng.u8(..40).into(), price, label, age: if by_time { time } else { upserts } };
                engine
                    .send_point(time, if is_delete { Update::delete(Id::from_number(id)) } else { upsert(id, point) })
                    .unwrap();
                _ = if is_delete { live.remove(&id) } else { live.insert(id, point) };
            }
            let (id, mut attributes) = (rng.u64(..8), Attributes::default());
            let place = if rng.bool() { Ok(rng.u8(..40).into()) } else { Err(rng.u64(..30)) };
            let limit = [Limit::nearest(4), Limit::within(6.0), Limit::nearest_within(2, 3.0)][rng.usize(..3)];
            attributes.add_extras(&Extras { follow: place.err().map(|id: u64| id.to_string()), ..Extras::default() });
            let position = Place::doubles(&[place.unwrap_or(0.0)]).with(attributes);
            let change = match rng.u8(..6) {
                0 => standing.remove(&id).map(|_| Query::delete(Id::from_number(id))),
                1 | 2 => {
                    standing.insert(id, (place, limit));
                    Some(Query::upsert_in(Id::from_number(id), position, limit, Id::default()))
                }
                _ => None,
            };
            change.map_or(Ok(()), |query| engine.send_query(time, query)).unwrap();
            engine.send_time(time).unwrap();
            apply(engine.flush().unwrap(), &mut reported);
            let is_live = |point: &Point, size| point.age > if by_time { time - size / 4 } else { upserts - size };
            live.retain(|_, point| is_live(point, size));
            if rng.u8(..10) == 0 {
                size = rng.i128(4..80);
                apply(engine.resize(time, extent(size).0, extent(size).1).unwrap(), &mut reported);
                live.retain(|_, point| is_live(point, size));
            }
            let all = standing.iter().map(|(&id, &(place, limit))| (id, expected(&live, place, limit)));
            assert_eq!(reported, all.collect(), "seed {seed}, time {time}");
            assert_eq!(engine.point_count().unwrap(), live.len());
            if time % 50 == 49 {
                engine = restarted(&mut engine, rng.usize(1..4));
            }
        }
    }
}

/// How many points are live after each hundred, in a stream whose prices and labels `change` half way.
fn sizes(watched: &str, change: bool, workers: usize, restart_at: Option<u64>) -> Vec<usize> {
    let (mut job, mut rng) = (Job::new(Metric::Euclidean, 1), Rng::with_seed(3));
    (job.last, job.adapt, job.votes) = (Some(1_000), Some(watched.into()), vec!["label".into()]);
    let mut engine = Engine::builder(&job, &Resources::default()).unwrap().workers(workers).start().unwrap();
    let mut sizes = Vec::new();
    for id in 0..2_000 {
        let (x, is_late) = (rng.f64(), change && id >= 1_000);
        let price = Some(1e6 * (rng.f64() + if is_late { 0.5 } else { 0.0 }));
        let point = upsert(id, Point { x, price, label: if (x < 0.5) == is_late { "a" } else { "b" }, age: 0 });
        match watched {
            "label" => engine.send_search_then_point(id.into(), point, Limit::nearest(3)).unwrap(),
            _ => engine.send_point(id.into(), point).unwrap(),
        }
        if id % 100 == 99 {
            sizes.push(engine.point_count().unwrap());
        }
        if Some(id) == restart_at {
            engine.flush().unwrap();
            engine = restarted(&mut engine, 1);
        }
    }
    sizes
}

#[test]
fn a_window_that_adapts_forgets_only_at_a_change_and_always_alike() {
    for watched in ["price", "label"] {
        assert_eq!(sizes(watched, false, 1, None)[9..], [1_000; 11], "{watched}");
        let changed = sizes(watched, true, 1, None);
        assert!(changed[9] == 1_000 && (100..400).contains(&changed[11]), "{watched}: {changed:?}");
        assert_eq!(sizes(watched, true, 3, Some(1_013)), changed, "{watched}");
    }
}

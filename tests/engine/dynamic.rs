//! The engine whose job is chosen at run time.

use std::io::Read;
use std::ops::ControlFlow;

use timely_knn::dynamic::expression::Attributes;
use timely_knn::dynamic::{Engine, Id, Job, Keys, Metric, Neighbors, Pairs, Part, Place, Query, Resources, Update};
use timely_knn::{ConfigError, EngineError, Limit, Reporting, Snapshot};

fn job(keys: Keys) -> Job {
    let mut job = Job::new(Metric::Euclidean, 1);
    job.keys = keys;
    job
}

pub fn start(job: &Job) -> Engine {
    Engine::builder(job, &Resources::default()).unwrap().workers(2).start().unwrap()
}

/// The engine that its snapshot gives, on another number of workers.
pub fn restarted(engine: &mut Engine, workers: usize) -> Engine {
    let mut file = Vec::new();
    engine.save(&mut file, &[]).unwrap();
    let builder = Engine::builder(engine.job(), &Resources::default()).unwrap().workers(workers);
    builder.restore(Snapshot::open(&mut &file[..] as &mut dyn Read).unwrap()).unwrap()
}

fn at(id: &str, x: f64) -> Update {
    Update::upsert_in(Id::from_text(id), Place::doubles(&[x]).with(Attributes::default()), Id::default())
}

fn nearest(k: usize) -> Query {
    Query::upsert_in(
        Id::default(),
        Place::doubles(&[0.0]).with(Attributes::default()),
        Limit::nearest(k),
        Id::default(),
    )
}

fn answers(engine: &mut Engine) -> Vec<(Id, Neighbors)> {
    let mut all = Vec::new();
    engine.flush().unwrap();
    let take = &mut |(answer, _): timely_knn::dynamic::Found| {
        all.push((answer.query, answer.neighbors.clone()));
        ControlFlow::Continue(())
    };
    engine.answers(None, Pairs::InRange, take).unwrap();
    all
}

#[test]
fn ties_go_by_number_and_then_by_text() {
    let (mut engine, ranked) = (start(&job(Keys::Ids)), ["9", "10", "-1", "a", "a text of more than 15 bytes"]);
    ranked.iter().rev().for_each(|id| engine.send_point(0, at(id, 1.0)).unwrap());
    engine.send_query(0, nearest(9)).unwrap();
    assert_eq!(answers(&mut engine), [(Id::default(), ranked.map(|id| (Id::from_text(id), 1.0)).to_vec())]);
}

#[test]
fn a_record_that_does_not_fit_the_job_is_rejected() {
    let (mut engine, one) = (start(&job(Keys::Numbers)), Id::from_number(1));
    let text = Update::upsert_in(one, Place::Text("here".into()).with(Attributes::default()), Id::default());
    let grouped = Update::upsert_in(one, Place::doubles(&[0.0]).with(Attributes::default()), one);
    [at("van", 0.0), text, grouped].into_iter().for_each(|point| engine.send_point(0, point).unwrap());
    let output = engine.search([nearest(9)]).unwrap();
    assert_eq!((output.rejected.len(), output.answers[0].0.neighbors.len()), (3, 0));
}

#[test]
fn a_snapshot_tells_its_job_and_its_parts_fit_wider_keys() {
    let (mut narrow, mut file) = (job(Keys::Numbers), Vec::new());
    (narrow.last, narrow.self_join) = (Some(2), Some(Limit::nearest(1)));
    let mut engine = start(&narrow);
    [at("1", 0.0), at("2", 3.0), at("3", 4.0)].into_iter().for_each(|point| engine.send_point(0, point).unwrap());
    let expected = [(2, 3), (3, 2)].map(|(query, point)| (Id::from_number(query), vec![(Id::from_number(point), 1.0)]));
    assert_eq!(answers(&mut engine), expected);
    engine.save(&mut file, &[]).unwrap();

    let restore = |job: &Job| {
        Engine::builder(job, &Resources::default())?.restore(Snapshot::open(&mut &file[..] as &mut dyn Read)?)
    };
    let mut saved = Job::saved_in(&Snapshot::open(&file[..]).unwrap()).unwrap();
    assert_eq!(answers(&mut restore(&saved).unwrap()), expected);
    saved.keys = Keys::Grouped;
    assert!(matches!(restore(&saved), Err(EngineError::Snapshot(_))));
    let mut loader = Engine::builder(&saved, &Resources::default()).unwrap().load(0).unwrap();
    engine.parts(&mut |part: Part| loader.add(part)).unwrap();
    assert_eq!(answers(&mut loader.finish().unwrap()), expected);
}

#[test]
fn a_snapshot_of_many_batches_is_whole() {
    let mut engine = start(&job(Keys::Numbers));
    (0..50_000).for_each(|id| engine.send_point(0, at(&id.to_string(), 0.0)).unwrap());
    assert_eq!(restarted(&mut engine, 1).point_count().unwrap(), 50_000);
}

#[test]
fn alerts_and_another_report_are_an_error_in_either_order() {
    let plan = timely_knn::Plan::builder(timely_knn::Euclidean::<[f64; 1]>::new(1)).build().unwrap();
    let builder = || timely_knn::Engine::<u32, u32, _>::builder(&plan, timely_knn::Window::all());
    let rules = timely_knn::AlertRules::default;
    for builder in
        [builder().alerts(rules()).report(Reporting::Counts), builder().report(Reporting::Counts).alerts(rules())]
    {
        assert!(matches!(builder.start(), Err(EngineError::Config(ConfigError::Choice(_)))));
    }
}

#[test]
fn indexed_conditions_admit_what_a_pass_over_the_points_does() {
    use timely_knn::dynamic::expression::{Cell, ColumnKey};

    type Rule = (fn(u32) -> String, fn(u32, [u32; 2]) -> bool);
    let rules: [Rule; 5] = [
        (|n| format!("owner = {n}"), |n, [owner, _]| owner == n),
        (|n| format!("price >= 0 AND owner IN ({n}, {})", n + 1), |n, [owner, _]| owner == n || owner == n + 1),
        (
            |n| format!("price BETWEEN {} AND {}", 9 * n, 9 * n + 25),
            |n, [_, price]| (9 * n..=9 * n + 25).contains(&price),
        ),
        (|n| format!("{n} > price OR owner = {n}"), |n, [owner, price]| n > price || owner == n),
        (|n| format!("price < {}", 10 * n), |n, [_, price]| price < 10 * n),
    ];
    let mut job = job(Keys::Numbers);
    job.conditions = Some(Vec::new());
    let (mut engine, mut rng) = (start(&job), fastrand::Rng::with_seed(0));
    let (mut points, mut queries) = (vec![None; 3_000], vec![None; 150]);
    let mut reported = std::collections::BTreeMap::new();
    for time in 0..12 {
        for _ in 0..if time % 4 == 0 { 2_500 } else { 200 } {
            let (id, x, cells) = (rng.usize(..points.len()), rng.f64(), [rng.u32(..100), rng.u32(..1_000)]);
            let row =
                ["owner", "price"].map(ColumnKey::of).into_iter().zip(cells.map(|cell| Cell::from(i64::from(cell))));
            let at = Place::doubles(&[x]).with(Attributes { row: row.collect(), condition: None });
            points[id] = Some((x, cells));
            engine.send_point(time, Update::upsert_in(Id::from_number(id as u64), at, Id::default())).unwrap();
        }
        for _ in 0..40 {
            let (id, x, rule, n) = (rng.usize(..queries.len()), rng.f64(), rules[rng.usize(..5)], rng.u32(..100));
            let at =
                Place::doubles(&[x]).with(Attributes { condition: rule.0(n).parse().ok(), ..Attributes::default() });
            queries[id] = Some((x, rule.1, n));
            engine
                .send_query(time, Query::upsert_in(Id::from_number(id as u64), at, Limit::nearest(3), Id::default()))
                .unwrap();
        }
        for (pair, _, diff) in engine.flush().unwrap().changes {
            *reported.entry([pair.query, pair.point].map(|id| id.number().unwrap() as usize)).or_insert(0) += diff;
        }
        reported.retain(|_, count| *count != 0);
        let mut expected = std::collections::BTreeMap::new();
        for (query, (x, admits, n)) in queries.iter().enumerate().filter_map(|(id, query)| Some((id, (*query)?))) {
            let live = points.iter().enumerate().filter_map(|(id, point)| Some((id, (*point)?)));
            let mut found: Vec<_> =
                live.filter(|(_, point)| admits(n, point.1)).map(|(id, at)| ((at.0 - x).abs(), id)).collect();
            found.sort_by(|a, b| a.0.total_cmp(&b.0));
            expected.extend(found.iter().take(3).map(|&(_, point)| ([query, point], 1)));
        }
        assert!(reported == expected, "at {time}");
    }
}

#[test]
fn long_answers_and_many_ties_follow_single_moves() {
    for (k, places) in [(600, 1_000_000), (300, 40), (3, 2)] {
        let (mut engine, mut rng, mut points) =
            (start(&job(Keys::Numbers)), fastrand::Rng::with_seed(1), vec![None; 1_500]);
        engine.send_query(0, nearest(k)).unwrap();
        let mut expected = Vec::new();
        for time in 0..3_000 {
            let (id, x) = (rng.usize(..points.len()), Some(rng.u32(..places)).filter(|_| rng.u8(..8) > 0));
            points[id] = x;
            let id = Id::from_number(id as u64);
            engine
                .send_point(time, x.map_or(Update::delete(id), |x| at(&id.number().unwrap().to_string(), x.into())))
                .unwrap();
            if time % 100 == 0 {
                let mut answer: Vec<_> = (0..).zip(&points).filter_map(|(id, x)| Some(((*x)?, id))).collect();
                answer.sort_unstable();
                answer.truncate(k);
                expected.push((time, answer));
            }
        }
        let (mut changes, mut held) =
            (engine.flush().unwrap().changes.into_iter().peekable(), std::collections::BTreeSet::new());
        for (time, answer) in expected {
            while let Some((pair, _, diff)) = changes.next_if(|change| change.1 <= time) {
                let neighbor = (pair.distance as u32, pair.point.number().unwrap());
                assert!(if diff > 0 { held.insert(neighbor) } else { held.remove(&neighbor) }, "{pair:?} with k = {k}");
            }
            assert!(held.iter().eq(&answer), "at {time} with k = {k}");
        }
    }
}

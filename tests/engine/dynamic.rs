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

fn start(job: &Job) -> Engine {
    Engine::builder(job, &Resources::default()).unwrap().workers(2).start().unwrap()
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
    let take = &mut |query, neighbors| {
        all.push((query, neighbors));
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

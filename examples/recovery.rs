//! Takes a snapshot on two workers, stores it in a file, and resumes from it on three.
//!
//! The resumed job reports exactly the changes that the first one did after its snapshot.

use std::error::Error;
use std::sync::mpsc;

use timely_knn::timely::dataflow::InputHandleVec;
use timely_knn::timely::dataflow::operators::{Inspect, ToStream};
use timely_knn::{Euclidean, Limit, Neighbor, Plan, Points, Query, SavedPoint, Update, Window, timely};

const SNAPSHOT_AT: u64 = 50;
const END: u64 = 100;

/// The live points and queries. It holds no index, and nothing about the workers.
type Snapshot = (Vec<SavedPoint<u64, u64, [f64; 2]>>, Vec<Query<u64, [f64; 2]>>);
type Changes = Vec<(Neighbor<u64, u64>, u64, isize)>;

fn position(seed: u64) -> [f64; 2] {
    [(seed * 37 % 101) as f64, (seed * 59 % 103) as f64]
}

/// Runs to the end, from the start or from a snapshot.
fn run(workers: usize, from: Option<Snapshot>) -> Result<(Changes, Snapshot), Box<dyn Error>> {
    let (plan, window) = (Plan::builder(Euclidean::new(2)).build()?, Window::time(20)?);
    let resuming = from.is_some();
    let standing = || (0..5).map(|key| Query::upsert(key, position(1000 + key), Limit::nearest(3))).collect();
    let (saved, queries) = from.unwrap_or_else(|| (Vec::new(), standing()));
    let (changes, saved_points, saved_queries) = (mpsc::channel(), mpsc::channel(), mpsc::channel());
    let senders = (changes.0, saved_points.0, saved_queries.0);

    let guards = timely::execute(timely::Config::process(workers), move |worker| {
        let (mut points, mut requests) = (InputHandleVec::new(), InputHandleVec::new());
        let (feeds, (changes, saved_points, saved_queries)) = (worker.index() == 0, senders.clone());
        let (saved, queries) = if feeds { (saved.clone(), queries.clone()) } else { Snapshot::default() };
        worker.dataflow::<u64, _, _>(|scope| {
            let mut live = points.to_stream(scope).window(window.clone(), &plan).snapshot_on(requests.to_stream(scope));
            if resuming {
                live = live.resume(SNAPSHOT_AT, saved.to_stream(scope));
            }
            let answers = live.knn(queries.to_stream(scope));
            answers.changes.inspect(move |change| changes.send(change.clone()).unwrap());
            answers.saved_points.inspect(move |point| saved_points.send(point.clone()).unwrap());
            answers.saved_queries.inspect(move |query| saved_queries.send(query.clone()).unwrap());
        });
        if feeds {
            requests.advance_to(SNAPSHOT_AT);
            requests.send(());
            // The source must be able to replay what came after the snapshot.
            for time in if resuming { SNAPSHOT_AT + 1 } else { 0 }..END {
                points.advance_to(time);
                points.send(Update::upsert(time % 30, position(time)));
            }
        }
    })?;
    guards.join().into_iter().collect::<Result<(), String>>()?;

    let mut changes: Changes = changes.1.try_iter().collect();
    changes.sort();
    Ok((changes, (saved_points.1.try_iter().collect(), saved_queries.1.try_iter().collect())))
}

fn main() -> Result<(), Box<dyn Error>> {
    let (mut expected, snapshot) = run(2, None)?;
    expected.retain(|&(_, time, _)| time > SNAPSHOT_AT);
    println!("saved {} points and {} queries at time {SNAPSHOT_AT}", snapshot.0.len(), snapshot.1.len());

    // Any serde format will do. A job that keeps running stores a snapshot once a probe on both streams has passed it.
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, bincode::serialize(&snapshot)?)?;
    let stored = bincode::deserialize(&std::fs::read(&file)?)?;

    let (resumed, _) = run(3, Some(stored))?;
    assert!(!resumed.is_empty() && resumed == expected);
    println!("the resumed job reported the same {} changes", resumed.len());
    Ok(())
}

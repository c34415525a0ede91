//! An engine on a cluster, whose every process sends and receives.

use std::thread;

use timely_knn::{
    Cluster, Engine, EngineBuilder, EngineError, Euclidean, Limit, Neighbor, Output, Plan, Query, Snapshot, Update,
    Window,
};

type Builder = EngineBuilder<u64, u64, [f64; 1]>;

fn builder() -> Builder {
    Engine::builder(&Plan::builder(Euclidean::new(1)).build().unwrap(), Window::time(7).unwrap())
}

fn on_two<A, B: Send>(first: impl FnOnce(Builder) -> A, second: impl FnOnce(Builder) -> B + Send) -> (A, B) {
    let addresses = [(); 2].map(|()| crate::ports::free_address());
    let builder =
        |process| builder().cluster(Cluster::builder(addresses.clone(), process).workers(2).connect().unwrap());
    thread::scope(|scope| {
        let second = scope.spawn(|| second(builder(1).receive_everywhere()));
        (first(builder(0).receive_everywhere()), second.join().unwrap())
    })
}

/// Even keys are process 0's.
fn points(time: i128, process: u64) -> impl Iterator<Item = Update<u64, [f64; 1]>> {
    let mut rng = fastrand::Rng::with_seed(2 * time as u64 + process);
    (0..9).map(move |place| Update::upsert(2 * (place * 5 + rng.u64(..5)) + process, [100.0 * rng.f64()]))
}

fn sorted(outputs: Vec<Output<u64, u64>>) -> Vec<(i128, u64, u64, u64, isize)> {
    let row =
        |(Neighbor { query, point, distance, .. }, time, diff)| (time, query, point, f64::to_bits(distance), diff);
    let mut rows: Vec<_> = outputs.into_iter().flat_map(|output| output.changes).map(row).collect();
    rows.sort_unstable();
    rows
}

#[test]
fn the_rows_of_all_processes_are_those_of_one_engine() {
    let lead = |builder: Builder, processes: &[u64]| {
        let mut engine = builder.start().unwrap();
        let queries = (0..20).map(|key| Query::upsert(key, [5.0 * key as f64], Limit::nearest(3)));
        let mut outputs = vec![engine.watch(0, queries).unwrap()];
        for time in 1..30 {
            outputs.push(engine.push(time, processes.iter().flat_map(|&process| points(time, process))).unwrap());
        }
        engine.stop().map(|()| outputs).unwrap()
    };
    let follow = |builder: Builder| {
        let (mut member, mut outputs) = (builder.join().unwrap(), Vec::new());
        (1..30).for_each(|time| points(time, 1).for_each(|point| member.send_point(time, point).unwrap()));
        member.finish(|output| outputs.push(output)).map(|()| outputs).unwrap()
    };
    let (mut outputs, others) = on_two(|builder| lead(builder, &[0]), follow);
    assert!([&outputs, &others].iter().all(|outputs| outputs.iter().any(|output| !output.changes.is_empty())));
    outputs.extend(others);
    assert_eq!(sorted(outputs), sorted(lead(builder(), &[0, 1])));
}

#[test]
fn a_process_gets_all_the_rows_of_its_queries() {
    let lead = |builder: Builder| {
        let mut engine = builder.self_join(Limit::nearest(2)).start().unwrap();
        let outputs = (1..30).map(|time| engine.push(time, points(time, 0)).unwrap()).collect();
        engine.stop().map(|()| sorted(outputs)).unwrap()
    };
    let by_query = |builder: Builder| builder.receive_by_query(|&query| query as usize / 2);
    let follow = |builder: Builder| {
        let (member, mut outputs) = (by_query(builder).self_join(Limit::nearest(2)).join().unwrap(), Vec::new());
        member.finish(|output| outputs.push(output)).map(|()| sorted(outputs)).unwrap()
    };
    let expected = lead(builder()).into_iter().partition(|&(_, query, ..)| query % 4 == 0);
    assert_eq!(on_two(|builder| lead(by_query(builder)), follow), expected);
    assert!(expected.0.len() > 100 && expected.1.len() > 100);
}

#[test]
fn a_member_that_leaves_fails_the_job() {
    let (pushed, ()) =
        on_two(|builder| builder.start()?.push(1, points(1, 0)), |builder| drop(builder.join().unwrap()));
    assert!(matches!(pushed, Err(EngineError::Failed(_))));
}

#[test]
fn a_snapshot_in_shares_needs_them_all() {
    let ((tickets, ticket), (done, is_done)) = (std::sync::mpsc::channel(), std::sync::mpsc::channel());
    let lead = |builder: Builder| {
        let (mut engine, mut saved) = (builder.start().unwrap(), Vec::new());
        engine.push(1, points(1, 0).chain(points(1, 1))).unwrap();
        tickets.send(engine.save_in_shares(&mut saved, &[]).unwrap()).unwrap();
        is_done.recv().unwrap();
        saved
    };
    let follow = move |builder: Builder| {
        let (mut member, mut share) = (builder.join().unwrap(), Vec::new());
        member.send_time(1).and_then(|()| member.flush()).unwrap();
        let saved = loop {
            if let Ok(ticket) = ticket.try_recv() {
                break member.save(ticket, &mut share);
            }
            drop(member.receive());
        };
        done.send(()).unwrap();
        saved.and_then(|()| member.finish(drop)).map(|()| share).unwrap()
    };
    let (saved, share) = on_two(lead, follow);
    let (open, share) = (|| Snapshot::open(&saved[..]).unwrap(), || std::io::Cursor::new(share.clone()));
    assert!(matches!(builder().restore(open()), Err(EngineError::Snapshot(_))));
    assert!(open().with_share(share()).unwrap().with_share(share()).is_err());
    let mut count = 0;
    builder().restore(open().with_share(share()).unwrap()).unwrap().points(|points| count += points.len()).unwrap();
    assert_eq!(count, 18);
}

//! What users have stored must open in every later release. Never write these bytes again.

use timely_knn::{
    AlertRules, Engine, EngineError, Euclidean, Limit, Manhattan, Plan, Query, Reporting, SavedPoint, Snapshot, Tagged,
    Update, Window,
};

use crate::calls::plane;
use crate::history::TestEngine;

/// Two points that expire at 15 and 17, and a query for the nearest two, saved at time 7 with the bytes `offset`.
const VERSION_1: &[u8] = include_bytes!("snapshot-v1.bin");

fn restore(bytes: &[u8]) -> Result<TestEngine<[f64; 2]>, EngineError> {
    Engine::builder(&plane(), Window::time(10)?).workers(2).restore(Snapshot::open(bytes)?)
}

#[test]
fn a_version_1_snapshot_opens() {
    assert_eq!(Snapshot::open(VERSION_1).unwrap().extra(), b"offset");
    let mut engine = restore(VERSION_1).unwrap();
    assert_eq!((engine.time(), engine.answer(&9).unwrap()), (7, Some(vec![(2, 3.0), (1, 4.0)])));
    let changes = engine.advance(100).unwrap().changes;
    assert!(changes.iter().map(|(neighbor, time, diff)| (neighbor.point, *time, *diff)).eq([(1, 15, -1), (2, 17, -1)]));
}

#[test]
fn the_alerts_of_version_1_go_on() {
    let rules = AlertRules::default().exit_margin(2.0).unwrap().dwell(6).unwrap();
    let builder = Engine::<u32, u32, _>::builder(&plane(), Window::time(10).unwrap()).alerts(rules);
    let snapshot = Snapshot::open(&include_bytes!("snapshot-v1-alerts.bin")[..]).unwrap();
    let alerts = builder.restore(snapshot).unwrap().advance(100).unwrap().alerts;
    let alerts = alerts.iter().map(|(alert, time)| (alert.neighbor.point, alert.kind.name(), *time));
    assert!(alerts.eq([(1, "dwell", 11), (1, "exit", 17)]));
}

/// Points 1 to 3, which came at those times, and a query for all of them.
fn saved_under(window: Window<i128>) -> Vec<u8> {
    let (mut engine, mut file) = (Engine::<u32, u32, _>::builder(&plane(), window).start().unwrap(), Vec::new());
    engine.watch(0, [Query::upsert(0, [0.0, 0.0], Limit::nearest(9))]).unwrap();
    (1..=3).for_each(|key| drop(engine.push(key.into(), [Update::upsert(key, [key.into(), 0.0])]).unwrap()));
    engine.save(&mut file, &[]).unwrap();
    file
}

#[test]
fn a_snapshot_restores_only_under_its_own_terms() {
    let (window, manhattan) = (Window::time(10).unwrap(), Plan::builder(Manhattan::new(2)).build().unwrap());
    let (file, builder) = (saved_under(window.clone()), Engine::<u32, u32, [f64; 2]>::builder);
    let others = [
        ("metric", builder(&manhattan, window.clone())),
        ("window", builder(&plane(), Window::time(9).unwrap())),
        ("report", builder(&plane(), window.clone()).report(Reporting::Nothing)),
        ("self-join", builder(&plane(), window.clone()).self_join(Limit::nearest(1))),
    ];
    for (what, builder) in others {
        let error = builder.restore(Snapshot::open(&file[..]).unwrap()).unwrap_err();
        assert!(matches!(&error, EngineError::Snapshot(cause) if cause.contains(what)), "{error}");
    }
    assert!(builder(&manhattan, window).adopt(Snapshot::open(&file[..]).unwrap(), 3).is_err());
}

#[test]
fn adopted_points_keep_the_ages_that_are_known() {
    let (time, last) = (|width| Window::time(width).unwrap(), |count| Window::last(count).unwrap());
    // Each has the points that are left at time 4, and the expiries once point 9 has come at time 5.
    let cases = [
        (time(10), time(3), vec![2, 3], vec![(2, 5), (3, 6), (9, 8)]),
        (time(10), time(20), vec![1, 2, 3], vec![(1, 21), (2, 22), (3, 23), (9, 25)]),
        (time(10), last(2), vec![2, 3], vec![(2, 5)]),
        (Window::all(), last(1), vec![3], vec![(3, 5)]),
        (last(3), last(2), vec![2, 3], vec![(2, 5)]),
        (last(2), last(3), vec![2, 3], vec![]),
        (last(2), time(7), vec![2, 3], vec![(2, 11), (3, 11), (9, 12)]),
        (time(10), Window::all(), vec![1, 2, 3], vec![]),
    ];
    for (old, new, left, expiries) in cases {
        let (name, file) = (format!("{old:?} to {new:?}"), saved_under(old));
        let builder = Engine::<u32, u32, _>::builder(&plane(), new).workers(2);
        let mut engine = builder.adopt(Snapshot::open(&file[..]).unwrap(), 4).unwrap();
        assert!(engine.answer(&0).unwrap().unwrap().iter().map(|found| found.0).eq(left), "{name}");
        engine.send_point(5, Update::upsert(9, [9.0, 0.0])).unwrap();
        let changes = engine.advance(100).unwrap().changes;
        let found: Vec<_> =
            changes.iter().filter(|change| change.2 < 0).map(|(pair, time, _)| (pair.point, *time)).collect();
        assert_eq!(found, expiries, "{name}");
    }
}

#[test]
fn a_damaged_snapshot_is_an_error() {
    for place in (0..VERSION_1.len()).step_by(7) {
        let mut flipped = VERSION_1.to_vec();
        flipped[place] ^= 0x10;
        for bytes in [&flipped[..], &VERSION_1[..place]] {
            assert!(matches!(restore(bytes), Err(EngineError::Snapshot(_))), "at byte {place}");
        }
    }
}

#[test]
fn a_snapshot_of_other_positions_is_an_error() {
    let plan = Plan::builder(Euclidean::<[f64; 3]>::new(3)).build().unwrap();
    let restored = TestEngine::builder(&plan, Window::all()).restore(Snapshot::open(VERSION_1).unwrap());
    assert!(matches!(restored, Err(EngineError::Snapshot(_))));
}

#[test]
fn records_keep_their_serde_forms() {
    let (sequence, one, position) = (3u64.to_le_bytes(), [1], 2.5f64.to_le_bytes());
    let update = [&[7][..], &sequence, &one, &position, &[4]].concat();

    let stored = [&update[..], &one, &5u64.to_le_bytes(), &one, &position].concat();
    let query = Query::upsert_in(7u8, [2.5], Limit::nearest_within(5, 2.5), 4u8).with_sequence(3);
    assert_eq!(bincode::serialize(&query).unwrap(), stored);

    for (variant, at, after) in [(0u32, Some(9), None), (1, None, Some(9)), (2, None, None)] {
        let value = at.or(after).map(u64::to_le_bytes);
        let stored = [&update[..], &variant.to_le_bytes(), value.as_ref().map_or(&[], |bytes| bytes)].concat();
        let saved: SavedPoint<u64, u8, [f64; 1], u8> = bincode::deserialize(&stored).unwrap();
        assert_eq!((saved.expires_at().copied(), saved.expires_after()), (at, after));
        assert_eq!(bincode::serialize(&saved).unwrap(), stored);
    }

    let tagged = [Tagged::point(1u8, 2u8), Tagged::query(3, 4u8)];
    assert_eq!(bincode::serialize(&tagged).unwrap(), [1, 0, 0, 0, 0, 2, 3, 1, 0, 0, 0, 4]);
}

//! What users have stored must open in every later release. Never write these bytes again.

use timely_knn::{Engine, EngineError, Euclidean, Limit, Plan, Query, SavedPoint, Snapshot, Tagged, Window};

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

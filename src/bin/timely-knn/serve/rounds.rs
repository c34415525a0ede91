//! Puts the records of one body in the order in which they take effect.
//!
//! A tracker that has been out of reach uploads many fixes at once. At one tick, all but its last would be lost, and so
//! would any visit between them. So an id's first record is in round 0, its second in round 1, and so on.

use foldhash::HashMap;

use crate::clock::{StampKind, Time};
use crate::source::Checked;

/// A date after `now` counts as `now`, so that a clock which is ahead does not make all later records outdated. So
/// does an integer that is a Unix time of the next hundred years, in seconds or in any thousandth of them.
pub fn bounded((kind, stamp): (StampKind, Time), now: Time) -> (StampKind, Time) {
    let mut nows = [1, 1_000, 1_000_000, 1_000_000_000].into_iter().map(|unit| now / unit);
    match kind {
        StampKind::Date => (kind, stamp.min(now)),
        StampKind::Integer => (kind, nows.find(|&now| (now..3 * now).contains(&stamp)).unwrap_or(stamp)),
    }
}

/// Gives each record with its round, lowest first. One id's go by their stamps if all have one of the same kind, and
/// otherwise as they came.
pub fn in_rounds(mut records: Vec<Checked>, now: Time) -> impl Iterator<Item = (u32, Checked)> {
    records.iter_mut().for_each(|record| record.stamp = record.stamp.map(|stamp| bounded(stamp, now)));
    let (mut first_places, mut repeats) = (HashMap::default(), HashMap::<usize, Vec<usize>>::default());
    for (place, id) in records.iter().enumerate().filter_map(|(place, record)| Some((place, record.id?))) {
        let first = *first_places.entry(id).or_insert(place);
        if first != place {
            repeats.entry(first).or_insert_with(|| vec![first]).push(place);
        }
    }
    let mut order: Vec<_> = (0..records.len()).map(|place| (0, place)).collect();
    for mut places in repeats.into_values() {
        let kind = |place: usize| records[place].stamp.map(|(kind, _)| kind);
        if places.iter().all(|&place| kind(place) == kind(places[0])) {
            places.sort_by_key(|&place| records[place].stamp.map(|(_, stamp)| stamp));
        }
        (0..).zip(places).for_each(|(round, place)| order[place].0 = round);
    }
    order.sort_unstable();
    let mut records: Vec<_> = records.into_iter().map(Some).collect();
    order.into_iter().map(move |(round, place)| (round, records[place].take().expect("each place comes once")))
}

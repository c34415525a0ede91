//! Notices groups that were meant to match and do not, such as `1` among the points and `1.0` among the queries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::choice::Side;
use crate::fault::quoted;

/// An input's later groups are not looked at.
pub const GROUPS_COMPARED: usize = 10_000;

/// The groups that the two inputs have had.
#[derive(Clone, Default)]
pub struct GroupCensus(Arc<Mutex<Spellings>>);

#[derive(Default)]
struct Spellings {
    /// For each value, how the points and how the queries have spelled it.
    by_value: BTreeMap<Vec<String>, [BTreeSet<Vec<String>>; 2]>,
    counts: [usize; 2],
    /// The values that have been spelled in more than one way.
    suspects: BTreeSet<Vec<String>>,
    warned: bool,
}

impl GroupCensus {
    pub fn add(&self, side: Side, cells: Vec<String>) {
        let value = |cell: &String| match cell.trim().parse::<f64>() {
            // Larger numbers that differ can be one float.
            Ok(number) if number.abs() < 1e15 => number.to_string(),
            _ => cell.trim().to_lowercase(),
        };
        let value: Vec<_> = cells.iter().map(value).collect();
        let all = &mut *self.0.lock().expect("a panic ends the process");
        if all.counts[side as usize] == GROUPS_COMPARED {
            return;
        }
        let sides = all.by_value.entry(value.clone()).or_default();
        all.counts[side as usize] += usize::from(sides[side as usize].insert(cells));
        if !sides[0].is_empty() && !sides[1].is_subset(&sides[0]) {
            all.suspects.insert(value);
        }
    }

    /// Gives the points' groups, and forgets all.
    pub fn take(&self) -> Vec<Vec<String>> {
        let all = std::mem::take(&mut *self.0.lock().expect("a panic ends the process"));
        all.by_value.into_values().flat_map(|[points, _]| points).collect()
    }

    /// Gives at most one warning in a run. Only once the inputs have `ended` is it odd that no groups meet.
    pub fn take_warning(&self, ended: bool) -> Option<String> {
        let all = &mut *self.0.lock().expect("a panic ends the process");
        let show = |cells: &Vec<String>| quoted(cells.join(","));
        let misspelt = std::mem::take(&mut all.suspects).iter().find_map(|value| {
            let [points, queries] = &all.by_value[value];
            let (query, point) = (show(queries.difference(points).next()?), show(points.first()?));
            Some(format!(
                "the queries' group {query} does not match the points' group {point}: groups are compared as text"
            ))
        });
        let disjoint = ended
            && all.counts.iter().all(|count| (1..GROUPS_COMPARED).contains(count))
            && all.by_value.values().all(|[points, queries]| points.is_disjoint(queries));
        let warning = misspelt.or_else(|| disjoint.then(|| "no query is in a group that any point is in".to_owned()));
        warning.filter(|_| !std::mem::replace(&mut all.warned, true))
    }
}

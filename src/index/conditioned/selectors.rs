//! Indexes conditions by one attribute each, in both directions: from a class to the points that may fit it, and from a
//! point to the listed classes that it may fit.

use std::collections::BTreeMap;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::index::roster::Roster;
use crate::metric::{Attribute, AttributeTable, Selector};
use crate::slots::grown;

const SAMPLE: usize = 32;

/// A group, and an attribute that some class of it is selected by.
type Name = (u32, Attribute);

#[derive(Default)]
pub(super) struct Selectors {
    by_class: Vec<Option<(u32, Selector)>>,
    columns: BTreeMap<Name, Column>,
}

/// The least and the greatest value, and the class that asks for those.
type ClassRange = ([u64; 2], u32);

#[derive(Default)]
struct Column {
    classes: usize,
    /// Made when a class first needs it, and dropped when it has gone stale.
    points: Option<PointsByValue>,
    /// The ranges of the listed classes. Each is in the one or two cells of the first level whose cells are as wide.
    cells: HashMap<(u32, u64), SmallVec<[ClassRange; 1]>>,
    /// How many cells each level has.
    levels: BTreeMap<u32, usize>,
}

/// Values and slots. Points that have left stay in, and a slot may be there twice.
struct PointsByValue {
    entries: Vec<(u64, u32)>,
    sorted: usize,
    /// How many unsorted entries have been looked through.
    scanned: usize,
    stale_at: usize,
}

fn cell(level: u32, value: u64) -> (u32, u64) {
    (level, value.checked_shr(level).unwrap_or(0))
}

fn cells([low, high]: [u64; 2]) -> impl Iterator<Item = (u32, u64)> {
    let level = u64::BITS - (high - low).leading_zeros();
    (cell(level, low).1..=cell(level, high).1).map(move |place| (level, place))
}

/// The ranges ascend.
fn selects(ranges: &[[u64; 2]], value: u64) -> bool {
    ranges.get(ranges.partition_point(|range| range[1] < value)).is_some_and(|range| range[0] <= value)
}

/// Makes the ranges ascend without overlap.
fn normalised(mut selector: Selector) -> Selector {
    selector.ranges.sort_unstable();
    selector.ranges.dedup_by(|next, last| {
        let overlaps = next[0] <= last[1];
        last[1] = if overlaps { last[1].max(next[1]) } else { last[1] };
        overlaps
    });
    selector
}

impl Selectors {
    /// Gives an unlisted class the selector that suits it best, and says about what share of its group's `live` points that
    /// lets through. In `status = 'open' AND owner = 7`, a sample shows that it is the second.
    pub fn choose(&mut self, class: u32, group: u32, live: &[u32], table: &dyn AttributeTable) -> f64 {
        let breadth = |Selector { attribute, ranges }: &Selector| {
            let sample = live.iter().step_by(live.len().div_ceil(SAMPLE).max(1));
            let met =
                sample.filter_map(|&point| table.value(*attribute, point)).filter(|&value| selects(ranges, value));
            (met.count(), ranges.iter().map(|[low, high]| high - low).max())
        };
        let mut all: Vec<_> = table.selectors(class).into_iter().map(normalised).collect();
        all.sort_by_cached_key(breadth);
        let chosen = all.into_iter().next();
        chosen.iter().for_each(|selector| self.columns.entry((group, selector.attribute)).or_default().classes += 1);
        self.remove(class);
        self.by_class[class as usize] = chosen.map(|selector| (group, selector));
        let mut count = 0;
        let found = self.look_up(class, live, table, |entries| count += entries.len());
        found.map_or(1.0, |()| (count as f64 / live.len().max(1) as f64).min(1.0))
    }

    /// The class must not be listed.
    pub fn remove(&mut self, class: u32) {
        let Some((group, Selector { attribute, .. })) = grown(&mut self.by_class, class).take() else { return };
        let column = self.columns.get_mut(&(group, attribute)).expect("the class has a column");
        column.classes -= 1;
        if column.classes == 0 {
            self.columns.remove(&(group, attribute));
        }
    }

    fn of(&mut self, class: u32) -> Option<(&Selector, &mut Column)> {
        let (group, selector) = self.by_class.get(class as usize)?.as_ref()?;
        Some((selector, self.columns.get_mut(&(*group, selector.attribute))?))
    }

    /// Has arrivals find the class. Gives false if it has no selector.
    pub fn list(&mut self, class: u32) -> bool {
        let Some((selector, column)) = self.of(class) else { return false };
        for (&range, cell) in selector.ranges.iter().flat_map(|range| cells(*range).map(move |cell| (range, cell))) {
            column.cells.entry(cell).or_default().push((range, class));
            *column.levels.entry(cell.0).or_default() += 1;
        }
        true
    }

    /// Undoes [`list`](Self::list), with the same result.
    pub fn unlist(&mut self, class: u32) -> bool {
        let Some((selector, column)) = self.of(class) else { return false };
        for cell in selector.ranges.iter().copied().flat_map(cells) {
            if let Some(listed) = column.cells.get_mut(&cell) {
                listed.retain(|(_, other)| *other != class);
                listed.is_empty().then(|| column.cells.remove(&cell));
            }
            column.levels.entry(cell.0).and_modify(|count| *count -= 1);
        }
        column.levels.retain(|_, count| *count > 0);
        true
    }

    /// Takes in a group's arrivals, and appends a `(class, point)` for each listed class that one may fit.
    pub fn arrive(&mut self, group: u32, points: &[u32], table: &dyn AttributeTable, pairs: &mut Vec<(u32, u32)>) {
        for ((_, attribute), column) in self.columns.range_mut((group, (0, 0))..=(group, (u64::MAX, u8::MAX))) {
            column.points.take_if(|known| known.entries.len() + points.len() > known.stale_at);
            if column.points.is_none() && column.cells.is_empty() {
                continue;
            }
            let levels: SmallVec<[u32; 16]> = column.levels.keys().copied().collect();
            for (value, point) in points.iter().filter_map(|&point| Some((table.value(*attribute, point)?, point))) {
                column.points.iter_mut().for_each(|known| known.entries.push((value, point)));
                let listed = levels.iter().filter_map(|&level| column.cells.get(&cell(level, value))).flatten();
                pairs.extend(listed.filter(|([low, high], _)| (low..=high).contains(&&value)).map(|it| (it.1, point)));
            }
        }
    }

    /// Runs of entries that have all the points which may fit the class, or `None` if it has no selector.
    fn look_up(
        &mut self,
        class: u32,
        live: &[u32],
        table: &dyn AttributeTable,
        mut take: impl FnMut(&[(u64, u32)]),
    ) -> Option<()> {
        let (Selector { attribute, ranges }, column) = self.of(class)?;
        let known = column.points.get_or_insert_with(|| {
            let entries = live.iter().filter_map(|&point| Some((table.value(*attribute, point)?, point))).collect();
            PointsByValue { entries, sorted: 0, scanned: usize::MAX / 2, stale_at: 2 * live.len() + 64 }
        });
        known.scanned += known.entries.len() - known.sorted;
        if known.scanned > 8 * known.entries.len() {
            known.entries.sort();
            (known.sorted, known.scanned) = (known.entries.len(), 0);
        }
        let (sorted, recent) = known.entries.split_at(known.sorted);
        for &[low, high] in ranges {
            take(
                &sorted[sorted.partition_point(|entry| entry.0 < low)..sorted.partition_point(|entry| entry.0 <= high)],
            );
        }
        recent.chunks(1).filter(|entry| selects(ranges, entry[0].0)).for_each(take);
        Some(())
    }

    /// The points of the group that fit the class.
    pub fn members(&mut self, class: u32, group: u32, points: &Roster, table: &dyn AttributeTable) -> Vec<u32> {
        let (live, mut found) = (points.members(group), Vec::new());
        if self.look_up(class, live, table, |entries| found.extend(entries.iter().map(|entry| entry.1))).is_none() {
            return table.select(class, live);
        }
        found.sort_unstable();
        found.dedup();
        found.retain(|&point| points.has(group, point));
        table.select(class, &found)
    }
}

//! Seeded inputs, and the output that brute force expects of them under the Manhattan distance.

use std::collections::BTreeMap;
use std::fmt::Write;

pub const K: usize = 3;
pub const SLIDE: i64 = 5;
/// How far out of order the records are.
pub const LATENESS: i64 = 6;

#[derive(Clone, Copy)]
pub struct Record {
    pub id: u32,
    stamp: i64,
    /// `None` for a delete.
    place: Option<[i64; 2]>,
    group: u8,
}

#[derive(Clone, Copy)]
pub enum Window {
    Time(i64),
    Last(usize),
    All,
}

impl Window {
    pub fn flags(self) -> String {
        let window = match self {
            Self::Time(width) => format!("--window {width}"),
            Self::Last(count) => format!("--last {count}"),
            Self::All => String::new(),
        };
        format!("{window} -k {K} --slide {SLIDE} --lateness {LATENESS} --metric manhattan --group kind")
    }
}

/// Records on a small lattice, so that ties are everywhere. Their stamps start below zero.
pub fn records(seed: u64, count: usize, ids: u32) -> Vec<Record> {
    let mut random = fastrand::Rng::with_seed(seed);
    let record = |index| Record {
        id: random.u32(..ids),
        stamp: (100 * index / count) as i64 - 20 + random.i64(0..=LATENESS),
        place: (random.u8(..8) > 0).then(|| [random.i64(0..6), random.i64(0..6)]),
        group: random.u8(..5) / 4,
    };
    (0..count).map(record).collect()
}

/// Each row's `note` is its index.
pub fn csv(records: &[Record], id_prefix: &str) -> String {
    let mut text = "id,time,op,x,y,kind,note\n".to_owned();
    for (index, Record { id, stamp, place, group }) in records.iter().enumerate() {
        let cells = place.map_or("delete,,".to_owned(), |[x, y]| format!(",{x},{y}"));
        writeln!(text, "{id_prefix}{id},{stamp},{cells},group {group},n{index}").unwrap();
    }
    text
}

/// No `queries` means `--self`.
pub struct Model<'a> {
    pub points: &'a [Record],
    pub queries: Option<&'a [Record]>,
    pub window: Window,
}

fn in_order(records: &[Record], tick: i64) -> Vec<Record> {
    let mut due: Vec<_> = records.iter().copied().filter(|record| record.stamp <= tick).collect();
    due.sort_by_key(|record| record.stamp);
    due
}

/// The live records by id, each with its place in time order.
fn live(records: &[Record], window: Window, tick: i64) -> BTreeMap<u32, (usize, Record)> {
    let due = in_order(records, tick);
    let mut latest: BTreeMap<_, _> = due.iter().enumerate().map(|(at, &record)| (record.id, (at, record))).collect();
    latest.retain(|_, &mut (at, record)| {
        record.place.is_some()
            && match window {
                Window::Time(width) => tick < record.stamp + width,
                Window::Last(count) => due[at..].iter().filter(|later| later.place.is_some()).count() <= count,
                Window::All => true,
            }
    });
    latest
}

fn nearest(query: Record, points: impl Iterator<Item = Record>) -> Vec<(i64, u32)> {
    let [x, y] = query.place.unwrap();
    let distance = |[a, b]: [i64; 2]| (a - x).abs() + (b - y).abs();
    let in_group = points.filter(|point| point.group == query.group);
    let mut all: Vec<_> = in_group.map(|point| (distance(point.place.unwrap()), point.id)).collect();
    all.sort_unstable();
    all.truncate(K);
    all
}

impl Model<'_> {
    fn ticks(&self) -> Vec<i64> {
        let last = self.points.iter().chain(self.queries.unwrap_or_default()).map(|record| record.stamp).max().unwrap();
        (-100..last + SLIDE).filter(|tick| tick % SLIDE == 0).collect()
    }

    /// `(query, distance, point)`, in order. A search asks only the queries that are new at the tick.
    fn answers(&self, tick: i64, search: bool) -> Vec<(u32, i64, u32)> {
        let (points, self_join) = (live(self.points, self.window, tick), self.queries.is_none());
        let asked_for = if self_join && !search { self.window } else { Window::All };
        let mut answers = Vec::new();
        for (at, query) in live(self.queries.unwrap_or(self.points), asked_for, tick).into_values() {
            let seen =
                points.values().filter(|(point_at, _)| !self_join || *point_at < at || *point_at > at && !search);
            if !search || query.stamp > tick - SLIDE {
                let found = nearest(query, seen.map(|&(_, point)| point));
                answers.extend(found.into_iter().map(|(distance, point)| (query.id, distance, point)));
            }
        }
        answers
    }

    pub fn changes(&self) -> String {
        let mut text = "time,query,point,distance,diff\n".to_owned();
        for tick in self.ticks() {
            let (before, after) = (self.answers(tick - SLIDE, false), self.answers(tick, false));
            let left = before.iter().filter(|pair| !after.contains(pair)).map(|pair| (-1, pair));
            let joined = after.iter().filter(|pair| !before.contains(pair)).map(|pair| (1, pair));
            let mut rows: Vec<_> = left.chain(joined).collect();
            rows.sort_by_key(|(_, (query, _, _))| *query);
            for (diff, (query, distance, point)) in rows {
                writeln!(text, "{tick},{query},{point},{distance}.0,{diff}").unwrap();
            }
        }
        text
    }

    /// What `search` prints, or else `--emit final`.
    pub fn ranked(&self, search: bool) -> String {
        let (mut text, ticks) = ("time,query,rank,point,distance\n".to_owned(), self.ticks());
        for &tick in &ticks[if search { 0 } else { ticks.len() - 1 }..] {
            for answer in self.answers(tick, search).chunk_by(|a, b| a.0 == b.0) {
                for (rank, (query, distance, point)) in (1..).zip(answer) {
                    writeln!(text, "{tick},{query},{rank},{point},{distance}.0").unwrap();
                }
            }
        }
        text
    }
}

//! The engine's output as columns, which become NumPy arrays without another copy.

use foldhash::HashMap;
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyString;
use timely_knn::{AlertKind, Cause, Neighbor, Output};

use crate::keys::{EngineKey, Id, Ids};

/// A row's cause is a place in this list, or -1 for none.
pub const CAUSES: [&str; 6] = ["new", "moved", "deleted", "expired", "query", "others"];

fn cause_code(cause: Cause) -> i8 {
    match cause {
        Cause::New => 0,
        Cause::Moved => 1,
        Cause::Deleted => 2,
        Cause::Expired => 3,
        Cause::Query => 4,
        _ => 5,
    }
}

pub struct Array<T>(Vec<T>);

impl<'py, T: numpy::Element> IntoPyObject<'py> for Array<T> {
    type Target = PyArray1<T>;
    type Output = Bound<'py, PyArray1<T>>;
    type Error = std::convert::Infallible;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Self::Error> {
        Ok(PyArray1::from_vec(py, self.0))
    }
}

impl<'py> IntoPyObject<'py> for Ids {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = std::convert::Infallible;

    /// Numbers beyond `i64` come as their bits. Rows that have one text share one object.
    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Self::Error> {
        let ids = match self {
            Self::Numbers(numbers) => return Ok(PyArray1::from_vec(py, numbers).into_any()),
            Self::Any(ids) => ids,
        };
        let (mut numbers, mut texts, mut objects) = (Vec::new(), Vec::new(), HashMap::default());
        for id in &ids {
            match id {
                Id::Number(number) => numbers.push(*number),
                Id::Large(number) => numbers.push(number.cast_signed()),
                Id::Text(text) => {
                    let object = objects.entry(&**text).or_insert_with(|| PyString::new(py, text));
                    texts.push(object.clone().into_any().unbind());
                }
            }
        }
        Ok(match texts.is_empty() {
            true => PyArray1::from_vec(py, numbers).into_any(),
            false => PyArray1::from_vec(py, texts).into_any(),
        })
    }
}

/// Time, query, point, distance, diff and, for events, cause. An entry has a diff of 1, an exit -1, and a dwell 0.
#[derive(IntoPyObject)]
pub struct Changes(Array<i64>, Ids, Ids, Array<f64>, Array<i64>, Array<i8>);

impl Changes {
    pub fn of<K: EngineKey>(output: Output<K, K>) -> Self {
        let Output { changes, events, alerts, .. } = output;
        let rows = changes.len() + events.len() + alerts.len();
        let (mut times, mut diffs) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        let (mut queries, mut points) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        let (mut distances, mut causes) = (Vec::with_capacity(rows), Vec::new());
        // No row is later than the latest call, whose time is an `i64`.
        let mut add = |time: i128, Neighbor { query, point, distance, .. }: Neighbor<K, K>, diff: i64| {
            times.push(time as i64);
            queries.push(query);
            points.push(point);
            distances.push(distance);
            diffs.push(diff);
        };
        changes.into_iter().for_each(|(neighbor, time, diff)| add(time, neighbor, diff as i64));
        for (event, time) in events {
            causes.push(cause_code(event.cause));
            add(time, event.neighbor, if event.entered { 1 } else { -1 });
        }
        for (alert, time) in alerts {
            causes.push(alert.cause.map_or(-1, cause_code));
            add(
                time,
                alert.neighbor,
                i64::from(alert.kind == AlertKind::Enter) - i64::from(alert.kind == AlertKind::Exit),
            );
        }
        Self(Array(times), K::column(queries), K::column(points), Array(distances), Array(diffs), Array(causes))
    }
}

/// The points and distances of some answers in a row. Then, for each answer, its length and its `k`th distance.
#[derive(IntoPyObject)]
pub struct Answers(Ids, Array<f64>, Array<i64>, Array<f64>);

impl Answers {
    pub fn of<K: EngineKey>(answers: Vec<Vec<(K, f64)>>, k: impl Fn(usize) -> Option<usize>) -> Self {
        let kth = |(row, answer): (usize, &Vec<(K, f64)>)| {
            k(row).and_then(|k| answer.get(k - 1)).map_or(f64::INFINITY, |&(_, distance)| distance)
        };
        let kth = answers.iter().enumerate().map(kth).collect();
        let found = answers.iter().map(|answer| answer.len() as i64).collect();
        let (points, distances) = answers.into_iter().flatten().unzip();
        Self(K::column(points), Array(distances), Array(found), Array(kth))
    }
}

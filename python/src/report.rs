//! The engine's output as columns, which become NumPy arrays without another copy.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyString;
use timely_knn::dynamic::{Id, Neighbors, Output};
use timely_knn::{AlertKind, Cause, Neighbor};

use crate::ids::{IdBook, Ids};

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

    /// Rows that have one text share one object.
    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Self::Error> {
        Ok(match self {
            Self::Texts(texts, rows) if !rows.is_empty() => {
                let objects: Vec<_> = texts.iter().map(|text| PyString::new(py, text).into_any()).collect();
                PyArray1::from_iter(py, rows.into_iter().map(|place| objects[place].clone().unbind())).into_any()
            }
            Self::Texts(..) => PyArray1::<i64>::from_vec(py, Vec::new()).into_any(),
            Self::Numbers(numbers) => PyArray1::from_vec(py, numbers).into_any(),
        })
    }
}

/// Time, query, point, distance, diff and, for events, cause. An entry has a diff of 1, an exit -1, and a dwell 0.
#[derive(IntoPyObject)]
pub struct Changes(Array<i64>, Ids, Ids, Array<f64>, Array<i64>, Array<i8>);

impl Changes {
    pub fn of(output: &Output, of_queries: &IdBook, of_points: &IdBook) -> Self {
        let Output { changes, events, alerts, .. } = output;
        let rows = changes.len() + events.len() + alerts.len();
        let (mut times, mut diffs) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        let (mut queries, mut points) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        let (mut distances, mut causes) = (Vec::with_capacity(rows), Vec::new());
        // No row is later than the latest call, whose time is an `i64`.
        let mut add = |time: i128, &Neighbor { query, point, distance, .. }: &Neighbor<Id, Id>, diff: i64| {
            times.push(time as i64);
            queries.push(query);
            points.push(point);
            distances.push(distance);
            diffs.push(diff);
        };
        changes.iter().for_each(|(neighbor, time, diff)| add(*time, neighbor, *diff as i64));
        for (event, time) in events {
            causes.push(cause_code(event.cause));
            add(*time, &event.neighbor, if event.entered { 1 } else { -1 });
        }
        for (alert, time) in alerts {
            causes.push(alert.cause.map_or(-1, cause_code));
            add(
                *time,
                &alert.neighbor,
                i64::from(alert.kind == AlertKind::Enter) - i64::from(alert.kind == AlertKind::Exit),
            );
        }
        let (queries, points) = (of_queries.column(queries.into_iter()), of_points.column(points.into_iter()));
        Self(Array(times), queries, points, Array(distances), Array(diffs), Array(causes))
    }
}

/// The points and distances of some answers in a row. Then, for each answer, its length and its `k`th distance.
#[derive(IntoPyObject)]
pub struct Answers(Ids, Array<f64>, Array<i64>, Array<f64>);

impl Answers {
    pub fn of(answers: &[Neighbors], of_points: &IdBook, k: impl Fn(usize) -> Option<usize>) -> Self {
        let kth = |(row, answer): (usize, &Neighbors)| {
            k(row).and_then(|k| answer.get(k - 1)).map_or(f64::INFINITY, |&(_, distance)| distance)
        };
        let kth = answers.iter().enumerate().map(kth).collect();
        let found = answers.iter().map(|answer| answer.len() as i64).collect();
        let all = || answers.iter().flatten();
        Self(
            of_points.column(all().map(|found| found.0)),
            Array(all().map(|found| found.1).collect()),
            Array(found),
            Array(kth),
        )
    }
}

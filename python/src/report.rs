//! The engine's output as columns, which become NumPy arrays without another copy.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyString;
use timely_knn::dynamic::expression::ColumnKey;
use timely_knn::dynamic::meaning::speeds::nearest_millisecond;
use timely_knn::dynamic::{Id, Output, Place, Update};
use timely_knn::{AlertKind, Answer, Cause, Coordinates, CrossingSide, Detail, Neighbor, Summary};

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

/// Texts, of which some are missing.
pub struct Cells(Vec<Option<String>>);

impl<'a> FromIterator<Option<&'a str>> for Cells {
    fn from_iter<I: IntoIterator<Item = Option<&'a str>>>(texts: I) -> Self {
        Self(texts.into_iter().map(|text| text.map(str::to_owned)).collect())
    }
}

impl<'py> IntoPyObject<'py> for Cells {
    type Target = PyArray1<Py<PyAny>>;
    type Output = Bound<'py, Self::Target>;
    type Error = std::convert::Infallible;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Self::Error> {
        let object = |text: Option<String>| text.map_or(py.None(), |text| PyString::new(py, &text).into_any().unbind());
        Ok(PyArray1::from_iter(py, self.0.into_iter().map(object)))
    }
}

/// None is the least `i64`, which NumPy takes for no date.
fn moment(moment: Option<i128>, is_date: bool) -> i64 {
    let moment = moment.map(|moment| if is_date { nearest_millisecond(moment) } else { moment });
    moment.map_or(i64::MIN, |moment| moment.try_into().unwrap_or(i64::MAX))
}

/// Time, query, point, distance and diff. Then, where the engine has them: cause, side and the moment of the distance.
///
/// An entry has a diff of 1, an exit -1, and a dwell or a crossing 0. A side is 0 for the left, 1, or -1 for none.
#[derive(IntoPyObject)]
pub struct Changes(Array<i64>, Ids, Ids, Array<f64>, Array<i64>, Array<i8>, Array<i8>, Array<i64>);

impl Changes {
    pub fn of(output: &Output, of_queries: &IdBook, of_points: &IdBook, has_dates: bool) -> Self {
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
        let sides = alerts.iter().map(|(alert, _)| alert.side.map_or(-1, |side| i8::from(side == CrossingSide::Right)));
        let moments = Array(output.closest_at.iter().map(|&at| moment(at, has_dates)).collect());
        Self(
            Array(times),
            queries,
            points,
            Array(distances),
            Array(diffs),
            Array(causes),
            Array(sides.collect()),
            moments,
        )
    }
}

/// Answers with the details of their neighbours, if the job has any.
#[derive(Default)]
pub struct Found {
    answers: Vec<Answer<Id, Id>>,
    details: Vec<Vec<Detail>>,
}

impl Found {
    pub fn of(answer: &Answer<Id, Id>, details: &[Detail]) -> Self {
        Self { answers: vec![answer.clone()], details: vec![details.to_vec()] }
    }

    pub fn take_from(&mut self, output: &mut Output) {
        self.answers.extend(output.answers.drain(..).map(|(answer, _)| answer));
        self.details.append(&mut output.details);
    }
}

/// The points and distances of some answers in a row. Then, for each answer, its length and its `k`th distance.
/// Then each neighbour's moment and kept cells, and each answer's means and votes.
#[derive(IntoPyObject)]
pub struct Answers(Ids, Array<f64>, Array<i64>, Array<f64>, Array<i64>, Vec<Cells>, Vec<Array<f64>>, Vec<Cells>);

impl Answers {
    /// `places` are those of the means, the votes and the kept texts among a point's values.
    pub fn of(
        Found { answers, details }: &Found,
        (of_points, has_dates): (&IdBook, bool),
        [means, votes, kept]: [Vec<usize>; 3],
        k: impl Fn(usize) -> Option<usize>,
    ) -> Self {
        let kth = |(row, answer): (usize, &Answer<Id, Id>)| {
            k(row).and_then(|k| answer.neighbors.get(k - 1)).map_or(f64::INFINITY, |&(_, distance)| distance)
        };
        let summary = |(row, answer)| {
            Summary::of(answer, details.get(row).into_iter().flatten().map(|detail: &Detail| detail.values.clone()))
                .values
        };
        let is_summed = means.len() + votes.len() > 0;
        let summaries: Vec<_> = answers.iter().enumerate().filter(|_| is_summed).map(summary).collect();
        let (all, details) = (|| answers.iter().flat_map(|answer| &answer.neighbors), || details.iter().flatten());
        let mean = |place| Array(summaries.iter().map(|values| values.number(place).unwrap_or(f64::NAN)).collect());
        Self(
            of_points.column(all().map(|found| found.0)),
            Array(all().map(|found| found.1).collect()),
            Array(answers.iter().map(|answer| answer.neighbors.len() as i64).collect()),
            Array(answers.iter().enumerate().map(kth).collect()),
            Array(details().map(|detail| moment(detail.closest_at, has_dates)).collect()),
            kept.into_iter().map(|place| details().map(|detail| detail.values.text(place)).collect()).collect(),
            means.into_iter().map(mean).collect(),
            votes.into_iter().map(|place| summaries.iter().map(|values| values.text(place)).collect()).collect(),
        )
    }
}

/// The ids, all the coordinates in a row, the positions that are texts, and a column for each name.
#[derive(IntoPyObject)]
pub struct Points(Ids, Array<f64>, Cells, Vec<Cells>);

impl Points {
    pub fn of(points: &[Update], book: &IdBook, names: &[String]) -> Self {
        let positions = || points.iter().filter_map(Update::position);
        let (mut numbers, mut texts) = (Vec::new(), Vec::new());
        for position in positions() {
            match position.position().at_rest() {
                Place::Singles(own) => numbers.extend(own.iter().copied().map(f64::from)),
                Place::Doubles(own) => numbers.extend(own.coordinates()),
                Place::Text(text) => texts.push(Some(text.clone())),
                Place::Shape(_) | Place::Track(_) => unreachable!("a point is no shape, and this one is at rest"),
            }
        }
        let column = |key| {
            let cells = positions().map(|position| position.point_attributes().map(|own| own.row.text(key)));
            Cells(cells.map(|text| text.filter(|text| !text.is_empty())).collect())
        };
        let columns = names.iter().map(|name| column(ColumnKey::of(name))).collect();
        Self(book.column(points.iter().map(|point| *point.key())), Array(numbers), Cells(texts), columns)
    }
}

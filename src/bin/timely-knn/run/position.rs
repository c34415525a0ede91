//! The position types that the job runs on, and batches as the engine's records.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smallvec::SmallVec;
use timely_knn::expression::Attributes;
use timely_knn::geo_types::{Geometry, Point};
use timely_knn::{Coordinates, Query, Scalar, Tagged, Update};

use crate::id::IdKey;
use crate::source::Run;
use crate::table;

pub trait Position: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The readers hold positions as the job does.
    fn of(position: table::Position, attributes: impl FnOnce() -> Attributes) -> Self;

    fn place(&self) -> Place<'_> {
        Place::Opaque
    }

    fn attributes(&self) -> Option<&Attributes> {
        None
    }
}

/// A position of any type, to be shown.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Singles(&'a [f32]),
    Doubles(&'a [f64]),
    Text(&'a str),
    Geometry(&'a Geometry),
    Opaque,
}

pub fn updates<K: IdKey, P: Position, G: IdKey>(run: &Run) -> impl Iterator<Item = Update<K, P, G>> {
    run.rows.clone().map(|row| {
        let change = run.changes.get(row);
        match change.position.map(|position| P::of(position, || run.changes.attributes(row))) {
            Some(position) => Update::upsert_in(K::from_id(change.id), position, G::from_id(change.group)),
            None => Update::delete(K::from_id(change.id)),
        }
    })
}

pub fn queries<K: IdKey, P: Position, G: IdKey>(run: &Run) -> impl Iterator<Item = Query<K, P, G>> {
    run.rows.clone().map(|row| {
        let change = run.changes.get(row);
        match change.position.map(|position| P::of(position, || run.changes.attributes(row))).zip(change.limit) {
            Some((position, limit)) => {
                Query::upsert_in(K::from_id(change.id), position, limit, G::from_id(change.group))
            }
            None => Query::delete(K::from_id(change.id)),
        }
    })
}

/// Points and queries have one type of attributes, so the engine takes either tag for both.
impl<P: Position> Position for Tagged<P, Attributes> {
    #[inline]
    fn of(position: table::Position, attributes: impl FnOnce() -> Attributes) -> Self {
        Tagged::point(P::of(position, Attributes::default), attributes())
    }

    fn place(&self) -> Place<'_> {
        self.position().place()
    }

    fn attributes(&self) -> Option<&Attributes> {
        self.point_attributes().or(self.query_attributes())
    }
}

impl Position for String {
    fn of(position: table::Position, _: impl FnOnce() -> Attributes) -> Self {
        let table::Position::Text(text) = position else { unreachable!("numbers in a job on text") };
        text.to_owned()
    }

    fn place(&self) -> Place<'_> {
        Place::Text(self)
    }
}

impl Position for Geometry {
    #[inline]
    fn of(position: table::Position, _: impl FnOnce() -> Attributes) -> Self {
        match position {
            table::Position::Doubles(&[x, y]) => Point::new(x, y).into(),
            table::Position::Shape(shape) => shape.0.clone(),
            _ => unreachable!("another type in a job on shapes"),
        }
    }

    fn place(&self) -> Place<'_> {
        Place::Geometry(self)
    }
}

/// Coordinates that need no allocation in up to three dimensions.
#[derive(Clone, Serialize, Deserialize)]
pub struct Vector<S>(SmallVec<[S; 3]>);

impl<S: Copy> Vector<S> {
    #[inline]
    fn new(numbers: &[S]) -> Self {
        Self(match *numbers {
            [x, y] => SmallVec::from_buf_and_len([x, y, y], 2),
            [x, y, z] => SmallVec::from_buf([x, y, z]),
            _ => SmallVec::from_slice(numbers),
        })
    }
}

impl Position for Vector<f64> {
    #[inline]
    fn of(position: table::Position, _: impl FnOnce() -> Attributes) -> Self {
        let table::Position::Doubles(numbers) = position else { unreachable!("another type in a job on f64") };
        Self::new(numbers)
    }

    fn place(&self) -> Place<'_> {
        Place::Doubles(&self.0)
    }
}

impl Position for Vector<f32> {
    #[inline]
    fn of(position: table::Position, _: impl FnOnce() -> Attributes) -> Self {
        let table::Position::Singles(numbers) = position else { unreachable!("another type in a job on f32") };
        Self::new(numbers)
    }

    fn place(&self) -> Place<'_> {
        Place::Singles(&self.0)
    }
}

impl<S: Scalar + Serialize + DeserializeOwned> Coordinates for Vector<S> {
    type Scalar = S;

    #[inline]
    fn coordinates(&self) -> &[S] {
        &self.0
    }

    fn from_coordinates(coordinates: &[S]) -> Self {
        Self(SmallVec::from_slice(coordinates))
    }
}

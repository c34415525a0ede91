//! Many upserts and deletes, a column for each field, so that a record needs no allocation of its own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use timely_knn::Limit;
use timely_knn::dynamic::Id;
use timely_knn::dynamic::expression::Attributes;

use super::shape::Shape;
use crate::clock::Time;

/// How a job holds positions.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PositionType {
    Singles,
    Doubles,
    Text,
}

#[derive(Clone, Copy)]
pub enum Position<'a> {
    Singles(&'a [f32]),
    /// The numbers of a stated [velocity](super::Record::velocity) follow the coordinates.
    Doubles(&'a [f64]),
    Text(&'a str),
    Shape(&'a Arc<Shape>),
}

/// One row of [`Changes`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Change<P> {
    pub id: Id,
    /// `None` for a delete.
    pub position: Option<P>,
    pub group: Id,
    /// Only a query's upsert has one.
    pub limit: Option<Limit>,
}

impl<P> Change<P> {
    #[inline]
    pub fn map<'a, Q>(&'a self, convert: impl FnOnce(&'a P) -> Q) -> Change<Q> {
        Change { id: self.id, position: self.position.as_ref().map(convert), group: self.group, limit: self.limit }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Changes {
    position_type: PositionType,
    ids: Vec<Id>,
    /// Where each position ends in the one buffer that is used. An empty one is a shape or a delete.
    ends: Vec<usize>,
    singles: Vec<f32>,
    doubles: Vec<f64>,
    texts: String,
    /// These stop after the last change that has one, so an input without them pays nothing.
    shapes: Vec<Option<Arc<Shape>>>,
    groups: Vec<Id>,
    limits: Vec<Option<Limit>>,
    attributes: Vec<Attributes>,
    /// The stamp of each change, if the job looks ahead.
    pub stamps: Vec<Time>,
}

impl Changes {
    pub fn new(position_type: PositionType) -> Self {
        Self {
            position_type,
            ids: Vec::new(),
            ends: Vec::new(),
            singles: Vec::new(),
            doubles: Vec::new(),
            texts: String::new(),
            shapes: Vec::new(),
            groups: Vec::new(),
            limits: Vec::new(),
            attributes: Vec::new(),
            stamps: Vec::new(),
        }
    }

    /// Leaves empty columns with room for as much again.
    pub fn take(&mut self) -> Self {
        let empty = Self {
            position_type: self.position_type,
            ids: Vec::with_capacity(self.len()),
            ends: Vec::with_capacity(self.len()),
            singles: Vec::with_capacity(self.singles.len()),
            doubles: Vec::with_capacity(self.doubles.len()),
            texts: String::with_capacity(self.texts.len()),
            shapes: Vec::with_capacity(self.shapes.len()),
            groups: Vec::with_capacity(self.groups.len()),
            limits: Vec::with_capacity(self.limits.len()),
            attributes: Vec::with_capacity(self.attributes.len()),
            stamps: Vec::with_capacity(self.stamps.len()),
        };
        std::mem::replace(self, empty)
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline(always)]
    pub fn push(&mut self, change: Change<Position>) {
        match change.position {
            // A job holds `f32` only when every input does, so nothing is rounded.
            Some(Position::Doubles(numbers)) if self.position_type == PositionType::Singles => {
                self.singles.extend(numbers.iter().map(|&number| number as f32));
            }
            // A copy of unknown length is a call.
            Some(Position::Doubles(&[x, y])) => self.doubles.extend([x, y]),
            Some(Position::Doubles(numbers)) => self.doubles.extend(numbers),
            Some(Position::Singles(numbers)) if self.position_type == PositionType::Doubles => {
                self.doubles.extend(numbers.iter().copied().map(f64::from));
            }
            Some(Position::Singles(numbers)) => self.singles.extend(numbers),
            Some(Position::Text(text)) => self.texts.push_str(text),
            Some(Position::Shape(shape)) => {
                self.shapes.resize(self.ids.len(), None);
                self.shapes.push(Some(Arc::clone(shape)));
            }
            None => {}
        }
        if change.group != Id::default() {
            self.groups.resize(self.ids.len(), Id::default());
            self.groups.push(change.group);
        }
        if change.limit.is_some() {
            self.limits.resize(self.ids.len(), None);
            self.limits.push(change.limit);
        }
        self.ends.push(self.singles.len() + self.doubles.len() + self.texts.len());
        self.ids.push(change.id);
    }

    /// Gives these attributes to the change that was pushed last.
    pub fn attach(&mut self, attributes: Attributes) {
        self.attributes.resize_with(self.ids.len() - 1, Attributes::default);
        self.attributes.push(attributes);
    }

    pub fn attributes(&self, row: usize) -> Attributes {
        self.attributes.get(row).cloned().unwrap_or_default()
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Change<Position<'_>> {
        let range = row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row];
        let position = (!range.is_empty()).then(|| match self.position_type {
            PositionType::Singles => Position::Singles(&self.singles[range]),
            PositionType::Doubles => Position::Doubles(&self.doubles[range]),
            PositionType::Text => Position::Text(&self.texts[range]),
        });
        let (group, limit) =
            (self.groups.get(row).copied().unwrap_or_default(), self.limits.get(row).copied().flatten());
        let shape = || self.shapes.get(row)?.as_ref().map(Position::Shape);
        Change { id: self.ids[row], position: position.or_else(shape), group, limit }
    }
}

impl Position<'_> {
    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            Self::Singles(numbers) => size_of_val(numbers),
            Self::Doubles(numbers) => size_of_val(numbers),
            Self::Text(text) => text.len(),
            Self::Shape(shape) => shape.bytes(),
        }
    }
}

/// The position of a record that waits for its place in time. Journals store these.
#[derive(Serialize, Deserialize)]
pub enum HeldPosition {
    Singles(SmallVec<[f32; 4]>),
    Doubles(SmallVec<[f64; 3]>),
    Text(Box<str>),
    Shape(Arc<Shape>),
}

impl HeldPosition {
    pub fn new(position: Position, position_type: PositionType) -> Self {
        match position {
            Position::Doubles(numbers) if position_type == PositionType::Singles => {
                Self::Singles(numbers.iter().map(|&number| number as f32).collect())
            }
            Position::Doubles(numbers) => Self::Doubles(SmallVec::from_slice(numbers)),
            Position::Singles(numbers) => Self::Singles(SmallVec::from_slice(numbers)),
            Position::Text(text) => Self::Text(text.into()),
            Position::Shape(shape) => Self::Shape(Arc::clone(shape)),
        }
    }

    pub fn view(&self) -> Position<'_> {
        match self {
            Self::Singles(numbers) => Position::Singles(numbers),
            Self::Doubles(numbers) => Position::Doubles(numbers),
            Self::Text(text) => Position::Text(text),
            Self::Shape(shape) => Position::Shape(shape),
        }
    }
}

//! Checks a record while its line is known, and puts it in the form that the job takes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use timely_knn::Limit;
use timely_knn::dynamic::Id;
use timely_knn::dynamic::expression::{Attributes, Cell, ColumnKey};

use super::reader::ReaderSettings;
use crate::clock::{StampKind, Time};
use crate::fault::Fault;
use crate::table::{
    Axes, Change, ConditionChoice, HeldPosition, Label, LabelChange, Op, Position, PositionType, Record, Schema, Side,
};

/// A record that is good in all but its place in time. Journals store these.
#[derive(Serialize, Deserialize)]
pub struct Checked<P = HeldPosition> {
    /// Without one, it is numbered when it is accepted.
    pub id: Option<Id>,
    pub stamp: Option<(StampKind, Time)>,
    /// A heartbeat has none.
    pub change: Option<Change<P>>,
    pub label: Option<Box<LabelChange>>,
    pub attributes: Option<Attributes>,
}

impl<P> Checked<P> {
    /// Gives all its parts its id, which is `number` if it has none of its own.
    #[inline]
    pub fn settle_id(&mut self, number: u64, conditions: Option<&ConditionChoice>) {
        if let (None, Some(attributes), Some(conditions)) = (self.id, &mut self.attributes, conditions)
            && conditions.reads_id(attributes.condition.as_ref())
        {
            attributes.row.extend([(ColumnKey::of("id"), Cell::from(number as i64))]);
        }
        let id = *self.id.get_or_insert(Id::from_number(number));
        self.change.iter_mut().for_each(|change| change.id = id);
        self.label.iter_mut().for_each(|label| label.id = id);
    }
}

impl Checked<Position<'_>> {
    /// It takes the label and the attributes along.
    pub fn held(&mut self, position_type: PositionType) -> Checked {
        let (label, attributes) = (self.label.take(), self.attributes.take());
        let change = self.change.map(|change| change.map(|&position| HeldPosition::new(position, position_type)));
        Checked { id: self.id, stamp: self.stamp, change, label, attributes }
    }
}

impl Checked {
    /// The record that deletes this id, and frees its label.
    pub fn delete(id: Id) -> Self {
        let change = Some(Change { id, position: None, group: Id::default(), limit: None });
        Self {
            id: Some(id),
            stamp: None,
            change,
            label: Some(Box::new(LabelChange { id, label: None })),
            attributes: None,
        }
    }

    /// Roughly how much memory it takes.
    pub fn bytes(&self) -> usize {
        let position = self.change.as_ref().and_then(|change| change.position.as_ref());
        size_of::<Self>()
            + position.map_or(0, |position| position.view().bytes())
            + self.label.as_ref().map_or(0, |label| label.bytes())
            + self.attributes.as_ref().map_or(0, |attributes| attributes.row.bytes())
    }

    /// Gives a record that was read with the columns `earlier` in its label those that are kept `now`.
    pub(super) fn relabel(&mut self, earlier: &[String], now: &[String]) {
        let Some(change) = self.change.as_ref().filter(|_| earlier != now) else { return };
        let old = self.label.take().and_then(|change| change.label);
        let label = change.position.is_some().then(|| Label::anew(old, earlier, now, self.attributes.as_ref()));
        self.label = Some(Box::new(LabelChange { id: change.id, label }));
    }

    /// It takes the label and the attributes along.
    pub(super) fn lend(&mut self) -> Checked<Position<'_>> {
        let (label, attributes) = (self.label.take(), self.attributes.take());
        let change = self.change.as_ref().map(|change| change.map(HeldPosition::view));
        Checked { id: self.id, stamp: self.stamp, change, label, attributes }
    }
}

pub struct Checker {
    settings: Arc<ReaderSettings>,
    /// The queries are asked once, of a job that has standing ones.
    pub is_search: bool,
    axes: Axes,
    has_radii: bool,
}

impl Checker {
    pub(super) fn new(settings: &Arc<ReaderSettings>, schema: &Schema) -> Self {
        Self { settings: Arc::clone(settings), is_search: false, axes: schema.axes, has_radii: schema.has_radii }
    }

    /// The record is not one that `--skip` has left out.
    pub fn check(&mut self, record: &mut Record) -> Result<Checked, Fault> {
        let position_type = self.settings.position_type;
        self.check_in_place(record, |checked, _| checked.held(position_type))
    }

    /// Shows `take` a good record, whose position stays where it was read.
    #[inline]
    pub(super) fn check_in_place<R>(
        &mut self,
        record: &mut Record,
        take: impl FnOnce(&mut Checked<Position>, &Record) -> R,
    ) -> Result<R, Fault> {
        let limit = if record.op == Op::Upsert { self.check_upsert(record)? } else { None };
        let (id, stamp, label) = (record.id, record.stamp, record.label.take());
        let mut checked = Checked { id, stamp, change: None, label, attributes: None };
        if self.settings.conditions.is_some() && record.op == Op::Upsert {
            checked.attributes = Some(std::mem::take(&mut record.attributes));
        }
        let position = (record.op == Op::Upsert).then(|| match (self.settings.position_type, &record.shape) {
            (PositionType::Text, _) => Position::Text(&record.text),
            (_, Some(shape)) => Position::Shape(shape),
            _ => Position::Doubles(&record.numbers),
        });
        let id = id.unwrap_or_default();
        checked.change = (record.op != Op::Tick).then_some(Change { id, position, group: record.group, limit });
        Ok(take(&mut checked, record))
    }

    /// Gives a query's limit.
    #[inline]
    fn check_upsert(&mut self, record: &mut Record) -> Result<Option<Limit>, Fault> {
        match &record.shape {
            Some(_) => self.settings.checks.position(record)?,
            None => self.check_point(record)?,
        }
        if self.settings.side == Side::Points {
            return Ok(None);
        }
        self.has_radii |= record.radius.is_some() || record.shape.is_some();
        self.settings.checks.limit(record, self.has_radii, self.is_search).map(Some)
    }

    #[inline]
    pub(super) fn check_point(&self, record: &mut Record) -> Result<(), Fault> {
        let settings = &self.settings;
        if settings.latitude_first && matches!(self.axes, Axes::Geometry(_)) {
            record.numbers.swap(0, 1);
        }
        settings.checks.position(record)?;
        if settings.latitude_first && settings.shapes {
            record.numbers.swap(0, 1);
        }
        Ok(())
    }
}

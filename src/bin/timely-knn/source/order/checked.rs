//! A record that has passed its checks.

use serde::{Deserialize, Serialize};
use timely_knn::dynamic::Id;
use timely_knn::dynamic::expression::{Attributes, Cell, ColumnKey};

use crate::clock::{StampKind, Time};
use crate::table::{Change, ConditionChoice, HeldPosition, Label, LabelChange, Position, PositionType};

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
    pub(in crate::source) fn relabel(&mut self, earlier: &[String], now: &[String]) {
        let Some(change) = self.change.as_ref().filter(|_| earlier != now) else { return };
        let old = self.label.take().and_then(|change| change.label);
        let label = change.position.is_some().then(|| Label::anew(old, earlier, now, self.attributes.as_ref()));
        self.label = Some(Box::new(LabelChange { id: change.id, label }));
    }

    /// It takes the label and the attributes along.
    pub(in crate::source) fn lend(&mut self) -> Checked<Position<'_>> {
        let (label, attributes) = (self.label.take(), self.attributes.take());
        let change = self.change.as_ref().map(|change| change.map(HeldPosition::view));
        Checked { id: self.id, stamp: self.stamp, change, label, attributes }
    }
}

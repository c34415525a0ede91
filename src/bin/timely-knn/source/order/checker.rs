//! Checks a record while its line is known, and puts it in the form that the job takes.

use std::sync::Arc;

use anyhow::Result;
use timely_knn::Limit;
use timely_knn::dynamic::Extras;

use super::checked::Checked;
use super::entry::{Entry, Origin};
use super::settings::ReaderSettings;
use crate::fault::Fault;
use crate::table::{Axes, Change, Op, Position, PositionType, Record, Schema, Side};

pub struct Checker {
    settings: Arc<ReaderSettings>,
    /// The queries are asked once, of a job that has standing ones.
    pub is_search: bool,
    axes: Axes,
    /// Some query of the input is a range, so one without a limit may have lost its radius.
    pub has_radii: bool,
}

impl Checker {
    pub(in crate::source) fn new(settings: &Arc<ReaderSettings>, schema: &Schema) -> Self {
        Self { settings: Arc::clone(settings), is_search: false, axes: schema.axes, has_radii: schema.has_radii }
    }

    /// The record is not one that `--skip` has left out.
    pub fn check(&mut self, record: &mut Record) -> Result<Checked, Fault> {
        let position_type = self.settings.position_type;
        self.check_in_place(record, |checked, _| checked.held(position_type))
    }

    /// Shows `take` the record that a `read` has found, if that is good. One that is bad or skipped gives the entry that
    /// stands for it, and a fatal fault an error.
    #[inline]
    pub(in crate::source) fn sort_out<R>(
        &mut self,
        (read, record): (Result<(), Fault>, &mut Record),
        origin: Origin,
        text: impl FnOnce(&Record) -> String,
        take: impl FnOnce(&mut Checked<Position>, &Record) -> R,
    ) -> Result<Result<R, Box<Entry>>> {
        let taken = match read {
            Ok(()) if record.op == Op::Skip => return Ok(Err(Box::new(Entry::Skipped(origin)))),
            Ok(()) => self.check_in_place(record, take),
            Err(fault) => Err(fault),
        };
        match taken {
            Ok(taken) => Ok(Ok(taken)),
            Err(Fault::Bad(reason)) => Ok(Err(Box::new(Entry::Bad { origin, reason, text: text(record) }))),
            Err(Fault::Fatal(error)) => Err(error),
        }
    }

    /// Shows `take` a good record, whose position stays where it was read.
    #[inline]
    fn check_in_place<R>(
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
            // The engine ignores a follower's position, and only a delete has none.
            _ if record.follow.is_some() => {
                (record.numbers, record.text, record.shape) = (vec![0.0], "0".to_owned(), None)
            }
            Some(_) => self.settings.checks.position(record)?,
            None => self.check_point(record)?,
        }
        if self.settings.side == Side::Points {
            record.numbers.append(&mut record.velocity.numbers);
            return Ok(None);
        }
        self.has_radii |= record.radius.is_some() || record.shape.is_some();
        let extras = self.settings.checks.extras(record, &self.settings.timing)?;
        let limit = self.settings.checks.limit(record, self.has_radii, (!self.is_search).then_some(&extras))?;
        if extras != Extras::default() {
            record.attributes.add_extras(&extras);
        }
        Ok(Some(limit))
    }

    #[inline]
    pub(in crate::source) fn check_point(&self, record: &mut Record) -> Result<(), Fault> {
        let settings = &self.settings;
        if settings.latitude_first && matches!(self.axes, Axes::Geometry(_)) {
            record.swap_axes();
        }
        settings.checks.position(record)?;
        if settings.latitude_first && settings.shapes {
            record.swap_axes();
        }
        Ok(())
    }
}

//! Turns the rows of batches into the engine's records.

use std::sync::Arc;

use timely_knn::Track;
use timely_knn::dynamic::meaning::speeds::PER_NANOSECOND;
use timely_knn::dynamic::{Job, Metric, Place, Query, Update};

use crate::clock::{Time, Timing};
use crate::source::Run;
use crate::table::{Changes, Position};

#[derive(Clone)]
pub struct RowReader {
    /// A point among shapes is held as a geometry is written.
    is_longitude_first: bool,
    on_globe: bool,
    dimensions: usize,
    timing: Arc<Timing>,
}

impl RowReader {
    pub fn new(job: &Job, timing: &Arc<Timing>) -> Self {
        let (on_globe, dimensions, timing) = (job.metric == Metric::Haversine, job.dimensions, Arc::clone(timing));
        Self { is_longitude_first: job.has_shapes && on_globe, on_globe, dimensions, timing }
    }

    #[inline(always)]
    fn place(&self, held: Position) -> Place {
        match held {
            Position::Doubles(&[x, y]) if self.is_longitude_first => Place::doubles(&[y, x]),
            Position::Doubles(numbers) => Place::doubles(numbers),
            Position::Singles(numbers) => Place::Singles(numbers.to_vec()),
            Position::Text(text) => Place::Text(text.to_owned()),
            Position::Shape(shape) => Place::Shape(Box::new(shape.0.clone())),
        }
    }

    fn track(&self, numbers: &[f64], stamp: Time) -> Place {
        let per_unit = if self.timing.has_dates() { PER_NANOSECOND } else { 1.0 };
        let (coordinates, stated) = numbers.split_at(self.dimensions);
        let fix = Track::fix(self.place(Position::Doubles(coordinates)), stamp);
        Place::Track(Box::new(match *stated {
            [] => fix,
            [speed, course] if self.on_globe => fix.with_course(speed * per_unit, course),
            _ => fix.with_velocity(
                &[0, 1, 2].map(|axis| stated.get(axis).map_or(0.0, |part| part * per_unit))[..stated.len()],
            ),
        }))
    }

    #[inline(always)]
    pub fn point(&self, changes: &Changes, row: usize) -> Update {
        let change = changes.get(row);
        let place = match change.position {
            Some(Position::Doubles(numbers)) if let Some(&stamp) = changes.stamps.get(row) => {
                self.track(numbers, stamp)
            }
            Some(held) => self.place(held),
            None => return Update::delete(change.id),
        };
        Update::upsert_in(change.id, place.with(changes.attributes(row)), change.group)
    }

    #[inline]
    pub fn query(&self, run: &Run, row: usize) -> Query {
        let change = run.changes.get(row);
        let Some((held, limit)) = change.position.zip(change.limit) else { return Query::delete(change.id) };
        Query::upsert_in(change.id, self.place(held).with(run.changes.attributes(row)), limit, change.group)
    }
}

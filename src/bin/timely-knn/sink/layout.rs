//! The cells of a row about a pair or a summary, after its time.

use std::sync::Arc;

use anyhow::Result;
use timely_knn::dynamic::{Id, Spelling};
use timely_knn::{Cause, CrossingSide, Neighbor, Summary};

use super::labels::Labels;
use super::rows::RowWriter;
use super::settings::OutputSettings;
use crate::clock::{Time, Timing};

/// What a row says of its query and point.
#[derive(Clone, Copy)]
pub enum Remark {
    Rank(i64),
    Diff(i64),
    /// The event's name, its cause and its side.
    Event(&'static str, Option<Cause>, Option<CrossingSide>),
}

pub struct PairRow {
    pub pair: Neighbor<Id, Id>,
    pub remark: Remark,
    pub closest_at: Option<Time>,
}

pub struct Layout {
    pub points: Labels,
    pub queries: Labels,
    self_join: bool,
    /// How many attributes of the point a row has, and how many of the query.
    kept: (usize, usize),
    /// How many means a score has, and how many votes.
    summed: (usize, usize),
    /// Present if a pair has the moment of its closest approach.
    timing: Option<Arc<Timing>>,
    has_sides: bool,
}

impl Layout {
    pub fn new(settings: &OutputSettings, timing: &Arc<Timing>, points: Labels, queries: Labels) -> Self {
        Self {
            points,
            queries,
            self_join: settings.self_join,
            kept: (settings.point_attributes.len(), settings.query_attributes.len()),
            summed: (settings.means.len(), settings.votes.len()),
            timing: settings.has_moments.then(|| Arc::clone(timing)),
            has_sides: settings.has_sides,
        }
    }

    /// The labels that the rows' queries have.
    pub fn asking(&self) -> &Labels {
        if self.self_join { &self.points } else { &self.queries }
    }

    pub fn write_summary(&self, out: &mut dyn RowWriter, summary: &Summary<Id>) -> Result<()> {
        let Summary { query, found, distance, values, .. } = summary;
        write_id(out, *query, self.asking());
        match *found {
            Some(found) => out.integer(found as i64),
            None => out.empty(),
        }
        for number in [*distance].into_iter().chain((0..self.summed.0).map(|place| values.number(place))) {
            match number {
                Some(number) => out.float(number),
                None => out.empty(),
            }
        }
        (0..self.summed.1).for_each(|place| write_text(out, values.text(place)));
        // Under `--self`, the point's attributes are the asking point's.
        if self.kept != (0, 0) {
            self.asking().of(*query).kept.iter().for_each(|text| out.text(text.as_bytes()));
        }
        out.end_row()
    }

    pub fn write_pair(&self, out: &mut (impl RowWriter + ?Sized), row: PairRow) -> Result<()> {
        let PairRow { pair: Neighbor { query, point, distance, .. }, remark, closest_at } = row;
        write_id(out, query, self.asking());
        if let Remark::Rank(rank) = remark {
            out.integer(rank);
        }
        write_id(out, point, &self.points);
        out.float(distance);
        match remark {
            Remark::Rank(_) => {}
            Remark::Diff(diff) => out.integer(diff),
            Remark::Event(event, cause, _) => {
                out.text(event.as_bytes());
                out.text(cause.map_or("", Cause::name).as_bytes());
            }
        }
        match (&self.timing, closest_at) {
            (Some(timing), Some(moment)) => out.moment(timing.rounded(moment))?,
            (Some(_), None) => out.empty(),
            (None, _) => {}
        }
        if let (Remark::Event(.., side), true) = (remark, self.has_sides) {
            write_text(out, side.map(CrossingSide::name));
        }
        let skipped = if self.self_join { self.kept.0 } else { 0 };
        for (labels, id, range) in
            [(&self.points, point, 0..self.kept.0), (self.asking(), query, skipped..skipped + self.kept.1)]
        {
            if !range.is_empty() {
                labels.of(id).kept[range].iter().for_each(|text| out.text(text.as_bytes()));
            }
        }
        out.end_row()
    }
}

fn write_text(out: &mut (impl RowWriter + ?Sized), text: Option<&str>) {
    match text {
        Some(text) => out.text(text.as_bytes()),
        None => out.empty(),
    }
}

#[inline]
fn write_id(out: &mut (impl RowWriter + ?Sized), id: Id, labels: &Labels) {
    match id.spelling(&mut [0; 16]) {
        Spelling::Integer(value) => out.digits(value),
        Spelling::Text(text) => out.text(text),
        Spelling::Hashed => out.text(labels.of(id).id_text.as_bytes()),
    }
}

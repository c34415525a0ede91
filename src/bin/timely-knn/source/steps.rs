//! Records that were read and checked away from the sorter: a piece of a file, or some messages of a partition.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::order::checked::Checked;
use super::order::checker::Checker;
use super::order::entry::{Entry, Origin};
use super::order::parcel::{Holder, Parcel};
use super::order::settings::ReaderSettings;
use crate::clock::{StampKind, Time};
use crate::fault::Fault;
use crate::table::{Changes, LabelChange, Op, Position, Record};

/// Rows stay in another process only if there are so many for each step, since process 0 gives an order for each step.
const ROWS_PER_STEP: usize = 16;

type Stamp = Option<(StampKind, Time)>;

#[derive(Default, Serialize, Deserialize)]
pub struct Steps {
    /// The steps that the sorter has not had yet.
    pub list: VecDeque<Step>,
    has_ids: bool,
    /// Each with its row.
    labels: VecDeque<(usize, LabelChange)>,
    /// The good upserts and deletes, unless they stay with a `holder`.
    rows: Option<Changes>,
    #[serde(skip)]
    holder: Option<Arc<dyn Holder>>,
}

/// Records that follow each other, and that the sorter can judge as one.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub stamp: Stamp,
    /// The line or offset of the last record.
    pub line: u64,
    pub kind: StepKind,
}

#[derive(Serialize, Deserialize)]
pub enum StepKind {
    Rows(Range<usize>),
    /// Such as one heartbeat, or one record that is bad or skipped.
    Other(Box<Entry>),
}

impl Steps {
    /// Checks and adds what a `read` has found, and returns whether that became a row. Only a fatal fault is an error.
    #[inline]
    pub(super) fn add(
        &mut self,
        (read, record): (Result<(), Fault>, &mut Record),
        origin: Origin,
        checker: &mut Checker,
        settings: &ReaderSettings,
        text: impl Fn(&Record) -> String,
    ) -> Result<bool> {
        let (stamp, line) = (record.stamp.filter(|_| read.is_ok() && record.op != Op::Skip), origin.line);
        let rows = self.rows.get_or_insert_with(|| Changes::new(settings.position_type));
        let row = rows.len();
        let added = checker.sort_out((read, record), origin, &text, |checked, record| {
            let Some(change) = checked.change else {
                let (text, record) = (text(record), checked.held(settings.position_type));
                return Err(Box::new(Entry::Record { origin, record, text }));
            };
            self.has_ids = checked.id.is_some();
            if let Some(label) = checked.label.take() {
                self.labels.push_back((row, *label));
            }
            rows.push(change);
            checked.attributes.take().into_iter().for_each(|attributes| rows.attach(attributes));
            rows.stamps.extend(stamp.filter(|_| settings.keeps_stamps).map(|(_, stamp)| stamp));
            Ok(())
        })?;
        let (added, last) = (added.flatten(), self.list.back_mut().filter(|last| last.stamp == stamp));
        let is_row = added.is_ok();
        match (added, last) {
            (Ok(()), Some(Step { line: last, kind: StepKind::Rows(rows), .. })) => (rows.end, *last) = (row + 1, line),
            (Ok(()), _) => self.list.push_back(Step { stamp, line, kind: StepKind::Rows(row..row + 1) }),
            (Err(entry), _) => self.list.push_back(Step { stamp, line, kind: StepKind::Other(entry) }),
        }
        Ok(is_row)
    }

    /// In the process that has read them: takes the rows out, if keeping them there saves process 0 work.
    pub fn hold_back(&mut self) -> Option<Changes> {
        self.rows.take_if(|rows| rows.len() >= ROWS_PER_STEP * self.list.len())
    }

    /// In process 0, for steps whose rows were held back.
    pub fn set_holder(&mut self, holder: Arc<dyn Holder>) {
        self.holder = Some(holder);
    }

    /// `None` if the rows are in this process. Rows are taken in their order, here or by [`record`](Self::record).
    pub(super) fn parcel(&mut self, rows: Range<usize>) -> Option<Parcel> {
        let holder = self.holder.clone()?;
        let labels = std::iter::from_fn(|| Some(self.labels.pop_front_if(|(row, _)| *row < rows.end)?.1)).collect();
        Some(Parcel { holder, rows, labels })
    }

    #[inline]
    pub(super) fn record(&mut self, row: usize, stamp: Stamp, settings: &ReaderSettings) -> Checked<Position<'_>> {
        let rows = self.rows.as_ref().expect("rows that have no holder are here");
        let change = rows.get(row);
        let label = self.labels.pop_front_if(|label| label.0 == row).map(|(_, label)| Box::new(label));
        let attributes = (settings.conditions.is_some() && change.position.is_some()).then(|| rows.attributes(row));
        Checked { id: self.has_ids.then_some(change.id), stamp, change: Some(change), label, attributes }
    }
}

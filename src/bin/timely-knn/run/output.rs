//! Writes the engine's results tick by tick, each with the labels that were read for that tick.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use timely_knn::{Cause, Neighbor, Rejected};

use super::settings::RunSettings;
use crate::clock::Time;
use crate::id::IdKey;
use crate::sink::{OutputFile, Printer, Remark, SavedOutput, TickLabels};
use crate::store::Checkpoint;
use crate::table::CellType;

pub struct Output {
    pub printer: Printer,
    pub rejects: Option<OutputFile>,
    /// Those that had records or results.
    pub ticks: u64,
    last_tick: Option<Time>,
    /// The ticks that have had records, and are not written yet.
    fed: VecDeque<(Time, TickLabels)>,
}

impl Output {
    /// Opens the files, and cuts them back to where the checkpoint left them.
    pub fn open(settings: &RunSettings, types: &[CellType], resumed: Option<Checkpoint>) -> Result<Self> {
        let kept_rejects = resumed.as_ref().map(|checkpoint| checkpoint.rejects);
        let rejects = settings.rejects.as_deref().map(|path| OutputFile::open(path, kept_rejects)).transpose()?;
        let saved = resumed.map(|Checkpoint { output, point_labels, query_labels, .. }| SavedOutput {
            mark: output,
            point_labels,
            query_labels,
        });
        let printer = Printer::open(&settings.output, types, &settings.timing, saved)?;
        Ok(Self { printer, rejects, ticks: 0, last_tick: None, fed: VecDeque::new() })
    }

    /// Ticks never go back.
    pub fn labels_at(&mut self, tick: Time) -> &mut TickLabels {
        if self.fed.back().is_none_or(|(latest, _)| *latest < tick) {
            self.fed.push_back((tick, TickLabels::default()));
        }
        &mut self.fed.back_mut().expect("it has this tick").1
    }

    /// Writes the ticks before `end`. Only a run that is failing has results beyond it, from part of a tick.
    pub fn write<K: IdKey>(&mut self, results: timely_knn::Output<K, K>, end: Time) -> Result<()> {
        if let Some(Rejected::Point(_, reason) | Rejected::Query(_, reason)) = results.rejected.first() {
            bail!("internal error: a record that was checked has been refused: {reason}");
        }
        let (mut changes, mut events, mut counts) = (&results.changes[..], &results.events[..], &results.counts[..]);
        let (mut alerts, mut answers, mut points) = (&results.alerts[..], &results.answers[..], &results.points[..]);
        loop {
            let firsts = [
                self.fed.front().map(|fed| fed.0),
                changes.first().map(|row| row.1),
                events.first().map(|row| row.1),
                alerts.first().map(|row| row.1),
                counts.first().map(|row| row.0),
                answers.first().map(|row| row.1),
                points.first().map(|row| row.2),
            ];
            let Some(tick) = firsts.into_iter().flatten().min().filter(|&tick| tick < end) else { break };
            self.ticks += u64::from(self.last_tick.replace(tick) != Some(tick));
            let (printer, labels) = (&mut self.printer, self.fed.pop_front_if(|fed| fed.0 == tick));
            printer.begin_tick(tick, labels.map(|fed| fed.1).unwrap_or_default());
            for (key, cause, _) in take_while(&mut points, |row| row.2 == tick) {
                printer.set_live(key.id(), matches!(cause, Cause::New | Cause::Moved));
            }
            for &(_, added, removed) in take_while(&mut counts, |row| row.0 == tick) {
                printer.write_counts(added, removed)?;
            }
            let mut write = |pair: &Neighbor<K, K>, remark| {
                printer.write_pair(pair.query.id(), pair.point.id(), pair.distance, remark)
            };
            for (pair, _, diff) in take_while(&mut changes, |row| row.1 == tick) {
                write(pair, Remark::Diff(*diff as i64))?;
            }
            for (event, _) in take_while(&mut events, |row| row.1 == tick) {
                write(&event.neighbor, Remark::Event(if event.entered { "enter" } else { "exit" }, Some(event.cause)))?;
            }
            for (alert, _) in take_while(&mut alerts, |row| row.1 == tick) {
                write(&alert.neighbor, Remark::Event(alert.kind.name(), alert.cause))?;
            }
            for (answer, _) in take_while(&mut answers, |row| row.1 == tick) {
                let neighbors = answer.neighbors.iter().map(|&(point, distance)| (point.id(), distance));
                printer.write_answer(answer.query.id(), neighbors)?;
            }
            printer.end_tick();
        }
        self.printer.flush()
    }

    /// Puts the files on the disk, and fills in what a checkpoint says of them.
    pub fn save(&mut self, checkpoint: Checkpoint) -> Result<Checkpoint> {
        let SavedOutput { mark, point_labels, query_labels } = self.printer.save()?;
        self.rejects.as_ref().map_or(Ok(()), OutputFile::sync)?;
        let rejects = self.rejects.as_ref().map(|file| file.mark).unwrap_or_default();
        Ok(Checkpoint { output: mark, rejects, point_labels, query_labels, ..checkpoint })
    }
}

fn take_while<'a, R>(rows: &mut &'a [R], is_due: impl Fn(&R) -> bool) -> &'a [R] {
    let due;
    (due, *rows) = rows.split_at(rows.iter().take_while(|row| is_due(row)).count());
    due
}

//! Writes the engine's results tick by tick, each with the labels that were read for that tick.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, bail};
use timely_knn::dynamic::{self, Found, Id};
use timely_knn::{Cause, Neighbor, Rejected};

use super::settings::RunSettings;
use super::spec::JobSpec;
use crate::clock::Time;
use crate::sink::{Opening, OutputFile, Printer, Remark, SavedLabels, TickLabels};
use crate::source::SharedSorter;
use crate::store::{self, Checkpoint, Written, WrittenNote};
use crate::table::CellType;

pub struct Output {
    pub printer: Printer,
    pub rejects: Option<OutputFile>,
    /// The inputs, whose journals reach the disk before the rows that they cause.
    pub journals: Vec<Arc<SharedSorter>>,
    /// What became of points in the ticks that were written, if a service wants to know.
    pub point_changes: Option<Vec<(Id, Cause, Time)>>,
    /// The ticks before this get no rows, since an earlier run has written those.
    pub silent_before: Time,
    /// From this tick up to that one, rows are made for the listener alone, whose log may have lost them.
    pub relisten_from: Time,
    /// Where a server says how far it has written.
    pub note: Option<WrittenNote>,
    form: u32,
    /// Those that had records or results.
    pub ticks: u64,
    last_tick: Option<Time>,
    marks: Marks,
    /// The ticks that have had records, and are not written yet.
    fed: VecDeque<(Time, TickLabels)>,
}

/// Which ticks end with a mark.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Marks {
    None,
    /// The one that has all the answers.
    Last,
    /// Those that have records or expiries.
    Eventful,
    /// Every multiple of the slide, from the first that has records.
    Every {
        slide: Time,
        next: Option<Time>,
    },
}

impl Output {
    /// Opens the files where the checkpoint left them.
    pub fn open(
        settings: &RunSettings,
        spec: JobSpec,
        types: &[CellType],
        resumed: Option<Checkpoint>,
        opening: &Opening,
    ) -> Result<Self> {
        let rejects = settings.rejects.as_deref().map(|path| match &resumed {
            Some(_) if settings.is_sole_copy => OutputFile::append(path),
            _ => OutputFile::open(
                path,
                resumed.as_ref().map(|saved| saved.rejects),
                opening.is_durable && !settings.is_sole_copy,
            ),
        });
        let next = resumed.as_ref().and_then(|checkpoint| checkpoint.reading.next_mark);
        let marks = match settings.output.marks_ticks {
            false => Marks::None,
            true if spec.asks_at_the_end(settings) => Marks::Last,
            true if settings.timing.has_slide => Marks::Every { slide: settings.timing.slide, next },
            true => Marks::Eventful,
        };
        let saved =
            resumed.map(|Checkpoint { point_labels, query_labels, .. }| SavedLabels { point_labels, query_labels });
        Ok(Self {
            rejects: rejects.transpose()?,
            printer: Printer::open(&settings.output, types, &settings.timing, opening, saved.unwrap_or_default())?,
            silent_before: Time::MIN,
            relisten_from: Time::MAX,
            note: None,
            form: store::form(&settings.flags),
            journals: Vec::new(),
            point_changes: None,
            ticks: 0,
            last_tick: None,
            marks,
            fed: VecDeque::new(),
        })
    }

    /// Ticks never go back.
    pub fn labels_at(&mut self, tick: Time) -> &mut TickLabels {
        if self.fed.back().is_none_or(|(latest, _)| *latest < tick) {
            self.fed.push_back((tick, TickLabels::default()));
        }
        &mut self.fed.back_mut().expect("it has this tick").1
    }

    /// Writes the ticks before `end`. Only a run that is failing has results beyond it, from part of a tick.
    pub fn write(&mut self, results: dynamic::Output, end: Time) -> Result<()> {
        if let Some(Rejected::Point(_, reason) | Rejected::Query(_, reason)) = results.rejected.first() {
            bail!("internal error: a record that was checked has been refused: {reason}");
        }
        let (mut changes, mut events, mut counts) = (&results.changes[..], &results.events[..], &results.counts[..]);
        let (mut alerts, mut answers, mut points) = (&results.alerts[..], &results.answers[..], &results.points[..]);
        let (mut summaries, mut moments, mut answered) =
            (&results.summaries[..], results.closest_at.iter().copied(), 0);
        let mut is_synced = false;
        loop {
            let firsts = [
                self.fed.front().map(|fed| fed.0),
                changes.first().map(|row| row.1),
                events.first().map(|row| row.1),
                alerts.first().map(|row| row.1),
                counts.first().map(|row| row.0),
                answers.first().map(|row| row.1),
                summaries.first().map(|row| row.1),
                points.first().map(|row| row.2),
                self.next_mark(),
            ];
            let Some(tick) = firsts.into_iter().flatten().min().filter(|&tick| tick < end) else { break };
            if !std::mem::replace(&mut is_synced, true) {
                self.sync_journals()?;
            }
            self.ticks += u64::from(self.last_tick.replace(tick) != Some(tick));
            let labels = self.fed.pop_front_if(|fed| fed.0 == tick);
            self.printer.begin_tick(tick, labels.map(|fed| fed.1).unwrap_or_default());
            for (key, cause, _) in take_while(&mut points, |row| row.2 == tick) {
                self.note_point(*key, *cause);
            }
            let (printer, is_silent) = (&mut self.printer, tick < self.silent_before.min(self.relisten_from));
            printer.mute_output(tick < self.silent_before);
            if is_silent {
                take_while(&mut counts, |row| row.0 == tick);
                take_while(&mut summaries, |row| row.1 == tick);
                let pairs = take_while(&mut changes, |row| row.1 == tick).len()
                    + take_while(&mut events, |row| row.1 == tick).len()
                    + take_while(&mut alerts, |row| row.1 == tick).len();
                moments.by_ref().take(pairs).for_each(drop);
            }
            for (summary, _) in take_while(&mut summaries, |row| row.1 == tick) {
                printer.write_summary(summary)?;
            }
            for &(_, added, removed) in take_while(&mut counts, |row| row.0 == tick) {
                printer.write_counts(added, removed)?;
            }
            let mut write =
                |pair: &Neighbor<Id, Id>, remark| printer.write_pair(pair, remark, moments.next().flatten());
            for (pair, _, diff) in take_while(&mut changes, |row| row.1 == tick) {
                write(pair, Remark::Diff(*diff as i64))?;
            }
            for (event, _) in take_while(&mut events, |row| row.1 == tick) {
                write(
                    &event.neighbor,
                    Remark::Event(if event.entered { "enter" } else { "exit" }, Some(event.cause), None),
                )?;
            }
            for (alert, _) in take_while(&mut alerts, |row| row.1 == tick) {
                write(&alert.neighbor, Remark::Event(alert.kind.name(), alert.cause, alert.side))?;
            }
            for (answer, _) in take_while(&mut answers, |row| row.1 == tick) {
                printer.write_answer((answer, results.details_of(answered)))?;
                answered += 1;
            }
            if let Marks::Every { slide, next } = &mut self.marks {
                *next = Some(tick + *slide - tick.rem_euclid(*slide));
            }
            if !is_silent && !matches!(self.marks, Marks::None | Marks::Last) {
                printer.write_mark()?;
            }
            printer.mute_output(false);
            printer.end_tick();
        }
        match self.last_tick.filter(|&tick| is_synced && tick >= self.silent_before) {
            Some(tick) => self.note_written(tick + 1),
            None => self.printer.flush(),
        }
    }

    /// Adds an answer to the last tick, which the printer has begun again.
    pub fn write_answer(&mut self, tick: Time, found: Found) -> Result<()> {
        self.ticks += u64::from(self.last_tick.replace(tick) != Some(tick));
        self.printer.write_answer(found)
    }

    /// Lets out the rows so far, which are all that come before this tick.
    pub fn note_written(&mut self, before: Time) -> Result<()> {
        self.printer.flush()?;
        let written = Written { before, output: self.printer.mark(), form: self.form };
        self.note.as_mut().map_or(Ok(()), |note| note.set(written))
    }

    /// For what became of a point in the tick that is being written.
    pub fn note_point(&mut self, point: Id, cause: Cause) {
        self.printer.set_live(point, matches!(cause, Cause::New | Cause::Moved));
        self.point_changes
            .iter_mut()
            .for_each(|changes| changes.push((point, cause, self.last_tick.unwrap_or(Time::MIN))));
    }

    fn next_mark(&self) -> Option<Time> {
        if let Marks::Every { next, .. } = self.marks { next } else { None }
    }

    /// For a run that has written all its answers at this tick.
    pub fn mark_last_tick(&mut self, tick: Time) -> Result<()> {
        if self.marks == Marks::Last {
            self.printer.begin_tick(tick, TickLabels::default());
            self.printer.write_mark()?;
        }
        self.printer.flush()
    }

    fn sync_journals(&self) -> Result<()> {
        self.journals.iter().try_for_each(|input| input.sync_with_floor())
    }

    /// At the end of a run: drops what an earlier one wrote and this one did not come to.
    pub fn drop_stale(&mut self) -> Result<()> {
        self.rejects.as_mut().map_or(Ok(()), OutputFile::drop_stale).and(self.printer.drop_stale())
    }

    /// Puts the files on the disk, and fills in what a checkpoint says of them.
    pub fn save(&mut self, mut checkpoint: Checkpoint) -> Result<Checkpoint> {
        self.sync_journals()?;
        checkpoint.reading.next_mark = self.next_mark();
        let SavedLabels { point_labels, query_labels } = self.printer.save()?;
        self.rejects.as_ref().map_or(Ok(()), OutputFile::sync)?;
        let rejects = self.rejects.as_ref().map(|file| file.mark).unwrap_or_default();
        Ok(Checkpoint { output: self.printer.mark(), rejects, point_labels, query_labels, ..checkpoint })
    }
}

fn take_while<'a, R>(rows: &mut &'a [R], is_due: impl Fn(&R) -> bool) -> &'a [R] {
    let due;
    (due, *rows) = rows.split_at(rows.iter().take_while(|row| is_due(row)).count());
    due
}

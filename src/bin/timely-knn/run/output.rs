//! Writes the engine's results tick by tick, each with the labels that were read for that tick.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, bail};
use timely_knn::dynamic::{self, Found, Id};
use timely_knn::{Cause, Rejected};

use super::crew::{Crew, Order, PartStart, SyncJournals};
use super::settings::RunSettings;
use super::spec::JobSpec;
use crate::clock::Time;
use crate::mark::Mark;
use crate::sink::{Addresses, Claim, Opening, OutputFile, PairRow, Printer, Remark, SavedLabels, TickLabels};
use crate::store::{self, Checkpoint, Written, WrittenNote};
use crate::table::{CellType, LabelChange, Side};

pub struct Output {
    pub printer: Printer,
    pub rejects: Option<OutputFile>,
    /// The inputs' journals reach the disk before the rows that they cause.
    pub sync_journals: SyncJournals,
    addresses: Addresses,
    /// The side whose ids the rows' queries have.
    asking: Side,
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
    /// The other processes that write rows.
    pub writers: Crew,
    /// As the checkpoint has them, and never empty if the output is a folder.
    parts: Vec<Mark>,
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
        crew: &Crew,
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
        let mut parts = resumed.as_ref().map(|checkpoint| checkpoint.reading.parts.clone()).unwrap_or_default();
        let saved =
            resumed.map(|Checkpoint { point_labels, query_labels, .. }| SavedLabels { point_labels, query_labels });
        let (labels, writers) = (saved.unwrap_or_default(), crew.only_if(spec.spreads_rows));
        // A server's output may be rotated, and is all in the first part.
        if let Some(folder) = &settings.output.folder {
            folder.create()?;
            if !settings.is_sole_copy {
                folder.cut_back(&parts, settings.cluster.peer_timeout)?;
                parts.resize(parts.len().max(1), Mark::default());
            }
        }
        let rejects = rejects.transpose()?;
        // This fences the last of an earlier run's producers, and only then may the others ask how far those got.
        let own = Self::of_rows(settings, types, opening, labels)?;
        writers.tell(|process| {
            Order::Open(Box::new(PartStart {
                kept: parts.get(process).copied(),
                claim: opening.claim.clone().map(|claim| Claim { process: process as u32, ..claim }),
                labels: own.printer.saved_labels(),
                types: types.to_vec(),
            }))
        });
        Ok(Self { rejects, marks, writers, parts, ..own })
    }

    /// In a process other than the first.
    pub fn of_part(settings: &RunSettings, PartStart { kept, claim, labels, types }: PartStart) -> Result<Self> {
        let opening = Opening { kept, claim, is_durable: settings.checkpoint.is_some(), ..Opening::default() };
        Self::of_rows(settings, &types, &opening, labels)
    }

    fn of_rows(settings: &RunSettings, types: &[CellType], opening: &Opening, labels: SavedLabels) -> Result<Self> {
        Ok(Self {
            rejects: None,
            printer: Printer::open(&settings.output, types, &settings.timing, opening, labels)?,
            writers: Crew::default(),
            parts: Vec::new(),
            silent_before: Time::MIN,
            relisten_from: Time::MAX,
            note: None,
            form: store::form(&settings.flags),
            sync_journals: Arc::new(|| Ok(())),
            addresses: settings.output.addresses.clone(),
            asking: if settings.output.self_join { Side::Points } else { Side::Queries },
            point_changes: None,
            ticks: 0,
            last_tick: None,
            marks: Marks::None,
            fed: VecDeque::new(),
        })
    }

    /// Whether other processes write parts of a folder. They then see the checkpoint's directory too.
    pub fn has_shared_folder(&self) -> bool {
        !self.writers.is_empty() && !self.parts.is_empty()
    }

    /// Takes the labels of some records, for a tick that then counts as fed. Ticks never go back.
    pub fn add_labels(&mut self, tick: Time, side: Side, labels: &mut Vec<LabelChange>) {
        if !labels.is_empty() {
            self.writers.tell(|_| Order::Labels(tick, side, labels.clone()));
        }
        if side == self.asking {
            self.addresses.note(labels.iter().filter_map(|change| Some((change.id, change.label.as_ref()?))));
        }
        if self.fed.back().is_none_or(|(latest, _)| *latest < tick) {
            self.fed.push_back((tick, TickLabels::default()));
        }
        let TickLabels { points, queries } = &mut self.fed.back_mut().expect("it has this tick").1;
        if side == Side::Points { points } else { queries }.append(labels);
    }

    pub fn check(results: &dynamic::Output) -> Result<()> {
        if let Some(Rejected::Point(_, reason) | Rejected::Query(_, reason)) = results.rejected.first() {
            bail!("internal error: a record that was checked has been refused: {reason}");
        }
        Ok(())
    }

    /// Writes the ticks before `end`. Only a run that is failing has results beyond it, from part of a tick.
    pub fn write(&mut self, results: dynamic::Output, end: Time) -> Result<()> {
        Self::check(&results)?;
        // The pairs of many ticks are written at once where nothing comes between them, to give the threads enough.
        let (pair_at, mut pairs) = (|place| pair_at(&results, place), 0..0);
        let (mut changes, mut events, mut counts) = (&results.changes[..], &results.events[..], &results.counts[..]);
        let (mut alerts, mut answers, mut points) = (&results.alerts[..], &results.answers[..], &results.points[..]);
        let (mut summaries, mut answered) = (&results.summaries[..], 0);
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
                (self.sync_journals)()?;
            }
            self.ticks += u64::from(self.last_tick.replace(tick) != Some(tick));
            let labels = self.fed.pop_front_if(|fed| fed.0 == tick);
            self.printer.begin_tick(tick, labels.map(|fed| fed.1).unwrap_or_default());
            for (key, cause, _) in take_while(&mut points, |row| row.2 == tick) {
                self.note_point(*key, *cause);
            }
            let (printer, is_silent) = (&mut self.printer, tick < self.silent_before.min(self.relisten_from));
            printer.mute_output(tick < self.silent_before);
            pairs.end += take_while(&mut changes, |row| row.1 == tick).len()
                + take_while(&mut events, |row| row.1 == tick).len()
                + take_while(&mut alerts, |row| row.1 == tick).len();
            if is_silent {
                take_while(&mut counts, |row| row.0 == tick);
                take_while(&mut summaries, |row| row.1 == tick);
                pairs.start = pairs.end;
            }
            if printer.has_labels() || self.marks != Marks::None || tick < self.silent_before {
                printer.write_pairs(pairs.clone(), &pair_at)?;
                pairs.start = pairs.end;
            }
            for (summary, _) in take_while(&mut summaries, |row| row.1 == tick) {
                printer.write_summary(summary)?;
            }
            for &(_, added, removed) in take_while(&mut counts, |row| row.0 == tick) {
                printer.write_counts(added, removed)?;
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
        self.printer.write_pairs(pairs, &pair_at)?;
        let coming = self.fed.iter().flat_map(|(_, labels)| labels.points.iter().chain(&labels.queries));
        self.addresses.prune(self.printer.labels().1, coming);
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

    /// At the end of a run: drops what an earlier one wrote and this one did not come to.
    pub fn drop_stale(&mut self) -> Result<()> {
        self.rejects.as_mut().map_or(Ok(()), OutputFile::drop_stale).and(self.printer.drop_stale())
    }

    /// Puts the files on the disk, and fills in what a checkpoint says of them.
    pub fn save(&mut self, mut checkpoint: Checkpoint) -> Result<Checkpoint> {
        (self.sync_journals)()?;
        checkpoint.reading.next_mark = self.next_mark();
        let others = self.writers.ask(|_| Order::Save)?;
        self.printer.sync()?;
        if !self.parts.is_empty() {
            let marks = [self.printer.mark()].into_iter().chain(others.iter().map(|part| part.mark));
            self.parts.splice(..self.parts.len().min(1 + others.len()), marks);
        }
        checkpoint.reading.parts = self.parts.clone();
        let furthest =
            |(stripe, own): (usize, &Mark)| others.iter().fold(*own, |mark, it| mark.or_later(it.stripes[stripe]));
        checkpoint.reading.stripes = self.printer.stripes().iter().enumerate().map(furthest).collect();
        let SavedLabels { point_labels, query_labels } = self.printer.saved_labels();
        self.rejects.as_ref().map_or(Ok(()), OutputFile::sync)?;
        let rejects = self.rejects.as_ref().map(|file| file.mark).unwrap_or_default();
        Ok(Checkpoint { output: self.printer.mark(), rejects, point_labels, query_labels, ..checkpoint })
    }
}

/// A job reports changes, events or alerts, and never two of them.
#[inline]
fn pair_at(results: &dynamic::Output, place: usize) -> (Time, PairRow) {
    let (tick, pair, remark) = if let Some(&(ref pair, tick, diff)) = results.changes.get(place) {
        (tick, pair, Remark::Diff(diff as i64))
    } else if let Some((event, tick)) = results.events.get(place) {
        (*tick, &event.neighbor, Remark::Event(if event.entered { "enter" } else { "exit" }, Some(event.cause), None))
    } else {
        let (alert, tick) = &results.alerts[place];
        (*tick, &alert.neighbor, Remark::Event(alert.kind.name(), alert.cause, alert.side))
    };
    (tick, PairRow { pair: pair.clone(), remark, closest_at: results.closest_at.get(place).copied().flatten() })
}

fn take_while<'a, R>(rows: &mut &'a [R], is_due: impl Fn(&R) -> bool) -> &'a [R] {
    let due;
    (due, *rows) = rows.split_at(rows.iter().take_while(|row| is_due(row)).count());
    due
}

//! Starts the driver, from a checkpoint and under an earlier run's terms if there are such.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use super::Driver;
use crate::clock::Time;
use crate::run::closing::LastQueries;
use crate::run::crew::Crew;
use crate::run::feeds::Feeds;
use crate::run::handover::{Handover, relabel};
use crate::run::launch::{Launch, Origin};
use crate::run::output::Output;
use crate::run::saver::Saver;
use crate::run::summary::Summary;
use crate::run::{Inputs, JobSpec, RunSettings, Service, opening};
use crate::sink::Opening;
use crate::store;
use crate::table::Side;

impl<'a> Driver<'a> {
    /// `earlier` is an engine with the terms of a server's last run, if those differ.
    pub fn start(
        launch: Launch,
        earlier: Option<Launch>,
        mut inputs: Inputs,
        (settings, spec): (&'a RunSettings, JobSpec),
        crew: &Crew,
        service: Option<Box<dyn Service + 'a>>,
    ) -> Result<Self> {
        let (blank, is_journalled) = (inputs.blank_checkpoint(settings, spec)?, inputs.is_journalled(settings));
        let (checkpoint, contents) = inputs.resumed.take().unzip();
        let (note, redo, kept) = (inputs.note.take(), inputs.redo, inputs.kept.clone());
        let written = note.as_ref().and_then(|note| note.earlier);
        let (opening, silent_before) = match service {
            Some(_) => opening::of_server(settings, checkpoint.as_ref(), written)?,
            None => (opening::of_run(settings, checkpoint.as_ref()), Time::MIN),
        };
        let heard = service.as_ref().and_then(|service| service.heard_until());
        let (due, silent_before) = match &checkpoint {
            Some(saved) if earlier.is_some() => {
                opening::handover(settings, saved, written, (silent_before, heard.filter(|&tick| tick > Time::MIN)))
            }
            _ => (silent_before, silent_before),
        };
        let opening = Opening {
            vouched: redo.map_or(0, |redo| redo.output_bytes),
            #[cfg(feature = "kafka")]
            claim: opening::claim((settings, spec), &blank.reading.job, checkpoint.as_ref(), opening.kept)?,
            ..opening
        };
        let is_new = checkpoint.as_ref().is_none_or(|checkpoint| checkpoint.tick == Time::MIN) && written.is_none();
        let saved = checkpoint.as_ref().map(|checkpoint| checkpoint.reading.inputs.clone()).unwrap_or_default();
        let seen = if is_journalled { saved.iter().map(|input| input.seen).sum() } else { 0 };
        let mut output = Output::open(settings, spec, crew, &inputs.kept_types, checkpoint, &opening)?;
        (output.note, output.silent_before) = (note, silent_before);
        let has_same_rows =
            earlier.is_none() && written.is_some_and(|written| written.form == store::form(&settings.flags));
        let heard = heard.filter(|_| has_same_rows);
        output.relisten_from = heard.map_or(Time::MAX, |tick| tick.max(spec.resumed_at.unwrap_or(Time::MIN)) + 1);
        if written.is_some() {
            output.note_written(silent_before)?;
        }
        let saver = inputs.store.clone().map(|store| Saver::new(store, settings.checkpoint_every, blank, seen));
        output.point_changes = service.is_some().then(Vec::new);
        if let Some(saver) = saver.as_ref().filter(|_| is_new && (is_journalled || settings.output.is_topic())) {
            saver.begin(&mut output)?;
        }
        let (length, census, summary) =
            (inputs.length, inputs.census.clone(), Summary::new(spec.resumed_at.or(redo.map(|redo| redo.tick))));
        let feeds = inputs.start(settings, spec, crew)?;
        let sorters: Vec<_> = feeds.iter().map(|feed| Arc::clone(&feed.sorter)).collect();
        output.sync_journals = Arc::new(move || sorters.iter().try_for_each(|sorter| sorter.sync_with_floor()));
        crew.set_journals(&output.sync_journals);
        let (first, handover) = match earlier {
            Some(earlier) => (earlier, Some(Handover { launch, due })),
            None => (launch, None),
        };
        let mut job =
            first.start(settings, spec.resumed_at.and(contents).map_or(Origin::Nothing, Origin::Checkpoint))?;
        job.members = crew.only_if(spec.has_members());
        relabel(&mut job, &mut output.printer, Side::Points, &kept[0])?;
        relabel(&mut job, &mut output.printer, Side::Queries, &kept[1])?;
        Ok(Self {
            job,
            handover,
            saves_from: redo.map_or(Time::MIN + 1, |redo| redo.tick),
            ended: spec.resumed_at.unwrap_or(Time::MIN),
            feeds: Feeds::new(feeds),
            progress: length.map(|length| (length, 0)),
            untimed: Vec::new(),
            last_queries: LastQueries::default(),
            stages: is_journalled || service.is_some(),
            staged: Vec::new(),
            now: spec.resumed_at.unwrap_or(Time::MIN),
            records_now: 0,
            records_fed: 0,
            in_flight: VecDeque::new(),
            settings,
            spec,
            output,
            saver,
            service,
            census,
            summary,
        })
    }

    /// Goes on under this run's terms. A checkpoint records them before the note says that any row under them is out.
    pub(super) fn hand_over(&mut self, handover: Handover, next: Time) -> Result<()> {
        let (note, due) = (self.output.note.take(), handover.due);
        let (saver, tick) =
            (self.saver.as_mut().expect("the state was saved"), next.min(self.settings.timing.tick_of(due)));
        self.job.move_to(due - 1)?;
        self.job.flush(&mut self.output, due)?;
        self.output.silent_before = Time::MAX;
        let job = handover.carry_out(&mut self.job, &mut self.output, self.settings, tick)?;
        std::mem::replace(&mut self.job, job).engine.stop()?;
        self.output.silent_before = due;
        self.job.flush(&mut self.output, tick + 1)?;
        if self.now == Time::MIN || !self.untimed.is_empty() {
            saver.begin(&mut self.output)?;
        } else {
            self.save_if(|_, _| true, self.now)?;
            self.saver.as_mut().map_or(Ok(()), |saver| saver.settle(true))?;
        }
        self.output.note = note;
        self.output.note_written(due)
    }
}

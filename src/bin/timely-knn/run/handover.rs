//! Takes a server's state from the settings of its last run to those of this one.
//!
//! What that run had reported is replayed on an engine with its terms. The engine with the new terms then adopts the
//! state, and the rows of one tick say how the answers differ.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::Result;
use foldhash::HashSet;
use timely_knn::Cause;
use timely_knn::dynamic::{Id, Neighbors, Pairs, Position};

use super::launch::{Launch, Origin};
use super::output::Output;
use super::running::RunningJob;
use super::settings::RunSettings;
use crate::clock::Time;
use crate::sink::{Mode, Printer, Remark, TickLabels};
use crate::table::{KeptColumns, Label, Side};

/// Gives the restored labels of one side the columns that are kept now.
pub fn relabel(job: &mut RunningJob, printer: &mut Printer, side: Side, kept: &KeptColumns) -> Result<()> {
    if kept.earlier == kept.now {
        return Ok(());
    }
    let labels = printer.labels_mut(side);
    let mut relabel = |id: &Id, position: Option<&Position>| {
        let attributes = position.and_then(Position::point_attributes);
        labels.relabel(*id, |old| Label::anew(old, &kept.earlier, &kept.now, attributes));
    };
    match side {
        Side::Points => job.engine.points(&mut |point| relabel(point.key(), point.position()))?,
        Side::Queries => job.engine.queries(None).for_each(|query| relabel(query.key(), query.position())),
    }
    Ok(())
}

pub struct Handover {
    pub launch: Launch,
    /// The last run had written the ticks before this.
    pub due: Time,
}

impl Handover {
    /// `old` has been fed the ticks before the one that is due. Gives the job that goes on at `tick`.
    pub fn carry_out(
        self,
        old: &mut RunningJob,
        output: &mut Output,
        settings: &RunSettings,
        tick: Time,
    ) -> Result<RunningJob> {
        old.flush(output, Time::MAX)?;
        let (mut answers, mut gone, mut saved) = (BTreeMap::new(), HashSet::default(), Vec::new());
        old.engine.answers(None, Pairs::Reported, &mut |query, before| {
            answers.insert(query, [before, Vec::new()]);
            ControlFlow::Continue(())
        })?;
        old.engine.points(&mut |point| _ = gone.insert(*point.key()))?;
        old.engine.save(&mut saved, &[])?;

        let mut new = self.launch.start(settings, Origin::Handover(saved, tick))?;
        new.engine.points(&mut |point| _ = gone.remove(point.key()))?;
        new.engine.answers(None, Pairs::Reported, &mut |query, after| {
            match answers.entry(query).or_default() {
                [before, _] if *before == after => _ = answers.remove(&query),
                [_, empty] => *empty = after,
            }
            ControlFlow::Continue(())
        })?;
        output.printer.begin_tick(tick, TickLabels::default());
        write_differences(&mut output.printer, settings.output.mode, &answers, &gone)?;
        gone.into_iter().for_each(|point| output.note_point(point, Cause::Expired));
        output.printer.end_tick();
        Ok(new)
    }
}

/// Each query has its answer before, and after. The points that are `gone` are outside the new window.
fn write_differences(
    printer: &mut Printer,
    mode: Mode,
    answers: &BTreeMap<Id, [Neighbors; 2]>,
    gone: &HashSet<Id>,
) -> Result<()> {
    let mut counts = [0; 2];
    for (&query, answers) in answers {
        for (joins, [these, others]) in [(false, [&answers[0], &answers[1]]), (true, [&answers[1], &answers[0]])] {
            let others: HashSet<_> = others.iter().map(|&(point, _)| point).collect();
            for &(point, distance) in these.iter().filter(|(point, _)| !others.contains(point)) {
                let cause = match (gone.contains(&point), joins) {
                    (true, _) => Cause::Expired,
                    (false, true) => Cause::Others,
                    (false, false) => Cause::Query,
                };
                counts[usize::from(joins)] += 1;
                let remark = match mode {
                    Mode::Counts => continue,
                    Mode::Events => Remark::Event(if joins { "enter" } else { "exit" }, Some(cause)),
                    _ => Remark::Diff(if joins { 1 } else { -1 }),
                };
                printer.write_pair(query, point, distance, remark)?;
            }
        }
    }
    if mode == Mode::Counts && counts != [0; 2] { printer.write_counts(counts[1], counts[0]) } else { Ok(()) }
}

//! Takes a server's state from the settings of its last run to those of this one.
//!
//! What that run had reported is replayed on an engine with its terms. The engine with the new terms then adopts the
//! state, and the rows of one tick say how the answers differ.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::Result;
use foldhash::HashSet;
use timely_knn::dynamic::{Id, Neighbors, Pairs, Position};
use timely_knn::{Cause, Neighbor};

use super::launch::{Launch, Origin};
use super::output::Output;
use super::running::RunningJob;
use super::settings::RunSettings;
use crate::clock::Time;
use crate::sink::{Mode, PairRow, Printer, Remark, TickLabels};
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
        old.engine.answers(None, Pairs::Reported, &mut |(before, _)| {
            answers.insert(
                before.query,
                Difference { answers: [before.neighbors.clone(), Vec::new()], moments: Vec::new() },
            );
            ControlFlow::Continue(())
        })?;
        old.engine.points(&mut |point| _ = gone.insert(*point.key()))?;
        old.engine.save(&mut saved, &[])?;

        let mut new = self.launch.start(settings, Origin::Handover(saved, tick))?;
        new.engine.points(&mut |point| _ = gone.remove(point.key()))?;
        output.printer.begin_tick(tick, TickLabels::default());
        let mut written = Ok(());
        new.engine.answers(None, Pairs::Reported, &mut |found @ (after, details)| {
            match answers.entry(after.query).or_default() {
                // The columns may be new, so each query gets its row.
                _ if settings.output.mode == Mode::Summaries => written = output.printer.write_answer(found),
                Difference { answers: [before, _], .. } if *before == after.neighbors => {
                    _ = answers.remove(&after.query)
                }
                Difference { answers: [_, empty], moments } => {
                    (*empty, *moments) =
                        (after.neighbors.clone(), details.iter().map(|detail| detail.closest_at).collect());
                }
            }
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        written.and_then(|()| write_differences(&mut output.printer, settings.output.mode, &answers, &gone))?;
        gone.into_iter().for_each(|point| output.note_point(point, Cause::Expired));
        output.printer.end_tick();
        Ok(new)
    }
}

#[derive(Default)]
struct Difference {
    /// Before, and after.
    answers: [Neighbors; 2],
    /// Of the closest approaches after.
    moments: Vec<Option<Time>>,
}

/// The points that are `gone` are outside the new window.
fn write_differences(
    printer: &mut Printer,
    mode: Mode,
    answers: &BTreeMap<Id, Difference>,
    gone: &HashSet<Id>,
) -> Result<()> {
    let mut counts = [0; 2];
    for (&query, Difference { answers, moments }) in answers {
        for (joins, [these, others]) in [(false, [&answers[0], &answers[1]]), (true, [&answers[1], &answers[0]])] {
            let others: HashSet<_> = others.iter().map(|&(point, _)| point).collect();
            for (rank, &(point, distance)) in these.iter().enumerate().filter(|(_, (point, _))| !others.contains(point))
            {
                let cause = match (gone.contains(&point), joins) {
                    (true, _) => Cause::Expired,
                    (false, true) => Cause::Others,
                    (false, false) => Cause::Query,
                };
                counts[usize::from(joins)] += 1;
                let remark = match mode {
                    Mode::Counts | Mode::Summaries => continue,
                    Mode::Events => Remark::Event(if joins { "enter" } else { "exit" }, Some(cause), None),
                    _ => Remark::Diff(if joins { 1 } else { -1 }),
                };
                let moment = moments.get(rank).copied().flatten().filter(|_| joins);
                printer.write_pair(PairRow {
                    pair: Neighbor::new(query, point, distance),
                    remark,
                    closest_at: moment,
                })?;
            }
        }
    }
    if mode == Mode::Counts && counts != [0; 2] { printer.write_counts(counts[1], counts[0]) } else { Ok(()) }
}

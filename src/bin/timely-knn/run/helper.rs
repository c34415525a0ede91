//! The loop of a process other than the first: it does as its [orders](super::crew) say.

use std::fs::File;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use timely_knn::dynamic::{self, Member};

use super::crew::{Held, Order, Outbox, PartEnd, Reading, Report, SyncJournals, listen, lost};
use super::inputs::points_reader;
use super::launch::Launch;
use super::output::Output;
use super::row_reader::RowReader;
use super::running::LONGEST_PARK;
use super::settings::RunSettings;
use super::spec::JobSpec;
use crate::clock::Time;
use crate::cluster::Mailbox;
use crate::sink::Folder;

/// It returns when process 0 has stopped the engine.
pub fn help(launch: Launch, settings: &RunSettings, spec: JobSpec, mailbox: &Mailbox) -> Result<()> {
    let link = mailbox.links.first().expect("there is a process 0");
    let (reports, held, (sender, orders)) = (Outbox::open(link, settings)?, Arc::default(), mpsc::channel());
    let points = (settings.points.clone(), points_reader(settings, spec)?, settings.cluster.workers);
    let mut reading = Reading::new(points, spec.delegates.then(|| Arc::clone(&held)), reports.clone());
    let (peers, driver, (synced, syncs)) = (mailbox.peers.clone(), thread::current(), mpsc::channel());
    listen((link, 0), peers.clone(), settings, move |order| match order {
        Ok(Order::Read(order)) => reading.carry_out(order).unwrap_or_else(|error| peers.fail(&format!("{error:#}"))),
        Ok(Order::Synced) => _ = synced.send(()),
        order => {
            drop(sender.send(order));
            driver.unpark();
        }
    })?;
    if !spec.has_members() {
        return launch.assist();
    }
    let (member, reader) = launch.join(settings)?;
    let (requests, syncs) = (reports.clone(), Mutex::new(syncs));
    let sync_journals = Arc::new(move || {
        if !spec.is_journalled {
            return Ok(());
        }
        requests.send(Report::AwaitsJournals);
        syncs.lock().expect("a panic ends the process").recv().ok().with_context(|| lost(0))?;
        // That wait may have used up the wake-up that came with an order, or with the engine's output.
        thread::current().unpark();
        Ok(())
    });
    let mut helper = Helper { settings, member, reader, reports, held, sync_journals, part: None };
    // The others must hear this cause before they hear that a member has left.
    helper.obey(&orders, spec).inspect_err(|error| mailbox.peers.fail(&format!("{error:#}")))?;
    Ok(helper.member.finish(drop)?)
}

struct Helper<'a> {
    settings: &'a RunSettings,
    member: Member,
    reader: RowReader,
    reports: Outbox<Report>,
    held: Arc<Mutex<Held>>,
    sync_journals: SyncJournals,
    /// With its lock, if it is a file.
    part: Option<(Output, Option<File>)>,
}

impl Helper<'_> {
    fn obey(&mut self, orders: &Receiver<Result<Order>>, spec: JobSpec) -> Result<()> {
        // Process 0 waits for the restored tick to be complete.
        spec.resumed_at.map_or(Ok(()), |tick| self.move_to(self.settings.timing.tick_of(tick + 1)))?;
        loop {
            for order in orders.try_iter() {
                if !self.carry_out(order.with_context(|| lost(0))?)? {
                    return Ok(());
                }
            }
            self.receive()?;
            thread::park_timeout(LONGEST_PARK);
        }
    }

    /// Returns `false` after the last.
    fn carry_out(&mut self, order: Order) -> Result<bool> {
        let all_held = || self.held.lock().expect("a panic ends the process");
        match order {
            Order::Read(_) | Order::Synced => unreachable!("the link's thread takes those"),
            Order::Feed { held, rows, tick, first } => {
                let changes = Arc::clone(&all_held().rows[&held]);
                for (sequence, row) in (first..).zip(rows) {
                    self.member.send_point(tick, self.reader.point(&changes, row).with_sequence(sequence))?;
                }
                self.receive()?;
            }
            Order::Release(held) => drop(all_held().rows.remove(&held)),
            Order::Open(start) => {
                let (folder, process) = (self.settings.output.folder.as_ref(), self.settings.cluster.process);
                folder.map_or(Ok(()), Folder::create)?;
                let mut part = Output::of_part(self.settings, *start)?;
                part.sync_journals = Arc::clone(&self.sync_journals);
                self.part = Some((part, folder.map(|folder| folder.hold(process)).transpose()?));
            }
            Order::Time(tick, kind) => {
                kind.map_or(Ok(()), |kind| self.settings.timing.settle(kind, "process 0 has such stamps"))?;
                self.move_to(tick)?;
            }
            Order::Labels(tick, side, mut labels) => {
                self.part.iter_mut().for_each(|(part, _)| part.add_labels(tick, side, &mut labels));
            }
            Order::Flush { time, end } if time >= self.member.time() => {
                self.move_to(time)?;
                while self.receive()? < time {
                    thread::park_timeout(LONGEST_PARK);
                }
                let results = self.member.flush()?;
                self.write(results, end)?;
            }
            Order::Flush { .. } => {}
            Order::Save => self.answer(|part| part.printer.sync())?,
            Order::SaveShare(shares, ticket) => {
                let directory = self.settings.checkpoint.as_ref().context("internal error: there is no checkpoint")?;
                shares.write(directory, self.settings.cluster.process, |writer| {
                    Ok(self.member.save(ticket, writer)?)
                })?;
                self.answer(|_| Ok(()))?;
            }
            Order::Finish => return self.answer(|part| part.printer.finish()).map(|()| false),
        }
        Ok(true)
    }

    fn move_to(&mut self, tick: Time) -> Result<()> {
        Ok(self.member.send_time(tick.max(self.member.time()))?)
    }

    /// Writes the ticks that are complete, and gives the first that is not.
    fn receive(&mut self) -> Result<Time> {
        let results = self.member.receive()?;
        let end = results.complete_before;
        self.write(results, end).map(|()| end)
    }

    fn write(&mut self, results: dynamic::Output, end: Time) -> Result<()> {
        match &mut self.part {
            Some((part, _)) => part.write(results, end),
            None => Output::check(&results),
        }
    }

    fn answer(&mut self, first: fn(&mut Output) -> Result<()>) -> Result<()> {
        let end = |(part, _): &mut (Output, _)| {
            first(part)?;
            let printer = &part.printer;
            anyhow::Ok(PartEnd { mark: printer.mark(), stripes: printer.stripes().to_vec(), rows: printer.rows })
        };
        self.reports.send(Report::Written(self.part.as_mut().map(end).transpose()?.unwrap_or_default()));
        Ok(())
    }
}

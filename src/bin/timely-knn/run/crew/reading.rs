//! In a process other than the first: reads what the orders ask for, and keeps the rows that it will feed itself.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use foldhash::HashMap;

use super::link::Outbox;
use super::messages::{ReadOrder, Report};
use crate::source::{InputSettings, Parsed, Parsers, ReaderSettings, Site, Steps};
use crate::table::Changes;

/// The rows that stay in this process, by the numbers that process 0 knows them by.
#[derive(Default)]
pub struct Held {
    pub rows: HashMap<u64, Arc<Changes>>,
    next: u64,
}

/// Its threads start with the first order for them, since a pipe or a server needs none.
pub struct Reading {
    input: InputSettings,
    settings: Arc<ReaderSettings>,
    threads: usize,
    /// `None` unless the job delegates.
    held: Option<Arc<Mutex<Held>>>,
    reports: Outbox<Report>,
    parsers: Option<Parsers>,
    #[cfg(feature = "kafka")]
    fetchers: Option<crate::source::Fetchers>,
}

impl Reading {
    pub fn new(
        (input, settings, threads): (InputSettings, ReaderSettings, usize),
        held: Option<Arc<Mutex<Held>>>,
        reports: Outbox<Report>,
    ) -> Self {
        Self {
            input,
            settings: Arc::new(settings),
            threads,
            held,
            reports,
            parsers: None,
            #[cfg(feature = "kafka")]
            fetchers: None,
        }
    }

    pub fn carry_out(&mut self, order: ReadOrder) -> Result<()> {
        let (reports, held) = (self.reports.clone(), self.held.clone());
        let hold = move |steps: &mut Steps| {
            let (held, rows) = (held.as_ref()?, steps.hold_back()?);
            let Held { rows: all, next } = &mut *held.lock().expect("a panic ends the process");
            *next += 1;
            all.insert(*next, Arc::new(rows));
            Some(*next)
        };
        match order {
            ReadOrder::Parse(number, task) => {
                let parsers = match &mut self.parsers {
                    Some(parsers) => parsers,
                    none => none.insert(Parsers::start(self.threads, &self.input, &self.settings)?),
                };
                let reply = move |mut parsed| {
                    let held = if let Parsed::Piece(piece) = &mut parsed { hold(&mut piece.steps) } else { None };
                    reports.send(Report::Parsed { number, parsed, held });
                };
                parsers.parse(*task, Box::new(reply));
            }
            #[cfg(feature = "kafka")]
            ReadOrder::StartFetcher(briefing) => {
                use crate::source::{FetchReport, Fetchers};
                let send = move |mut report| {
                    let held = if let FetchReport::Delivery(next) = &mut report { hold(&mut next.steps) } else { None };
                    reports.send(Report::Fetched { report, held });
                };
                self.fetchers = Some(Fetchers::new((&self.input, &self.settings), Default::default(), *briefing, send));
            }
            #[cfg(feature = "kafka")]
            ReadOrder::Fetch(order) => self.fetchers.as_mut().map_or(Ok(()), |fetchers| fetchers.order(order))?,
            #[cfg(not(feature = "kafka"))]
            ReadOrder::StartFetcher(_) | ReadOrder::Fetch(_) => {
                unreachable!("this build has refused the topic's address")
            }
        }
        Ok(())
    }
}

//! The other processes, as far as they read and write.
//!
//! Process 0 gives every record its place in time, and tells the others what to do:
//!
//! - They all parse pieces of the points' files, or fetch partitions of their topic.
//! - If the job *delegates*, the rows stay where they were parsed, and go to the workers from there.
//! - If it *spreads* its rows, each process writes its part of the output. In a folder, that has what its own workers
//!   find, and it saves their points too. In a topic, it is some of the partitions.

mod link;
mod messages;
mod reading;

use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, bail};
use foldhash::HashMap;

pub use link::{Outbox, listen, lost};
pub use messages::{Order, PartEnd, PartStart, Report};
pub use reading::{Held, Reading};

use super::settings::RunSettings;
use crate::clock::Time;
use crate::cluster::Mailbox;
use crate::source::{Briefing, FetchOrder, FetchReport, Holder, Parsed, RemoteFetcher, Reply, Site, Task};
use messages::ReadOrder;

/// Returns once the inputs' journals are on the disk.
pub type SyncJournals = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// Process 0's handle on the others.
#[derive(Clone, Default)]
pub struct Crew(Vec<Arc<Helper>>);

struct Helper {
    process: usize,
    orders: Outbox<Order>,
    awaited: Arc<Mutex<Awaited>>,
    answers: Mutex<Receiver<Report>>,
}

#[derive(Default)]
struct Awaited {
    replies: HashMap<u64, Reply>,
    next: u64,
    /// Where the reports of its fetcher go.
    merger: Option<Sender<FetchReport>>,
    sync_journals: Option<SyncJournals>,
    is_lost: bool,
}

struct Lease {
    orders: Outbox<Order>,
    held: u64,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("a panic ends the process")
}

impl Crew {
    pub fn new(mailbox: &Mailbox, settings: &RunSettings) -> Result<Self> {
        let helpers = mailbox.links.iter().zip(1..).map(|(link, process)| {
            let (orders, awaited) = (Outbox::open(link, settings)?, Arc::<Mutex<Awaited>>::default());
            let ((answer, answers), own_orders, own) = (mpsc::channel(), orders.clone(), Arc::clone(&awaited));
            let (peers, replies) = (mailbox.peers.clone(), orders.clone());
            let lease = move |held| Arc::new(Lease { orders: own_orders.clone(), held });
            listen((link, process), mailbox.peers.clone(), settings, move |report| match report {
                Ok(Report::Parsed { number, mut parsed, held }) => {
                    if let (Parsed::Piece(piece), Some(held)) = (&mut parsed, held) {
                        piece.steps.set_holder(lease(held));
                    }
                    if let Some(reply) = lock(&own).replies.remove(&number) {
                        reply(parsed);
                    }
                }
                Ok(Report::Fetched { mut report, held }) => {
                    if let (FetchReport::Delivery(delivery), Some(held)) = (&mut report, held) {
                        delivery.steps.set_holder(lease(held));
                    }
                    drop(lock(&own).merger.as_ref().map(|merger| merger.send(report)));
                }
                Ok(Report::AwaitsJournals) => {
                    let sync = lock(&own).sync_journals.clone().expect("no tick is complete before the inputs start");
                    sync().map_or_else(|error| peers.fail(&format!("{error:#}")), |()| replies.send(Order::Synced));
                }
                Ok(report) => drop(answer.send(report)),
                Err(_) => {
                    let awaited = std::mem::replace(&mut *lock(&own), Awaited { is_lost: true, ..Awaited::default() });
                    drop(awaited.merger.map(|merger| merger.send(FetchReport::Failed(lost(process)))));
                }
            })?;
            Ok(Arc::new(Helper { process, orders, awaited, answers: Mutex::new(answers) }))
        });
        helpers.collect::<Result<_>>().map(Self)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All of it if it `is_needed`, and else none.
    pub fn only_if(&self, is_needed: bool) -> Self {
        if is_needed { self.clone() } else { Self::default() }
    }

    pub fn set_journals(&self, sync: &SyncJournals) {
        self.0.iter().for_each(|helper| lock(&helper.awaited).sync_journals = Some(Arc::clone(sync)));
    }

    pub fn sites(&self) -> impl Iterator<Item = Arc<dyn Site>> {
        self.0.iter().map(|helper| Arc::clone(helper) as _)
    }

    pub fn fetchers(&self) -> Vec<Arc<dyn RemoteFetcher>> {
        self.0.iter().map(|helper| Arc::clone(helper) as _).collect()
    }

    /// `order` is given each process's number.
    pub fn tell(&self, order: impl Fn(usize) -> Order) {
        (1..).zip(&self.0).for_each(|(process, helper)| helper.orders.send(order(process)));
    }

    /// Gives an order that is answered.
    pub fn ask(&self, order: impl Fn(usize) -> Order) -> Result<Vec<PartEnd>> {
        self.tell(order);
        let answers = (1..).zip(&self.0).map(|(process, helper)| {
            let answer = lock(&helper.answers).recv().ok();
            match answer.with_context(|| lost(process))? {
                Report::Written(end) => Ok(end),
                _ => bail!("internal error: what was read is no answer"),
            }
        });
        answers.collect()
    }
}

impl Site for Helper {
    fn parse(&self, task: Task, reply: Reply) {
        let mut awaited = lock(&self.awaited);
        if !awaited.is_lost {
            let number = awaited.next;
            awaited.next += 1;
            awaited.replies.insert(number, reply);
            self.orders.send(Order::Read(ReadOrder::Parse(number, Box::new(task))));
        }
    }
}

impl RemoteFetcher for Helper {
    fn start(&self, briefing: Briefing, reports: Sender<FetchReport>) {
        let mut awaited = lock(&self.awaited);
        if awaited.is_lost {
            drop(reports.send(FetchReport::Failed(lost(self.process))));
        }
        awaited.merger = Some(reports);
        self.orders.send(Order::Read(ReadOrder::StartFetcher(Box::new(briefing))));
    }

    fn order(&self, order: FetchOrder) {
        self.orders.send(Order::Read(ReadOrder::Fetch(order)));
    }
}

impl Holder for Lease {
    fn feed(&self, rows: Range<usize>, tick: Time, first: u64) {
        self.orders.send(Order::Feed { held: self.held, rows, tick, first });
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.orders.send(Order::Release(self.held));
    }
}

//! Deals a process's partitions to its fetchers, so that no one thread has to parse them all.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;

use anyhow::Result;
use foldhash::HashMap;

use super::fetcher::Fetcher;
use super::messages::MessageReader;
use crate::source::fetching::{Briefing, FetchOrder, FetchReport};
use crate::source::opened::InputSettings;
use crate::source::order::settings::ReaderSettings;
use crate::table::GroupCensus;

type Running = (Sender<FetchOrder>, JoinHandle<()>);

pub struct Fetchers {
    start_one: Box<dyn Fn() -> Result<Running> + Send>,
    most: usize,
    /// Each starts with its first partition.
    running: Vec<Running>,
    of_lane: HashMap<u32, usize>,
}

impl Fetchers {
    pub fn new(
        (input, settings): (&InputSettings, &Arc<ReaderSettings>),
        census: GroupCensus,
        briefing: Briefing,
        report: impl Fn(FetchReport) + Clone + Send + 'static,
    ) -> Self {
        let (input, settings) = (input.clone(), Arc::clone(settings));
        let topic = input.topic.expect("only a topic is fetched");
        // A message costs twice as much to fetch and parse as to answer.
        let most = topic.settings.workers.max(2);
        let start_one = move || {
            let (mut reader, schema) = MessageReader::new(&briefing.sample, &input.columns, &census)?;
            reader.kind = briefing.kind;
            reader.records.set_conventions(briefing.conventions);
            Fetcher::new(&topic, &settings, reader, &schema)?.start(report.clone())
        };
        Self { start_one: Box::new(start_one), most, running: Vec::new(), of_lane: HashMap::default() }
    }

    /// A fetcher that has failed says so in a report.
    pub fn order(&mut self, order: FetchOrder) -> Result<()> {
        let (FetchOrder::Read { lane, .. } | FetchOrder::More(lane)) = order else {
            self.running.iter().for_each(|(orders, _)| _ = orders.send(order));
            return Ok(());
        };
        let next = self.of_lane.len() % self.most;
        let fetcher = *self.of_lane.entry(lane).or_insert(next);
        if fetcher == self.running.len() {
            self.running.push((self.start_one)()?);
        }
        _ = self.running[fetcher].0.send(order);
        Ok(())
    }

    /// Waits for those that were ordered to stop.
    pub(super) fn join(self) {
        self.running.into_iter().for_each(|(_, thread)| drop(thread.join()));
    }
}

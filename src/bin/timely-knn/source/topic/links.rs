//! Carries orders to the fetchers in other processes, and their reports back, in bincode.
//!
//! A fetcher keeps saying that it is alive, and process 0 answers each time. So both ends notice a link that stalls.

use std::io::{BufReader, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use timely_knn::Connection;

use super::fetcher::{Fetcher, Order, Report};
use super::messages::MessageReader;
use crate::clock::StampKind;
use crate::kafka::Topic;
use crate::source::opened::InputSettings;
use crate::source::order::settings::ReaderSettings;
use crate::table::{Conventions, GroupCensus, Sample};

/// What a fetcher needs in order to read messages as process 0 does.
#[derive(Serialize, Deserialize)]
pub struct Briefing {
    pub sample: Sample,
    pub kind: StampKind,
    pub conventions: Conventions,
}

fn send(link: &Connection, message: &impl Serialize) -> Result<()> {
    Ok(link.clone().write_all(&bincode::serialize(message)?)?)
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<thread::JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(work).context("cannot start a thread")
}

/// Process 0's end of the link to `process`.
pub fn connect(
    link: Connection,
    process: usize,
    briefing: &Briefing,
    timeout: Duration,
    reports: Sender<Report>,
) -> Result<Sender<Order>> {
    send(&link, briefing)?;
    link.socket().set_read_timeout(Some(timeout))?;
    let ((orders, to_send), mut incoming) = (mpsc::channel(), BufReader::with_capacity(1 << 16, link.clone()));
    spawn("orders", move || {
        // A failure here shows as silence at the other end.
        drop(
            to_send.iter().take_while(|order| !matches!(order, Order::Stop)).try_for_each(|order| send(&link, &order)),
        );
        drop(link.socket().shutdown(Shutdown::Both));
    })?;
    let answers = orders.clone();
    spawn("reports", move || {
        let error = loop {
            match bincode::deserialize_from(&mut incoming) {
                Ok(Report::Alive) => drop(answers.send(Order::Look)),
                Ok(report) => drop(reports.send(report)),
                Err(error) => break error,
            }
        };
        let cause = format!("process {process} no longer sends its share of the topic (see --peer-timeout): {error}");
        drop(reports.send(Report::Failed(cause)));
    })?;
    Ok(orders)
}

/// In the other processes: starts a thread that reads the partitions which process 0 asks for.
pub fn help_to_read(input: &InputSettings, settings: ReaderSettings) -> Result<()> {
    let Some(topic) = input.topic.clone() else { return Ok(()) };
    let Some(link) = topic.links.lock().expect("a panic ends the process").pop() else { return Ok(()) };
    let input = input.clone();
    let help = move || {
        if let Err(error) = fetch(&topic, &input, &Arc::new(settings), &link) {
            drop(send(&link, &Report::Failed(format!("{error:#}"))));
        }
    };
    spawn("fetcher", help).map(drop)
}

fn fetch(topic: &Arc<Topic>, input: &InputSettings, settings: &Arc<ReaderSettings>, link: &Connection) -> Result<()> {
    let mut incoming = BufReader::new(link.clone());
    let Briefing { sample, kind, conventions } = bincode::deserialize_from(&mut incoming)?;
    let (mut reader, schema) = MessageReader::new(&sample, &input.columns, &GroupCensus::default())?;
    reader.kind = kind;
    reader.records.set_conventions(conventions);
    let fetcher = Fetcher::new(topic, settings, reader, &schema)?;
    let ((bell, orders), timeout) = (mpsc::channel(), topic.settings.timeout);
    let received = bell.clone();
    link.socket().set_read_timeout(Some(timeout))?;
    spawn("orders", move || {
        while bincode::deserialize_from(&mut incoming).is_ok_and(|order| received.send(order).is_ok()) {}
        drop(received.send(Order::Stop));
    })?;
    let mut last_sign = Instant::now();
    fetcher.run(&orders, &bell, &mut |report| match report {
        Report::Alive if last_sign.elapsed() < timeout / 5 => Ok(()),
        Report::Alive => send(link, &report).map(|()| last_sign = Instant::now()),
        report => send(link, &report),
    });
    Ok(link.socket().shutdown(Shutdown::Write)?)
}

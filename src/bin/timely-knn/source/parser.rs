//! The threads that read and check pieces of the points' files.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};

use super::bytes::reopened::PlainFile;
use super::input::Input;
use super::opened::InputSettings;
use super::order::checker::Checker;
use super::order::entry::Origin;
use super::order::settings::ReaderSettings;
use super::pieces::{Parsed, Piece, Reply, Site, Task};
use super::steps::Steps;
use crate::limits;
use crate::table::{Findings, GroupCensus, Record, Records, Schema};

/// A thread remembers the headers of so many files.
const OPEN_FILES: usize = 16;

/// The threads end when this is dropped.
pub struct Parsers(Sender<(Task, Reply)>);

impl Parsers {
    pub fn start(threads: usize, input: &InputSettings, settings: &Arc<ReaderSettings>) -> Result<Self> {
        let (sender, tasks) = mpsc::channel::<(Task, Reply)>();
        let tasks = Arc::new(Mutex::new(tasks));
        for _ in 0..threads {
            let (tasks, input, settings) = (Arc::clone(&tasks), input.clone(), Arc::clone(settings));
            let work = move || {
                let (next, mut open) = (|| tasks.lock().ok()?.recv().ok(), VecDeque::new());
                while let Some((task, reply)) = next() {
                    reply(parse(&task, &mut open, &input, &settings));
                }
            };
            thread::Builder::new().name("parser".into()).spawn(work).context("cannot start a thread")?;
        }
        Ok(Self(sender))
    }
}

impl Site for Parsers {
    fn parse(&self, task: Task, reply: Reply) {
        drop(self.0.send((task, reply)));
    }
}

fn parse(task: &Task, open: &mut VecDeque<Parser>, input: &InputSettings, settings: &Arc<ReaderSettings>) -> Parsed {
    let known = open.iter().position(|parser| parser.file == task.file).and_then(|place| open.remove(place));
    let Ok(mut parser) = known.map_or_else(|| Parser::open(task, input, settings), Ok) else { return Parsed::NoFile };
    // A parser that is in doubt may have learned from rows that are none, so it is not used again.
    let Some(piece) = parser.read(task, settings) else { return Parsed::InDoubt };
    open.truncate(OPEN_FILES - 1);
    open.push_front(parser);
    Parsed::Piece(Box::new(piece))
}

/// It keeps what it finds to itself, since a guess may be wrong.
struct Parser {
    file: PlainFile,
    records: Box<dyn Records>,
    checker: Checker,
    findings: Arc<Findings>,
    census: GroupCensus,
}

impl Parser {
    fn open(task: &Task, input: &InputSettings, settings: &Arc<ReaderSettings>) -> Result<Self> {
        let (mut input, findings, census) = (input.clone(), Arc::<Findings>::default(), GroupCensus::default());
        (input.columns.findings, input.columns.reads_pieces) = (Arc::clone(&findings), true);
        let file = Input::one_of_many(&input, &task.file.path, &settings.console)?;
        anyhow::ensure!(file.length() == Some(task.file.length), "it is another file");
        let opened = file.open(task.format, &census)?;
        let checker = Checker::new(settings, &Schema { axes: task.axes, ..Schema::default() });
        let records = opened.into_records().context("it is no file")?;
        Ok(Self { file: task.file.clone(), records, checker, findings, census })
    }

    fn read(&mut self, task: &Task, settings: &ReaderSettings) -> Option<Piece> {
        let Self { records, checker, .. } = self;
        let start = records.cuts()?.guess(task.places.start).ok()?;
        records.skip_to(start).ok().filter(|&has_moved| has_moved)?;
        records.set_conventions(task.conventions);
        let (mut steps, mut record) = (Steps::default(), Record::default());
        while records.cursor().is_none_or(|cursor| cursor.bytes < task.places.end) {
            let read = match records.read(&mut record) {
                Ok(false) => break,
                read => read.map(drop),
            };
            let origin = Origin { lane: 0, line: records.line() };
            steps.add((read, &mut record), origin, checker, settings, |record| records.text_of(record)).ok()?;
        }
        let end = records.cursor().filter(|_| records.conventions() == task.conventions)?;
        // The lead passes over an overlong line without holding it, and a fingerprint would not.
        let cuts = records.cuts().filter(|_| end.bytes - start.bytes <= limits::RECORD_BYTES as u64)?;
        let fingerprint = cuts.guess(task.places.start).and_then(|_| cuts.fingerprint(start.bytes..end.bytes)).ok()?;
        Some(Piece { start, end, fingerprint, found: self.findings.found(), groups: self.census.take(), steps })
    }
}

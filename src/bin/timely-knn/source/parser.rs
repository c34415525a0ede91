//! The threads that read and check pieces of the points' files.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};

use super::input::Input;
use super::opened::InputSettings;
use super::order::checker::Checker;
use super::order::entry::{Entry, Origin};
use super::order::settings::ReaderSettings;
use super::pieces::{Parsed, Piece, PlainFile, Reply, Site, Step, StepKind, Task};
use crate::fault::Fault;
use crate::limits;
use crate::table::{Changes, Findings, GroupCensus, Op, Record, Records, Schema};

/// A thread remembers the headers of so many files.
const OPEN_FILES: usize = 16;

/// The threads end when this is dropped.
pub struct Parsers(Sender<(Task, Reply)>);

impl Parsers {
    pub fn start(threads: usize, input: &InputSettings, settings: ReaderSettings) -> Result<Self> {
        let ((sender, tasks), settings) = (mpsc::channel::<(Task, Reply)>(), Arc::new(settings));
        let tasks = Arc::new(Mutex::new(tasks));
        for _ in 0..threads {
            let (tasks, input, settings) = (Arc::clone(&tasks), input.clone(), Arc::clone(&settings));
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
    has_ids: bool,
    checker: Checker,
    findings: Arc<Findings>,
    census: GroupCensus,
}

impl Parser {
    fn open(task: &Task, input: &InputSettings, settings: &Arc<ReaderSettings>) -> Result<Self> {
        let (mut input, findings, census) = (input.clone(), Arc::<Findings>::default(), GroupCensus::default());
        (input.columns.findings, input.columns.reads_pieces) = (Arc::clone(&findings), true);
        let file = Input::one_of_many(&input, task.file.path.as_ref(), &settings.console)?;
        anyhow::ensure!(file.length() == Some(task.file.length), "it is another file");
        let opened = file.open(task.file.format, &census)?;
        let checker = Checker::new(settings, &Schema { axes: task.axes, ..Schema::default() });
        let (has_ids, records) = (opened.schema.has_ids, opened.into_records().context("it is no file")?);
        Ok(Self { file: task.file.clone(), records, has_ids, checker, findings, census })
    }

    fn read(&mut self, task: &Task, settings: &ReaderSettings) -> Option<Piece> {
        let Self { records, checker, .. } = self;
        let start = records.cuts()?.guess(task.places.start).ok()?;
        records.skip_to(start).ok().filter(|&has_moved| has_moved)?;
        records.set_conventions(task.conventions);
        let (mut steps, mut labels, mut rows) =
            (VecDeque::new(), VecDeque::new(), Changes::new(settings.position_type));
        let (mut record, origin) = (Record::default(), Origin { lane: 0, line: 0 });
        while records.cursor().is_none_or(|cursor| cursor.bytes < task.places.end) {
            let outcome = records.read(&mut record);
            let stamp = record.stamp.filter(|_| outcome.is_ok() && record.op != Op::Skip);
            let other = match outcome {
                Ok(false) => break,
                Ok(true) if record.op == Op::Skip => Ok(Some(Entry::Skipped(origin))),
                Ok(true) => checker.check_in_place(&mut record, |checked, record| {
                    let Some(change) = checked.change else {
                        let (text, record) = (records.text_of(record), checked.held(settings.position_type));
                        return Some(Entry::Record { origin, record, text });
                    };
                    if let Some(mut label) = checked.label.take() {
                        label.id = change.id;
                        labels.push_back((rows.len(), *label));
                    }
                    rows.push(change);
                    checked.attributes.take().into_iter().for_each(|attributes| rows.attach(attributes));
                    rows.stamps.extend(stamp.filter(|_| settings.keeps_stamps).map(|(_, stamp)| stamp));
                    None
                }),
                Err(fault) => Err(fault),
            };
            let (other, line) = match other {
                Ok(other) => (other, records.line()),
                Err(Fault::Bad(reason)) => {
                    (Some(Entry::Bad { origin, reason, text: records.text_of(&record) }), records.line())
                }
                Err(Fault::Fatal(_)) => return None,
            };
            match (other, steps.back_mut()) {
                (None, Some(Step { stamp: same, line: last, kind: StepKind::Rows(count) })) if *same == stamp => {
                    (*count, *last) = (*count + 1, line);
                }
                (other, _) => {
                    let kind = other.map_or(StepKind::Rows(1), |entry| StepKind::Other(Box::new(entry)));
                    steps.push_back(Step { stamp, line, kind });
                }
            }
        }
        let end = records.cursor().filter(|_| records.conventions() == task.conventions)?;
        // The lead passes over an overlong line without holding it, and a fingerprint would not.
        let cuts = records.cuts().filter(|_| end.bytes - start.bytes <= limits::RECORD_BYTES as u64)?;
        let fingerprint = cuts.guess(task.places.start).and_then(|_| cuts.fingerprint(start.bytes..end.bytes)).ok()?;
        let (found, groups, has_ids, rows) = (self.findings.found(), self.census.take(), self.has_ids, Some(rows));
        Some(Piece { start, end, fingerprint, found, groups, steps, has_ids, labels, rows, holder: None })
    }
}

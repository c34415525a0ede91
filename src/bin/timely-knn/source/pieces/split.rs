//! One file's lead, which passes over the pieces that others have read.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use anyhow::{Result, ensure};

use super::piece::{Parsed, Piece, Task};
use super::sites::Sites;
use crate::fault::Fault;
use crate::source::bytes::reopened::PlainFile;
use crate::source::formats::format::Format;
use crate::source::order::entry::{Entry, Origin};
use crate::source::order::sorter::Sorter;
use crate::source::steps::{Step, StepKind};
use crate::table::{Axes, Conventions, Cursor, Op, Record, Records, Side};

/// The lead reads so many records first, from which it learns how numbers and dates are written.
const FIRST_RECORDS: u32 = 64;

/// Records of which some may be [`Op::Parsed`].
pub trait Source: Records {
    /// From here on, the sites help. The input has these `axes`.
    fn share(&mut self, sites: &Arc<Sites>, axes: Axes);

    /// Gives the sorter the parsed records that were read last. It returns `false` at one that needs a closer look, which
    /// the caller has to [`reread`](Self::reread).
    fn enter(&mut self, sorter: &mut Sorter) -> Result<bool>;

    fn reread(&mut self, record: &mut Record) -> Result<bool, Fault>;

    /// A cursor will be at hand again soon.
    fn is_within_piece(&self) -> bool {
        false
    }
}

pub struct Split {
    pub lead: Box<dyn Records>,
    /// Its number among the input's files.
    pub number: usize,
    file: Option<(PlainFile, Format)>,
    orders: Option<Box<Orders>>,
    current: Option<Current>,
}

struct Orders {
    sites: Arc<Sites>,
    file: PlainFile,
    format: Format,
    axes: Axes,
    first_records: u32,
    /// Where the next piece starts, once the file is being cut.
    next: Option<u64>,
    waiting: VecDeque<Order>,
}

struct Order {
    place: u64,
    conventions: Conventions,
    process: usize,
    parsed: Receiver<Parsed>,
}

/// The piece that is being entered. The lead stands at its start.
struct Current {
    piece: Box<Piece>,
    start: Cursor,
    entered: u64,
}

impl Split {
    pub fn new(lead: Box<dyn Records>, file: Option<(PlainFile, Format)>) -> Self {
        Self { lead, number: 0, file, orders: None, current: None }
    }
}

impl Orders {
    /// The piece that starts where the lead stands, if there is one.
    fn take(&mut self, lead: &mut dyn Records) -> Option<Current> {
        self.first_records = self.first_records.saturating_sub(1);
        let start = lead.cursor().filter(|_| self.first_records == 0)?;
        loop {
            self.order_more(lead, start.bytes);
            let Order { conventions, process, parsed, .. } =
                self.waiting.pop_front_if(|order| order.place <= start.bytes)?;
            let mut piece = match parsed.recv() {
                Ok(Parsed::Piece(piece)) => piece,
                Ok(Parsed::InDoubt) => continue,
                Ok(Parsed::NoFile) | Err(_) => {
                    self.sites.leave_out(process, &self.file.path);
                    continue;
                }
            };
            let fits = (piece.start.bytes, piece.start.after_return) == (start.bytes, start.after_return)
                && conventions == lead.conventions()
                && self.sites.findings.covers(&piece.found);
            if !fits || piece.steps.list.is_empty() {
                continue;
            }
            if lead.cuts()?.fingerprint(start.bytes..piece.end.bytes).ok() == Some(piece.fingerprint) {
                piece.groups.drain(..).for_each(|cells| self.sites.census.add(Side::Points, cells));
                return Some(Current { piece, start, entered: 0 });
            }
            self.sites.leave_out(process, &self.file.path);
        }
    }

    fn order_more(&mut self, lead: &mut dyn Records, place: u64) -> Option<()> {
        while self.waiting.len() < self.sites.depth() {
            let (conventions, cuts, bytes) =
                (lead.conventions(), lead.cuts()?, self.sites.piece_bytes(self.file.length));
            // The lead reads the first piece itself, while the parsers start.
            let from = self.next.map_or_else(|| cuts.end_of_piece(place, bytes), |next| Some(next.max(place)))?;
            let to = cuts.end_of_piece(from, bytes).filter(|_| self.next.is_some() || self.sites.admit_file())?;
            let task =
                Task { file: self.file.clone(), format: self.format, axes: self.axes, places: from..to, conventions };
            let (sender, parsed) = mpsc::channel();
            let process = self.sites.order(task, Box::new(move |parsed| drop(sender.send(parsed))));
            self.waiting.push_back(Order { place: from, conventions, process, parsed });
            self.next = Some(to);
        }
        None
    }
}

impl Drop for Orders {
    fn drop(&mut self) {
        self.next.inspect(|_| self.sites.dismiss_file());
    }
}

impl Current {
    /// Of the file, for a line as the piece counts.
    fn line(&self, line: u64) -> u64 {
        self.start.lines + (line - self.piece.start.lines)
    }

    fn end(&self) -> Cursor {
        let (end, (sum, rows)) = (self.piece.end, self.start.totals);
        let sum = f64::from_bits(sum) + f64::from_bits(end.totals.0);
        Cursor { lines: self.line(end.lines), totals: (sum.to_bits(), rows + end.totals.1), ..end }
    }

    fn enter(&mut self, step: Step, sorter: &mut Sorter, file: usize) -> Result<bool> {
        let (origin, stamp) = (Origin { lane: 0, line: Origin::line_in(file, self.line(step.line)) }, step.stamp);
        let rows = match step.kind {
            StepKind::Rows(rows) => rows,
            StepKind::Other(mut entry) => {
                if let Entry::Record { origin: own, .. } | Entry::Bad { origin: own, .. } | Entry::Skipped(own) =
                    &mut *entry
                {
                    *own = origin;
                }
                self.entered += 1;
                return sorter.catch_up().and_then(|_| sorter.enter(*entry)).map(|()| true);
            }
        };
        if let Some(parcel) = self.piece.steps.parcel(rows.clone()) {
            let is_added = stamp.map_or(Ok(false), |stamp| sorter.add_parcel(origin, stamp, parcel))?;
            self.entered += if is_added { rows.len() as u64 } else { 0 };
            return Ok(is_added);
        }
        for row in rows {
            let mut record = self.piece.steps.record(row, stamp, sorter.settings());
            if !sorter.add_if_plain(origin, &mut record)? {
                return Ok(false);
            }
            self.entered += 1;
        }
        Ok(true)
    }
}

impl Source for Split {
    fn share(&mut self, sites: &Arc<Sites>, axes: Axes) {
        self.orders = self.file.clone().map(|(file, format)| {
            let (sites, waiting) = (Arc::clone(sites), VecDeque::new());
            Box::new(Orders { sites, file, format, axes, first_records: FIRST_RECORDS, next: None, waiting })
        });
    }

    fn enter(&mut self, sorter: &mut Sorter) -> Result<bool> {
        let current = self.current.as_mut().expect("parsed records were read");
        let step = current.piece.steps.list.pop_front().expect("a piece is left with its last step");
        if !current.enter(step, sorter, self.number)? {
            return Ok(false);
        }
        if let Some(done) = self.current.take_if(|current| current.piece.steps.list.is_empty()) {
            ensure!(self.lead.skip_to(done.end())?, "internal error: a reader cannot pass over a piece");
        }
        Ok(true)
    }

    fn reread(&mut self, record: &mut Record) -> Result<bool, Fault> {
        self.lead.pass_over(self.current.take().map_or(0, |current| current.entered))?;
        self.lead.read(record)
    }

    fn is_within_piece(&self) -> bool {
        self.current.is_some()
    }
}

impl Records for Split {
    #[inline]
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        let Some(orders) = &mut self.orders else { return self.lead.read(record) };
        if self.current.is_none() {
            self.current = orders.take(&mut *self.lead);
        }
        let Some(current) = &self.current else { return self.lead.read(record) };
        (record.op, record.stamp) = (Op::Parsed, current.piece.steps.list[0].stamp);
        Ok(true)
    }

    fn line(&self) -> u64 {
        self.lead.line()
    }

    fn text_of(&self, record: &Record) -> String {
        self.lead.text_of(record)
    }

    fn cursor(&self) -> Option<Cursor> {
        self.lead.cursor().filter(|_| self.current.is_none())
    }

    fn skip_to(&mut self, cursor: Cursor) -> Result<bool> {
        self.lead.skip_to(cursor)
    }

    fn conventions(&self) -> Conventions {
        self.lead.conventions()
    }

    fn set_conventions(&mut self, conventions: Conventions) {
        self.lead.set_conventions(conventions);
    }
}

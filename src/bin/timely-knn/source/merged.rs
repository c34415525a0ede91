//! Many files as one input.
//!
//! The next record is that of the file whose latest stamp is the least, so a record is late only by its own file's
//! stamps. A file is read for its first stamp, and then left alone until that is due.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::bytes::meter::Meter;
use super::order::entry::Origin;
use super::order::sorter::Sorter;
use super::pieces::{Sites, Source, Split};
use crate::clock::Time;
use crate::fault::Fault;
use crate::table::{Axes, CellType, Op, Record, Records, Schema};

/// Opens the file in this place.
pub type OpenFile = Box<dyn Fn(usize) -> Result<(Split, Schema)> + Send>;

pub struct Merged {
    open: OpenFile,
    lengths: Vec<u64>,
    meter: Meter,
    /// By file, for those that are being read.
    lanes: Vec<Option<Box<Lane>>>,
    /// The latest stamp of each file that has records left, but for the current one.
    waiting: BinaryHeap<Reverse<(Time, usize)>>,
    /// The latest stamp and the file of the last record, whose buffers the caller has.
    current: Option<(Time, usize)>,
    shared: Option<(Arc<Sites>, Axes)>,
}

struct Lane {
    records: Split,
    /// Each format sets only its own fields, so no two files share this.
    record: Record,
    outcome: Result<bool, Fault>,
}

impl Lane {
    /// Reads on, and gives the record's stamp if it has one.
    fn advance(&mut self) -> Option<Time> {
        self.outcome = self.records.read(&mut self.record);
        let is_good = matches!(self.outcome, Ok(true)) && self.record.op != Op::Skip;
        self.record.stamp.filter(|_| is_good).map(|(_, stamp)| stamp)
    }

    fn new(records: Split) -> Self {
        Self { records, record: Record::default(), outcome: Ok(true) }
    }
}

impl Merged {
    /// Also gives what holds for all the files.
    pub fn open(names: &[String], lengths: Vec<u64>, meter: Meter, open: OpenFile) -> Result<(Self, Schema)> {
        let (mut waiting, mut all) = (BinaryHeap::new(), None::<(Schema, &String)>);
        for (file, name) in names.iter().enumerate() {
            let (records, schema) = open(file)?;
            let (mut lane, mut first) = (Lane::new(records), None);
            while schema.timed && first.is_none() && matches!(lane.outcome, Ok(true) | Err(Fault::Bad(_))) {
                first = lane.advance();
            }
            waiting.push(Reverse((first.unwrap_or(Time::MIN), file)));
            match all.as_mut().filter(|(earlier, _)| earlier.axes != Axes::Unknown) {
                Some((earlier, other)) => join(earlier, &schema, [other, name])?,
                None => all = Some((schema, name)),
            }
        }
        let lanes = names.iter().map(|_| None).collect();
        Ok((
            Self { open, lengths, meter, lanes, waiting, current: None, shared: None },
            all.expect("there is a file").0,
        ))
    }

    fn current_file(&mut self) -> &mut Split {
        let (_, file) = self.current.expect("a record was read");
        &mut self.lanes[file].as_mut().expect("its file is open").records
    }

    fn lane(&self) -> Option<(usize, &Lane)> {
        self.current.and_then(|(_, file)| Some((file, self.lanes[file].as_deref()?)))
    }
}

fn join(all: &mut Schema, next: &Schema, [first, name]: [&String; 2]) -> Result<()> {
    if next.axes == Axes::Unknown {
        return Ok(());
    }
    let is_alike = all.is_like(next) && all.dimensions.zip(next.dimensions).is_none_or(|(a, b)| a == b);
    ensure!(
        is_alike,
        "{name} does not go with {first}: one has an id, a time or a kind of position that the other lacks"
    );
    (all.dimensions, all.single, all.is_pair) =
        (all.dimensions.or(next.dimensions), all.single && next.single, all.is_pair || next.is_pair);
    all.kept_types
        .iter_mut()
        .zip(&next.kept_types)
        .filter(|(a, b)| a != b)
        .for_each(|(kind, _)| *kind = CellType::Text);
    Ok(())
}

impl Records for Merged {
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        let mut next = self.current.take().map(|(latest, file)| {
            let lane = self.lanes[file].as_mut().expect("its file is open");
            std::mem::swap(record, &mut lane.record);
            (lane.advance().map_or(latest, |stamp| stamp.max(latest)), file)
        });
        loop {
            if let Some(mut first) = self.waiting.peek_mut().filter(|first| next.is_some_and(|next| first.0 < next)) {
                next = next.map(|next| std::mem::replace(&mut first.0, next));
            }
            let Some((latest, file)) = next.take().or_else(|| Some(self.waiting.pop()?.0)) else { return Ok(false) };
            let lane = match &mut self.lanes[file] {
                Some(lane) => lane,
                closed => {
                    let lane = closed.insert(Box::new(Lane::new((self.open)(file)?.0)));
                    lane.records.number = file;
                    self.shared.iter().for_each(|(sites, axes)| lane.records.share(sites, *axes));
                    lane.advance();
                    lane
                }
            };
            if let Ok(false) = lane.outcome {
                self.lanes[file] = None;
                self.meter.progress().bytes += self.lengths[file];
                continue;
            }
            self.current = Some((latest, file));
            std::mem::swap(record, &mut lane.record);
            return std::mem::replace(&mut lane.outcome, Ok(true));
        }
    }

    fn line(&self) -> u64 {
        self.lane().map_or(0, |(file, lane)| Origin::line_in(file, lane.records.line()))
    }

    fn text_of(&self, record: &Record) -> String {
        self.lane().map(|(_, lane)| lane.records.text_of(record)).unwrap_or_default()
    }
}

impl Source for Merged {
    fn share(&mut self, sites: &Arc<Sites>, axes: Axes) {
        self.lanes.iter_mut().flatten().for_each(|lane| lane.records.share(sites, axes));
        self.shared = Some((Arc::clone(sites), axes));
    }

    fn enter(&mut self, sorter: &mut Sorter) -> Result<bool> {
        self.current_file().enter(sorter)
    }

    fn reread(&mut self, record: &mut Record) -> Result<bool, Fault> {
        self.current_file().reread(record)
    }
}

//! From the body of a request to checked records, with the readers and checks that files have.

use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::Encoding;
use hyper::StatusCode;
use timely_knn::dynamic::expression::Owner;
use tokio::sync::OwnedSemaphorePermit;

use super::limits;
use super::query_file::FileRecord;
use super::refusal::Refusal;
use super::settings::ServeSettings;
use crate::fault::{Fault, bad};
use crate::run::{JobSpec, RunSettings};
use crate::source::{BadRecord, Checked, Format, Inlet, open_body};
use crate::store::Note;
use crate::table::{Axes, Catalog, ColumnChoice, Found, Op, Record, Schema, Side};

#[derive(Clone)]
pub struct Body {
    pub bytes: Bytes,
    pub encoding: Option<&'static Encoding>,
    /// Counts the bytes against the limit on all bodies for as long as they are held, which may outlast the connection.
    pub _share: Option<Arc<OwnedSemaphorePermit>>,
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes: bytes.into(), encoding: None, _share: None }
    }
}

#[derive(Default)]
pub struct Records {
    /// Empty if the records were only counted, since they take more than the `room` that the reader was given.
    pub good: Vec<Checked>,
    pub accepted: usize,
    /// The memory that the good records take.
    pub bytes: usize,
    pub bad: Vec<BadRecord>,
    /// The number of each bad record among the body's records, from 1.
    pub bad_numbers: Vec<usize>,
    pub skipped: usize,
}

pub struct Inlets {
    pub spec: JobSpec,
    /// `None` if the points come from `--points`.
    pub points: Option<Inlet>,
    pub queries: Inlet,
    pub file_record: Arc<FileRecord>,
    findings_note: Option<Note<Found>>,
    of_points: ColumnChoice,
    pub(super) of_queries: ColumnChoice,
    pub(super) query_id: Option<String>,
    pub(super) has_default_k: bool,
    pub(super) encoding: Option<&'static Encoding>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Search,
    Standing { among_ranges: bool },
}

/// Refuses a body once its count of `records`, or of `bad` ones, is beyond a limit.
pub(super) fn check_counts(records: usize, bad: usize, last_bad: Option<&BadRecord>) -> Result<(), Refusal> {
    if let Some(BadRecord { line, reason, .. }) = last_bad.filter(|_| bad > limits::REJECTS) {
        let most = limits::REJECTS;
        return Err(Refusal::bad(format!("over {most} records are bad, so none is taken. Line {line}: {reason}")));
    }
    if records > limits::RECORDS {
        let message = format!("the body is beyond the limit of {} records: send it in parts", limits::RECORDS);
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(())
}

impl Inlets {
    pub fn new(
        points: Option<Inlet>,
        queries: Inlet,
        findings_note: Option<Note<Found>>,
        file_record: Arc<FileRecord>,
        spec: JobSpec,
        settings: &ServeSettings,
        run: &RunSettings,
    ) -> Self {
        let posted = |choice: &ColumnChoice| ColumnChoice {
            is_fragment: true,
            labelled: true,
            metric: Some(spec.metric),
            ..choice.clone()
        };
        let of_points = ColumnChoice { ignore_time: false, ..posted(&run.points.columns) };
        let mut of_queries = ColumnChoice { id: None, time: None, no_header: false, ..posted(&settings.of_queries) };
        of_queries.conditions.of_points = Some(Arc::new(Catalog::of_nothing()));
        Self {
            spec,
            points,
            queries,
            file_record,
            findings_note,
            of_points,
            of_queries,
            query_id: settings.of_queries.id.clone(),
            has_default_k: run.limit.k.is_some(),
            encoding: run.points.encoding,
        }
    }

    /// Records beyond `room` bytes are only checked and counted.
    pub fn read_points(&self, body: &Body, format: Format, room: usize) -> Result<Records, Refusal> {
        let body = Body { encoding: body.encoding.or(self.encoding), ..body.clone() };
        let inlet = self.points.as_ref().expect("the server takes points");
        self.read(inlet, body, format, &self.of_points, Purpose::Standing { among_ranges: false }, room)
    }

    /// Stores what the posted records have shown, so that later requests are judged alike after a restart.
    pub fn save_findings(&self) -> anyhow::Result<()> {
        self.of_points.findings.save(|found| self.findings_note.iter().try_for_each(|note| note.replace(found)))
    }

    /// The names in a query's condition that no point has had.
    pub fn unknown_names(&self, query: &Checked) -> Vec<String> {
        let mentions =
            query.attributes.iter().flat_map(|own| &own.condition).flat_map(|condition| condition.mentions());
        let unknown =
            mentions.filter(|it| it.owner == Owner::Point && self.of_points.findings.check_name(it, &[]) != Ok(true));
        unknown.map(|mention| mention.name.clone()).collect()
    }

    pub(super) fn read(
        &self,
        inlet: &Inlet,
        body: Body,
        format: Format,
        choice: &ColumnChoice,
        purpose: Purpose,
        room: usize,
    ) -> Result<Records, Refusal> {
        let unreadable = |error: anyhow::Error| Refusal::bad(format!("{error:#}"));
        let (mut records, schema) = open_body(body.bytes, format, body.encoding, choice).map_err(unreadable)?;
        // Each record's dimensions are judged by themselves.
        let schema = Schema { dimensions: None, ..schema };
        self.spec.check("the body", &schema, "the points").map_err(unreadable)?;
        let (mut checker, mut record, mut all) = (inlet.checker(&schema), Record::default(), Records::default());
        checker.is_search = purpose == Purpose::Search;
        checker.has_radii |= purpose == Purpose::Standing { among_ranges: true };
        let needs_ids = choice.side == Side::Points && !schema.has_ids && choice.findings.has_ids();
        let mut unfolded = 0;
        for number in 1.. {
            let outcome = match records.read(&mut record) {
                Ok(false) => break,
                Ok(true) if record.op == Op::Skip => Ok(None),
                Ok(true) if needs_ids && record.op == Op::Upsert => {
                    Err(bad!("the point has no id, and earlier ones have: it could never be moved or deleted"))
                }
                Ok(true) => {
                    // The job's order of the axes was fixed before this body was seen.
                    if schema.axes == Axes::LatLon && !self.spec.latitude_first {
                        record.swap_axes();
                    }
                    checker.check(&mut record).map(Some)
                }
                Err(fault) => Err(fault),
            };
            match outcome {
                Ok(Some(checked)) => {
                    unfolded += checked.attributes.as_ref().map_or(0, |attributes| attributes.row.bytes());
                    (all.accepted, all.bytes) = (all.accepted + 1, all.bytes + checked.bytes());
                    match all.bytes <= room {
                        true => all.good.push(checked),
                        false => all.good = Vec::new(),
                    }
                }
                Ok(None) => all.skipped += 1,
                Err(Fault::Bad(reason)) => {
                    all.bad.push(BadRecord { line: records.line(), reason, text: records.text_of(&record) });
                    all.bad_numbers.push(number);
                }
                Err(fault) => return Err(unreadable(fault.at(records.line()))),
            }
            if unfolded > limits::ATTRIBUTE_BYTES {
                let message = "the body's attributes unfold beyond the limit of 1 GiB: send it in parts";
                return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
            }
            check_counts(number, all.bad.len(), all.bad.last())?;
        }
        choice.findings.note_ids(choice.side == Side::Points && schema.has_ids && all.accepted > 0);
        Ok(all)
    }
}

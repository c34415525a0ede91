//! Posts the queries of a `--queries` file, or after a restart those that have been edited.
//!
//! A query that the file has as before is left as it is, so what a client has done to it stays.

use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use foldhash::{HashMap, HashSet};
use timely_knn::dynamic::Id;
use xxhash_rust::xxh64::xxh64;

use super::locks::lock;
use super::query_body::{QueryBody, add_definition};
use crate::clock::Time;
use crate::fault::Fault;
use crate::run::QueryFile;
use crate::sink::Labels;
use crate::source::{BadRecord, Checked, Inlet, Opened};
use crate::store::{FileQueries, Note};
use crate::table::{ColumnChoice, Op, Record, normal};

/// What earlier runs knew of the file, kept up to date for later ones.
pub struct FileRecord {
    note: Option<Note<FileQueries>>,
    queries: Mutex<Option<FileQueries>>,
}

impl FileRecord {
    pub fn open(note: Option<Note<FileQueries>>) -> Result<Self> {
        Ok(Self { queries: Mutex::new(note.as_ref().map(Note::read).transpose()?.flatten()), note })
    }

    /// Notes ids that a client is about to put, so that their queries stay when the file loses them.
    pub fn take_over(&self, ids: impl Iterator<Item = Id>) -> Result<()> {
        let mut queries = lock(&self.queries);
        let Some((note, queries)) = self.note.as_ref().zip(queries.as_mut()) else { return Ok(()) };
        let before = queries.taken_over.len();
        queries.taken_over.extend(ids.filter(|id| queries.hashes.contains_key(id)));
        if queries.taken_over.len() > before { note.replace(queries) } else { Ok(()) }
    }

    /// `columns` and `has_default_k` are what the flags say. `edited` sees each change to the queries of an earlier
    /// run, with its tick.
    pub fn load(
        &self,
        file: QueryFile,
        inlet: &Inlet,
        columns: &ColumnChoice,
        has_default_k: bool,
        mut edited: impl FnMut(&Checked, Time),
    ) -> Result<()> {
        let (mut records, bad) = read(file.opened, inlet, columns, has_default_k)?;
        let mut known = lock(&self.queries);
        let earlier = known.take().or_else(|| {
            let seen = &records[..records.len().min(inlet.seen() as usize)];
            file.was_read.then(|| FileQueries { hashes: hashes(seen), ..FileQueries::default() })
        });
        let mut now = FileQueries { hashes: hashes(&records), ..FileQueries::default() };
        if let Some(earlier) = &earlier {
            records.retain(|record| record.id.is_some_and(|id| earlier.hashes.get(&id) != now.hashes.get(&id)));
            let mut vanished: Vec<_> = earlier.hashes.iter().filter(|(id, _)| !now.hashes.contains_key(id)).collect();
            vanished.retain(|(id, _)| !earlier.taken_over.contains(id));
            vanished.sort_unstable();
            // A bad record may be an edit of any of them, and has to change nothing.
            match bad.is_empty() {
                true => records.extend(vanished.into_iter().map(|(&id, _)| Checked::delete(id))),
                false => now.hashes.extend(vanished),
            }
            now.taken_over.extend(earlier.taken_over.iter().filter(|id| earlier.hashes.get(id) == now.hashes.get(id)));
            if !records.is_empty() {
                let settings = inlet.settings();
                settings.console.note(&format!("{} queries have changed in {}", records.len(), settings.name));
            }
        }
        let admit = |record: &Checked, tick| {
            earlier.iter().for_each(|_| edited(record, tick));
            true
        };
        inlet.push(records.into_iter().map(|record| (0, record)), admit, &bad)?;
        // If the run ends between these two, the next posts the same again before any client can have written.
        inlet.sync()?;
        let now = known.insert(now);
        self.note.as_ref().map_or(Ok(()), |note| note.replace(now))
    }
}

fn read(
    opened: Opened,
    inlet: &Inlet,
    columns: &ColumnChoice,
    has_default_k: bool,
) -> Result<(Vec<Checked>, Vec<BadRecord>)> {
    let (settings, mut checker) = (inlet.settings(), inlet.checker(&opened.schema));
    let (mut records, mut record) = (opened.into_records().expect("it is a file"), Record::default());
    let (mut good, mut bad, mut told) = (Vec::new(), Vec::new(), HashSet::default());
    loop {
        let (outcome, line) = (records.read(&mut record), records.line());
        match outcome.and_then(|found| found.then(|| checker.check(&mut record)).transpose()) {
            Ok(None) => return Ok((good, bad)),
            Ok(Some(_)) if record.op == Op::Tick => {}
            Ok(Some(mut checked)) => {
                checked.settle_id(good.len() as u64, settings.conditions.as_ref());
                let written = records.object().and_then(|object| QueryBody::parse(object.as_bytes(), None).ok());
                if let Some((mut written, id)) = written.zip(checked.id) {
                    let label = checked.label.as_ref().and_then(|change| change.label.as_ref());
                    let id = label
                        .filter(|_| id.is_hashed())
                        .map_or_else(|| Labels::default().text(id), |it| it.id_text.to_string());
                    // In a request these members always count. In a file they count only if a flag names them.
                    for (name, flag) in [("where", &columns.conditions.own), ("follow", &columns.follow)] {
                        if flag.as_deref().is_none_or(|named| normal(named) != name)
                            && written.remove(name)
                            && told.insert(name)
                        {
                            let warning =
                                format!("{name} in {} has no effect without --query-{name} {name}", settings.name);
                            settings.console.warn(&warning);
                        }
                    }
                    let has_k = written.limits(columns).0 || has_default_k;
                    add_definition(&mut checked, written.definition(&id, columns.id.as_deref()), has_k);
                }
                good.push(checked);
            }
            Err(Fault::Bad(reason)) if settings.keeps_rejects => {
                bad.push(BadRecord { line, reason, text: records.text_of(&record) });
            }
            Err(Fault::Bad(reason)) => {
                bail!("{}, line {line}: {reason} (--rejects FILE sets bad records aside)", settings.name)
            }
            Err(fault) => return Err(fault.at(line)).context(settings.name.clone()),
        }
    }
}

/// The hash of each id's last record.
fn hashes(records: &[Checked]) -> HashMap<Id, u64> {
    let hash = |record: &Checked| xxh64(&bincode::serialize(record).expect("a vector takes any bytes"), 0);
    records.iter().filter_map(|record| Some((record.id?, hash(record)))).collect()
}

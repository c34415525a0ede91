//! Posts the queries of a `--queries` file, or after a restart those that have been edited.
//!
//! A query that the file has as before is left as it is, so what a client has done to it stays.

use anyhow::{Context, Result, bail};
use xxhash_rust::xxh64::xxh64;

use crate::clock::Time;
use crate::fault::Fault;
use crate::run::QueryFile;
use crate::source::{BadRecord, Checked, Inlet, Opened};
use crate::store::{FileQueries, Note};
use crate::table::{Op, Record};

/// `edited` sees each change to the queries of an earlier run, with its tick.
pub fn load(
    QueryFile { opened, was_read }: QueryFile,
    inlet: &Inlet,
    note: Option<Note<FileQueries>>,
    mut edited: impl FnMut(&Checked, Time),
) -> Result<()> {
    let (mut records, bad) = read(opened, inlet)?;
    let earlier = match note.as_ref().map(Note::read).transpose()?.flatten() {
        None if was_read => Some(hashes(&records[..records.len().min(inlet.seen() as usize)])),
        noted => noted,
    };
    let mut now = hashes(&records);
    if let Some(earlier) = &earlier {
        records.retain(|record| record.id.is_some_and(|id| earlier.get(&id) != now.get(&id)));
        let mut vanished: Vec<_> = earlier.iter().filter(|(id, _)| !now.contains_key(id)).collect();
        vanished.sort_unstable();
        // A bad record may be an edit of any of them, and has to change nothing.
        match bad.is_empty() {
            true => records.extend(vanished.into_iter().map(|(&id, _)| Checked::delete(id))),
            false => now.extend(vanished),
        }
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
    note.map_or(Ok(()), |note| note.replace(&now))
}

fn read(opened: Opened, inlet: &Inlet) -> Result<(Vec<Checked>, Vec<BadRecord>)> {
    let (settings, mut checker) = (inlet.settings(), inlet.checker(&opened.schema));
    let (mut records, mut record) = (opened.into_records().expect("it is a file"), Record::default());
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    loop {
        let (outcome, line) = (records.read(&mut record), records.line());
        match outcome.and_then(|found| found.then(|| checker.check(&mut record)).transpose()) {
            Ok(None) => return Ok((good, bad)),
            Ok(Some(_)) if record.op == Op::Tick => {}
            Ok(Some(mut checked)) => {
                checked.settle_id(good.len() as u64, settings.conditions.as_ref());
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

/// Of each id's last record.
fn hashes(records: &[Checked]) -> FileQueries {
    let hash = |record: &Checked| xxh64(&bincode::serialize(record).expect("a vector takes any bytes"), 0);
    records.iter().filter_map(|record| Some((record.id?, hash(record)))).collect()
}

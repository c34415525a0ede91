//! Decides where a run's output goes on, and which rows an earlier run has given already.

use std::path::Path;

use anyhow::{Context, Result};

use super::settings::RunSettings;
use super::terms::Terms;
use crate::clock::{Time, wall_clock};
use crate::disk;
use crate::mark::Mark;
use crate::sink::{Opening, OutputFormat};
use crate::store::{self, Checkpoint, Written};

/// For `watch` and `search`, whose files the store has checked.
pub fn of_run(settings: &RunSettings, resumed: Option<&Checkpoint>) -> Opening {
    Opening { kept: resumed.map(|saved| saved.output), is_durable: settings.checkpoint.is_some(), ..Opening::default() }
}

/// For a server, whose output may have been rotated, replaced or given another form. Also gives the first tick that
/// gets rows. Those of earlier ticks are out, wherever they are now.
pub fn of_server(
    settings: &RunSettings,
    resumed: Option<&Checkpoint>,
    note: Option<Written>,
) -> Result<(Opening, Time)> {
    let path = settings.output.path.as_deref().filter(|path| settings.checkpoint.is_some() && !is_stream(path));
    let is_durable = path.is_some() && settings.output.format != OutputFormat::Parquet;
    let anew = Opening { is_durable, ..Opening::default() };
    let Some(checkpoint) = resumed else { return Ok((anew, Time::MIN)) };
    let saved = Written {
        before: checkpoint.tick.saturating_add(1),
        output: checkpoint.output,
        form: store::form(&checkpoint.asked),
    };
    let (latest, form) =
        (note.filter(|note| note.before >= saved.before).unwrap_or(saved), store::form(&settings.flags));
    let is_unchanged = saved.form == form && Terms::of_earlier_server(&checkpoint.asked)? == Terms::of(settings);
    if let Some(topic) = &settings.output.topic {
        if !checkpoint.reading.has_output
            || checkpoint.reading.output_topic.as_ref().is_some_and(|was| *was != topic.name)
        {
            return Ok((anew, latest.before));
        }
        // Rows reach a topic a moment after they are written, and the broker tells which of them did.
        let from = if is_unchanged { saved } else { latest };
        return Ok((Opening { kept: Some(from.output), must_be_level: !is_unchanged, ..anew }, from.before));
    }
    let Some(path) = path.filter(|path| path.exists()) else { return Ok((anew, latest.before)) };
    let name = path.display();
    // After a power cut, the output may be behind the note. Under new terms, its missing rows would not be the same.
    let places = [latest].into_iter().chain(is_unchanged.then_some(saved));
    for from in places.filter(|from| is_durable && from.form == form && checkpoint.reading.has_output) {
        if is_same_file(from.output, path).with_context(|| format!("cannot read {name}"))? {
            return Ok((Opening { kept: Some(from.output), ..anew }, from.before));
        }
    }
    if path.metadata()?.len() > 0 {
        let aside = disk::set_aside(path).with_context(|| format!("cannot rename {name}"))?;
        settings.console.note(&format!("{name} cannot be continued, and is now {}", aside.display()));
    }
    Ok((anew, latest.before))
}

/// The tick from which a server's new terms hold, and the first that gets rows. `written_before` is from [`of_server`], and
/// the listener has `heard` the ticks up to that one.
///
/// A server of version 2 did not note how far it had written. Its terms hold until now, and its rows are made again.
pub fn handover(
    settings: &RunSettings,
    saved: &Checkpoint,
    note: Option<Written>,
    (written_before, heard): (Time, Option<Time>),
) -> (Time, Time) {
    let is_noted = saved.version > 2 || note.is_some() || !settings.timing.arrival || settings.output.is_topic();
    let due = match is_noted {
        true => written_before.max(heard.filter(|&tick| tick >= written_before).map_or(Time::MIN, |tick| tick + 1)),
        false => settings.timing.tick_of(wall_clock()).max(written_before),
    };
    (due, if store::form(&saved.asked) == store::form(&settings.flags) { written_before } else { due })
}

/// Any file starts with no bytes, and what follows a mark is written over. So an empty mark fits only an empty file,
/// or one that has the rows of JSON Lines after it.
fn is_same_file(mark: Mark, path: &Path) -> std::io::Result<bool> {
    Ok(mark.holds_for(path)? && (mark.bytes > 0 || path.metadata()?.len() == 0 || starts_with_a_row(path)?))
}

fn starts_with_a_row(path: &Path) -> std::io::Result<bool> {
    let mut start = Mark::default();
    start.extend(b"{");
    start.holds_for(path)
}

/// `/dev/stdout` is one even when it leads to a regular file.
fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || path.starts_with("/proc")
        || path.parent() == Some(Path::new("/dev"))
        || path.exists() && !path.is_file()
}

/// Takes the output's topic over, if there is one. `kept` is where its rows go on if they are all one stripe, as they are
/// in a job that only process 0 can write, or that began with a checkpoint of version 2.
#[cfg(feature = "kafka")]
pub fn claim(
    (settings, spec): (&RunSettings, super::spec::JobSpec),
    job: &str,
    resumed: Option<&Checkpoint>,
    kept: Option<Mark>,
) -> Result<Option<crate::sink::Claim>> {
    let Some(topic) = &settings.output.topic else { return Ok(None) };
    let stripes = match resumed.map(|saved| &saved.reading).filter(|earlier| earlier.job == job) {
        _ if settings.is_open || !settings.output.is_divisible() => vec![kept.unwrap_or_default()],
        Some(earlier) if earlier.stripes.is_empty() => vec![kept.unwrap_or_default()],
        earlier => earlier.map(|earlier| earlier.stripes.clone()).unwrap_or_default(),
    };
    let processes = if spec.spreads_rows { settings.cluster.processes } else { 1 };
    crate::sink::take_over(topic, job, stripes, processes as u32).map(Some)
}

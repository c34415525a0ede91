//! `watch` and `search`: from the settings to a running engine.

mod driver;
mod feeds;
mod files;
mod guest;
mod inputs;
mod job;
mod launch;
mod output;
mod position;
mod saver;
mod settings;
mod spec;
mod stats;
mod summary;

use anyhow::Result;
use timely_knn::Cluster;

pub use settings::{Interval, RunSettings};

use crate::cluster::Mailbox;
use crate::host::is_quiet;
use driver::Driver;
use inputs::{Inputs, Posted};
use launch::prepare;
use spec::JobSpec;
use stats::Stats;
use summary::Summary;

pub fn run(settings: &RunSettings, cluster: Cluster, mailbox: &Mailbox) -> Result<()> {
    // Before any input is opened, since a pipe may take long to give its header.
    settings.alert_rules().map(drop)?;
    let stats = Stats::new(settings);
    if settings.cluster.process > 0 {
        // Process 0 sends none if it was interrupted before it had read the headers.
        if let Some(spec) = mailbox.receive::<Option<JobSpec>>()? {
            prepare(settings, &spec, cluster, &stats)?.assist()?;
            stats.take().iter().for_each(|work| mailbox.send(work));
        }
        return Ok(mailbox.peers.leave()?);
    }
    let outcome = lead(settings, cluster, mailbox, &stats);
    if outcome.as_ref().err().is_none_or(is_quiet) {
        mailbox.peers.leave()?;
    }
    let (summary, mut work) = (outcome?, stats.take());
    work.extend(mailbox.rest()?);
    work.sort_by_key(|work| work.worker);
    summary.print(settings, &work);
    Ok(())
}

/// Process 0's part.
fn lead(settings: &RunSettings, cluster: Cluster, mailbox: &Mailbox, stats: &Stats) -> Result<Summary> {
    let opened = Inputs::open(settings, Posted::default());
    mailbox.send(&opened.as_ref().ok().map(|(_, spec)| spec));
    let (inputs, spec) = opened?;
    Driver::start(prepare(settings, &spec, cluster, stats)?, inputs, settings, spec, None)?.run()
}

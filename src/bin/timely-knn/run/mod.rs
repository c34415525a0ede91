//! `watch` and `search`: from the settings to a running engine.

mod closing;
mod crew;
mod driver;
mod feeds;
mod files;
mod handover;
mod helper;
mod inputs;
mod launch;
mod opening;
mod output;
mod row_reader;
mod running;
mod saver;
mod service;
mod settings;
mod spec;
mod stats;
mod summary;
mod terms;

use anyhow::{Context, Result};
use timely_knn::{AlertRules, Cluster};

pub use inputs::{Inputs, Posted, QueryFile};
pub use running::RunningJob;
pub use service::{Service, ServiceState, Status};
pub use settings::{Interval, RunSettings};
pub use spec::JobSpec;

use crate::cluster::Mailbox;
use crate::console::is_quiet;
use crew::Crew;
use driver::Driver;
use launch::Launch;
use stats::Stats;
use summary::Summary;
use terms::Terms;

pub fn run(
    settings: &RunSettings,
    cluster: Cluster,
    mailbox: &Mailbox,
    service: Option<Box<dyn Service>>,
) -> Result<()> {
    // Before any input is opened, since a pipe may take long to give its header.
    settings.check_alerts()?;
    AlertRules::<i128>::default()
        .exit_margin(Terms::of(settings).exit_margin.unwrap_or(0.0))
        .context("bad --exit-margin")
        .map(drop)?;
    let stats = Stats::new(settings);
    if settings.cluster.process > 0 {
        // Process 0 sends none if it was interrupted before it had read the headers.
        if let Some((spec, own_names)) = mailbox.receive::<Option<(JobSpec, Option<_>)>>()? {
            own_names.into_iter().for_each(|names| drop(settings.points.columns.conditions.own_names.set(names)));
            let launch = Launch::new(settings, &spec, Terms::of(settings), Some(cluster), &stats)?;
            helper::help(launch, settings, spec, mailbox)?;
            stats.take().iter().for_each(|work| mailbox.send(work));
        }
        return Ok(mailbox.peers.leave()?);
    }
    let outcome = lead(settings, cluster, mailbox, &stats, service);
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
fn lead(
    settings: &RunSettings,
    cluster: Cluster,
    mailbox: &Mailbox,
    stats: &Stats,
    mut service: Option<Box<dyn Service>>,
) -> Result<Summary> {
    let opened = Inputs::open(settings, service.as_ref().map(|service| service.posted()).unwrap_or_default());
    let own_names = settings.points.columns.conditions.own_names.get();
    mailbox.send(&opened.as_ref().ok().map(|(_, spec)| (spec, own_names)));
    let ((mut inputs, spec), crew) = (opened?, Crew::new(mailbox, settings)?);
    service.as_mut().map_or(Ok(()), |service| service.join(&mut inputs, spec))?;
    let launch = Launch::new(settings, &spec, Terms::of(settings), Some(cluster), stats)?;
    let earlier = inputs.earlier_terms(settings)?.map(|terms| Launch::new(settings, &spec, terms, None, stats));
    Driver::start(launch, earlier.transpose()?, inputs, (settings, spec), &crew, service)?.run()
}

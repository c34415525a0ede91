//! Builds the engine as the settings ask.

use std::io::Read;
use std::thread;

use anyhow::{Context, Result, anyhow};
use timely_knn::dynamic::{self, Builder, Engine, Member, Resources};
use timely_knn::{Cluster, ConfigError, Snapshot, Supersteps};

use super::row_reader::RowReader;
use super::running::RunningJob;
use super::settings::RunSettings;
use super::spec::JobSpec;
use super::stats::Stats;
use super::terms::Terms;
use crate::clock::Time;
use crate::sink::Mode;
use crate::store::Contents;

/// What an engine starts from.
pub enum Origin {
    Nothing,
    Checkpoint(Contents),
    /// What an engine with other terms has saved, and the tick to go on at.
    Handover(Vec<u8>, Time),
}

/// An engine that is ready to start.
pub struct Launch {
    builder: Builder,
    job: dynamic::Job,
    spec: JobSpec,
}

impl Launch {
    /// Without a `cluster`, the engine has one worker in this process.
    pub fn new(
        settings: &RunSettings,
        spec: &JobSpec,
        terms: Terms,
        cluster: Option<Cluster>,
        stats: &Stats,
    ) -> Result<Self> {
        let (job, is_fixed, driver) = (spec.job(settings, terms)?, spec.is_fixed(settings), thread::current());
        let RunSettings { index, backend, routing, threads, .. } = *settings;
        let resources = Resources { index, backend, device: settings.device.clone(), routing, threads: Some(threads) };
        let builder = Engine::builder(&job, &resources).map_err(|error| match error {
            ConfigError::Index { .. } => anyhow!("{error}: use --index auto"),
            ConfigError::Routing => anyhow!("{error}: use --routing auto"),
            ConfigError::NoDevice(_) => anyhow!("{error}: use --backend cpu, or see `timely-knn devices`"),
            _ => anyhow!(error),
        })?;
        let mut builder = cluster.into_iter().fold(builder, Builder::cluster).on_output(move || driver.unpark());
        if is_fixed {
            builder = builder.fixed_collection(Supersteps::default());
        }
        if spec.spreads_rows && settings.output.is_topic() {
            let addresses = settings.output.addresses.clone();
            builder = builder.receive_by_query(move |query| addresses.process_of(query));
        } else if spec.spreads_rows {
            builder = builder.receive_everywhere();
        }
        // The final answers of a self-join and of followers are searched for from the points.
        if settings.checkpoint.is_none()
            && !settings.is_open
            && !((settings.output.self_join || spec.has_followers) && terms.mode == Mode::Final)
        {
            builder = builder.without_copies();
        }
        // The printer has to know when to forget a point's attributes, and the text of a long id.
        builder = match terms.mode {
            _ if settings.is_open => builder.point_changes().holders(),
            // Without a slide, an expiry is a tick even if it changes no answer.
            _ if settings.output.marks_ticks && !settings.timing.has_slide => builder.point_changes(),
            Mode::Counts => builder,
            _ if !settings.points.columns.keep.is_empty() => builder.point_changes(),
            _ if !spec.append_only => builder.changes_of_hashed_ids(),
            _ => builder,
        };
        Ok(Self { builder: stats.listener(settings).into_iter().fold(builder, Builder::on_log), job, spec: *spec })
    }

    /// In process 0.
    pub fn start(self, settings: &RunSettings, origin: Origin) -> Result<RunningJob> {
        let Self { builder, job, spec } = self;
        let engine = match origin {
            Origin::Nothing => builder.start()?,
            Origin::Checkpoint(saved) => {
                saved.restore(builder, &job, spec.has_single_inputs).context("cannot resume from the checkpoint")?
            }
            Origin::Handover(saved, tick) => {
                (builder.adopt(Snapshot::open(&mut &saved[..] as &mut dyn Read)?, tick))
                    .context("the state does not fit the new flags, and is as it was: start with the earlier ones")?
            }
        };
        Ok(RunningJob::new(engine, settings, spec.is_fixed(settings)))
    }

    /// In the other processes. It returns when process 0 has stopped the engine.
    pub fn assist(self) -> Result<()> {
        Ok(self.builder.assist()?)
    }

    /// In the other processes, if they feed or write.
    pub fn join(self, settings: &RunSettings) -> Result<(Member, RowReader)> {
        Ok((self.builder.join()?, RowReader::new(&self.job, &settings.timing)))
    }
}

//! Process 0's inputs and checkpoint, from opening them to starting their readers.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use timely_knn::Plan;

use super::Setup;
use crate::args::Metric;
use crate::checkpoint::{self, Checkpoint, Store};
use crate::console;
use crate::input::{self, Change, Feed, Input, Opened, Reading, Side};
use crate::settings::Settings;

pub struct Inputs {
    pub points: Unstarted,
    pub queries: Option<Unstarted>,
    pub store: Option<Store>,
    pub resumed: Option<Checkpoint>,
}

pub struct Unstarted {
    name: String,
    live: bool,
    open: Box<dyn FnOnce() -> Result<Opened> + Send>,
}

impl Inputs {
    pub fn open(settings: &Arc<Settings>) -> Result<(Self, Setup)> {
        let (args, output) = (&settings.args.input, &settings.args.output);
        refuse_overwriting(settings)?;
        let points = Input::new(&args.points, Side::Points, settings)?;
        let queries = args.queries.as_deref().map(|path| Input::new(path, Side::Queries, settings)).transpose()?;
        let inputs: Vec<_> = [&points].into_iter().chain(&queries).collect();
        let found = output.checkpoint.as_deref().map(|directory| checkpoint::open(directory, settings, &inputs));
        let (store, resumed) = found.transpose()?.unzip();
        let resumed = resumed.flatten();

        let (name, length) = (points.name.clone(), points.length);
        let points = points.open(settings)?;
        let described = (name.as_str(), points.shape);
        let (setup, queries) = match queries.map(|input| (input.name.clone(), input.length.is_none(), input)) {
            None => (Setup::new(settings, described, None)?, None),
            // The points have to be stamped as they arrive, however long the first query takes.
            Some((own_name, true, input)) if settings.timing.arrival => {
                let (setup, settings) = (Setup::new(settings, described, None)?, Arc::clone(settings));
                let names = (own_name.clone(), name.clone());
                let open = move || {
                    let opened = input.open(&settings)?;
                    setup.check(&names.0, opened.shape, &names.1).map(|()| opened)
                };
                (setup, Some(Unstarted { name: own_name, live: true, open: Box::new(open) }))
            }
            Some((own_name, live, input)) => {
                let opened = input.open(settings)?;
                let setup = Setup::new(settings, described, Some((&own_name, opened.shape)))?;
                (setup, Some(Unstarted { name: own_name, live, open: Box::new(|| Ok(opened)) }))
            }
        };
        input::stop_reading_ahead();
        // Rows on the same terminal would tear the bar.
        if let Some(length) = length.filter(|_| output.output.is_some() || !io::stdout().is_terminal()) {
            console::start_progress(length);
        }
        let setup = Setup { resumed_at: resumed.as_ref().map(|checkpoint| checkpoint.tick), ..setup };
        let points = Unstarted { name, live: length.is_none(), open: Box::new(|| Ok(points)) };
        Ok((Self { points, queries, store, resumed }, setup))
    }
}

impl Unstarted {
    pub fn start<D: Change>(self, settings: &Arc<Settings>, setup: Setup, plan: &Plan<D::Position>) -> Result<Feed<D>> {
        let at_the_end = setup.asks_at_the_end(settings);
        // Timed queries interleave with the points, in checkpoints and in the rejects file.
        let ticks_matter = settings.timing.window.is_some() || setup.timed_queries;
        let reading = Reading {
            name: self.name,
            live: self.live,
            settings: Arc::clone(settings),
            in_metres: setup.metric == Metric::Haversine,
            merge_ticks: at_the_end && !ticks_matter,
            resumed_at: setup.resumed_at,
            replay: at_the_end && D::SIDE == Side::Queries,
        };
        reading.start(plan.clone(), self.open)
    }
}

fn refuse_overwriting(settings: &Settings) -> Result<()> {
    let (input, output) = (&settings.args.input, &settings.args.output);
    let real = |path: &Path| -> Option<PathBuf> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok()?;
        (path.is_file() || !path.exists()).then_some(path)
    };
    let read = [("--points", Some(&input.points)), ("--queries", input.queries.as_ref())];
    let written = [("--output", output.output.as_ref()), ("--rejects", output.rejects.as_ref())];
    for (flag, path) in written {
        let Some(path) = path.and_then(|path| real(path)) else { continue };
        for (other, other_path) in read.iter().chain(&written).filter(|(other, _)| *other != flag) {
            let same = other_path.and_then(|path| real(path)).as_ref() == Some(&path);
            ensure!(!same, "{flag} would overwrite {}, which is also {other}", path.display());
        }
    }
    Ok(())
}

//! `watch` and `search`: from the flags to running workers.

mod dataflow;
mod driver;
mod inputs;
mod setup;
mod stats;
mod summary;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use timely_knn::timely::worker::Worker;
use timely_knn::{Cosine, Dot, Euclidean, Haversine, Levenshtein, Manhattan, Plan};

pub use setup::Setup;

use crate::args::Metric;
use crate::cluster::{self, Cluster, Message};
use crate::id::{Id, IdKey};
use crate::position::{Position, Vector};
use crate::settings::Settings;
use crate::shutdown;
use driver::Driver;
use inputs::Inputs;
use setup::plan;
use stats::Stats;

pub fn run(settings: Settings) -> Result<()> {
    shutdown::catch_interrupts()?;
    let settings = Arc::new(settings);
    let cluster = Cluster::connect(&settings)?;
    let (inputs, setup) = if settings.args.engine.process == 0 {
        let (inputs, setup) = Inputs::open(&settings)?;
        cluster::tell_peers(&Message::Setup(setup));
        (Some(inputs), setup)
    } else {
        (None, cluster.receive_setup()?)
    };
    let job = Job { settings, setup, cluster, inputs };
    match setup.metric {
        Metric::Levenshtein => job.with_metric(Levenshtein::new()),
        Metric::Haversine => job.with_metric(Haversine::<Vector<f64>>::new()),
        _ if setup.single => job.with_vectors::<Vector<f32>>(),
        _ => job.with_vectors::<Vector<f64>>(),
    }
}

/// A job whose types are still to be chosen.
struct Job {
    settings: Arc<Settings>,
    setup: Setup,
    cluster: Cluster,
    /// Only process 0 has them.
    inputs: Option<Inputs>,
}

impl Job {
    fn with_vectors<P: Position + timely_knn::Coordinates>(self) -> Result<()> {
        let dimensions = self.setup.dimensions;
        match self.setup.metric {
            Metric::Manhattan => self.with_metric(Manhattan::<P>::new(dimensions)),
            Metric::Cosine => self.with_metric(Cosine::<P>::new(dimensions)),
            Metric::Dot => self.with_metric(Dot::<P>::new(dimensions)),
            _ => self.with_metric(Euclidean::<P>::new(dimensions)),
        }
    }

    fn with_metric<M: timely_knn::Metric<Point: Position>>(self, metric: M) -> Result<()> {
        let plan = plan(metric, &self.settings)?;
        match self.settings.args.input.group {
            Some(_) => self.with_types::<Id, _, Id>(plan),
            None => self.with_types::<Id, _, ()>(plan),
        }
    }

    fn with_types<K: IdKey, P: Position, G: IdKey>(self, plan: Plan<P>) -> Result<()> {
        let Self { settings, setup, cluster, inputs } = self;
        let inputs = Mutex::new(inputs);
        cluster.execute(Box::new(move |worker| {
            let inputs = if worker.index() == 0 { inputs.lock().expect("one taker").take() } else { None };
            if let Err(error) = work::<K, P, G>(worker, &settings, setup, &plan, inputs) {
                shutdown::fail(&error);
            }
        }))
    }
}

fn work<K: IdKey, P: Position, G: IdKey>(
    worker: &mut Worker,
    settings: &Arc<Settings>,
    setup: Setup,
    plan: &Plan<P>,
    inputs: Option<Inputs>,
) -> Result<()> {
    let stats = Stats::install(worker, settings);
    let index = worker.next_dataflow_index();
    let dataflow = worker.dataflow(|scope| dataflow::build::<K, P, G>(scope, settings, setup, plan))?;
    if worker.index() + 1 == worker.peers() {
        shutdown::crash_point("last-worker");
    }
    let mut driver = inputs.map(|inputs| Driver::start(dataflow, inputs, settings, setup, plan)).transpose()?;
    if let Some(driver) = &mut driver {
        driver.run(worker)?;
    }
    // Worker 0's inputs stay open until the dataflow is gone, since closing them would drain the window.
    let work = stats.finish(worker, index);
    if let Some(driver) = driver {
        driver.summary().print(settings, &work);
    }
    Ok(())
}

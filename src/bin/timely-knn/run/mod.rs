//! `watch` and `search`: from the settings to running workers.

mod dataflow;
mod driver;
mod inputs;
mod output;
pub mod position;
mod settings;
mod spec;
mod stats;
mod summary;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use timely_knn::timely::worker::Worker;
use timely_knn::{Coordinates, Cosine, Dot, Euclidean, Haversine, Levenshtein, Manhattan, Plan};

pub use settings::RunSettings;

use crate::cluster::{Cluster, shutdown};
use crate::drill::Step;
use crate::id::{Id, IdKey};
use crate::table::Metric;
use driver::Driver;
use inputs::Inputs;
use position::{Position, Vector};
use spec::{JobSpec, plan};
use stats::Stats;

pub fn run(settings: RunSettings) -> Result<()> {
    let settings = Arc::new(settings);
    let cluster = Cluster::connect(&settings.cluster, &settings.flags)?;
    let (inputs, spec) = if settings.cluster.process == 0 {
        let (inputs, spec) = Inputs::open(&settings)?;
        cluster.send_spec(&spec)?;
        (Some(inputs), spec)
    } else {
        (None, cluster.receive_spec()?)
    };
    let job = Job { settings, spec, cluster, inputs };
    // Each combination of types costs compile time, so only those that gain speed have their own.
    let (settings, metric) = (&job.settings, spec.metric);
    let (grouped, small_keys) =
        (!settings.points.columns.group.is_empty(), spec.numbered && settings.checkpoint.is_none());
    if metric == Metric::Levenshtein {
        let plan = plan(Levenshtein::new(), &job.settings)?;
        return job.with_types::<Id, _, Id>(plan);
    }
    if spec.single {
        let plan = job.vector_plan::<Vector<f32>>()?;
        return if grouped { job.with_types::<Id, _, Id>(plan) } else { job.with_types::<Id, _, ()>(plan) };
    }
    let plan = match metric {
        Metric::Haversine => plan(Haversine::<Vector<f64>>::new(), &job.settings)?,
        _ => job.vector_plan()?,
    };
    match (grouped, small_keys) {
        (true, _) => job.with_types::<Id, _, Id>(plan),
        (false, false) => job.with_types::<Id, _, ()>(plan),
        (false, true) => job.with_types::<u64, _, ()>(plan),
    }
}

/// A job whose types are still to be chosen.
struct Job {
    settings: Arc<RunSettings>,
    spec: JobSpec,
    cluster: Cluster,
    /// Only process 0 has them.
    inputs: Option<Inputs>,
}

impl Job {
    fn vector_plan<P: Coordinates>(&self) -> Result<Plan<P>> {
        let (dimensions, settings) = (self.spec.dimensions, &self.settings);
        match self.spec.metric {
            Metric::Manhattan => plan(Manhattan::new(dimensions), settings),
            Metric::Cosine => plan(Cosine::new(dimensions), settings),
            Metric::Dot => plan(Dot::new(dimensions), settings),
            _ => plan(Euclidean::new(dimensions), settings),
        }
    }

    fn with_types<K: IdKey, P: Position, G: IdKey>(self, plan: Plan<P>) -> Result<()> {
        let Self { settings, spec, cluster, inputs } = self;
        let inputs = Mutex::new(inputs);
        cluster.execute(Box::new(move |worker| {
            let inputs = if worker.index() == 0 { inputs.lock().expect("one taker").take() } else { None };
            if let Err(error) = work::<K, P, G>(worker, &settings, spec, &plan, inputs) {
                shutdown::fail(&error);
            }
        }))
    }
}

fn work<K: IdKey, P: Position, G: IdKey>(
    worker: &mut Worker,
    settings: &Arc<RunSettings>,
    spec: JobSpec,
    plan: &Plan<P>,
    inputs: Option<Inputs>,
) -> Result<()> {
    let stats = Stats::install(worker, settings);
    let index = worker.next_dataflow_index();
    let dataflow = worker.dataflow(|scope| dataflow::build::<K, P, G>(scope, settings, spec, plan))?;
    if worker.index() + 1 == worker.peers() {
        Step::LastWorker.reach();
    }
    let mut driver = inputs.map(|inputs| Driver::start(dataflow, inputs, settings, spec)).transpose()?;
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

//! Worker threads that end together. Left to itself, timely hangs the other workers when one panics.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use timely::communication::{AllocatorBuilder, WorkerGuards, initialize_from};
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::worker::Worker;
use timely::{CommunicationConfig, WorkerConfig};

use super::EngineError;
use super::failure::Failure;
use crate::ConfigError;

const MOST_WORKERS: usize = 1024;

/// This process's workers before they start, with their channels to one another and to any other processes.
pub(crate) struct Site {
    pub(super) allocators: Vec<AllocatorBuilder>,
    /// Dropping it waits for the network threads.
    pub(super) network: Box<dyn Any + Send>,
    pub(super) failure: Failure,
    /// Over all processes.
    pub workers: usize,
    pub process: usize,
}

pub(crate) struct Running<R: Send + 'static> {
    threads: WorkerGuards<Option<R>>,
    network: Box<dyn Any + Send>,
    failure: Failure,
}

/// What a worker unwinds with when another has failed.
struct Stopped;

impl Site {
    pub(super) fn check(workers: usize) -> Result<(), ConfigError> {
        if (1..=MOST_WORKERS).contains(&workers) { Ok(()) } else { Err(ConfigError::Workers(workers)) }
    }

    pub fn threads(workers: usize) -> Result<Self, EngineError> {
        Self::check(workers)?;
        let config = if workers > 1 { CommunicationConfig::Process(workers) } else { CommunicationConfig::Thread };
        let (allocators, network) = config.try_build().map_err(EngineError::Failed)?;
        Ok(Self { allocators, network, failure: Failure::default(), workers, process: 0 })
    }

    pub fn local_workers(&self) -> usize {
        self.allocators.len()
    }

    /// Each worker calls `work`, and then steps until its dataflows have ended.
    pub fn start<R: Send + 'static>(
        self,
        work: impl Fn(&mut Worker) -> R + Send + Sync + 'static,
    ) -> Result<Running<R>, EngineError> {
        let Self { allocators, network, failure, .. } = self;
        let mut config = WorkerConfig::default();
        // A worker that spins while it waits keeps the thread that it waits for off the core.
        if thread::available_parallelism().is_ok_and(|cores| cores.get() == 1 || cores.get() < allocators.len()) {
            config = config.idle_spin(Duration::ZERO);
        }
        let own_failure = failure.clone();
        let threads = initialize_from(allocators, Box::new(()), move |allocator| {
            let mut worker = Worker::new(config.clone(), allocator, Some(Instant::now()));
            let result = caught(&own_failure, || run(&mut worker, &work, &own_failure));
            // Only now that the cause is known may the others notice that this one's channels have closed.
            caught(&own_failure, || drop(worker));
            result
        });
        let threads = threads.map_err(|error| EngineError::Failed(format!("cannot start a worker: {error}")))?;
        Ok(Running { threads, network, failure })
    }
}

fn caught<R>(failure: &Failure, body: impl FnOnce() -> R) -> Option<R> {
    let panic = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => return Some(result),
        Err(panic) => panic,
    };
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    // That is how timely tells of a lost socket, and the reason for it may be on its way from the peer.
    if failure.cause().is_none() && message.is_some_and(|message| message.contains("MergeQueue poisoned")) {
        thread::sleep(Duration::from_millis(500));
        failure.raise("lost the connection to another process".to_owned());
    }
    failure.raise(format!("a worker panicked: {}", message.unwrap_or("no message")));
    None
}

fn run<R>(worker: &mut Worker, work: &dyn Fn(&mut Worker) -> R, failure: &Failure) -> R {
    // An operator that unwinds is the one way out of whichever loop of steps the job is in.
    let watchdog = worker.next_dataflow_index();
    worker.dataflow::<(), _, _>(|scope| {
        let (builder, seen) = (OperatorBuilder::new("Watchdog".into(), scope), failure.clone());
        let activator = scope.worker().sync_activator_for(builder.operator_info().address.to_vec());
        failure.listen(move |_| _ = activator.activate());
        builder.build_reschedule(|_| move |_| seen.cause().is_none() || resume_unwind(Box::new(Stopped)));
    });
    let result = work(worker);
    while worker.installed_dataflows().len() > 1 {
        worker.step_or_park(None);
    }
    worker.drop_dataflow(watchdog);
    result
}

impl<R: Send + 'static> Running<R> {
    pub fn first_thread(&self) -> &Thread {
        self.threads.guards()[0].thread()
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.cause()
    }

    /// Ends the job in every process.
    #[cfg(feature = "cluster")]
    pub fn fail(&self, cause: &str) {
        self.failure.raise(cause.to_owned());
    }

    /// Calls `listener` if the job fails.
    pub fn on_failure(&self, listener: impl FnOnce() + Send + 'static) {
        self.failure.listen(|_| listener());
    }

    /// Waits for every thread of the job.
    pub fn join(self) -> Result<Vec<R>, EngineError> {
        let results: Vec<_> = self.threads.join().into_iter().flatten().flatten().collect();
        caught(&self.failure, || drop(self.network));
        self.failure.cause().map_or(Ok(results), |cause| Err(EngineError::Failed(cause)))
    }
}

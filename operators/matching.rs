//! The match operator: it does the searching that the query index has prepared, on the CPU or through Vulkan.
//!
//! The index arrives by handle over a pipeline edge, and goes back when the work is done. With a GPU that work runs on
//! a helper thread, and the operator holds its capability while the worker does other things or parks.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::scheduling::{Activator, SyncActivator};

use super::Time;
use super::plumbing::{Earliest, Log, ignore_frontiers, send};
use crate::{Counts, LogEvent, Stage};

/// State with matching to do.
pub(super) trait Job: Send + 'static {
    type Output: Send + 'static;

    /// Appends to the lists for the operator's outputs.
    fn run(&mut self, outputs: &mut [Vec<Self::Output>], counts: &mut Counts);

    fn take_failure(&mut self) -> Option<String>;
}

/// State that one operator lends to the match operator. A lender that finds it gone is woken when it comes back.
pub(super) struct Loan<J> {
    resting: Cell<Option<Box<J>>>,
    missed: Cell<bool>,
    lender: Activator,
}

impl<J> Loan<J> {
    pub fn new<T: Time>(state: J, scope: timely::dataflow::Scope<'_, T>, lender: &OperatorBuilder<'_, T>) -> Rc<Self> {
        Rc::new(Self {
            resting: Cell::new(Some(Box::new(state))),
            missed: Cell::new(false),
            lender: scope.activator_for(lender.operator_info().address),
        })
    }

    pub fn take(&self) -> Option<Box<J>> {
        let state = self.resting.take();
        self.missed.set(state.is_none());
        state
    }

    pub fn put_back(&self, state: Box<J>) {
        self.resting.set(Some(state));
        if self.missed.take() {
            self.lender.activate();
        }
    }
}

/// One job at a time.
pub(super) struct Jobs<'s, T: Time, J> {
    pub stream: StreamVec<'s, T, Box<J>>,
    pub loan: Rc<Loan<J>>,
    pub on_gpu: bool,
}

struct Done<J: Job> {
    job: Box<J>,
    outputs: Vec<Vec<J::Output>>,
    elapsed: Duration,
    counts: Counts,
}

fn run<J: Job>(mut job: Box<J>, outputs: usize) -> Done<J> {
    let (start, mut counts) = (Instant::now(), Counts::default());
    let mut outputs: Vec<_> = (0..outputs).map(|_| Vec::new()).collect();
    job.run(&mut outputs, &mut counts);
    Done { job, outputs, elapsed: start.elapsed(), counts }
}

/// A thread that runs jobs until the operator is dropped. A panic there is raised again in the worker.
fn helper<J: Job>(
    operator: SyncActivator,
    outputs: usize,
) -> (mpsc::Sender<Box<J>>, mpsc::Receiver<std::thread::Result<Done<J>>>) {
    let ((jobs, inbox), (outbox, results)) = (mpsc::channel(), mpsc::channel());
    std::thread::spawn(move || {
        for job in inbox {
            let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(job, outputs)));
            if outbox.send(done).is_err() || operator.activate().is_err() {
                break;
            }
        }
    });
    (jobs, results)
}

/// `bytes` measures what the outputs will cost to send.
pub(super) fn matching<'s, T: Time, J: Job>(
    jobs: Jobs<'s, T, J>,
    outputs: usize,
    bytes: fn(&Log, &[J::Output]) -> u64,
) -> Vec<StreamVec<'s, T, J::Output>> {
    let (scope, loan) = (jobs.stream.scope(), jobs.loan);
    let mut builder = OperatorBuilder::new("Match".into(), scope);
    let mut input = builder.new_input(jobs.stream, Pipeline);
    let (mut ports, streams): (Vec<_>, Vec<_>) = (0..outputs).map(|_| builder.new_output()).unzip();
    let log = Log::new(scope, &builder, Stage::Match);
    ignore_frontiers(&mut builder);

    let helper = jobs
        .on_gpu
        .then(|| helper(scope.worker().sync_activator_for(builder.operator_info().address.to_vec()), outputs));
    let mut earliest = Earliest::new(outputs);
    builder.build(|_| {
        move |_| {
            let mut done = None;
            input.for_each(|message, jobs| {
                let job = jobs.pop().expect("a message is one job");
                earliest.cover(&message);
                match &helper {
                    Some((jobs, _)) => jobs.send(job).expect("the helper outlives the operator"),
                    None => done = Some(run(job, outputs)),
                }
            });
            let returned = || helper.as_ref()?.1.try_recv().ok();
            let done =
                done.or_else(|| returned().map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))));
            if let Some(Done { mut job, outputs, elapsed, mut counts }) = done {
                counts.bytes += outputs.iter().map(|output| bytes(&log, output)).sum::<u64>();
                log.record(elapsed, counts);
                if let Some(error) = job.take_failure() {
                    log.event(|operator| LogEvent::GpuFailed { operator, error });
                }
                let at = earliest.take().expect("a job has a capability");
                ports.iter_mut().zip(&at).zip(outputs).for_each(|((port, at), output)| send(port, at, output));
                loan.put_back(job);
            }
        }
    });
    streams
}

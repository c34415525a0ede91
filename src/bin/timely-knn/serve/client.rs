//! How a request reaches the job, and waits for it without holding a thread.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::limits;
use super::locks::lock;
use super::questions::Questions;
use super::refusal::Refusal;
use super::shared::{Phase, Shared};
use super::view::View;
use crate::clock::Time;

#[derive(Clone)]
pub struct Client {
    pub(super) shared: Arc<Shared>,
    pub(super) questions: Arc<Questions>,
}

impl Client {
    /// A job that waits for the header of an input can work, as one that waits for its next record can.
    pub(super) fn health(&self) -> Result<(), Refusal> {
        let shared = &self.shared;
        let phase = *shared.phase.borrow();
        match phase {
            Phase::Opening if !shared.settings.takes_points => Ok(()),
            Phase::Running(_) if lock(&shared.last_round).elapsed() < limits::STALL => Ok(()),
            Phase::Running(_) => Err(Refusal::unavailable("the job is stuck: its output may be blocked")),
            phase => Err(not_running(phase)),
        }
    }

    pub(super) fn is_starting(&self) -> bool {
        matches!(*self.shared.phase.borrow(), Phase::Opening | Phase::Loading)
    }

    pub(super) async fn started(&self) -> Result<(), Refusal> {
        let mut phase = self.shared.phase.subscribe();
        drop(timeout(limits::START, phase.wait_for(|phase| !matches!(phase, Phase::Opening | Phase::Loading))).await);
        let phase = *phase.borrow();
        if let Phase::Running(_) = phase { Ok(()) } else { Err(not_running(phase)) }
    }

    /// Returns once the tick's records have taken effect, and are safe.
    pub(super) async fn completed(&self, tick: Time) -> Result<(), Refusal> {
        let mut phase = self.shared.phase.subscribe();
        let reached = phase.wait_for(|phase| !matches!(*phase, Phase::Running(end) if end <= tick)).await;
        if reached.is_ok_and(|phase| *phase != Phase::Stopped) { Ok(()) } else { Err(Refusal::stopping()) }
    }

    /// Runs `question` on the driver's thread, between two of its rounds.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut View) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.started().await?;
        let (reply, answer) = oneshot::channel();
        self.questions.push(Box::new(move |view| {
            if !reply.is_closed() {
                drop(reply.send(question(view)));
            }
        }))?;
        answer.await.map_err(|_| Refusal::stopping())?
    }

    /// Runs `work` on a thread that may compute for long, or wait for the job or the disk.
    pub(super) async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.started().await?;
        let shared = Arc::clone(&self.shared);
        tokio::task::spawn_blocking(move || work(&shared)).await.map_err(|_| Refusal::stopping())?
    }
}

fn not_running(phase: Phase) -> Refusal {
    match phase {
        Phase::Opening => Refusal::unavailable("the job has not started: it waits for the first record of its input"),
        Phase::Loading => Refusal::unavailable("the job is still reading its checkpoint or its queries"),
        Phase::Running(_) | Phase::Stopped => Refusal::stopping(),
    }
}

//! An operator's handle on the logger, which costs nothing when none is registered.

use std::time::{Duration, Instant};

use serde::Serialize;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::Scope;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::logging_core::Logger;
use timely::progress::Timestamp;

use crate::{Counts, LOGGER, LogEvent, Stage};

type Events = CapacityContainerBuilder<Vec<(Duration, LogEvent)>>;

pub(crate) struct Log {
    logger: Option<Logger<Events>>,
    operator: usize,
    worker: usize,
    stage: Stage,
}

impl Log {
    pub fn new<T: Timestamp>(scope: Scope<'_, T>, builder: &OperatorBuilder<'_, T>, stage: Stage) -> Self {
        Self { logger: scope.worker().logger_for(LOGGER), operator: builder.global(), worker: scope.index(), stage }
    }

    pub fn event(&self, event: impl FnOnce(usize) -> LogEvent) {
        if let Some(logger) = &self.logger {
            logger.log(event(self.operator));
        }
    }

    pub fn record(&self, elapsed: Duration, counts: Counts) {
        self.event(|operator| LogEvent::Work { operator, stage: self.stage, elapsed, counts });
    }

    pub fn timed<R>(&self, work: impl FnOnce(&mut Counts) -> R) -> R {
        let (start, mut counts) = (self.logger.as_ref().map(|_| Instant::now()), Counts::default());
        let result = work(&mut counts);
        start.inspect(|start| self.record(start.elapsed(), counts));
        result
    }

    /// The size on the wire of the messages for other workers, if anyone is listening.
    pub fn bytes<M: Serialize>(&self, messages: &[(usize, M)]) -> u64 {
        let leaving = messages.iter().filter(|(worker, _)| self.logger.is_some() && *worker != self.worker);
        leaving.filter_map(|message| bincode::serialized_size(message).ok()).sum()
    }
}

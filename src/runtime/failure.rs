//! The first cause of a job's end, shared by all its threads in one process.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

type Listener = Box<dyn FnOnce(&str) + Send>;

#[derive(Default)]
struct State {
    cause: Option<String>,
    listeners: Vec<Listener>,
}

#[derive(Clone, Default)]
pub(crate) struct Failure(Arc<Mutex<State>>);

impl Failure {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn cause(&self) -> Option<String> {
        self.state().cause.clone()
    }

    /// Only the first cause counts. The listeners hear of it in the order in which they were added.
    pub fn raise(&self, cause: String) {
        let mut state = self.state();
        if state.cause.is_none() {
            state.cause = Some(cause.clone());
            let listeners = std::mem::take(&mut state.listeners);
            drop(state);
            listeners.into_iter().for_each(|listener| listener(&cause));
        }
    }

    /// Calls `listener` with the cause once there is one, which may be at once.
    pub fn listen(&self, listener: impl FnOnce(&str) + Send + 'static) {
        let mut state = self.state();
        match state.cause.clone() {
            Some(cause) => {
                drop(state);
                listener(&cause);
            }
            None => state.listeners.push(Box::new(listener)),
        }
    }
}

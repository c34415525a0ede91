//! Runs Python's signal handlers during a long call, so that Ctrl-C ends it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

/// Each look takes the interpreter's lock, which a short call should never wait for.
const PERIOD: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Signals {
    has_raised: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    next_look: Option<Instant>,
    raised: Option<PyErr>,
}

impl Signals {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Whether a handler has raised an exception during this call, as of the last look.
    #[inline]
    pub fn has_raised(&self) -> bool {
        self.has_raised.load(Ordering::Relaxed)
    }

    /// As `has_raised`, after a new look if one is due.
    pub fn look(&self) -> bool {
        let (now, mut state) = (Instant::now(), self.state());
        if now >= *state.next_look.get_or_insert(now + PERIOD) && !self.has_raised() {
            state.raised = Python::try_attach(|py| py.check_signals().err()).flatten();
            state.next_look = Some(Instant::now() + PERIOD);
            self.has_raised.store(state.raised.is_some(), Ordering::Relaxed);
        }
        self.has_raised()
    }

    /// Gives the call's exception, if it had one.
    pub fn end_call(&self) -> Option<PyErr> {
        self.has_raised.store(false, Ordering::Relaxed);
        std::mem::take(&mut *self.state()).raised
    }
}

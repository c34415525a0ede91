//! Keeps the process from exiting while a thread is inside the driver.
//!
//! Exit runs the driver's own clean-up while other threads go on, and one that is using the driver then crashes. So
//! every use of it holds a [`Visit`], and a handler that runs before the driver's waits for those and refuses new ones.

use std::ffi::c_int;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::Failure;

/// A driver that hangs must not keep the process alive.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

static STATE: Mutex<State> = Mutex::new(State { visits: 0, exiting: false });
static LEFT: Condvar = Condvar::new();

pub(super) struct State {
    pub visits: usize,
    exiting: bool,
}

unsafe extern "C" {
    pub(super) safe fn atexit(handler: extern "C" fn()) -> c_int;
}

pub(super) fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn is_exiting() -> bool {
    state().exiting
}

/// Leave to call the driver, or to have work running on the device.
pub(super) struct Visit(());

impl Visit {
    pub fn begin() -> Result<Self, Failure> {
        let mut state = state();
        if state.exiting {
            return Err(Failure("the process is exiting".into()));
        }
        state.visits += 1;
        Ok(Self(()))
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let mut state = state();
        state.visits -= 1;
        if state.exiting {
            LEFT.notify_all();
        }
    }
}

/// Handlers run latest first, so call this after each step in which a driver may have added its own.
pub(super) fn wait_at_exit() {
    extern "C" fn wait() {
        let mut state = state();
        state.exiting = true;
        drop(LEFT.wait_timeout_while(state, LONGEST_WAIT, |state| state.visits > 0));
    }
    atexit(wait);
}

//! The ways that a run ends early: a failure here or in another process, a panic, a closed pipe and Ctrl-C.

use std::process::exit;
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use timely_knn::{EngineError, Peers};

use crate::cluster::{self, Alarm};
use crate::console::Console;
use crate::fault;
use crate::host::{Host, is_quiet};

/// How long a run that has failed gets to close its output. It may be stuck on a pipe, or in a long tick.
const GRACE: Duration = Duration::from_secs(1);

static PEERS: OnceLock<Peers> = OnceLock::new();
/// What follows from a failure is not worth reporting.
static FIRST_CAUSE: OnceLock<String> = OnceLock::new();

/// From now on, the other processes hear of a failure or a Ctrl-C here.
pub fn share_with(peers: Peers) {
    PEERS.get_or_init(|| peers);
}

/// The first Ctrl-C lets the current tick finish. The second does not wait.
pub fn catch_interrupts() -> Result<()> {
    let handler = || match (Console.interrupt(), PEERS.get()) {
        (true, _) => exit(130),
        (false, Some(peers)) => cluster::interrupt(peers),
        (false, None) => end(None),
    };
    ctrlc::set_handler(handler).context("cannot catch Ctrl-C")
}

pub fn on_alarm(alarm: Alarm) {
    match alarm {
        Alarm::Note(note) => Console.note(&note),
        Alarm::Interrupt => _ = Console.interrupt(),
        Alarm::Failed(cause) => {
            let cause = FIRST_CAUSE.get_or_init(|| cause);
            thread::spawn(|| {
                thread::sleep(GRACE);
                end(Some(cause.clone()))
            });
        }
    }
}

/// Ends every process, with this cause unless another came first.
pub fn fail(error: &Error) -> ! {
    let cause = format!("{error:#}");
    let cause = if error.is::<EngineError>() { cluster::with_hint(cause) } else { cause };
    end((!is_quiet(error)).then_some(cause))
}

/// Ends this process: with a failure if there is a cause, and otherwise quietly.
fn end(cause: Option<String>) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _held_until_exit = FIRST.lock();
    Console.end_progress();
    let Some(cause) = cause.map(|cause| FIRST_CAUSE.get_or_init(|| cause)) else { exit(0) };
    PEERS.get().inspect(|peers| peers.fail(cause));
    Console.note(&format!("error: {cause}"));
    exit(1)
}

pub fn end_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let (thread, message) = (thread::current(), panic.payload_as_str().unwrap_or("no message"));
        let name = thread.name().unwrap_or("a thread");
        // Timely panics when a socket is lost. The engine turns that into an error, which says which process it was.
        let lost_socket = ["timely:send-", "timely:recv-"].iter().any(|prefix| name.starts_with(prefix))
            || message.contains("MergeQueue poisoned");
        if fault::is_catching_panics() || lost_socket || FIRST_CAUSE.get().is_some() {
            return;
        }
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        end(Some(format!("internal error in {name}, at {place}: {message}")));
    }));
}

//! The ways that a run ends early: a failure here or in another process, a panic, a closed pipe and a signal.

use std::process::exit;
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use timely_knn::Peers;

use crate::cluster::{self, Alarm};
use crate::console::{Console, is_quiet};
use crate::fault;
use crate::terminal::Terminal;

/// How long a run that has failed gets to close its output. It may be stuck on a pipe, or in a long tick.
const GRACE: Duration = Duration::from_secs(1);

static PEERS: OnceLock<Peers> = OnceLock::new();
/// What follows from a failure is not worth reporting.
static FIRST_CAUSE: OnceLock<String> = OnceLock::new();

/// From now on, the other processes hear of a failure or a signal here.
pub fn share_with(peers: Peers) {
    PEERS.get_or_init(|| peers);
}

/// The first signal lets the run stop in good order. A second Ctrl-C or SIGTERM does not wait.
///
/// Call it before any thread is started.
pub fn catch_interrupts() -> Result<()> {
    #[cfg(unix)]
    catch_terminations().context("cannot catch SIGTERM")?;
    ctrlc::set_handler(|| on_signal(Some(130))).context("cannot catch Ctrl-C")
}

/// `status` is that of a run which had been asked to stop already.
fn on_signal(status: Option<i32>) {
    match (Terminal.interrupt(), PEERS.get()) {
        (true, _) => {
            if let Some(status) = status {
                exit(status)
            }
        }
        (false, Some(peers)) => cluster::interrupt(peers),
        (false, None) => end(None),
    }
}

#[cfg(unix)]
fn catch_terminations() -> Result<()> {
    use nix::sys::signal::{SigSet, Signal};
    let signals: SigSet = [Signal::SIGTERM].into_iter().chain(heeds_hang_ups().then_some(Signal::SIGHUP)).collect();
    signals.thread_block()?;
    thread::Builder::new().name("signals".into()).spawn(move || {
        while let Ok(signal) = signals.wait() {
            // A terminal that closes sends SIGHUP, and then its shell does.
            on_signal((signal == Signal::SIGTERM).then_some(143));
        }
    })?;
    Ok(())
}

/// Under `nohup`, SIGHUP is ignored and has to stay so. Where the system does not tell, it is left as it is.
#[cfg(unix)]
fn heeds_hang_ups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|signals| signals & 1 == 0)
}

pub fn on_alarm(alarm: Alarm) {
    match alarm {
        Alarm::Note(note) => Terminal.note(&note),
        Alarm::Interrupt => _ = Terminal.interrupt(),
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
    end((!is_quiet(error)).then_some(cause))
}

/// Ends this process: with a failure if there is a cause, and otherwise quietly.
fn end(cause: Option<String>) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _held_until_exit = FIRST.lock();
    Terminal.end_progress();
    let Some(cause) = cause.map(|cause| FIRST_CAUSE.get_or_init(|| cause)) else { exit(0) };
    PEERS.get().inspect(|peers| peers.fail(cause));
    Terminal.note(&format!("error: {cause}"));
    exit(1)
}

pub fn end_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let (thread, message) = (thread::current(), panic.payload_as_str().unwrap_or("no message"));
        let name = thread.name().unwrap_or("a thread");
        // Timely panics when a socket is lost. The engine turns that into an error, which says which process it was.
        let lost_socket = ["timely:send-", "timely:recv-"].iter().any(|prefix| name.starts_with(prefix))
            || ["MergeQueue poisoned", "Send thread panic", "Recv thread panic"]
                .iter()
                .any(|words| message.contains(words));
        // Timely may panic again as a worker unwinds from a lost socket, and returning from here would then abort.
        if message.contains("panic in a destructor") && PEERS.get().is_some() {
            thread::sleep(GRACE);
            end(Some("lost the connection to another process".to_owned()));
        }
        if fault::is_catching_panics() || lost_socket || FIRST_CAUSE.get().is_some() {
            return;
        }
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        end(Some(format!("internal error in {name}, at {place}: {message}")));
    }));
}

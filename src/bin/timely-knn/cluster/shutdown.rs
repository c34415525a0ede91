//! The ways that a run ends early: a failure, a panic, a closed pipe and Ctrl-C.
//!
//! Timely cannot unwind one worker without hanging the others, so a failure ends the process from where it happens.

use std::io;
use std::process::exit;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};

use super::peers::{Message, tell_peers};
use crate::console::Console;
use crate::fault;
use crate::host::{Host, Interrupted};

/// The first Ctrl-C lets the current tick finish. The second does not wait.
pub fn catch_interrupts() -> Result<()> {
    let handler = || match Console.interrupt() {
        false => tell_peers(&Message::Interrupt),
        true => exit(130),
    };
    ctrlc::set_handler(handler).context("cannot catch Ctrl-C")
}

/// Ends every process, with this cause unless another came first.
pub fn fail(error: &Error) -> ! {
    // Only a write to the output keeps this error in its chain. The cluster reports lost sockets in its own words.
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    let reader_left = causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
    end((!reader_left && !Interrupted::caused(error)).then(|| format!("{error:#}")))
}

/// Ends every process: with a failure if there is a cause, and otherwise quietly.
pub fn end(cause: Option<String>) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _held_until_exit = FIRST.lock();
    tell_peers(&Message::End(cause.clone()));
    Console.end_progress();
    if let Some(cause) = &cause {
        Console.note(&format!("error: {cause}"));
    }
    exit(cause.is_some().into())
}

pub fn end_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        if fault::is_catching_panics() {
            return;
        }
        let (thread, message) = (std::thread::current(), panic.payload_as_str().unwrap_or("no message"));
        let name = thread.name().unwrap_or("a thread");
        if let Some(peer) = name.strip_prefix("timely:send-").or(name.strip_prefix("timely:recv-")) {
            // This is how timely reports a lost socket. The reason for it may be on its way from the peer.
            std::thread::sleep(Duration::from_millis(500));
            fail(&anyhow!("lost the connection to process {peer}: {message}"));
        }
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        fail(&anyhow!("internal error in {name}, at {place}: {message}"));
    }));
}

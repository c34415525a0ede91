//! The int8 filter on a Vulkan device.
//!
//! The process opens a device once. Each index has a [`Session`] on it, which keeps codes and terms there by slot and
//! runs jobs: a list of queries against a list of points. Products are integers, and so the same as the CPU's. The
//! float test may be fused, reordered or rounded towards zero, which the quantiser's slack covers.

#[allow(unsafe_code)]
mod commands;
mod context;
mod discovery;
#[allow(unsafe_code)]
mod exit;
mod job_size;
mod pages;
mod self_test;
mod session;
#[allow(unsafe_code)]
mod shaders;
#[cfg(test)]
#[allow(unsafe_code)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

pub use discovery::{Device, devices};
pub(crate) use exit::is_exiting;
pub(crate) use pages::Operands;
pub(crate) use session::{Flight, Outcome, Session, Survivor};

use context::Context;
use discovery::Wanted;

/// Vectors on each side of the kernel's tile.
pub(crate) const TILE: usize = 128;

/// What went wrong on the device, in the driver's words.
#[derive(Debug)]
pub(crate) struct Failure(pub String);

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

/// The sizes that work is cut to, and the time that it may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The largest buffer of records.
    pub page_bytes: usize,
    /// The records on one side of a job, all of which it may have to upload.
    pub side_bytes: usize,
    /// The survivors that one job can give.
    pub survivors: usize,
    /// An optional device is left idle below this many products.
    pub fewest_products: u64,
    /// A device that has not finished a job after this long is given up.
    pub longest_wait: Duration,
}

/// A device that has passed its self-test.
#[derive(Clone)]
pub(crate) struct Gpu {
    context: Arc<Context>,
    /// A wait timed out. Whatever else is in the queue will not run either.
    hung: Arc<AtomicBool>,
    pub limits: Limits,
    /// It takes small work too, and is kept even if the CPU is faster.
    pub takes_everything: bool,
    #[cfg(test)]
    pub probe: Arc<testing::Probe>,
}

impl Gpu {
    /// The named device, or else the best one, which may be a software one.
    pub fn required(name: Option<&str>) -> Result<Self, String> {
        let gpu = discovery::open_best(name.map_or(Wanted::Any, Wanted::Named))?;
        Ok(Self { takes_everything: true, ..gpu })
    }

    /// The named device, or else the best one that may beat the CPU. It gets large work, while it is faster.
    pub fn optional(name: Option<&str>) -> Result<Self, String> {
        discovery::open_best(name.map_or(Wanted::Promising, Wanted::Named))
    }

    fn tested(context: Context) -> Result<Self, Failure> {
        let (page_bytes, longest_wait) = (context.largest_buffer(), Duration::from_secs(20));
        // One core does these in about a millisecond.
        let fewest_products = 1 << 28;
        let gpu = Self {
            context: Arc::new(context),
            hung: Arc::default(),
            limits: Limits { page_bytes, side_bytes: 8 << 20, survivors: 1 << 20, fewest_products, longest_wait },
            takes_everything: false,
            #[cfg(test)]
            probe: Arc::default(),
        };
        self_test::run(&gpu).map(|()| gpu)
    }

    /// How long work on the device has taken. Tests set this, so that they do not depend on the machine's speed.
    pub fn time_since(&self, start: Instant) -> Duration {
        #[cfg(test)]
        if let Some(time) = self.probe.tally().job_time {
            return time;
        }
        start.elapsed()
    }
}

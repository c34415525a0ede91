//! The int8 filter on a Vulkan device.
//!
//! The process opens one device. Each index has a [`Session`] on it, which keeps codes and terms there by slot and
//! runs jobs: a list of queries against a list of points. Products are integers, and so the same as the CPU's. The
//! float test may be fused, reordered or rounded towards zero, which the quantiser's slack covers.

#[allow(unsafe_code)]
mod commands;
mod context;
mod discovery;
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

use std::sync::{Arc, OnceLock};

pub use discovery::{Device, devices};
pub(crate) use pages::Operands;
pub(crate) use session::{Flight, Outcome, Session, Survivor};

use context::Context;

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

/// The sizes that work is cut to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The largest buffer of records.
    pub page_bytes: usize,
    /// The records on one side of a job, all of which it may have to upload.
    pub side_bytes: usize,
    /// The survivors that one job can give.
    pub survivors: usize,
}

/// The process's device, which has passed its self-test.
#[derive(Clone)]
pub(crate) struct Gpu {
    context: Arc<Context>,
    pub limits: Limits,
    /// It was asked for by name, and so takes small work too.
    pub takes_everything: bool,
    #[cfg(test)]
    pub probe: Arc<testing::Probe>,
}

impl Gpu {
    /// The best device, which may be a software one.
    pub fn required() -> Result<Self, String> {
        static SOFTWARE: OnceLock<Result<Gpu, Vec<String>>> = OnceLock::new();
        let gpu = Self::shared_hardware().clone().or_else(|mut faults| {
            SOFTWARE.get_or_init(|| discovery::open_best(false)).clone().map_err(|more| {
                faults.extend(more);
                faults.dedup();
                if faults.is_empty() { "the Vulkan drivers list no device".into() } else { faults.join("; ") }
            })
        });
        gpu.map(|gpu| Self { takes_everything: true, ..gpu })
    }

    /// The best hardware device, for large work only.
    pub fn hardware() -> Option<Self> {
        Self::shared_hardware().clone().ok()
    }

    fn shared_hardware() -> &'static Result<Self, Vec<String>> {
        static HARDWARE: OnceLock<Result<Gpu, Vec<String>>> = OnceLock::new();
        HARDWARE.get_or_init(|| discovery::open_best(true))
    }

    fn tested(context: Context) -> Result<Self, Failure> {
        let gpu = Self {
            limits: Limits { page_bytes: context.largest_buffer(), side_bytes: 8 << 20, survivors: 1 << 20 },
            context: Arc::new(context),
            takes_everything: false,
            #[cfg(test)]
            probe: Arc::default(),
        };
        self_test::run(&gpu).map(|()| gpu)
    }
}

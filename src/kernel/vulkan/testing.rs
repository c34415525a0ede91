//! What tests need of the backend: a device or a skip, the validation layer, counts, and faults on demand.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use vulkano::VulkanError;
use vulkano::instance::debug::{
    DebugUtilsMessageType, DebugUtilsMessenger, DebugUtilsMessengerCallback, DebugUtilsMessengerCreateInfo,
    ValidationFeatureEnable,
};
use vulkano::instance::{Instance, InstanceCreateInfo, InstanceExtensions};

use super::{Gpu, Limits, Operands, Outcome};

static MESSAGES: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn is_required() -> bool {
    std::env::var_os("TIMELY_KNN_REQUIRE_VULKAN").is_some()
}

/// Runs a test on the device. Without one it is skipped, unless Vulkan is required.
pub(crate) fn with_gpu(test: impl FnOnce(Gpu)) {
    match Gpu::required(None) {
        Ok(gpu) => test(gpu.limited(gpu.limits)),
        Err(fault) if is_required() => panic!("Vulkan and its validation layer are required: {fault}"),
        Err(fault) => {
            // Unlike `eprintln`, this shows even though the test passes.
            let line = format!("{} skipped: {fault}\n", std::thread::current().name().unwrap_or("a Vulkan test"));
            std::io::stderr().write_all(line.as_bytes()).unwrap();
        }
    }
    let messages = MESSAGES.lock().unwrap().clone();
    assert!(messages.is_empty(), "the validation layer objects: {:#?}", &messages[..messages.len().min(5)]);
}

/// Turns the validation layer on where Vulkan is required, with its checks of synchronisation.
pub(super) fn validated(info: InstanceCreateInfo) -> InstanceCreateInfo {
    if !is_required() {
        return info;
    }
    InstanceCreateInfo {
        enabled_layers: vec!["VK_LAYER_KHRONOS_validation".into()],
        enabled_extensions: InstanceExtensions {
            ext_debug_utils: true,
            ext_validation_features: true,
            ..Default::default()
        },
        enabled_validation_features: vec![ValidationFeatureEnable::SynchronizationValidation],
        ..info
    }
}

/// Collects the layer's warnings and errors for the rest of the process.
pub(super) fn listen(instance: &Arc<Instance>) {
    if !is_required() {
        return;
    }
    // SAFETY: the callback makes no Vulkan call.
    let callback =
        unsafe { DebugUtilsMessengerCallback::new(|_, _, data| MESSAGES.lock().unwrap().push(data.message.into())) };
    let messenger = DebugUtilsMessengerCreateInfo {
        message_type: DebugUtilsMessageType::VALIDATION | DebugUtilsMessageType::PERFORMANCE,
        ..DebugUtilsMessengerCreateInfo::user_callback(callback)
    };
    std::mem::forget(DebugUtilsMessenger::new(Arc::clone(instance), messenger).unwrap());
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    /// Allocations, submissions and waits: the calls that can be made to fail.
    pub steps: usize,
    pub fail_at_step: Option<usize>,
    /// From this job on, no fence is signalled.
    pub hang_at_job: Option<usize>,
    /// What each job seems to take.
    pub job_time: Option<Duration>,
    pub jobs: usize,
    pub pairs: usize,
    pub survivors: usize,
    pub overflows: usize,
    pub codes_sent: usize,
    pub terms_sent: usize,
}

#[derive(Default)]
pub(crate) struct Probe(pub Mutex<Tally>);

impl Probe {
    pub fn tally(&self) -> Tally {
        *self.0.lock().unwrap()
    }

    pub(super) fn step(&self, error: VulkanError) -> Result<(), VulkanError> {
        let mut tally = self.0.lock().unwrap();
        tally.steps += 1;
        if tally.fail_at_step == Some(tally.steps) { Err(error) } else { Ok(()) }
    }

    pub(super) fn hangs(&self) -> bool {
        let tally = self.tally();
        tally.hang_at_job.is_some_and(|job| tally.jobs >= job)
    }

    pub(super) fn submit(&self, queries: &Operands<'_>, points: &Operands<'_>) -> Result<(), VulkanError> {
        self.step(VulkanError::DeviceLost)?;
        let mut tally = self.0.lock().unwrap();
        tally.jobs += 1;
        tally.pairs += queries.slots.len() * points.slots.len();
        tally.codes_sent += queries.codes.len() + points.codes.len();
        tally.terms_sent += queries.terms.len() + points.terms.len();
        Ok(())
    }

    pub(super) fn finish<R>(&self, survivors: usize, outcome: &Outcome<R>) {
        let mut tally = self.0.lock().unwrap();
        tally.survivors += survivors;
        tally.overflows += usize::from(matches!(outcome, Outcome::Overflowed(_)));
    }
}

impl Gpu {
    /// The same device with other limits, and a fresh probe. Its jobs seem to take no time.
    pub fn limited(&self, limits: Limits) -> Self {
        let probe = Probe(Mutex::new(Tally { job_time: Some(Duration::ZERO), ..Tally::default() }));
        Self { limits, probe: probe.into(), hung: Arc::default(), ..self.clone() }
    }
}

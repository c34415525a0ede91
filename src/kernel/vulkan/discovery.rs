//! Finds the devices, best first.

use std::fmt;
use std::sync::Arc;

use vulkano::device::physical::{PhysicalDevice, PhysicalDeviceType};
use vulkano::instance::{Instance, InstanceCreateFlags, InstanceCreateInfo};
use vulkano::{Validated, VulkanError, VulkanLibrary};

use super::context::{Context, has_packed_products};
use super::{Failure, Gpu};
use crate::ConfigError;

/// A Vulkan device. It displays as one line: its name, its kind, and whether it can be used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// The name that its driver gives.
    pub name: String,
    /// It is a GPU, and not a program on the CPU. [`Backend::Auto`](crate::Backend::Auto) takes no other.
    pub hardware: bool,
    /// Why it cannot be used, if it cannot be opened or fails the self-test.
    pub fault: Option<String>,
    details: String,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}, ", self.name, self.details)?;
        match &self.fault {
            Some(fault) => write!(f, "unusable: {fault}"),
            None => f.write_str("passed the self-test"),
        }
    }
}

/// Lists the Vulkan devices in order of preference, and runs the self-test on each.
///
/// It is an error if Vulkan's loader or every driver is missing.
pub fn devices() -> Result<Vec<Device>, ConfigError> {
    let describe = |physical: Arc<PhysicalDevice>| Device {
        name: physical.properties().device_name.clone(),
        hardware: is_hardware(&physical),
        details: format!("{}, Vulkan {}", kind(&physical).1, physical.api_version()),
        fault: open(physical).err().map(|Failure(fault)| fault),
    };
    Ok(physical_devices().map_err(ConfigError::NoDevice)?.into_iter().map(describe).collect())
}

/// The first hardware, or software, device that works; or else what is wrong with each.
pub(super) fn open_best(hardware: bool) -> Result<Gpu, Vec<String>> {
    let mut faults = Vec::new();
    for physical in physical_devices().map_err(|fault| vec![fault])? {
        if is_hardware(&physical) == hardware {
            match open(Arc::clone(&physical)) {
                Ok(gpu) => return Ok(gpu),
                Err(Failure(fault)) => faults.push(format!("{}: {fault}", physical.properties().device_name)),
            }
        }
    }
    Err(faults)
}

fn open(physical: Arc<PhysicalDevice>) -> Result<Gpu, Failure> {
    let packed = has_packed_products(&physical);
    Gpu::tested(Context::open(physical, packed)?)
}

fn physical_devices() -> Result<Vec<Arc<PhysicalDevice>>, String> {
    let library = VulkanLibrary::new().map_err(|error| format!("the Vulkan loader is missing: {error}"))?;
    let info = InstanceCreateInfo { flags: InstanceCreateFlags::ENUMERATE_PORTABILITY, ..Default::default() };
    #[cfg(test)]
    let info = super::testing::validated(info);
    let list = || {
        let instance = Instance::new(library, info).map_err(|error| match error {
            // The loader's way of saying that it found none.
            Validated::Error(VulkanError::IncompatibleDriver) => Failure("none is installed for this machine".into()),
            error => error.into(),
        })?;
        #[cfg(test)]
        super::testing::listen(&instance);
        Ok::<_, Failure>(instance.enumerate_physical_devices()?.collect::<Vec<_>>())
    };
    let mut devices = list().map_err(|Failure(fault)| format!("no Vulkan driver works: {fault}"))?;
    devices.sort_by_key(|physical| kind(physical).0);
    Ok(devices)
}

/// Its rank, and its name.
fn kind(physical: &PhysicalDevice) -> (u8, &'static str) {
    match physical.properties().device_type {
        PhysicalDeviceType::DiscreteGpu => (0, "discrete GPU"),
        PhysicalDeviceType::IntegratedGpu => (1, "integrated GPU"),
        PhysicalDeviceType::VirtualGpu => (2, "virtual GPU"),
        _ => (3, "software device"),
    }
}

fn is_hardware(physical: &PhysicalDevice) -> bool {
    kind(physical).0 < 3
}

//! Finds the devices, best first, and opens the one that is wanted.

use std::fmt;
use std::sync::{Arc, OnceLock};

use vulkano::device::physical::{PhysicalDevice, PhysicalDeviceType};
use vulkano::instance::{Instance, InstanceCreateFlags, InstanceCreateInfo};
use vulkano::{Validated, VulkanError, VulkanLibrary};

use super::context::{Context, has_packed_products};
use super::exit::{self, Visit};
use super::{Failure, Gpu};
use crate::ConfigError;

/// A Vulkan device. It displays as one line: its name, its number, its kind, and whether it can be used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// The name that its driver gives.
    pub name: String,
    /// It is a GPU, and not a program on the CPU. [`Backend::Auto`](crate::Backend::Auto) takes no other unless it is
    /// [named](crate::PlanBuilder::device).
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
    let describe = |(number, Listed { physical, facts, .. }): (usize, &Listed)| {
        let (kind, version) = (facts.kind.name(), physical.api_version());
        let products = if facts.emulates_products { "emulated" } else { "accelerated" };
        let test = || {
            let _visit = Visit::begin()?;
            open(physical).map(drop)
        };
        Device {
            name: facts.name.clone(),
            hardware: facts.kind != Kind::Software,
            details: format!("device {number}, {kind}, Vulkan {version}, {products} dot products"),
            fault: test().err().map(|Failure(fault)| fault),
        }
    };
    Ok(listed().map_err(ConfigError::NoDevice)?.iter().enumerate().map(describe).collect())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Discrete,
    Integrated,
    Virtual,
    Software,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Discrete => "discrete GPU",
            Self::Integrated => "integrated GPU",
            Self::Virtual => "virtual GPU",
            Self::Software => "software device",
        }
    }
}

/// What a device is chosen by.
pub(super) struct Facts {
    pub name: String,
    pub kind: Kind,
    /// It multiplies packed bytes one at a time, whether or not it accepts the instruction for four.
    pub emulates_products: bool,
}

impl Facts {
    fn of(physical: &PhysicalDevice) -> Self {
        let properties = physical.properties();
        let kind = match properties.device_type {
            PhysicalDeviceType::DiscreteGpu => Kind::Discrete,
            PhysicalDeviceType::IntegratedGpu => Kind::Integrated,
            PhysicalDeviceType::VirtualGpu => Kind::Virtual,
            _ => Kind::Software,
        };
        let accelerated = properties.integer_dot_product4x8_bit_packed_signed_accelerated == Some(true);
        Self { name: properties.device_name.clone(), kind, emulates_products: !accelerated }
    }

    /// Lower is better.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.kind == Kind::Software, self.emulates_products, self.kind)
    }
}

/// Which devices will do.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    Any,
    /// Hardware that accelerates dot products. Others are unlikely to beat the CPU, and take time to open.
    Promising,
    /// By its number in the list, or by part of its name. Longer numbers are models, such as 4090.
    Named(&'a str),
}

impl Wanted<'_> {
    pub(super) fn accepts(self, number: usize, facts: &Facts) -> bool {
        match self {
            Self::Any => true,
            Self::Promising => facts.kind != Kind::Software && !facts.emulates_products,
            Self::Named(name) => match name.trim().parse::<usize>() {
                Ok(wanted @ ..100) => wanted == number,
                _ => !name.trim().is_empty() && facts.name.to_lowercase().contains(&name.trim().to_lowercase()),
            },
        }
    }
}

struct Listed {
    physical: Arc<PhysicalDevice>,
    facts: Facts,
    opened: OnceLock<Result<Gpu, String>>,
}

/// The best of the wanted devices that works, or else what is wrong with each. The process opens a device once.
pub(super) fn open_best(wanted: Wanted<'_>) -> Result<Gpu, String> {
    let (listed, mut faults) = (listed()?, Vec::new());
    for (_, device) in listed.iter().enumerate().filter(|(number, device)| wanted.accepts(*number, &device.facts)) {
        match device.opened.get_or_init(|| open(&device.physical).map_err(|Failure(fault)| fault)) {
            Ok(gpu) => return Ok(gpu.clone()),
            Err(fault) => faults.push(format!("{}: {fault}", device.facts.name)),
        }
    }
    Err(match wanted {
        _ if !faults.is_empty() => faults.join("; "),
        Wanted::Named(name) if !listed.is_empty() => {
            let all = listed.iter().enumerate().map(|(number, device)| format!("{number} is {}", device.facts.name));
            format!("none has the number or name {name:?} ({})", all.collect::<Vec<_>>().join(", "))
        }
        _ => "the Vulkan drivers list no device".into(),
    })
}

fn open(physical: &Arc<PhysicalDevice>) -> Result<Gpu, Failure> {
    let _visit = Visit::begin()?;
    let gpu = Context::open(Arc::clone(physical), has_packed_products(physical)).and_then(Gpu::tested);
    // A driver sets up its compiler, and the clean-up for that, when it first runs a kernel.
    exit::wait_at_exit();
    gpu
}

fn listed() -> Result<&'static [Listed], String> {
    static LISTED: OnceLock<Result<Vec<Listed>, String>> = OnceLock::new();
    static PROCESS: OnceLock<u32> = OnceLock::new();
    // A fork copies the driver's state without its threads, so the child's jobs would never finish.
    if *PROCESS.get_or_init(std::process::id) != std::process::id() {
        return Err("Vulkan was opened before this process was forked: start it by spawning instead".into());
    }
    LISTED.get_or_init(list).as_deref().map_err(Clone::clone)
}

fn list() -> Result<Vec<Listed>, String> {
    let _visit = Visit::begin().map_err(|Failure(fault)| fault)?;
    exit::wait_at_exit();
    let library = VulkanLibrary::new().map_err(|error| format!("the Vulkan loader is missing: {error}"))?;
    let info = InstanceCreateInfo { flags: InstanceCreateFlags::ENUMERATE_PORTABILITY, ..Default::default() };
    #[cfg(test)]
    let info = super::testing::validated(info);
    let enumerate = || {
        let instance = Instance::new(library, info).map_err(|error| match error {
            // The loader's way of saying that it found none.
            Validated::Error(VulkanError::IncompatibleDriver) => Failure("none is installed for this machine".into()),
            error => error.into(),
        })?;
        exit::wait_at_exit();
        #[cfg(test)]
        super::testing::listen(&instance);
        Ok::<_, Failure>(instance.enumerate_physical_devices()?)
    };
    let devices = enumerate().map_err(|Failure(fault)| format!("no Vulkan driver works: {fault}"))?;
    let mut listed: Vec<_> =
        devices.map(|physical| Listed { facts: Facts::of(&physical), physical, opened: OnceLock::new() }).collect();
    listed.sort_by_key(|device| device.facts.rank());
    Ok(listed)
}

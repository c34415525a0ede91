//! Stands in for the Vulkan backend when its feature is off.

/// No value of this type exists.
#[derive(Clone)]
pub(crate) enum Gpu {}

impl Gpu {
    pub fn required() -> Result<Self, String> {
        Err("timely-knn was built without its `vulkan` feature".into())
    }

    pub fn hardware() -> Option<Self> {
        None
    }
}

/// A Vulkan device. This build has no Vulkan backend, and so finds none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("no device")
    }
}

/// Lists the Vulkan devices, which needs the `vulkan` feature.
pub fn devices() -> Result<Vec<Device>, crate::ConfigError> {
    Gpu::required().map(|gpu| match gpu {}).map_err(crate::ConfigError::NoDevice)
}

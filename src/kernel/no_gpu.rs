//! Stands in for the Vulkan backend when its feature is off.

/// No value of this type exists.
#[derive(Clone)]
pub(crate) enum Gpu {}

impl Gpu {
    pub fn required(_: Option<&str>) -> Result<Self, String> {
        Err("timely-knn was built without its `vulkan` feature".into())
    }

    pub fn optional(name: Option<&str>) -> Result<Self, String> {
        Self::required(name)
    }
}

/// A Vulkan device. This build has no Vulkan backend, and so finds none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// The name that its driver gives.
    pub name: String,
    /// It is a GPU, and not a program on the CPU.
    pub hardware: bool,
    /// Why it cannot be used, if it cannot.
    pub fault: Option<String>,
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// Lists the Vulkan devices, which needs the `vulkan` feature.
pub fn devices() -> Result<Vec<Device>, crate::ConfigError> {
    Gpu::required(None).map(|gpu| match gpu {}).map_err(crate::ConfigError::NoDevice)
}

//! Lets a message say which of the program's own settings may cure it.

/// A choice of a [`ClusterBuilder`](crate::ClusterBuilder) that a program's user may have to correct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClusterSetting {
    /// The addresses of the processes.
    Addresses,
    /// This process's number.
    Process,
    /// The shared secret.
    Secret,
    /// How long a peer may be absent or silent.
    Timeout,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Hints(pub Option<fn(ClusterSetting) -> &'static str>);

impl Hints {
    /// The end of a message, which is empty unless the program has named its settings.
    pub fn see(self, settings: &[ClusterSetting]) -> String {
        let names = self.0.map(|name| settings.iter().copied().map(name).collect::<Vec<_>>().join(" and "));
        names.map(|names| format!(" (see {names})")).unwrap_or_default()
    }
}

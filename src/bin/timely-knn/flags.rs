//! A run's flags as text, which checkpoints and the processes of a cluster compare.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The command and those flags that differ from their defaults, for comparing one run with another.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Flags(pub BTreeMap<String, String>);

impl Flags {
    pub fn without(&self, names: &[&str]) -> Self {
        let mut flags = self.0.clone();
        flags.retain(|name, _| !names.contains(&name.as_str()));
        Self(flags)
    }

    /// Describes how the flags `there` differ from these, if they do.
    pub fn difference(&self, there: &Self) -> Option<String> {
        let names: BTreeSet<_> = self.0.keys().chain(there.0.keys()).collect();
        let differences: Vec<_> = (names.into_iter().filter(|&name| self.0.get(name) != there.0.get(name)))
            .map(|name| {
                let [here, there] = [self, there].map(|flags| flags.0.get(name).map_or("unset", String::as_str));
                format!("{name} is {there} there and {here} here")
            })
            .collect();
        (!differences.is_empty()).then(|| differences.join("; "))
    }
}

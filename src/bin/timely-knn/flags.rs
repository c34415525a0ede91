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

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The names that either has.
    pub fn names_with<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        self.0.keys().chain(other.0.keys()).map(String::as_str).collect()
    }
}

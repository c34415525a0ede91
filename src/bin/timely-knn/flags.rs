//! A run's flags as text, which checkpoints and the processes of a cluster compare.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::clock::TimeLength;
use crate::table::Radius;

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

    /// A flag's value in a spelling that all values with its meaning share, as `30m` and `1800s` do.
    pub fn meaning(&self, name: &str) -> Option<String> {
        let text = self.get(name)?;
        let plain = match name {
            "--window" | "--slide" | "--lateness" | "--max-jump" | "--dwell" | "--ahead" => {
                text.parse::<TimeLength>().ok().map(|length| length.to_string())
            }
            "--radius" | "--exit-margin" => text.parse::<Radius>().ok().map(|radius| radius.value.to_string()),
            _ => None,
        };
        Some(plain.unwrap_or_else(|| text.to_owned()))
    }

    /// The names that either has.
    pub fn names_with<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        self.0.keys().chain(other.0.keys()).map(String::as_str).collect()
    }
}

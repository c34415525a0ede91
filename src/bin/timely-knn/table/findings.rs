//! What the records so far have shown, against which later ones are judged. All of a run's inputs share it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use timely_knn::dynamic::Id;
use timely_knn::dynamic::expression::{Attributes, ColumnKey, Mention};
use timely_knn::dynamic::meaning::{System, check_name, list_names, path_pattern};

use crate::fault::quoted;

/// Points that have more names than this may have any.
pub const MOST_NAMES: usize = 2_000;
const LONGEST_NAME: usize = 200;

#[derive(Default)]
pub struct Findings(Mutex<State>);

#[derive(Default)]
struct State {
    found: Found,
    /// Names in queries' own conditions that the first points lacked.
    awaited: BTreeSet<String>,
    has_news: bool,
}

/// A server stores this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Found {
    /// The names of the points' attributes, each as its [`path_pattern`].
    names: BTreeSet<String>,
    /// How the names with capitals were first written.
    spellings: BTreeMap<String, String>,
    /// The keys of the attributes in a state from release 0.2, which stored no names.
    keys: BTreeSet<ColumnKey>,
    /// A posted point has had an id.
    has_ids: bool,
    system: Option<System>,
}

impl Findings {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("a panic ends the process")
    }

    /// The first system that is named is that of the run.
    pub fn agree_on(&self, system: &System) -> Result<(), String> {
        let state = &mut *self.lock();
        state.has_news |= state.found.system.is_none();
        system.check_beside(state.found.system.get_or_insert_with(|| system.clone()))
    }

    pub(super) fn add_name(&self, name: &str) {
        let state = &mut *self.lock();
        if state.found.names.len() < MOST_NAMES && name.len() <= LONGEST_NAME {
            state.has_news |= state.found.names.insert(path_pattern(name));
        }
    }

    pub(super) fn add_spelling(&self, name: &str) {
        let (state, pattern) = (&mut *self.lock(), path_pattern(name));
        if pattern != name && state.found.names.contains(&pattern) && !state.found.spellings.contains_key(&pattern) {
            state.found.spellings.insert(pattern, name.trim().to_owned());
            state.has_news = true;
        }
    }

    /// Gives whether a point may have had the name. Refuses a slip for one that a point has had, or for one of `more`.
    pub fn check_name(&self, mention: &Mention, more: &[&str]) -> Result<bool, String> {
        let state = self.lock();
        let known = state.found.names.iter().map(String::as_str).chain(more.iter().copied());
        let is_known = state.found.may_have(&path_pattern(&mention.name)) || state.found.keys.contains(&mention.key);
        if is_known { Ok(true) } else { check_name(mention, known) }
    }

    pub(super) fn await_name(&self, name: &str) {
        let awaited = &mut self.lock().awaited;
        if awaited.len() < MOST_NAMES {
            awaited.insert(path_pattern(name));
        }
    }

    pub fn found(&self) -> Found {
        self.lock().found.clone()
    }

    /// Whether another reader of the same input has found nothing new.
    pub fn covers(&self, other: &Found) -> bool {
        let found = &self.lock().found;
        other.names.is_subset(&found.names) && (other.system.is_none() || other.system == found.system)
    }

    /// For when all the points have been read.
    pub fn check_awaited(&self) -> Result<()> {
        let State { found, awaited, .. } = &*self.lock();
        if let Some(name) = awaited.iter().find(|name| !found.names.is_empty() && !found.may_have(name)) {
            let names = list_names(found.names.iter().map(String::as_str));
            bail!("no point has {}, which a query's own condition names. The points have {names}", quoted(name));
        }
        Ok(())
    }
}

#[cfg_attr(not(feature = "serve"), allow(dead_code))]
impl Findings {
    /// The names of the points' attributes, as they were first written.
    pub fn names(&self) -> Vec<String> {
        let Found { names, spellings, .. } = &self.lock().found;
        names.iter().map(|name| spellings.get(name).unwrap_or(name).clone()).collect()
    }

    /// Whether any posted point has had an id.
    pub fn has_ids(&self) -> bool {
        self.lock().found.has_ids
    }

    pub fn note_ids(&self, has_ids: bool) {
        let state = &mut *self.lock();
        state.has_news |= has_ids && !state.found.has_ids;
        state.found.has_ids |= has_ids;
    }

    /// For a point that was stored without findings.
    pub fn add_stored_point(&self, id: Id, attributes: Option<&Attributes>) {
        self.note_ids(id.number().is_none());
        let state = &mut *self.lock();
        let room = MOST_NAMES.saturating_sub(state.found.keys.len());
        state.found.keys.extend(attributes.iter().flat_map(|attributes| attributes.row.keys()).take(room));
        state.has_news = true;
    }

    /// Adds what an earlier run had found.
    pub fn restore(&self, earlier: Found) -> Result<(), String> {
        earlier.system.iter().try_for_each(|system| self.agree_on(system))?;
        earlier.names.iter().for_each(|name| self.add_name(name));
        earlier.spellings.values().for_each(|name| self.add_spelling(name));
        self.note_ids(earlier.has_ids);
        self.lock().found.keys = earlier.keys;
        Ok(())
    }

    /// Calls `save` if anything has been found since it last succeeded.
    pub fn save(&self, save: impl FnOnce(&Found) -> Result<()>) -> Result<()> {
        let mut state = self.lock();
        if state.has_news { save(&state.found).map(|()| state.has_news = false) } else { Ok(()) }
    }
}

impl Found {
    fn may_have(&self, pattern: &str) -> bool {
        self.names.len() == MOST_NAMES || pattern.len() > LONGEST_NAME || self.names.contains(pattern)
    }
}

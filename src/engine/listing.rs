//! What the server and the Python package read of an engine's state. None of it is part of the API.

use super::Engine;
use super::save::Part;
use crate::runtime::EngineError;
use crate::{Key, Query, SavedAlert};

#[doc(hidden)]
impl<Q: Key, K: Key, P: 'static, G: Key> Engine<Q, K, P, G> {
    /// The standing query with this key, or all of them in no order. An engine without copies has none.
    pub fn standing(&self, key: Option<&Q>) -> impl Iterator<Item = Query<Q, P, G>> {
        self.intake.standing(key).into_iter().flatten()
    }

    pub fn standing_count(&self) -> usize {
        self.intake.standing_count()
    }

    /// The pairs that have had an `enter` alert, and no `exit` since.
    pub fn entered(&mut self) -> Result<Vec<SavedAlert<i128, Q, K>>, EngineError> {
        let mut entered = Vec::new();
        self.try_parts(|part| {
            if let Part::Alerts(alerts) = part {
                entered.extend(alerts);
            }
            Ok(())
        })?;
        Ok(entered)
    }
}

//! Finds the moment of each reported pair's closest approach.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::metric::{Motion, Target, Tracks};
use crate::{Key, Neighbor};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input<Q, K> {
    /// The query has this position's row, or is gone.
    Revised(Q, Option<Arc<[u64]>>),
    Pair(Neighbor<Q, K>, Motion),
}

impl<Q, K> Input<Q, K> {
    pub fn query(&self) -> &Q {
        match self {
            Self::Revised(query, _) | Self::Pair(Neighbor { query, .. }, _) => query,
        }
    }
}

pub(crate) struct Approaches<Q> {
    tracks: Tracks,
    /// The queries last only for their own time.
    are_once: bool,
    targets: HashMap<Q, Target>,
}

impl<Q: Key> Approaches<Q> {
    pub fn new(tracks: Tracks, are_once: bool) -> Self {
        Self { tracks, are_once, targets: HashMap::default() }
    }

    pub fn apply<K>(&mut self, inputs: &mut Vec<Input<Q, K>>, emit: &mut dyn FnMut((Neighbor<Q, K>, i128))) {
        for input in inputs.iter() {
            match input {
                Input::Revised(query, Some(row)) => drop(self.targets.insert(query.clone(), self.tracks.target(row))),
                Input::Revised(query, None) => drop(self.targets.remove(query)),
                Input::Pair(..) => {}
            }
        }
        for input in inputs.drain(..) {
            if let Input::Pair(pair, point) = input
                && let Some(target) = self.targets.get(&pair.query)
                && let Some((found, start)) =
                    self.tracks.approach(target, &point, pair.distance).zip(target.start(&point))
            {
                emit((pair, start.saturating_add(found.after.round() as i128)));
            }
        }
        if self.are_once {
            self.targets = HashMap::default();
        }
    }
}

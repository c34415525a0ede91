//! Keeps each live point's payload, and the answers that hold the point, and so adds payloads to changes.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Key, Neighbor};

/// From this many changes to one point's holders, one pass over those costs less than a search for each.
const MANY: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input<Q, K, D> {
    /// The point has a new record with this payload, or is gone.
    Revised(K, Option<D>),
    Changed(Neighbor<Q, K>, isize),
    /// The pair needs its payload once, with a diff of 1.
    Found(Neighbor<Q, K>),
    /// All of the point's pairs are wanted, with a diff of 0.
    Asked(K),
}

impl<Q, K, D> Input<Q, K, D> {
    pub fn point(&self) -> &K {
        match self {
            Self::Revised(point, _) | Self::Asked(point) => point,
            Self::Changed(pair, _) | Self::Found(pair) => &pair.point,
        }
    }

    fn stage(&self) -> u8 {
        match self {
            Self::Changed(_, ..0) => 0,
            Self::Revised(..) => 1,
            Self::Changed(..) => 2,
            Self::Found(_) | Self::Asked(_) => 3,
        }
    }
}

struct Carrier<Q, D> {
    payload: D,
    /// The queries in order, with their distances.
    holders: Vec<(Q, f64)>,
    /// It may still be held only where an append-only window has its key twice.
    is_gone: bool,
}

pub(crate) struct Carriers<Q, K, D> {
    points: HashMap<K, Carrier<Q, D>>,
    changed: Vec<(Q, f64)>,
}

impl<Q: Key, K: Key, D: Clone + PartialEq> Carriers<Q, K, D> {
    pub fn new() -> Self {
        Self { points: HashMap::default(), changed: Vec::new() }
    }

    /// A pair leaves with the payload that it joined with. If only the payload changes, the pair leaves and joins again.
    pub fn apply(&mut self, inputs: &mut [Input<Q, K, D>], emit: &mut dyn FnMut((Neighbor<Q, K>, D, isize))) {
        inputs.sort_unstable_by(|a, b| (a.point(), a.stage()).cmp(&(b.point(), b.stage())));
        for inputs in inputs.chunk_by(|a, b| a.point() == b.point()) {
            let point = inputs[0].point();
            let first_payload =
                inputs.iter().find_map(|it| if let Input::Revised(_, new) = it { new.as_ref() } else { None });
            let mut entry = match (self.points.entry(point.clone()), first_payload) {
                (Entry::Occupied(entry), _) => entry,
                (Entry::Vacant(entry), Some(payload)) => {
                    entry.insert_entry(Carrier { payload: payload.clone(), holders: Vec::new(), is_gone: false })
                }
                (Entry::Vacant(_), None) => continue,
            };
            let carrier = entry.get_mut();
            let mut emit = |(query, distance): &(Q, f64), payload: &D, diff| {
                emit((Neighbor::new(query.clone(), point.clone(), *distance), payload.clone(), diff));
            };
            for stage in inputs.chunk_by(|a, b| a.stage() == b.stage()) {
                for input in stage {
                    match input {
                        Input::Changed(pair, diff) => {
                            self.changed.push((pair.query.clone(), pair.distance));
                            emit(&self.changed[self.changed.len() - 1], &carrier.payload, *diff);
                        }
                        Input::Revised(_, Some(payload)) if *payload != carrier.payload => {
                            let old = std::mem::replace(&mut carrier.payload, payload.clone());
                            carrier.holders.iter().for_each(|holder| emit(holder, &old, -1));
                            carrier.holders.iter().for_each(|holder| emit(holder, payload, 1));
                        }
                        Input::Revised(..) => {}
                        Input::Found(pair) => emit(&(pair.query.clone(), pair.distance), &carrier.payload, 1),
                        Input::Asked(_) => carrier.holders.iter().for_each(|holder| emit(holder, &carrier.payload, 0)),
                    }
                }
                match stage[0].stage() {
                    1 => carrier.is_gone = first_payload.is_none(),
                    stage => carrier.change_holders(&mut self.changed, stage == 2),
                }
            }
            if carrier.is_gone && carrier.holders.is_empty() {
                entry.remove();
            }
        }
    }
}

impl<Q: Key, D> Carrier<Q, D> {
    fn change_holders(&mut self, changed: &mut Vec<(Q, f64)>, join: bool) {
        let place = |list: &[(Q, f64)], query: &Q| list.binary_search_by(|(other, _)| other.cmp(query));
        match (changed.len() >= MANY, join) {
            (true, true) => {
                self.holders.append(changed);
                self.holders.sort_by(|a, b| a.0.cmp(&b.0));
            }
            (true, false) => {
                changed.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                self.holders.retain(|(query, _)| place(changed, query).is_err());
                changed.clear();
            }
            (false, _) => changed.drain(..).for_each(|holder| match (place(&self.holders, &holder.0), join) {
                (Ok(at) | Err(at), true) => self.holders.insert(at, holder),
                (Ok(at), false) => drop(self.holders.remove(at)),
                (Err(_), false) => {}
            }),
        }
    }
}

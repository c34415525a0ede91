//! Loads an engine that version 0.2 saved, whose keys and groups had types of the package's own.

use std::io::Read;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use timely_knn::dynamic::{Id, Loader, Position};
use timely_knn::{EngineError, Key, Part, Snapshot};

use crate::ids::IdBook;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum OldId {
    Number(i64),
    Large(u64),
    Text(Arc<str>),
}

impl OldId {
    fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Large(number) => number.to_string(),
            Self::Text(text) => text.to_string(),
        }
    }
}

/// Gives the books of the points and of the queries. An engine that `was_named` had more than `i64` keys.
pub fn load(
    snapshot: Snapshot<&mut dyn Read>,
    was_named: bool,
    loader: &mut Loader,
) -> Result<[IdBook; 2], EngineError> {
    match was_named {
        true => load_parts(snapshot, loader, OldId::clone, |group: Option<Arc<str>>| {
            group.as_deref().map(Id::from_text).unwrap_or_default()
        }),
        false => load_parts(snapshot, loader, |&number| OldId::Number(number), |()| Id::default()),
    }
}

fn load_parts<K: Key, G: Key>(
    mut snapshot: Snapshot<&mut dyn Read>,
    loader: &mut Loader,
    key: fn(&K) -> OldId,
    group: fn(G) -> Id,
) -> Result<[IdBook; 2], EngineError> {
    let mut seen: [(bool, Vec<String>); 2] = Default::default();
    while let Some(part) = snapshot.next_part::<K, K, Position, G>()? {
        let (side, ids): (_, Vec<_>) = match &part {
            Part::Points(points) => (0, points.iter().map(|point| key(point.update().key())).collect()),
            Part::Queries(queries) => (1, queries.iter().map(|query| key(query.key())).collect()),
            _ => (0, Vec::new()),
        };
        seen[side].0 |= matches!(ids.first(), Some(OldId::Text(_)));
        seen[side].1.extend(ids.iter().map(OldId::text).filter(|text| Id::from_text(text).is_hashed()));
        loader.add(part.map(|old| Id::from_text(&key(&old).text()), |_, position| position, group))?;
    }
    Ok(seen.map(|(are_texts, long)| IdBook::restored(are_texts, long)))
}

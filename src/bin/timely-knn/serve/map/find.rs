//! Finds queries and points by a part of their ids.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde_json::json;

use crate::serve::refusal::Refusal;
use crate::serve::view::View;

const MOST: usize = 20;

/// The whole id comes first, then those that start with the text, and among equals the shortest.
pub fn find(view: &mut View, text: &str) -> Result<Bytes, Refusal> {
    let (sought, mut best, mut found) = (text.to_lowercase(), BTreeSet::new(), 0);
    let mut consider = |kind: &'static str, id: String| {
        if let Some(place) = id.to_lowercase().find(&sought) {
            found += 1;
            best.insert((id != text, place > 0, id.len(), id, kind));
            drop((best.len() > MOST).then(|| best.pop_last()));
        }
    };
    view.query_ids().into_iter().for_each(|(_, id)| consider("query", id));
    let labels = view.point_labels;
    view.job.engine.points(&mut |point| consider("point", labels.text(*point.key())))?;
    let matches: Vec<_> = best.into_iter().map(|(.., id, kind)| json!({ "kind": kind, "id": id })).collect();
    view.shared.replies.hold(json!({ "found": found, "matches": matches }).to_string().into())
}

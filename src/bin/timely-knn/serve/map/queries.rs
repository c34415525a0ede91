//! The queries, as the page draws and lists them.

use serde::Serialize;
use serde_json::{Value, json};
use timely_knn::dynamic::{self, Id};

use super::places::{Bounds, Outline, Projection, is_sampled, widen};
use crate::serve::locks::lock;
use crate::serve::refusal::Refusal;
use crate::serve::view::View;

/// The most that one reply has of each. Beyond that it has a sample, and says so.
const QUERIES: usize = 5_000;
const CORNERS: usize = 500_000;
/// Each count is a search, so only a job with this few queries has them for all its zones.
const COUNTED: usize = 200;

#[derive(Serialize)]
pub struct Query {
    id: String,
    k: Option<usize>,
    radius: Option<f64>,
    r#where: Option<String>,
    follow: Option<String>,
    #[serde(flatten)]
    pub outline: Outline,
    preview: String,
}

pub fn describe(query: &dynamic::Query, id: String, projection: Projection) -> Query {
    let (position, limit) = query.position().zip(query.limit()).expect("it stands");
    let attributes = position.point_attributes();
    let follow = attributes.and_then(|attributes| attributes.extras().follow);
    let place = Some(position.position()).filter(|_| follow.is_none());
    Query {
        id,
        k: limit.k(),
        radius: limit.radius(),
        r#where: attributes.and_then(|it| it.condition.as_ref()).map(|condition| condition.text().to_owned()),
        outline: place.map(|place| projection.outline(place)).unwrap_or_default(),
        preview: place.map(|place| projection.preview(place)).unwrap_or_default(),
        follow,
    }
}

/// How many queries there are, and a version that changes whenever they do.
pub fn count(view: &View) -> (usize, String) {
    let (mut count, records, pending) =
        (view.job.engine.query_count(), view.job.query_records, lock(&view.shared.pending));
    for (&id, query) in &pending.queries {
        count += usize::from(query.upsert.is_some());
        count -= view.job.engine.queries(Some(id)).count();
    }
    (count, format!("{}-{records}-{}", view.shared.started, pending.added))
}

pub fn list(view: &View, seen: Option<Bounds>, projection: Projection, version: String) -> Value {
    let described = |id| view.query(id).map(|(query, text)| describe(&query, text, projection));
    let mut sizes = Vec::new();
    for (id, Query { outline, .. }) in view.query_ids().into_iter().filter_map(|(id, _)| Some((id, described(id)?))) {
        let is_seen = outline.corners().fold(None, widen).is_none_or(|bounds| projection.overlap(bounds, seen));
        sizes.push((id, is_seen, outline.corners().count()));
    }
    let corners = |sizes: &[(Id, bool, usize)]| sizes.iter().map(|(_, _, corners)| corners).sum::<usize>();
    let cut = sizes.len() > QUERIES || corners(&sizes) > CORNERS;
    sizes.retain(|&(_, is_seen, _)| is_seen || !cut);
    let share = (QUERIES as f64 / sizes.len() as f64).min(CORNERS as f64 / corners(&sizes).max(1) as f64);
    sizes.retain(|&(id, ..)| is_sampled(id, share));
    sizes.sort_unstable();
    let list: Vec<_> = sizes.into_iter().filter_map(|(id, ..)| described(id)).collect();
    json!({ "version": version, "cut": cut, "list": list })
}

/// Each range's id with the count of its points.
pub fn occupancy(view: &mut View) -> Result<Value, Refusal> {
    if view.job.engine.query_count() > COUNTED {
        return Ok(json!([]));
    }
    let is_range = |query: &dynamic::Query| query.limit().is_some_and(|limit| limit.k().is_none());
    let ranges: Vec<_> = view.job.engine.queries(None).filter(is_range).collect();
    let answers = view.job.search_all(ranges.into_iter())?.answers;
    Ok(answers
        .iter()
        .map(|(answer, _)| json!([view.query_labels.text(answer.query), answer.neighbors.len()]))
        .collect())
}

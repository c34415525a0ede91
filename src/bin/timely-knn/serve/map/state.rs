//! All that the page shows at one moment. `page/api.js` has the types.
//!
//! A reply is the count of points and the length of the facts, as little-endian `u32`. Then come x and y of each point
//! as `f64`, the facts in JSON, and a JSON list of the points' ids.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use bytes::Bytes;
use foldhash::HashMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use timely_knn::dynamic::{self, Id};

use super::places::{Bounds, Outline, Pair, Projection, widen};
use crate::serve::refusal::Refusal;
use crate::serve::shared::lock;
use crate::serve::view::View;
use crate::table::normal;

/// The most that one reply has of each. Beyond that it has a sample, and says so.
const POINTS: usize = 200_000;
const QUERIES: usize = 5_000;
const CORNERS: usize = 500_000;
const NEIGHBORS: usize = 2_000;
const TABLE_ROWS: usize = 100;
const EVENTS: usize = 40;
const SELECTED: usize = 8;
/// How far back the events of a selection are looked for.
const TICKS: usize = 10_000;

pub struct Wanted {
    /// What can be seen, unless that is everything.
    view: Option<Bounds>,
    selected: Vec<Id>,
    /// The version of the queries that the page has.
    version: Option<String>,
}

impl Wanted {
    pub fn new(view: Option<String>, selected: Vec<String>, version: Option<String>) -> Result<Self, Refusal> {
        let bounds = |text: String| {
            let numbers = text.split(',').map(|number| number.parse().ok()).collect::<Option<Vec<_>>>();
            numbers.and_then(|numbers| numbers.try_into().ok()).ok_or_else(|| Refusal::bad("a box is four numbers"))
        };
        let selected = selected.iter().take(SELECTED).map(|id| Id::from_text(id)).collect();
        Ok(Self { view: view.map(bounds).transpose()?, selected, version })
    }

    fn sees(&self, bounds: Bounds, projection: Projection) -> bool {
        self.view.is_none_or(|view| projection.overlap(bounds, view))
    }
}

#[derive(Serialize)]
struct Query {
    id: String,
    k: Option<usize>,
    radius: Option<f64>,
    r#where: Option<String>,
    #[serde(flatten)]
    outline: Outline,
    preview: String,
}

pub fn state(view: &mut View, wanted: &Wanted) -> Result<Bytes, Refusal> {
    let projection = Projection::of(view.shared.inlets().spec);
    let (mut answers, mut places) = (Vec::new(), HashMap::default());
    for &id in &wanted.selected {
        let mut asked = None;
        each_query(view, Some(id), &mut |query, id_text| asked = Some(describe(&query, id_text(), projection)));
        if let Some((query, neighbors)) = asked.zip(view.neighbors(id)?) {
            places.extend(neighbors.iter().take(NEIGHBORS).map(|&(point, _)| (point, (None, String::new()))));
            answers.push((query, neighbors));
        }
    }

    let (mut count, mut bounds, mut seen, mut table) = (0, None, Vec::<(Id, Pair)>::new(), BTreeMap::new());
    view.job.engine.points(&mut |point| {
        let (id, place) = (*point.key(), point.position().expect("it is live").position());
        count += 1;
        if let Some(found) = places.get_mut(&id) {
            *found = (projection.pair(place), projection.preview(place));
        }
        if let Some([x, y]) = projection.pair(place) {
            bounds = widen(bounds, [x, y]);
            seen.extend(wanted.sees([x, y, x, y], projection).then_some((id, [x, y])));
        } else if table.len() < TABLE_ROWS || table.last_key_value().is_some_and(|(last, _)| id < *last) {
            table.insert(id, projection.preview(place));
            drop((table.len() > TABLE_ROWS).then(|| table.pop_last()));
        }
    })?;
    let share = POINTS as f64 / seen.len() as f64;
    seen.retain(|(id, _)| is_sampled(*id, share));

    let (labels, names) = (view.point_labels, &view.shared.run.output.point_attributes);
    let kept = |id| -> Vec<_> {
        let cells = names.iter().enumerate().map(|(place, name)| (name.trim(), &labels.of(id).kept[place]));
        cells.filter(|(_, text)| !text.is_empty()).map(|(name, text)| format!("{name}: {text}")).collect()
    };
    let answers = answers.iter().map(|(query, neighbors)| {
        let listed = neighbors.iter().take(NEIGHBORS).map(|&(id, distance)| {
            let (at, preview) = &places[&id];
            json!({ "point": labels.text(id), "distance": distance, "at": at, "preview": preview, "kept": kept(id) })
        });
        json!({ "query": query, "found": neighbors.len(), "neighbors": listed.collect::<Value>() })
    });
    let (live_queries, version) = count_queries(view);
    let is_known = wanted.version.as_ref() == Some(&version);
    let facts = json!({
        "job": job(view, projection),
        "time": view.time(),
        "livePoints": count,
        "liveQueries": live_queries,
        "pointsCut": share < 1.0,
        "bounds": bounds,
        "queries": (!is_known).then(|| list_queries(view, wanted, projection, version)),
        "answers": answers.collect::<Value>(),
        "table": table.iter().map(|(&id, preview)| json!([labels.text(id), preview, kept(id)])).collect::<Value>(),
        "rows": latest_rows(view, &wanted.selected),
    })
    .to_string();

    let mut reply = [seen.len() as u32, facts.len() as u32].map(u32::to_le_bytes).concat();
    reply.extend(seen.iter().flat_map(|(_, pair)| pair).flat_map(|number| number.to_le_bytes()));
    reply.extend(facts.as_bytes());
    let ids: Vec<_> = seen.iter().map(|&(id, _)| labels.text(id)).collect();
    serde_json::to_writer(&mut reply, &ids).expect("a vector takes any bytes");
    view.shared.replies.hold(reply)
}

/// The same ids are picked each time, so that they do not flicker.
fn is_sampled(id: Id, share: f64) -> bool {
    share >= 1.0 || (foldhash::quality::FixedState::default().hash_one(id) as f64) < share * u64::MAX as f64
}

fn job(view: &View, projection: Projection) -> Value {
    let (settings, run, spec) = (&view.shared.settings, &view.shared.run, view.shared.inlets().spec);
    let columns = &settings.of_queries;
    let groups = columns.group.iter().flat_map(|list| list.split(','));
    let mut fields: Vec<_> = groups
        .chain(columns.conditions.names.iter().map(|mention| &mention.name).chain(&columns.keep).map(|name| &**name))
        .map(normal)
        .collect();
    fields.sort();
    fields.dedup();
    fields.retain(|name| !["id", "k", "radius", "where"].contains(&name.as_str()));
    json!({
        "metric": spec.metric.name(),
        "space": projection.space,
        "takesPoints": settings.takes_points,
        "takesQueries": !run.output.self_join,
        "takesShapes": spec.shapes,
        "onlyRanges": run.alert_flag().is_some(),
        "fields": fields,
        "tiles": settings.tiles,
        "credit": settings.tiles_credit,
    })
}

/// The pending ones too. `visit` also gets a way to spell the id.
fn each_query(view: &View, only: Option<Id>, visit: &mut dyn FnMut(dynamic::Query, &dyn Fn() -> String)) {
    let pending = match only {
        Some(id) => view.pending(id).map(|query| (id, query)).into_iter().collect(),
        None => lock(&view.shared.pending).queries.clone(),
    };
    view.job.engine.queries(only).for_each(|query| {
        let id = *query.key();
        if !pending.contains_key(&id) {
            visit(query, &|| view.query_labels.text(id));
        }
    });
    for (&id, query) in &pending {
        let id_text = || if id.is_hashed() { query.id_text.to_string() } else { view.query_labels.text(id) };
        query.upsert.iter().flat_map(|run| view.job.queries_in(run)).for_each(|query| visit(query, &id_text));
    }
}

/// Also gives a text that changes whenever they do.
fn count_queries(view: &View) -> (usize, String) {
    let (mut count, records, pending) =
        (view.job.engine.query_count(), view.job.query_records, lock(&view.shared.pending));
    for (&id, query) in &pending.queries {
        count += usize::from(query.upsert.is_some());
        count -= view.job.engine.queries(Some(id)).count();
    }
    (count, format!("{:x}-{records}-{}", view.shared.history.run, pending.added))
}

fn describe(query: &dynamic::Query, id: String, projection: Projection) -> Query {
    let (position, limit) = query.position().zip(query.limit()).expect("it stands");
    let condition = position.point_attributes().and_then(|attributes| attributes.condition.as_ref());
    Query {
        id,
        k: limit.k(),
        radius: limit.radius(),
        r#where: condition.map(|condition| condition.text().to_owned()),
        outline: projection.outline(position.position()),
        preview: projection.preview(position.position()),
    }
}

fn list_queries(view: &View, wanted: &Wanted, projection: Projection, version: String) -> Value {
    let (mut all, mut seen) = (0_usize, Vec::new());
    each_query(view, None, &mut |query, _| {
        let outline = projection.outline(query.position().expect("it stands").position());
        let is_seen = outline.corners().fold(None, widen).is_none_or(|bounds| wanted.sees(bounds, projection));
        all += outline.corners().count();
        seen.push((*query.key(), is_seen, outline.corners().count()));
    });
    let cut = seen.len() > QUERIES || all > CORNERS;
    seen.retain(|&(_, is_seen, _)| is_seen || !cut);
    let corners: usize = seen.iter().map(|(_, _, corners)| corners).sum();
    let share = (QUERIES as f64 / seen.len() as f64).min(CORNERS as f64 / corners.max(1) as f64);
    seen.retain(|&(id, ..)| is_sampled(id, share));
    seen.sort_unstable();
    let mut list = Vec::new();
    for (id, ..) in seen {
        each_query(view, Some(id), &mut |query, id_text| list.push(describe(&query, id_text(), projection)));
    }
    json!({ "version": version, "cut": cut, "list": list })
}

/// Of the selected queries, or of all. Newest first.
fn latest_rows(view: &View, selected: &[Id]) -> Vec<Box<RawValue>> {
    let queries: Vec<_> = if selected.is_empty() { vec![None] } else { selected.iter().copied().map(Some).collect() };
    let ticks = view.shared.history.latest(TICKS);
    let runs = ticks.iter().flat_map(|tick| queries.iter().flat_map(|&query| tick.rows(query)));
    let rows = runs.flat_map(|mut run| {
        std::iter::from_fn(move || {
            let row = serde_json::Deserializer::from_slice(run).into_iter::<&RawValue>().next()?.ok()?;
            run = run.get(row.get().len() + 1..).unwrap_or_default();
            Some(row)
        })
    });
    rows.filter(|row| !row.get().ends_with(r#""tick":true}"#)).take(EVENTS).map(RawValue::to_owned).collect()
}

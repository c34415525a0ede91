//! All that the page shows at one moment. `page/api.js` has the types.
//!
//! A reply starts with four little-endian `u32`: the count of points, the length of the facts, whether there are ways,
//! and 0. Then come x and y of each point as `f64`, and any ways alike: how far each goes in the time that the job looks
//! ahead. Last are the facts in JSON, and a JSON list of the points' ids.

use std::collections::BTreeMap;

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use timely_knn::dynamic::{self, Id, Place};

use super::extent::extent;
use super::places::{Bounds, Pair, Projection, Space, is_sampled};
use super::queries;
use crate::serve::events::Filter;
use crate::serve::locks::lock;
use crate::serve::refusal::Refusal;
use crate::serve::rows;
use crate::serve::view::{Answered, View};
use crate::table::normal;

/// The most that one reply has of each. Beyond that it has a sample, and says so.
const POINTS: usize = 200_000;
const NEIGHBORS: usize = 2_000;
const TABLE_ROWS: usize = 100;
const EVENTS: usize = 40;
const SELECTED: usize = 8;
/// How far back events are looked for.
const PARTS: usize = 10_000;

pub struct Wanted {
    /// What can be seen, unless that is everything.
    view: Option<Bounds>,
    selected: Vec<Id>,
    /// The point whose card is open.
    point: Option<Id>,
    /// The queries whose rows are listed.
    rows: Filter,
    /// The version of the queries that the page has.
    version: Option<String>,
}

impl Wanted {
    /// `values` gives the request's values for a parameter's name.
    pub fn new(values: impl Fn(&str) -> Vec<String>) -> Result<Self, Refusal> {
        let bounds = |text: String| {
            let numbers = text.split(',').map(|number| number.parse().ok()).collect::<Option<Vec<_>>>();
            numbers.and_then(|numbers| numbers.try_into().ok()).ok_or_else(|| Refusal::bad("a box is four numbers"))
        };
        Ok(Self {
            view: values("box").pop().map(bounds).transpose()?,
            selected: values("select").iter().take(SELECTED).map(|id| Id::from_text(id)).collect(),
            point: values("point").pop().map(|id| Id::from_text(&id)),
            rows: Filter::new(&values("rows"), &[]),
            version: values("have").pop(),
        })
    }
}

/// A query that the user has chosen, or under `--self` a point.
struct Selected {
    query: queries::Query,
    /// Where the query is, unless it is a follower whose point is not live.
    place: Option<Place>,
    found: Answered,
}

fn select(view: &mut View, id: Id, projection: Projection) -> Result<Option<Selected>, Refusal> {
    let asked = match view.job.engine.job().self_join {
        Some(limit) => {
            let position = view.job.engine.point(id)?.and_then(|point| point.position().cloned());
            position.map(|position| {
                (dynamic::Query::upsert_in(id, position, limit, Id::default()), view.point_labels.text(id))
            })
        }
        None => view.query(id),
    };
    let Some(((query, text), found)) = asked.zip(view.answer_of(id)?) else { return Ok(None) };
    let position = query.position().expect("it stands");
    let place = match position.point_attributes().and_then(|attributes| attributes.extras().follow) {
        Some(id) => view.job.engine.point(Id::from_text(&id))?.and_then(|it| Some(it.position()?.position().clone())),
        None => Some(position.position().clone()),
    };
    let mut query = queries::describe(&query, text, projection);
    query.outline = place.as_ref().map(|place| projection.outline(place)).unwrap_or_default();
    Ok(Some(Selected { query, place, found }))
}

pub fn state(view: &mut View, wanted: &Wanted) -> Result<Bytes, Refusal> {
    let (projection, ahead) = (Projection::of(view.shared.inlets().spec), view.job.engine.job().ahead);
    let mut selected = Vec::new();
    for &id in &wanted.selected {
        selected.extend(select(view, id, projection)?);
    }
    let listed = selected.iter().flat_map(|it| it.found.0.neighbors.iter().take(NEIGHBORS)).map(|&(id, _)| id);
    let mut places: HashMap<Id, Option<Place>> = listed.chain(wanted.point).map(|id| (id, None)).collect();

    let (mut count, mut all, mut seen, mut table) = (0, Vec::new(), Vec::<(Id, Pair, Pair)>::new(), BTreeMap::new());
    view.job.engine.points(&mut |point| {
        let (id, place) = (*point.key(), point.position().expect("it is live").position());
        count += 1;
        places.entry(id).and_modify(|found| *found = Some(place.clone()));
        if let Some([x, y]) = projection.pair(place) {
            all.push([x, y]);
            let way = projection.way(place, ahead.unwrap_or(0));
            seen.extend(projection.overlap([x, y, x, y], wanted.view).then_some((id, [x, y], way)));
        } else if table.len() < TABLE_ROWS || table.last_key_value().is_some_and(|(last, _)| id < *last) {
            table.insert(id, projection.preview(place));
            drop((table.len() > TABLE_ROWS).then(|| table.pop_last()));
        }
    })?;
    let share = POINTS as f64 / seen.len() as f64;
    seen.retain(|(id, ..)| is_sampled(*id, share));

    let (labels, run) = (view.point_labels, &*view.shared.run);
    let kept = |id| -> Vec<_> {
        let names = run.output.point_attributes.iter().enumerate();
        let cells = names.map(|(place, name)| (name.trim(), &labels.of(id).kept[place]));
        cells.filter(|(_, text)| !text.is_empty()).map(|(name, text)| format!("{name}: {text}")).collect()
    };
    let answers = selected.iter().map(|Selected { query, place: own, found: (answer, details) }| {
        let listed = answer.neighbors.iter().take(NEIGHBORS).enumerate().map(|(rank, &(id, distance))| {
            let place = places[&id].as_ref().expect("a neighbour is live");
            let closest = details.get(rank).and_then(|detail| detail.closest_at).map(|moment| {
                let [at, own] = [Some(place), own.as_ref()].map(|place| projection.pair_at(place?, moment));
                json!({ "time": rows::time(&run.timing, run.timing.rounded(moment)), "at": at, "own": own })
            });
            let (at, preview) = (projection.pair(place), projection.preview(place));
            json!({ "point": labels.text(id), "distance": distance, "at": at, "closest": closest, "preview": preview, "kept": kept(id) })
        });
        json!({ "query": query, "found": answer.neighbors.len(), "neighbors": listed.collect::<Value>() })
    });
    let card = wanted.point.map(|id| card(view, id, places[&id].as_ref(), projection)).transpose()?;
    let ((live_queries, version), mut rows) = (queries::count(view), latest_rows(view, &wanted.rows));
    let (is_known, rows_cut) = (wanted.version.as_ref() == Some(&version), rows.len() > EVENTS);
    rows.truncate(EVENTS);
    let (bounds, strays) = extent(all, projection.space == Space::Globe).unzip();
    let facts = json!({
        "job": job(view, projection),
        "time": view.time(),
        "livePoints": count,
        "liveQueries": live_queries,
        "pointsCut": share < 1.0,
        "bounds": bounds,
        "strays": strays.unwrap_or(0),
        "queries": (!is_known).then(|| queries::list(view, wanted.view, projection, version)),
        "occupancy": queries::occupancy(view)?,
        "answers": answers.collect::<Value>(),
        "card": card,
        "table": table.iter().map(|(&id, preview)| json!([labels.text(id), preview, kept(id)])).collect::<Value>(),
        "rows": rows,
        "rowsCut": rows_cut,
    })
    .to_string();

    let mut reply = [seen.len() as u32, facts.len() as u32, ahead.is_some().into(), 0].map(u32::to_le_bytes).concat();
    let ways = seen.iter().filter(|_| ahead.is_some()).map(|(_, _, way)| way);
    reply.extend(seen.iter().map(|(_, at, _)| at).chain(ways).flatten().flat_map(|number| number.to_le_bytes()));
    reply.extend(facts.as_bytes());
    let ids: Vec<_> = seen.iter().map(|&(id, ..)| labels.text(id)).collect();
    serde_json::to_writer(&mut reply, &ids).expect("a vector takes any bytes");
    view.shared.replies.hold(reply)
}

/// Null if the point is not live. Its age is in seconds, or in the unit of integer stamps.
fn card(view: &mut View, id: Id, place: Option<&Place>, projection: Projection) -> Result<Value, Refusal> {
    let Some((mut card, place)) = view.point(id)?.zip(place) else { return Ok(Value::Null) };
    let unit = if view.shared.run.timing.has_dates() { 1e9 } else { 1.0 };
    let age = lock(&view.shared.arrivals).get(&id).map(|&tick| (view.last_tick - tick).max(0) as f64 / unit);
    (card["age"], card["at"]) = (json!(age), json!(projection.pair(place)));
    Ok(card)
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
        "isDemo": settings.is_demo,
        "takesPoints": settings.takes_points,
        "takesQueries": !run.output.self_join,
        "takesShapes": spec.shapes,
        "looksAhead": view.job.engine.job().ahead.is_some(),
        "hasCrossings": view.job.engine.job().crossings,
        "hasDates": run.timing.has_dates(),
        "k": run.limit.k,
        "radius": run.limit.radius.map(|radius| radius.value),
        "fields": fields,
        "tiles": settings.tiles,
        "credit": settings.tiles_credit,
    })
}

/// The latest rows, newest first. There is one more than the page shows, to tell that the list is cut.
fn latest_rows(view: &View, filter: &Filter) -> Vec<Box<RawValue>> {
    let parts = view.shared.history.latest(PARTS);
    let rows = parts.iter().flat_map(|part| {
        let list = [b"[", &part.runs(filter).join(&b',')[..], b"]"].concat();
        serde_json::from_slice::<Vec<Box<RawValue>>>(&list).expect("the printer writes JSON").into_iter().rev()
    });
    rows.filter(|row| !row.get().ends_with(r#""tick":true}"#)).take(EVENTS + 1).collect()
}

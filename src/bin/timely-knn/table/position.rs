//! Finds the columns that hold the position, and which of them is the latitude.

use anyhow::{Result, bail, ensure};

use super::cells::Crs;
use super::choice::ColumnChoice;
use super::header::{Header, expand_number_ranges, normal};
use super::metric::{Compares, Metric};
use super::record::Axes;
use crate::limits;

const LATITUDE: &[&str] = &["lat", "latitude"];
const LONGITUDE: &[&str] = &["lon", "lng", "long", "longitude"];
const HASH: &[&str] = &["hash", "vector", "embedding", "text"];
const GEOMETRY: &[&str] = &["geometry", "wkt"];

#[derive(Default)]
pub struct PositionColumns {
    pub columns: Vec<usize>,
    pub axes: Axes,
}

/// How sure it is that a line is a table's header, and not a title above it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeaderMatch {
    No,
    /// It has words that a title could have too.
    Likely,
    Sure,
}

pub fn match_header(names: &[String], choice: &ColumnChoice) -> HeaderMatch {
    let header = Header::new(names);
    if may_only_delete(&header, choice) {
        return HeaderMatch::Sure;
    }
    if !choice.coords.is_empty() {
        return if listed(&header, &choice.coords, choice).is_ok() { HeaderMatch::Sure } else { HeaderMatch::No };
    }
    let likely = || inherited(&header, choice).is_some() || !matches!(by_lesser_names(&header, choice, None), Ok(None));
    match by_usual_names(&header, choice.metric) {
        Some(_) => HeaderMatch::Sure,
        None if likely() || header.find(&["text"]).is_some() => HeaderMatch::Likely,
        None => HeaderMatch::No,
    }
}

/// A posted body that only deletes needs no position.
pub fn may_only_delete(header: &Header, choice: &ColumnChoice) -> bool {
    choice.is_posted && header.find(&["op", "__deleted"]).is_some()
}

/// `declared` is the format's own geometry column.
pub fn find(header: &Header, choice: &ColumnChoice, declared: Option<(usize, Crs)>) -> Result<PositionColumns> {
    if !choice.coords.is_empty() {
        let found = listed(header, &choice.coords, choice)?;
        return Ok(declared.filter(|(column, _)| found.columns == [*column]).map_or(found, geometry));
    }
    let is_spatial = !on_text(choice.metric) && !matches!(choice.metric, Some(Metric::Cosine | Metric::Dot));
    if let Some(declared @ (_, Crs::GeoJson)) = declared.filter(|_| is_spatial) {
        return Ok(geometry(declared));
    }
    let own = by_usual_names(header, choice.metric);
    let inherited = inherited(header, choice).filter(|inherited| match own.as_ref().map(|own| own.axes) {
        None => true,
        Some(Axes::Text) => inherited.axes == Axes::LatLon || inherited.columns.len() > 1,
        Some(Axes::Xy) => {
            choice.metric == Some(Metric::Haversine) || choice.metric.is_none() && inherited.axes == Axes::LatLon
        }
        Some(_) => false,
    });
    if let Some(found) = inherited.or(own) {
        return Ok(found);
    }
    match by_lesser_names(header, choice, declared)? {
        Some(found) => Ok(found),
        None => bail!(
            "no position (lat,lon or x,y or vector or text or hash or geometry) for this metric among the columns \
             {header}: name it with {}",
            choice.flag("coords")
        ),
    }
}

/// Says why the position that was taken may not be the one that was meant.
pub fn doubt(header: &Header, choice: &ColumnChoice, found: &PositionColumns) -> Option<String> {
    let (taken, flag) = (header.quote(&found.columns), choice.flag("coords"));
    let holds = |column: usize, part| header.normal[column].contains(part);
    match (found.axes, &found.columns[..], choice.metric) {
        (Axes::Text, _, None) if choice.coords.is_empty() => {
            let other = header.quote(&by_lesser_names(header, choice, None).ok()??.columns);
            Some(format!("{taken} is compared by edit distance: to use {other} instead, give a --metric or {flag}"))
        }
        (Axes::Numbers, &[a, b], Some(Metric::Haversine)) if holds(a, "lon") && holds(b, "lat") => {
            Some(format!("{taken} are taken as the latitude and the longitude, in that order: see {flag}"))
        }
        (Axes::Numbers, &[a, b], None) if [(a, b), (b, a)].iter().any(|&(a, b)| holds(a, "lat") && holds(b, "lon")) => {
            Some(format!(
                "{taken} are not known as degrees: if they are, list the latitude first and use --metric haversine"
            ))
        }
        _ => None,
    }
}

fn on_text(metric: Option<Metric>) -> bool {
    metric.is_some_and(Metric::is_on_text)
}

fn geometry((column, crs): (usize, Crs)) -> PositionColumns {
    PositionColumns { columns: vec![column], axes: Axes::Geometry(crs) }
}

fn inherited(header: &Header, choice: &ColumnChoice) -> Option<PositionColumns> {
    (!choice.inherited_coords.is_empty()).then(|| listed(header, &choice.inherited_coords, choice).ok())?
}

fn listed(header: &Header, coords: &[String], choice: &ColumnChoice) -> Result<PositionColumns> {
    let (flag, mut columns) = (choice.flag("coords"), Vec::new());
    let whole = [coords.join(",")];
    let names = match header.find(&[&normal(&whole[0])]) {
        Some(_) => whole.to_vec(),
        None if choice.no_header => expand_number_ranges(coords),
        None => coords.to_vec(),
    };
    for name in &names {
        match header.find(&[&normal(name)]) {
            Some(column) => columns.push(column),
            None => columns.extend(header.range(name).ok_or_else(|| header.lacks(name, &flag))?),
        }
        ensure!(columns.len() <= limits::DIMENSIONS, "{flag} is beyond the limit of {} dimensions", limits::DIMENSIONS);
    }
    let metric = choice.metric;
    let (columns, axes) = match columns[..] {
        [text] if on_text(metric) || metric.is_none() && header.normal[text] == "text" => (columns, Axes::Text),
        [object] => match pairs(header, &format!("{}.", header.normal[object]))[..] {
            [pair] => (pair.to_vec(), Axes::LatLon),
            _ => (columns, Axes::Numbers),
        },
        [a, b] => {
            match (angle(&header.normal[a]).map(|found| found.0), angle(&header.normal[b]).map(|found| found.0), metric)
            {
                (Some(Angle::Latitude), Some(Angle::Longitude), _) => (columns, Axes::LatLon),
                (Some(Angle::Longitude), Some(Angle::Latitude), None | Some(Metric::Haversine))
                | (Some(Angle::Longitude), None, Some(Metric::Haversine))
                | (None, Some(Angle::Latitude), Some(Metric::Haversine)) => (vec![b, a], Axes::LatLon),
                _ => (columns, Axes::Numbers),
            }
        }
        _ => (columns, Axes::Numbers),
    };
    Ok(PositionColumns { columns, axes })
}

fn by_usual_names(header: &Header, metric: Option<Metric>) -> Option<PositionColumns> {
    let all = |names: &[&[&str]], axes| {
        Some(PositionColumns { columns: names.iter().map(|names| header.find(names)).collect::<Option<_>>()?, axes })
    };
    let text = || all(&[&["text"]], Axes::Text);
    let xy = || match metric {
        Some(Metric::Haversine) => all(&[&["y"], &["x"]], Axes::Xy),
        _ => all(&[&["x"], &["y"], &["z"]], Axes::Xy).or_else(|| all(&[&["x"], &["y"]], Axes::Xy)),
    };
    let numbers =
        || all(&[LATITUDE, LONGITUDE], Axes::LatLon).or_else(xy).or_else(|| all(&[&["vector"]], Axes::Numbers));
    match metric.map(Metric::compares) {
        Some(Compares::Texts) => text(),
        Some(Compares::Hashes) => HASH.iter().find_map(|name| all(&[&[name]], Axes::Text)),
        Some(Compares::Coordinates) => numbers(),
        None => numbers().or_else(text),
    }
}

/// The names that count only when the usual ones are missing.
fn by_lesser_names(
    header: &Header,
    choice: &ColumnChoice,
    declared: Option<(usize, Crs)>,
) -> Result<Option<PositionColumns>> {
    if on_text(choice.metric) {
        return Ok(None);
    }
    if let Some(column) = header.find(&["embedding"]).filter(|_| choice.metric != Some(Metric::Haversine)) {
        return Ok(Some(PositionColumns { columns: vec![column], axes: Axes::Numbers }));
    }
    let shape = declared.or_else(|| Some((header.find(GEOMETRY)?, Crs::Unknown)));
    match (&pairs(header, "")[..], shape) {
        ([pair], _) => Ok(Some(PositionColumns { columns: pair.to_vec(), axes: Axes::LatLon })),
        (_, Some(shape)) => Ok(Some(geometry(shape))),
        ([], None) => Ok(None),
        (several, None) => {
            let several: Vec<_> = several.iter().take(20).map(|pair| header.quote(pair)).collect();
            bail!(
                "several columns could be the position ({}): choose with {}",
                several.join("; "),
                choice.flag("coords")
            )
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Angle {
    Latitude,
    Longitude,
}

/// Which angle a name says that it is, and the name's other words. A path goes by its last part if that tells.
fn angle(name: &str) -> Option<(Angle, Vec<&str>)> {
    let words = |text| str::split(text, |c: char| !c.is_alphanumeric());
    let told = |text| match [LATITUDE, LONGITUDE].map(|known| words(text).any(|word| known.contains(&word))) {
        [true, false] => Some(Angle::Latitude),
        [false, true] => Some(Angle::Longitude),
        _ => None,
    };
    let angle = name.rsplit('.').next().and_then(told).or_else(|| told(name))?;
    Some((angle, words(name).filter(|word| !LATITUDE.contains(word) && !LONGITUDE.contains(word)).collect()))
}

/// The pairs of a latitude and a longitude among the names that start with `prefix`.
///
/// Names that are otherwise alike belong together, so `stop_lat` goes with `stop_lon` and not with `route_long_name`.
fn pairs(header: &Header, prefix: &str) -> Vec<[usize; 2]> {
    const MOST: usize = 100;
    let named = |wanted| -> Vec<_> {
        let names = header.normal.iter().enumerate();
        let angles = names.filter_map(|(column, name)| Some((column, angle(name.strip_prefix(prefix)?)?)));
        angles.filter(|(_, (angle, _))| *angle == wanted).map(|(column, (_, rest))| (column, rest)).take(MOST).collect()
    };
    let (latitudes, longitudes) = (named(Angle::Latitude), named(Angle::Longitude));
    let all = || latitudes.iter().flat_map(|lat| longitudes.iter().map(move |lon| ([lat.0, lon.0], lat.1 == lon.1)));
    let any_alike = all().any(|(_, alike)| alike);
    all().filter(|&(_, alike)| alike || !any_alike).map(|(pair, _)| pair).collect()
}

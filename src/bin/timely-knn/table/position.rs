//! Finds the columns that hold the position, and which of them is the latitude.

use anyhow::{Result, bail, ensure};
use timely_knn::dynamic::meaning::angles::{self, Angle, LATITUDE, LONGITUDE, angle};
use timely_knn::dynamic::{Compares, Metric};

use super::cells::{Crs, GeometryColumn};
use super::choice::{ColumnChoice, Side};
use super::header::{Header, expand_number_ranges, normal};
use super::record::Axes;
use crate::limits;

const HASH: &[&str] = &["hash", "vector", "embedding", "text"];
const GEOMETRY: &[&str] = &["geometry", "wkt"];
/// Beside a query's coordinates, a column with one of these words may hold its shape.
#[rustfmt::skip]
pub const SHAPE: &[&str] = &[
    "geometry", "wkt", "geom", "wkb", "ewkt", "ewkb", "geog", "geography", "geojson", "polygon", "multipolygon",
    "boundary", "outline", "footprint", "shape",
];
/// A column whose name ends in one of these, such as `shape_area`, only describes a shape.
const ABOUT_A_SHAPE: &[&str] = &["id", "area", "len", "leng", "length", "type", "kind", "name", "source"];

#[derive(Default)]
pub struct PositionColumns {
    pub columns: Vec<usize>,
    pub axes: Axes,
    /// Beside a query's two coordinates, a geometry that takes their place where it is more than a point.
    pub shape: Option<usize>,
    /// The columns that may say on which side of the globe a coordinate is.
    pub hemispheres: Vec<usize>,
}

impl PositionColumns {
    fn new(columns: Vec<usize>, axes: Axes) -> Self {
        Self { columns, axes, ..Self::default() }
    }
}

/// How sure it is that a line is a table's header, and not a title above it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeaderMatch {
    No,
    /// The line names a position, but only by words such as `text` that a title could have too.
    Likely,
    Sure,
}

pub fn match_header(names: &[String], choice: &ColumnChoice) -> HeaderMatch {
    let header = Header::new(names);
    if may_only_delete(&header, choice) || choice.follow.iter().any(|name| header.find(&[&normal(name)]).is_some()) {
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

/// Whether a flag or a name says that the table has positions, however unclear they may be.
pub fn is_named(header: &Header, choice: &ColumnChoice) -> bool {
    !choice.coords.is_empty() || by_usual_names(header, choice.metric).is_some()
}

/// A posted body that only deletes needs no position.
pub fn may_only_delete(header: &Header, choice: &ColumnChoice) -> bool {
    choice.is_fragment && header.find(&["op", "__deleted", &normal(choice.op.as_deref().unwrap_or("op"))]).is_some()
}

/// `declared` are the format's own geometry columns.
pub fn find(header: &Header, choice: &ColumnChoice, declared: &[GeometryColumn]) -> Result<PositionColumns> {
    let is_spatial = !on_text(choice.metric) && !matches!(choice.metric, Some(Metric::Cosine | Metric::Dot));
    let main = declared.first().filter(|_| is_spatial && choice.coords.is_empty());
    let mut found = match main.filter(|main| main.is_feature) {
        Some(main) => geometry((main.column, main.crs())),
        None if choice.coords.is_empty() => {
            by_names(header, choice, declared.first().map(|main| (main.column, main.crs())))?
        }
        None => listed(header, &choice.coords, choice)?,
    };
    let is_taken = |declared: &&GeometryColumn| found.columns == [declared.column];
    if let Some(taken) = declared.iter().find(is_taken).or(main.filter(|main| comes_first(main, &found, choice.side))) {
        return Ok(geometry((taken.column, taken.crs())));
    }
    refuse_doubt(header, choice, &found)?;
    if let [first, second] = found.columns[..] {
        if choice.side == Side::Queries && is_spatial && choice.coords.is_empty() {
            found.shape = main.map(|main| main.column).or_else(|| shape_column(header));
        }
        let gives_side = |column: &usize| {
            [first, second].iter().any(|&of| angles::is_hemisphere_of(&header.names[*column], &header.names[of]))
        };
        if found.axes == Axes::LatLon || choice.metric == Some(Metric::Haversine) {
            found.hemispheres =
                (0..header.names.len()).filter(|&at| at != first && at != second).filter(gives_side).collect();
        }
    }
    Ok(found)
}

fn shape_column(header: &Header) -> Option<usize> {
    let holds_one = |name: &String| {
        let words = angles::words(name);
        words.iter().any(|word| SHAPE.contains(&&**word))
            && !name.contains('.')
            && words.last().is_some_and(|word| !ABOUT_A_SHAPE.contains(&&**word))
    };
    header.find(SHAPE).or_else(|| header.names.iter().position(holds_one))
}

/// Whether a declared geometry is the position, and not the columns that were `found` by their names.
fn comes_first(main: &GeometryColumn, found: &PositionColumns, side: Side) -> bool {
    let has_no_points = main.declared.has_no_points;
    match (found.axes, main.crs()) {
        _ if side == Side::Points && has_no_points => false,
        // A table is often given a geometry from its own degrees, with no system or in another one.
        (Axes::LatLon, crs) => crs == Crs::Geographic || crs == Crs::Projected && has_no_points,
        (axes, _) => axes == Axes::Text || axes == Axes::Xy && found.columns.len() == 2,
    }
}

fn by_names(header: &Header, choice: &ColumnChoice, declared: Option<(usize, Crs)>) -> Result<PositionColumns> {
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

fn refuse_doubt(header: &Header, choice: &ColumnChoice, found: &PositionColumns) -> Result<()> {
    let (taken, flag) = (header.quote(&found.columns), choice.flag("coords"));
    let hint = |a: usize, b: usize| angles::hint_at_degrees(&header.names[a], &header.names[b]);
    match (found.axes, &found.columns[..], choice.metric) {
        (Axes::Text, _, None) if choice.coords.is_empty() => match by_lesser_names(header, choice, None)? {
            Some(other) => bail!(
                "the position could be {taken} or {}: give a --metric, such as levenshtein, cosine or haversine",
                header.quote(&other.columns)
            ),
            None => Ok(()),
        },
        (Axes::Numbers, &[a, b], Some(Metric::Haversine)) if hint(b, a) && !hint(a, b) => {
            bail!("{taken} seem to have the longitude first: list the latitude first in {flag}")
        }
        (Axes::Numbers, &[a, b], None) if hint(a, b) || hint(b, a) => bail!(
            "{taken} may be degrees: if they are, list the latitude first and give --metric haversine, and if not, give \
             --metric euclidean"
        ),
        _ => Ok(()),
    }
}

fn on_text(metric: Option<Metric>) -> bool {
    metric.is_some_and(Metric::is_on_text)
}

fn geometry((column, crs): (usize, Crs)) -> PositionColumns {
    PositionColumns::new(vec![column], Axes::Geometry(crs))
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
            match (angle(&header.names[a]).map(|found| found.0), angle(&header.names[b]).map(|found| found.0), metric) {
                (Some(Angle::Latitude), Some(Angle::Longitude), _) => (columns, Axes::LatLon),
                (Some(Angle::Longitude), Some(Angle::Latitude), None | Some(Metric::Haversine))
                | (Some(Angle::Longitude), None, Some(Metric::Haversine))
                | (None, Some(Angle::Latitude), Some(Metric::Haversine)) => (vec![b, a], Axes::LatLon),
                _ => (columns, Axes::Numbers),
            }
        }
        _ => (columns, Axes::Numbers),
    };
    Ok(PositionColumns::new(columns, axes))
}

fn by_usual_names(header: &Header, metric: Option<Metric>) -> Option<PositionColumns> {
    let all = |names: &[&[&str]], axes| {
        Some(PositionColumns::new(names.iter().map(|names| header.find(names)).collect::<Option<_>>()?, axes))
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
        return Ok(Some(PositionColumns::new(vec![column], Axes::Numbers)));
    }
    let shape = declared.or_else(|| Some((header.find(GEOMETRY)?, Crs::Unknown)));
    match (&pairs(header, "")[..], shape) {
        ([pair], _) => Ok(Some(PositionColumns::new(pair.to_vec(), Axes::LatLon))),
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

/// The pairs of a latitude and a longitude among the names that start with `prefix`.
///
/// Names that are otherwise alike belong together, so `stop_lat` goes with `stop_lon` and not with `route_long_name`.
fn pairs(header: &Header, prefix: &str) -> Vec<[usize; 2]> {
    const MOST: usize = 100;
    let named = |wanted| -> Vec<_> {
        let names = header.names.iter().enumerate().filter(|&(column, _)| header.normal[column].starts_with(prefix));
        let within = |name: &str| angle(name.splitn(prefix.matches('.').count() + 1, '.').last()?);
        let all = names.filter_map(|(column, name)| Some((column, within(name).filter(|found| found.0 == wanted)?.1)));
        let all: Vec<_> = all.take(MOST).collect();
        let gives_side = |at: usize| {
            all.iter().any(|&(of, _)| of != at && angles::is_hemisphere_of(&header.names[at], &header.names[of]))
        };
        all.iter().filter(|(column, _)| !gives_side(*column)).cloned().collect()
    };
    let (latitudes, longitudes) = (named(Angle::Latitude), named(Angle::Longitude));
    let all = || latitudes.iter().flat_map(|lat| longitudes.iter().map(move |lon| ([lat.0, lon.0], lat.1 == lon.1)));
    let any_alike = all().any(|(_, alike)| alike);
    all().filter(|&(_, alike)| alike || !any_alike).map(|(pair, _)| pair).collect()
}

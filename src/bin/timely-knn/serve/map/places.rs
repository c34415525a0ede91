//! Positions as the map draws them, or in words if it cannot.

use std::hash::BuildHasher;

use serde::Serialize;
use timely_knn::Coordinates;
use timely_knn::dynamic::{Id, Metric, Place};
use timely_knn::geo_types::{Coord, Geometry, LineString, Polygon};

use crate::run::JobSpec;

/// x and y, or a longitude and a latitude.
pub type Pair = [f64; 2];
/// The least x and y, and then the greatest.
pub type Bounds = [f64; 4];

const SHOWN_NUMBERS: usize = 4;
const SHOWN_CHARACTERS: usize = 120;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Space {
    Globe,
    Plane,
    Vectors,
    Text,
}

#[derive(Default, Serialize)]
pub struct Outline {
    points: Vec<Pair>,
    lines: Vec<Vec<Pair>>,
    rings: Vec<Vec<Pair>>,
}

#[derive(Clone, Copy)]
pub struct Projection {
    pub space: Space,
    latitude_first: bool,
}

impl Projection {
    pub fn of(spec: JobSpec) -> Self {
        let space = match spec.metric {
            Metric::Haversine => Space::Globe,
            Metric::Euclidean | Metric::Manhattan if spec.dimensions == 2 => Space::Plane,
            metric if metric.is_on_text() => Space::Text,
            _ => Space::Vectors,
        };
        Self { space, latitude_first: space == Space::Globe || spec.latitude_first && !spec.shapes }
    }

    pub fn has_map(self) -> bool {
        matches!(self.space, Space::Globe | Space::Plane)
    }

    /// `None` for a shape, and where there is no map.
    pub fn pair(self, place: &Place) -> Option<Pair> {
        let [a, b] = match place.at_rest() {
            _ if !self.has_map() => return None,
            Place::Doubles(numbers) => numbers.coordinates().try_into().ok()?,
            Place::Singles(numbers) => <[f32; 2]>::try_from(&numbers[..]).ok()?.map(f64::from),
            _ => return None,
        };
        Some(if self.latitude_first { [b, a] } else { [a, b] })
    }

    /// How far a point goes in this time, by the velocity that the job uses.
    pub fn way(self, place: &Place, time: i128) -> Pair {
        let Place::Track(track) = place else { return [0.0; 2] };
        let Some(&[a, b]) = track.velocity() else { return [0.0; 2] };
        (if self.latitude_first { [b, a] } else { [a, b] }).map(|speed| speed * time as f64)
    }

    /// Where a point is at that moment, if it keeps its velocity.
    pub fn pair_at(self, place: &Place, moment: i128) -> Option<Pair> {
        let since = if let Place::Track(track) = place { track.time().map_or(0, |time| moment - time) } else { 0 };
        let ([x, y], [east, north]) = (self.pair(place)?, self.way(place, since));
        Some([x + east, y + north])
    }

    pub fn outline(self, place: &Place) -> Outline {
        let pair = |corner: &Coord| [corner.x, corner.y];
        let path = |line: &LineString| line.coords().map(pair).collect::<Vec<_>>();
        let rings = |polygon: &Polygon| {
            [polygon.exterior()].into_iter().chain(polygon.interiors()).map(path).collect::<Vec<_>>()
        };
        let mut outline = Outline::default();
        match if let Place::Shape(shape) = place.at_rest() { Some(&**shape) } else { None } {
            Some(Geometry::MultiPoint(all)) => outline.points.extend(all.iter().map(|point| pair(&point.0))),
            Some(Geometry::LineString(line)) => outline.lines.push(path(line)),
            Some(Geometry::MultiLineString(all)) => outline.lines.extend(all.iter().map(path)),
            Some(Geometry::Polygon(polygon)) => outline.rings = rings(polygon),
            Some(Geometry::MultiPolygon(all)) => outline.rings.extend(all.iter().flat_map(rings)),
            _ => outline.points.extend(self.pair(place)),
        }
        outline
    }

    /// Empty where there is a map.
    pub fn preview(self, place: &Place) -> String {
        fn list<N: Copy + Into<f64>>(numbers: &[N]) -> String {
            let shown: Vec<_> = numbers.iter().take(SHOWN_NUMBERS).map(|&n| format!("{:.3}", n.into())).collect();
            format!("[{}{}]", shown.join(", "), if numbers.len() > SHOWN_NUMBERS { ", …" } else { "" })
        }
        match place.at_rest() {
            Place::Singles(numbers) if !self.has_map() => list(numbers),
            Place::Doubles(numbers) if !self.has_map() => list(numbers.coordinates()),
            Place::Text(text) => match text.char_indices().nth(SHOWN_CHARACTERS) {
                Some((end, _)) => format!("{}…", &text[..end]),
                None => text.to_owned(),
            },
            _ => String::new(),
        }
    }

    /// Longitudes may differ by whole turns. No `view` stands for everything.
    pub fn overlap(self, [west, south, east, north]: Bounds, view: Option<Bounds>) -> bool {
        let Some(view) = view else { return true };
        let turns = if self.space == Space::Globe { ((view[0] - east) / 360.0).ceil() } else { 0.0 };
        let (west, east) = (west + 360.0 * turns, east + 360.0 * turns);
        west <= view[2] && east >= view[0] && south <= view[3] && north >= view[1]
    }
}

impl Outline {
    pub fn corners(&self) -> impl Iterator<Item = Pair> {
        self.points.iter().chain(self.lines.iter().chain(&self.rings).flatten()).copied()
    }
}

/// The same ids are picked each time, so that they do not flicker.
pub fn is_sampled(id: Id, share: f64) -> bool {
    share >= 1.0 || (foldhash::quality::FixedState::default().hash_one(id) as f64) < share * u64::MAX as f64
}

pub fn widen(bounds: Option<Bounds>, [x, y]: Pair) -> Option<Bounds> {
    let [west, south, east, north] = bounds.unwrap_or([x, y, x, y]);
    Some([west.min(x), south.min(y), east.max(x), north.max(y)])
}

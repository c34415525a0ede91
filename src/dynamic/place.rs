//! One type of position for every metric, and how each metric sees it.

use std::borrow::Cow;

use geo_types::{Geometry, Point};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::expression::Attributes;
use crate::{Coordinates, Tagged, Track};

/// A place with its attributes, which a job without conditions ignores.
pub type Position = Tagged<Place, Attributes>;

/// Where a point or a query is. On the globe, coordinates have the latitude first, and a shape has the longitude as x.
// Snapshots hold these, so variants may only be added, and at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Place {
    /// Coordinates of 32 bits.
    Singles(Vec<f32>),
    /// Coordinates of 64 bits. A job that [holds singles](super::Job::is_single) rounds them.
    Doubles(Doubles),
    /// A text, or the hexadecimal digits of a hash.
    Text(String),
    /// For a job that [has shapes](super::Job::has_shapes).
    Shape(Box<Geometry>),
    /// Coordinates with their time, for a job that [looks ahead](super::Job::ahead). Any other place there stands still.
    Track(Box<Track<Place>>),
}

impl Place {
    /// Copies the coordinates.
    #[inline]
    pub fn doubles(coordinates: &[f64]) -> Self {
        Self::Doubles(Doubles::from_coordinates(coordinates))
    }

    /// A point becomes its coordinates.
    pub fn of_geometry(geometry: Geometry, on_globe: bool) -> Self {
        match geometry {
            Geometry::Point(at) => Self::doubles(&if on_globe { [at.y(), at.x()] } else { [at.x(), at.y()] }),
            shape => Self::Shape(Box::new(shape)),
        }
    }

    /// Where a track starts, or else the place itself.
    pub fn at_rest(&self) -> &Self {
        if let Self::Track(track) = self { track.position() } else { self }
    }

    /// As the position of a point or a query.
    #[inline]
    pub fn with(self, attributes: Attributes) -> Position {
        Tagged::point(self, attributes)
    }
}

/// Coordinates that need no allocation in up to three dimensions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Doubles(SmallVec<[f64; 3]>);

impl Coordinates for Doubles {
    type Scalar = f64;

    #[inline]
    fn coordinates(&self) -> &[f64] {
        &self.0
    }

    #[inline]
    fn from_coordinates(coordinates: &[f64]) -> Self {
        // A copy of unknown length is a call.
        Self(match *coordinates {
            [x, y] => SmallVec::from_buf_and_len([x, y, y], 2),
            [x, y, z] => SmallVec::from_buf([x, y, z]),
            _ => SmallVec::from_slice(coordinates),
        })
    }
}

/// How a metric sees a place.
pub(super) trait View: Send + Sync + 'static {
    type Seen: Clone + 'static;

    /// `None` for a place of another kind.
    fn view(place: &Place) -> Option<Cow<'_, Self::Seen>>;
    fn back(seen: Self::Seen) -> Place;
}

impl View for Vec<f32> {
    type Seen = Self;

    #[inline]
    fn view(place: &Place) -> Option<Cow<'_, Self>> {
        match place {
            Place::Singles(numbers) => Some(Cow::Borrowed(numbers)),
            Place::Doubles(numbers) => Some(Cow::Owned(numbers.0.iter().map(|&number| number as f32).collect())),
            _ => None,
        }
    }

    fn back(numbers: Self) -> Place {
        Place::Singles(numbers)
    }
}

impl View for Doubles {
    type Seen = Self;

    #[inline]
    fn view(place: &Place) -> Option<Cow<'_, Self>> {
        match place {
            Place::Doubles(numbers) => Some(Cow::Borrowed(numbers)),
            Place::Singles(numbers) => Some(Cow::Owned(Self(numbers.iter().copied().map(f64::from).collect()))),
            _ => None,
        }
    }

    fn back(numbers: Self) -> Place {
        Place::Doubles(numbers)
    }
}

impl View for String {
    type Seen = Self;

    fn view(place: &Place) -> Option<Cow<'_, Self>> {
        if let Place::Text(text) = place { Some(Cow::Borrowed(text)) } else { None }
    }

    fn back(text: Self) -> Place {
        Place::Text(text)
    }
}

impl View for Place {
    type Seen = Self;

    fn view(place: &Place) -> Option<Cow<'_, Self>> {
        Some(Cow::Borrowed(place))
    }

    fn back(place: Self) -> Place {
        place
    }
}

impl View for Track<Place> {
    type Seen = Self;

    #[inline]
    fn view(place: &Place) -> Option<Cow<'_, Self>> {
        Some(if let Place::Track(track) = place {
            Cow::Borrowed(track)
        } else {
            Cow::Owned(Self::still(place.clone()))
        })
    }

    fn back(track: Self) -> Place {
        if track.time().is_some() { Place::Track(Box::new(track)) } else { track.position().clone() }
    }
}

pub(super) struct AsShape<const GLOBE: bool>;

impl<const GLOBE: bool> View for AsShape<GLOBE> {
    type Seen = Geometry;

    #[inline]
    fn view(place: &Place) -> Option<Cow<'_, Geometry>> {
        let [a, b] = match place {
            Place::Shape(shape) => return Some(Cow::Borrowed(shape)),
            Place::Doubles(numbers) => *numbers.0.as_array()?,
            Place::Singles(numbers) => numbers.as_array()?.map(f64::from),
            _ => return None,
        };
        Some(Cow::Owned(if GLOBE { Point::new(b, a) } else { Point::new(a, b) }.into()))
    }

    fn back(shape: Geometry) -> Place {
        Place::of_geometry(shape, GLOBE)
    }
}

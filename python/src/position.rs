//! One position type for every metric, so that the engine is not compiled again for each, and its views.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use timely_knn::expression::Attributes;
use timely_knn::geo_types::{Geometry, Point};
use timely_knn::{Coordinates, Tagged};

/// Points and queries have one type of attributes, so the engine takes either tag for both.
pub type Position = Tagged<Place, Attributes>;

/// Saved engines hold these, so variants may only be added, and at the end.
#[derive(Clone, Serialize, Deserialize)]
pub enum Place {
    Singles(Vec<f32>),
    Doubles(Doubles),
    /// A hash is its hexadecimal digits.
    Text(String),
    Shape(Box<Geometry>),
}

/// Coordinates that need no allocation in up to three dimensions.
#[derive(Clone, Serialize, Deserialize)]
pub struct Doubles(pub SmallVec<[f64; 3]>);

impl Coordinates for Doubles {
    type Scalar = f64;

    #[inline]
    fn coordinates(&self) -> &[f64] {
        &self.0
    }

    #[inline]
    fn from_coordinates(coordinates: &[f64]) -> Self {
        Self(match *coordinates {
            [x, y] => SmallVec::from_buf_and_len([x, y, y], 2),
            _ => SmallVec::from_slice(coordinates),
        })
    }
}

/// How a metric sees a place. It also takes the places of any layout that can grow into its own.
pub trait View: 'static {
    type Seen: Clone;

    fn view(place: &Place) -> Cow<'_, Self::Seen>;
    fn back(seen: Self::Seen) -> Place;
}

impl View for Vec<f32> {
    type Seen = Self;

    fn view(place: &Place) -> Cow<'_, Self> {
        let Place::Singles(numbers) = place else { unreachable!("another place in a layout of singles") };
        Cow::Borrowed(numbers)
    }

    fn back(numbers: Self) -> Place {
        Place::Singles(numbers)
    }
}

impl View for Doubles {
    type Seen = Self;

    #[inline]
    fn view(place: &Place) -> Cow<'_, Self> {
        match place {
            Place::Doubles(numbers) => Cow::Borrowed(numbers),
            Place::Singles(numbers) => Cow::Owned(Self(numbers.iter().copied().map(f64::from).collect())),
            _ => unreachable!("another place in a layout of doubles"),
        }
    }

    fn back(numbers: Self) -> Place {
        Place::Doubles(numbers)
    }
}

impl View for String {
    type Seen = Self;

    fn view(place: &Place) -> Cow<'_, Self> {
        let Place::Text(text) = place else { unreachable!("another place in a layout of texts") };
        Cow::Borrowed(text)
    }

    fn back(text: Self) -> Place {
        Place::Text(text)
    }
}

/// On the globe, coordinates have the latitude first, and a geometry has it second.
pub struct AsShape<const GLOBE: bool>;

impl<const GLOBE: bool> View for AsShape<GLOBE> {
    type Seen = Geometry;

    #[inline]
    fn view(place: &Place) -> Cow<'_, Geometry> {
        match place {
            Place::Shape(shape) => Cow::Borrowed(shape),
            Place::Doubles(Doubles(at)) if GLOBE => Cow::Owned(Point::new(at[1], at[0]).into()),
            Place::Doubles(Doubles(at)) => Cow::Owned(Point::new(at[0], at[1]).into()),
            _ => unreachable!("another place in a layout of shapes"),
        }
    }

    fn back(shape: Geometry) -> Place {
        match shape {
            Geometry::Point(at) if GLOBE => Place::Doubles(Doubles::from_coordinates(&[at.y(), at.x()])),
            Geometry::Point(at) => Place::Doubles(Doubles::from_coordinates(&[at.x(), at.y()])),
            shape => Place::Shape(Box::new(shape)),
        }
    }
}

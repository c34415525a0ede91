//! What the indexes know of a metric.

use std::any::Any;
use std::sync::Arc;

#[cfg(feature = "shapes")]
use super::shapes::{Outline, Surface, place_in};
use super::{Dense, Form, Ground, Measure, Sketched, Tracks, sphere};

/// Covers the rounding of a canonical distance and of an embedding, in up to 65,536 dimensions.
const RELATIVE_ERROR: f64 = 1e-10;
/// Below this the int8 filter saves less than it costs, where a tree could serve instead.
const FEWEST_QUANTIZED_DIMENSIONS: usize = 8;

/// A user's metric with its position type erased, so that the indexes are compiled once.
pub(crate) trait Custom: Send + Sync {
    fn item(&self, row: &[u64]) -> Arc<dyn Any + Send + Sync>;
    fn distance(&self, a: &dyn Any, b: &dyn Any) -> f64;
    fn obeys_triangle_inequality(&self) -> bool;
}

#[derive(Clone)]
pub(crate) enum Space {
    Dense(Dense),
    Sphere,
    Sketched(Arc<dyn Sketched>),
    Custom(Arc<dyn Custom>),
    #[cfg(feature = "shapes")]
    Shapes(Surface),
    Tracks(Tracks),
}

/// A position, decoded once and cheap to share.
#[derive(Clone)]
pub(crate) enum Item {
    Row(Arc<[u64]>),
    Decoded(Arc<dyn Any + Send + Sync>),
}

impl Item {
    /// The item in a slot that is in use.
    #[inline]
    pub fn live(items: &[Option<Self>], slot: u32) -> &Self {
        items[slot as usize].as_ref().expect("the slot is in use")
    }
}

/// An item prepared for comparison with many others.
pub(crate) struct Probe<'a> {
    space: &'a Space,
    item: &'a Item,
    measure: Option<Measure<'a>>,
}

impl Probe<'_> {
    /// The canonical distance.
    #[inline]
    pub fn distance(&self, other: &Item) -> f64 {
        match (&self.measure, other) {
            (Some(measure), Item::Row(row)) => measure(row, f64::INFINITY),
            _ => self.space.distance(self.item, other),
        }
    }
}

impl Space {
    #[inline]
    pub fn probe<'a>(&'a self, item: &'a Item) -> Probe<'a> {
        let measure = match (self, item) {
            (Self::Sketched(metric), Item::Row(row)) => Some(metric.measure_from(row)),
            _ => None,
        };
        Probe { space: self, item, measure }
    }

    /// Snapshots store it. Users' own metrics have one name, since that of a type may change with the compiler.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Dense(Dense { form: Form::Euclidean, .. }) => "euclidean",
            Self::Dense(Dense { form: Form::Manhattan, .. }) => "manhattan",
            Self::Dense(Dense { form: Form::Cosine, .. }) => "cosine",
            Self::Dense(Dense { form: Form::Dot, .. }) => "dot",
            Self::Sphere => "haversine",
            Self::Sketched(metric) => metric.name(),
            Self::Custom(_) => "a user's own",
            Self::Tracks(tracks) if tracks.ground.is_globe() => "tracks on the globe",
            Self::Tracks(_) => "tracks",
            #[cfg(feature = "shapes")]
            Self::Shapes(Surface::Plane) => "shapes in the plane",
            #[cfg(feature = "shapes")]
            Self::Shapes(Surface::Globe) => "shapes on the globe",
        }
    }

    pub fn has_shapes(&self) -> bool {
        #[cfg(feature = "shapes")]
        return matches!(self, Self::Shapes(_));
        #[cfg(not(feature = "shapes"))]
        false
    }

    /// What things move on, if they can.
    pub fn ground(&self) -> Option<Ground> {
        match *self {
            Self::Dense(dense @ Dense { form: Form::Euclidean, dims: 2 | 3, .. }) => Some(Ground::Flat(dense)),
            Self::Sphere => Some(Ground::Sphere),
            #[cfg(feature = "shapes")]
            Self::Shapes(surface) => Some(Ground::Shapes(surface)),
            Self::Tracks(tracks) => Some(tracks.ground),
            _ => None,
        }
    }

    pub fn has_negative_distances(&self) -> bool {
        match self {
            Self::Dense(dense) => dense.form == Form::Dot,
            Self::Custom(custom) => !custom.obeys_triangle_inequality(),
            _ => false,
        }
    }

    pub fn item(&self, row: Arc<[u64]>) -> Item {
        match self {
            Self::Custom(custom) => Item::Decoded(custom.item(&row)),
            _ => Item::Row(row),
        }
    }

    fn distance(&self, a: &Item, b: &Item) -> f64 {
        match (self, a, b) {
            (Self::Custom(custom), Item::Decoded(a), Item::Decoded(b)) => custom.distance(&**a, &**b),
            (_, Item::Row(a), Item::Row(b)) => self.row_distance(a, b),
            _ => unreachable!("items come from this space"),
        }
    }

    /// The canonical distance of a built-in metric. Only `a` may be a shape.
    pub fn row_distance(&self, a: &[u64], b: &[u64]) -> f64 {
        match self {
            Self::Dense(dense) => dense.distance(a, b),
            Self::Sphere => sphere::arc(bytemuck::cast_slice(a), bytemuck::cast_slice(b)),
            Self::Sketched(metric) => metric.measure_from(a)(b, f64::INFINITY),
            #[cfg(feature = "shapes")]
            &Self::Shapes(surface) => Outline::read(surface, a).distance(place_in(b)),
            Self::Tracks(tracks) => tracks.distance(a, b),
            Self::Custom(_) => unreachable!("a user's positions are decoded first"),
        }
    }

    /// The canonical distance if it is at most `bound`.
    #[inline]
    pub fn distance_within(&self, a: &Item, b: &Item, bound: f64) -> Option<f64> {
        match (self, a, b) {
            (Self::Dense(dense), Item::Row(a), Item::Row(b)) => dense.distance_within(a, b, bound),
            _ => Some(self.distance(a, b)).filter(|&distance| distance <= bound),
        }
    }

    pub fn quantizable(&self) -> Option<Dense> {
        let &Self::Dense(dense) = self else { return None };
        match dense.form {
            Form::Manhattan => None,
            Form::Dot => Some(dense),
            Form::Euclidean | Form::Cosine => (dense.dims >= FEWEST_QUANTIZED_DIMENSIONS).then_some(dense),
        }
    }

    /// Whether positions within a distance have embeddings within its [`reach`](Self::reach) by the sum of their
    /// absolute differences too, which prunes far better than the straight line.
    #[inline]
    pub fn is_manhattan(&self) -> bool {
        matches!(self, Self::Dense(dense) if dense.form == Form::Manhattan)
    }

    /// The dimensions of a Euclidean space in which near positions stay near, if there is one.
    pub fn embedded_dimensions(&self) -> Option<usize> {
        match self {
            Self::Dense(dense) if dense.form != Form::Dot => Some(dense.dims),
            Self::Sphere => Some(3),
            #[cfg(feature = "shapes")]
            Self::Shapes(_) => Some(2),
            _ => None,
        }
    }

    /// The first `D` coordinates in that space, padded with zeros. Dropping some only brings positions nearer.
    ///
    /// For a shape this is just one place on it, which says nothing of what lies near the rest.
    #[inline]
    pub fn embed<const D: usize>(&self, row: &[u64]) -> [f64; D] {
        let mut at = [0.0; D];
        match self {
            Self::Dense(dense) => dense.embed(row, &mut at),
            #[cfg(feature = "shapes")]
            &Self::Shapes(surface) => {
                at.iter_mut().zip(Outline::read(surface, row).anchor()).for_each(|(out, x)| *out = x)
            }
            _ => at.iter_mut().zip(&row[..3]).for_each(|(out, &bits)| *out = f64::from_bits(bits)),
        }
        at
    }

    /// Whether the canonical distance is the Euclidean distance between `D`-dimensional embeddings.
    pub fn is_its_embedding(&self, dimensions: usize) -> bool {
        matches!(self, Self::Dense(dense) if dense.form == Form::Euclidean && dense.dims <= dimensions)
    }

    /// How far apart two embeddings can be, rounding included, when their positions are within `distance`.
    #[inline]
    pub fn reach(&self, distance: f64) -> f64 {
        let reach = match self {
            Self::Sphere => sphere::chord(distance) + 1e-14,
            Self::Dense(dense) if dense.form == Form::Cosine => (2.0 * (distance + Self::cosine_error(dense))).sqrt(),
            // Its square must not underflow.
            _ => distance + 1e-150,
        };
        reach * (1.0 + RELATIVE_ERROR)
    }

    /// Visits boxes, each as its two extreme corners, that have the embedding of every point within `distance` of a query.
    /// They never shrink as the distance grows.
    #[inline]
    pub fn for_boxes_around(&self, query: &[u64], distance: f64, mut visit: impl FnMut([f64; 3], [f64; 3])) {
        #[cfg(feature = "shapes")]
        if let &Self::Shapes(surface) = self {
            let boxes = surface.surroundings(&Outline::read(surface, query).bounds, distance);
            return boxes.iter().for_each(|b| visit([b.low[0], b.low[1], 0.0], [b.high[0], b.high[1], 0.0]));
        }
        let (at, reach) = (self.embed(query), self.reach(distance));
        visit(at.map(|x| x - reach), at.map(|x| x + reach));
    }

    fn cosine_error(dense: &Dense) -> f64 {
        (dense.dims + 16) as f64 * 4.0 * f64::EPSILON
    }

    pub fn suits_sat(&self) -> bool {
        match self {
            #[cfg(feature = "shapes")]
            Self::Shapes(_) => false,
            Self::Tracks(_) => false,
            Self::Sketched(metric) => metric.suits_tree(),
            _ => !self.has_negative_distances(),
        }
    }

    /// An increasing function of the distance that obeys the triangle inequality: for cosine, the chord.
    #[inline]
    pub fn length(&self, distance: f64) -> f64 {
        match self {
            Self::Dense(dense) if dense.form == Form::Cosine => (2.0 * distance).sqrt(),
            _ => distance,
        }
    }

    /// By how much a sum of lengths of about this size may miss the triangle inequality through rounding.
    #[inline]
    pub fn length_error(&self, length: f64) -> f64 {
        match self {
            Self::Sketched(metric) if metric.has_whole_distances() => 0.0,
            Self::Dense(dense) if dense.form == Form::Cosine => 8.0 * Self::cosine_error(dense).sqrt(),
            Self::Dense(_) | Self::Sketched(_) => length * RELATIVE_ERROR + 1e-300,
            Self::Sphere => length * RELATIVE_ERROR + 1e-6,
            _ => length * 1e-4,
        }
    }
}

//! A metric with a condition on attributes.
//!
//! A row is the position's row, the attributes in bincode, and a last word that has the length of the first part and
//! whether the attributes are a query's. So all that moves or stores rows carries the attributes without knowing it.

use std::any::TypeId;
use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use smallvec::SmallVec;

use super::{Codec, Encoding, Metric, Sealed, Side};
use crate::records::Tag;
use crate::slots::put;
use crate::{ConfigError, Reason, Tagged};

const OF_A_QUERY: u64 = 1 << 63;

/// What points and queries may carry. It travels between workers in bincode.
pub trait Attributes: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<A: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Attributes for A {}

/// A metric with a condition `F` on attributes. [`PlanBuilder::condition`](crate::PlanBuilder::condition) makes one.
pub struct Conditioned<M, A, B, F> {
    metric: M,
    test: Test<A, B, F>,
}

/// The user's condition, with the types that it takes.
struct Test<A, B, F> {
    holds: Arc<F>,
    analysis: Option<Arc<dyn Analysis<A, B>>>,
}

/// Something that must hold of a point if a query is to admit it: its value of one attribute is in one of the ranges.
#[derive(Clone, Debug)]
pub struct Selector {
    pub attribute: Attribute,
    /// Each has its least and its greatest value. They may overlap.
    pub ranges: SmallVec<[[u64; 2]; 1]>,
}

/// A column, and one of the ways to make a value of its cells.
pub(crate) type Attribute = (u64, u8);

/// What is known of a condition that is not a closure, by which it can be indexed.
pub(crate) trait Analysis<A, B>: Send + Sync {
    fn selectors(&self, query: &B) -> Vec<Selector>;
    fn value(&self, attribute: Attribute, point: &A) -> Option<u64>;
}

/// A condition with its types erased, so that the indexes are compiled once.
pub trait Condition: Send + Sync {
    /// Whether a point's attributes can serve as a query's.
    fn has_one_type(&self) -> bool;
    fn table(&self) -> Box<dyn AttributeTable>;
}

/// One shard's decoded attributes. A class is the queries that have the same ones.
pub trait AttributeTable: Send + Sync {
    fn set_point(&mut self, point: u32, attributes: &[u64]);
    fn set_class(&mut self, class: u32, attributes: &[u64]);
    fn holds(&self, class: u32, point: u32) -> bool;
    /// Those of the points that the condition holds of.
    fn select(&self, class: u32, points: &[u32]) -> Vec<u32>;
    /// Any one of them will do to find the class's points.
    fn selectors(&self, class: u32) -> Vec<Selector>;
    /// `None` if no selector of this attribute lets the point through.
    fn value(&self, attribute: Attribute, point: u32) -> Option<u64>;
}

/// A row's position and attributes.
#[inline]
pub(crate) fn split_row(row: &[u64]) -> (&[u64], &[u64]) {
    let (last, rest) = row.split_last().expect("the row has attributes");
    rest.split_at((last & !OF_A_QUERY) as usize)
}

fn decode<A: Attributes>(words: &[u64]) -> A {
    bincode::deserialize(bytemuck::cast_slice(words)).expect("the attributes were checked")
}

/// Some serde attributes encode but do not decode in bincode. That must be a reject here, not a panic later.
fn check_round_trip<A: Attributes>(attributes: &A) -> Result<(), Reason> {
    let round_trip = bincode::serialize(attributes).and_then(|bytes| bincode::deserialize::<A>(&bytes));
    round_trip.map(drop).map_err(|error| Reason::Custom(format!("bincode cannot carry the attributes: {error}")))
}

fn encode<A: Attributes>(attributes: &A, words: &mut Vec<u64>) {
    let (start, bytes) = (words.len(), bincode::serialized_size(attributes).expect("the attributes were checked"));
    words.resize(start + (bytes as usize).div_ceil(8), 0);
    let room: &mut [u8] = bytemuck::cast_slice_mut(&mut words[start..]);
    bincode::serialize_into(room, attributes).expect("the attributes were checked");
}

impl<M, A, B, F> Conditioned<M, A, B, F> {
    pub(crate) fn new(metric: M, condition: F, analysis: Option<Arc<dyn Analysis<A, B>>>) -> Self {
        Self { metric, test: Test { holds: Arc::new(condition), analysis } }
    }
}

impl<M: std::fmt::Debug, A, B, F> std::fmt::Debug for Conditioned<M, A, B, F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Conditioned").field("metric", &self.metric).finish_non_exhaustive()
    }
}

impl<M: Metric, A: Attributes, B: Attributes, F> Metric for Conditioned<M, A, B, F>
where
    F: Fn(&B, &A) -> bool + Send + Sync + 'static,
{
    type Point = Tagged<M::Point, A, B>;

    fn distance(&self, a: &Self::Point, b: &Self::Point) -> f64 {
        self.metric.distance(&a.position, &b.position)
    }

    fn obeys_triangle_inequality(&self) -> bool {
        self.metric.obeys_triangle_inequality()
    }

    fn check(&self, tagged: &Self::Point) -> Result<(), Reason> {
        self.metric.check(&tagged.position)
    }

    fn into_space(self, sealed: Sealed) -> Result<Encoding<Self::Point>, ConfigError> {
        let Encoding { space, codec } = self.metric.into_space(sealed)?;
        if codec.condition().is_some() {
            return Err(ConfigError::Condition("a plan takes only one"));
        }
        let (is_trusted, test) = (self.test.analysis.is_some(), Arc::new(self.test));
        Ok(Encoding { space, codec: Arc::new(TaggedCodec { codec, test, is_trusted }) })
    }
}

struct TaggedCodec<P> {
    codec: Arc<dyn Codec<P>>,
    test: Arc<dyn Condition>,
    /// The attributes are of our own type, which bincode carries.
    is_trusted: bool,
}

impl<A: Attributes, B: Attributes> Tag<A, B> {
    fn check(&self, is_trusted: bool) -> Result<(), Reason> {
        match self {
            _ if is_trusted => Ok(()),
            Self::Point(attributes) => check_round_trip(attributes),
            Self::Query(attributes) => check_round_trip(attributes),
        }
    }
}

impl<P, A: Attributes, B: Attributes> Codec<Tagged<P, A, B>> for TaggedCodec<P> {
    fn check(&self, tagged: &Tagged<P, A, B>) -> Result<(), Reason> {
        self.codec.check(&tagged.position)?;
        tagged.tag.check(self.is_trusted)
    }

    fn check_as(&self, tagged: &Tagged<P, A, B>, side: Side) -> Result<(), Reason> {
        if matches!(tagged.tag, Tag::Query(_)) != (side == Side::Query) && !self.test.has_one_type() {
            return Err(Reason::Attributes);
        }
        self.codec.check_as(&tagged.position, side)?;
        tagged.tag.check(self.is_trusted)
    }

    fn encode(&self, tagged: &Tagged<P, A, B>, words: &mut Vec<u64>) {
        let start = words.len();
        self.codec.encode(&tagged.position, words);
        let length = (words.len() - start) as u64;
        match &tagged.tag {
            Tag::Point(attributes) => encode(attributes, words),
            Tag::Query(attributes) => encode(attributes, words),
        }
        words.push(if matches!(tagged.tag, Tag::Query(_)) { length | OF_A_QUERY } else { length });
    }

    fn folding(&self) -> Option<&'static str> {
        self.codec.folding()
    }

    fn decode(&self, row: &[u64]) -> Tagged<P, A, B> {
        let (position, attributes) = split_row(row);
        let of_a_query = row[row.len() - 1] & OF_A_QUERY != 0;
        let tag = if of_a_query { Tag::Query(decode(attributes)) } else { Tag::Point(decode(attributes)) };
        Tagged { position: self.codec.decode(position), tag }
    }

    fn condition(&self) -> Option<Arc<dyn Condition>> {
        Some(Arc::clone(&self.test))
    }
}

impl<A: Attributes, B: Attributes, F: Fn(&B, &A) -> bool + Send + Sync + 'static> Condition for Test<A, B, F> {
    fn has_one_type(&self) -> bool {
        TypeId::of::<A>() == TypeId::of::<B>()
    }

    fn table(&self) -> Box<dyn AttributeTable> {
        let (test, analysis) = (Arc::clone(&self.holds), self.analysis.clone());
        Box::new(Table { test, analysis, points: Vec::<A>::new(), classes: Vec::<B>::new() })
    }
}

struct Table<A, B, F> {
    test: Arc<F>,
    analysis: Option<Arc<dyn Analysis<A, B>>>,
    points: Vec<A>,
    classes: Vec<B>,
}

impl<A: Attributes, B: Attributes, F: Fn(&B, &A) -> bool + Send + Sync> AttributeTable for Table<A, B, F> {
    fn set_point(&mut self, point: u32, attributes: &[u64]) {
        put(&mut self.points, point, decode(attributes));
    }

    fn set_class(&mut self, class: u32, attributes: &[u64]) {
        put(&mut self.classes, class, decode(attributes));
    }

    fn holds(&self, class: u32, point: u32) -> bool {
        (self.test)(&self.classes[class as usize], &self.points[point as usize])
    }

    fn select(&self, class: u32, points: &[u32]) -> Vec<u32> {
        let query = &self.classes[class as usize];
        points.iter().copied().filter(|&point| (self.test)(query, &self.points[point as usize])).collect()
    }

    fn selectors(&self, class: u32) -> Vec<Selector> {
        self.analysis.iter().flat_map(|analysis| analysis.selectors(&self.classes[class as usize])).collect()
    }

    fn value(&self, attribute: Attribute, point: u32) -> Option<u64> {
        self.analysis.as_ref()?.value(attribute, &self.points[point as usize])
    }
}

//! Positions that carry attributes, for a plan with a condition or payloads.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// What points and queries may carry. It travels between workers in bincode.
pub trait Attributes: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<A: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Attributes for A {}

/// A position with a point's attributes `A` or a query's attributes `B`. See
/// [`PlanBuilder::condition`](crate::PlanBuilder::condition) and [`PlanBuilder::payloads`](crate::PlanBuilder::payloads).
///
/// Under a condition, a point with a query's attributes is rejected, and so is the reverse, unless the two types are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Tagged<P, A, B = A> {
    pub(crate) position: P,
    pub(crate) tag: Tag<A, B>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Tag<A, B> {
    Point(A),
    Query(B),
}

impl<P, A, B> Tagged<P, A, B> {
    /// A point's position and attributes.
    pub fn point(position: P, attributes: A) -> Self {
        Self { position, tag: Tag::Point(attributes) }
    }

    /// A query's position and attributes.
    pub fn query(position: P, attributes: B) -> Self {
        Self { position, tag: Tag::Query(attributes) }
    }

    /// The position alone.
    pub fn position(&self) -> &P {
        &self.position
    }

    /// The attributes given to [`point`](Self::point).
    pub fn point_attributes(&self) -> Option<&A> {
        if let Tag::Point(attributes) = &self.tag { Some(attributes) } else { None }
    }

    /// The attributes given to [`query`](Self::query).
    pub fn query_attributes(&self) -> Option<&B> {
        if let Tag::Query(attributes) = &self.tag { Some(attributes) } else { None }
    }
}

#[cfg(feature = "dynamic")]
impl<P, A> Tagged<P, A> {
    pub(crate) fn attributes(&self) -> &A {
        let (Tag::Point(attributes) | Tag::Query(attributes)) = &self.tag;
        attributes
    }

    pub(crate) fn attributes_mut(&mut self) -> &mut A {
        let (Tag::Point(attributes) | Tag::Query(attributes)) = &mut self.tag;
        attributes
    }
}

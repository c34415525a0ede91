//! What the indexes know of a condition.

use smallvec::SmallVec;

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

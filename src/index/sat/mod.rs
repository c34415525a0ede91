//! The Spatial Approximation Tree, for any metric that obeys the triangle inequality.

mod forest;
mod tree;

pub(super) use forest::Forest;
pub use tree::Construction;
pub(crate) use tree::{Cover, Tree};

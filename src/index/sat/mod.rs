//! The Spatial Approximation Tree, for any metric that obeys the triangle inequality.

mod errand;
mod forest;
mod pace;
mod share;
mod supersteps;
mod tree;
mod walker;

pub(super) use forest::Forest;
pub(crate) use share::{Share, deal};
pub use supersteps::{Dealing, Supersteps};
pub use tree::Construction;
pub(crate) use walker::{Found, Mail, Walker};

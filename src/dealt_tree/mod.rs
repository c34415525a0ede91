//! One Spatial Approximation Tree that is dealt over the workers, and the supersteps in which queries move through it.

mod nodes;
mod searcher;
mod share;
mod supersteps;
mod work_limit;

pub(crate) use searcher::{Found, Mail, TreeSearcher};
pub(crate) use share::{Share, deal};
pub use supersteps::{Dealing, Supersteps};

//! The distance from a point to a shape. [`Outline::distance`] defines it, and a [`Shape`] finds the same bits sooner.

mod bands;
mod bounds;
pub(super) mod codec;
mod crossing;
mod edge_tree;
mod outline;
mod passage;
mod prepared;
mod ruler;
mod strip;
mod surface;

pub(crate) use bounds::{Bounds, Xy};
pub(crate) use crossing::Border;
pub(crate) use outline::{Outline, place_in};
pub(crate) use prepared::{Relation, Shape};
pub(crate) use ruler::Ruler;
pub(crate) use strip::Strip;
pub(crate) use surface::Surface;

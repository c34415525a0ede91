//! Shapes as queries, through the public API: distances against the `geo` crate, and streams against brute force.

mod distances;
mod rejects;
mod scenes;
mod streams;

//! The Spatial Approximation Tree, through the public operators.

mod balance;
mod exact;
mod harness;
mod progress;

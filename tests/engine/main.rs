//! The engine and conditions, through the public API, against a model that recomputes everything.

mod calls;
mod conditions;
#[cfg(feature = "dynamic")]
mod dynamic;
mod failures;
mod history;
#[cfg(feature = "cluster")]
mod members;
mod model;
#[cfg(feature = "dynamic")]
mod motion;
#[cfg(feature = "cluster")]
#[path = "../common/ports.rs"]
mod ports;
mod stored;
#[cfg(feature = "dynamic")]
mod summaries;

//! The engine and conditions, through the public API, against a model that recomputes everything.

mod calls;
mod conditions;
#[cfg(feature = "dynamic")]
mod dynamic;
mod failures;
mod history;
mod model;
mod stored;

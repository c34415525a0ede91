//! Conditions as text, in the language of SQL's `WHERE`.
//!
//! `docs/conditions.md` defines the language. A front end parses an [`Expression`], and reads the cells that it
//! [mentions](Expression::mentions) into each record's [`Attributes`].

mod attributes;
mod cell;
mod comparison;
mod error;
mod grammar;
mod number;
mod parsed;
mod quantity;
mod row;
mod selection;
#[cfg(test)]
mod tests;
mod tree;
mod words;

pub use attributes::Attributes;
pub(super) use attributes::admits;
pub use cell::Cell;
pub use error::SyntaxError;
pub use parsed::Expression;
pub use row::{ColumnKey, Mention, Owner, Row};
pub(super) use selection::Selection;

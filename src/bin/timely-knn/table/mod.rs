//! From a table's cells to checked records: which column means what, and how its cells are read.

mod attributes;
mod batch;
mod catalog;
mod cells;
mod checks;
mod choice;
mod columns;
mod cursor;
mod decoder;
mod findings;
mod groups;
pub mod hashes;
mod header;
mod numbers;
mod places;
mod position;
mod record;
mod shape;
mod velocities;

pub use batch::{Change, Changes, HeldPosition, Position, PositionType};
pub use catalog::Catalog;
#[cfg(any(feature = "kafka", feature = "parquet"))]
pub use cells::Typed;
pub use cells::{CellType, Crs, GeometryColumn, Table, VisitField, is_within, object_of};
pub use checks::{Checks, LimitChoice};
pub use choice::{ColumnChoice, ConditionChoice, Side};
pub use cursor::{Conventions, Cursor, Cuts};
pub use decoder::decode;
pub use findings::{Findings, Found};
pub use groups::GroupCensus;
pub use header::{expand_number_ranges, normal};
pub use numbers::{DecimalMark, Radius};
pub use position::{HeaderMatch, match_header};
pub use record::{Axes, KeptColumns, Label, LabelChange, Op, Record, Records, Sample, Schema};
pub use velocities::VelocityChoice;

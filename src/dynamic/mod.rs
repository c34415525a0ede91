//! The engine for programs that learn their job at run time, from a user or a file.
//!
//! A [`Job`] is a plain value that says what is asked. Its [`Engine`] is not generic: it has one [`Id`], one [`Place`]
//! and conditions as text. The command line, the server and the Python package are all built on it.
//!
//! ```
//! use timely_knn::dynamic::expression::{Attributes, Cell, ColumnKey};
//! use timely_knn::dynamic::{Engine, Id, Job, Place, Resources};
//! use timely_knn::{Limit, Query, Update};
//!
//! let mut job = Job::new("haversine".parse()?, 2);
//! job.conditions = Some(vec!["seats >= 6".parse()?]);
//! let mut engine = Engine::builder(&job, &Resources::default())?.start()?;
//!
//! let (depot, no_group) = (Id::from_text("depot"), Id::default());
//! let here = Place::doubles(&[48.2, 16.3]).with(Attributes::default());
//! engine.send_query(0, Query::upsert_in(depot, here, Limit::nearest(1), no_group))?;
//! for (name, longitude, seats) in [("car", 16.31, "4"), ("van", 16.32, "7")] {
//!     let row = [(ColumnKey::of("seats"), Cell::new(seats))].into_iter().collect();
//!     let there = Place::doubles(&[48.2, longitude]).with(Attributes { row, condition: None });
//!     engine.send_point(0, Update::upsert_in(Id::from_text(name), there, no_group))?;
//! }
//! assert_eq!(engine.flush()?.changes[0].0.point, Id::from_text("van"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod checks;
mod engine;
pub mod expression;
mod extras;
mod id;
mod job;
mod keys;
pub mod meaning;
#[cfg(feature = "cluster")]
mod member;
mod metric;
mod place;
mod planner;
mod reading;
mod viewed;

pub use builder::{Builder, Loader};
pub use checks::{Checks, RecordError};
pub use engine::{Engine, Output, Part, Query, Update};
pub use extras::Extras;
pub use id::{Id, Spelling};
pub use job::{Job, Resources};
pub use keys::Keys;
#[cfg(feature = "cluster")]
pub use member::Member;
pub use metric::{Compares, Metric};
pub use place::{Doubles, Place, Position};
pub use reading::{Found, Neighbors, Pairs};

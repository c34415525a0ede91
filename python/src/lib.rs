//! `timely_knn._native`: the library's `Engine` over columns. The Python half turns what users hold into those columns.
//!
//! ```text
//! session  ->  driver  ->  batch, report  ->  plan, wants  ->  places, velocities, ids  ->  columns
//! ```

mod arrow;
mod batch;
mod columns;
mod driver;
mod file;
mod geometries;
mod ids;
mod meaning;
mod migration;
mod places;
mod plan;
mod report;
mod session;
mod signals;
mod velocities;
mod wants;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::arrow::{from_arrow, to_arrow};
    #[pymodule_export]
    use crate::columns::Texts;
    #[pymodule_export]
    use crate::geometries::Geometries;
    #[pymodule_export]
    use crate::meaning::{check_system, is_longitude_first, look_like_degrees, system_of};
    #[pymodule_export]
    use crate::session::{Session, read_extra};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const CAUSES: [&str; 6] = crate::report::CAUSES;
}

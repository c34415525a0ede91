//! What this crate's benchmarks and picture need of its insides. It is no part of the API, and may change at any time.

pub use crate::index::grid::exhibit::QueryIndex;

use crate::batch::Rows;
use crate::kernel::Isa;
use crate::{Backend, Metric, Plan};

/// A plan for the CPU on each instruction set that this one has, with the set's name. The slowest comes first.
pub fn plans_by_instruction_set<M: Metric + Clone>(metric: M) -> Vec<(String, Plan<M::Point>)> {
    let plan = |isa| Plan::builder(metric.clone()).backend(Backend::Cpu).build_for(isa).expect("the metric is valid");
    Isa::available().map(|isa| (format!("{isa:?}").split('(').take(1).collect(), plan(isa))).collect()
}

/// Positions as they travel between workers.
#[derive(serde::Serialize, serde::Deserialize, PartialEq)]
pub struct Column(Rows);

impl Column {
    /// Packs the positions that the plan accepts.
    pub fn of<P>(plan: &Plan<P>, positions: &[P]) -> Self {
        let mut rows = Rows::default();
        positions.iter().for_each(|position| _ = plan.encode(position, crate::metric::Side::Point, &mut rows));
        Self(rows)
    }
}

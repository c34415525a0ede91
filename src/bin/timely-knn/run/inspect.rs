//! What a guest can read of a running engine. None of it changes an answer.

use std::ops::ControlFlow;

use anyhow::Result;
use timely_knn::Limit;
use timely_knn::expression::Attributes;

use super::position::Place;
use crate::id::Id;
use crate::source::Run;
use crate::table::Side;

/// Points and their distances, nearest first.
pub type Neighbors = Vec<(Id, f64)>;

/// Takes a query's id and its answer, and says whether it wants more.
pub type TakeAnswer<'a> = &'a mut dyn FnMut(Id, Neighbors) -> ControlFlow<()>;

/// A standing query.
pub struct Asking<'a> {
    pub id: Id,
    pub place: Place<'a>,
    pub limit: Limit,
    pub condition: Option<&'a str>,
}

/// Which pairs count as an answer. The two differ only under `--exit-margin`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pairs {
    InRange,
    /// Those that the rows so far add up to, so also a point that has entered and is now in the margin.
    Reported,
}

/// All that was sent has to be flushed first. `only` picks one query, and `None` all of them.
pub trait Inspect {
    /// Answers the first query of the run once.
    fn search(&mut self, run: &Run) -> Result<Neighbors>;
    /// In the order of the ids.
    fn answers(&mut self, only: Option<Id>, pairs: Pairs, take: TakeAnswer) -> Result<()>;
    fn points(&mut self, visit: &mut dyn FnMut(Id, Place)) -> Result<()>;
    /// Visits each live point, or each standing query.
    fn attributes(&mut self, side: Side, visit: &mut dyn FnMut(Id, Option<&Attributes>)) -> Result<()>;
    /// Under `--self` there are none.
    fn queries(&self, only: Option<Id>, visit: &mut dyn FnMut(Asking));
    /// As `queries`, for the upserts of a run that has not been sent.
    fn queries_in(&self, run: &Run, visit: &mut dyn FnMut(Asking));
}

//! The settings of the distributed search.

use crate::metric::Space;
use crate::{ConfigError, Construction, Index};

/// Which worker holds which node of a distributed tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dealing {
    /// The root and its children are on every worker, and the other nodes go to the workers in turn.
    #[default]
    RoundRobin,
    /// Each child of the root goes to one worker with all that is below it: fewer messages, and uneven work.
    Subtrees,
}

/// How [`Live::search_fixed`](crate::Live::search_fixed) builds, deals and searches its tree.
///
/// None of it changes the answers. Every worker must use the same settings.
///
/// ```
/// use timely_knn::{Construction, Supersteps};
///
/// let original = Supersteps::default().construction(Construction::Nearest).period(4);
/// assert_ne!(original, Supersteps::default());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Supersteps {
    pub(super) construction: Construction,
    pub(super) dealing: Dealing,
    pub(super) limited: bool,
    pub(super) period: u32,
    pub(super) batch: u32,
}

impl Default for Supersteps {
    fn default() -> Self {
        Self { construction: Construction::Distal, dealing: Dealing::RoundRobin, limited: true, period: 8, batch: 64 }
    }
}

impl Supersteps {
    /// Chooses how the tree is built.
    pub fn construction(self, construction: Construction) -> Self {
        Self { construction, ..self }
    }

    /// Chooses how its nodes are spread.
    pub fn dealing(self, dealing: Dealing) -> Self {
        Self { dealing, ..self }
    }

    /// Whether a worker that has computed V distances puts off the rest to the next superstep. The default is yes.
    ///
    /// V follows what the average worker would compute in a superstep with no limit. A lone worker has none.
    pub fn limit(self, limited: bool) -> Self {
        Self { limited, ..self }
    }

    /// Sets V anew after this many supersteps. The default is 8.
    pub fn period(self, supersteps: u32) -> Self {
        Self { period: supersteps, ..self }
    }

    /// Starts this many of a time's queries in each superstep, over all workers. The default is 64.
    ///
    /// Larger batches need fewer barriers, and more memory for the searches under way.
    pub fn batch(self, queries: u32) -> Self {
        Self { batch: queries, ..self }
    }

    pub(crate) fn check(&self, space: &Space) -> Result<(), ConfigError> {
        if self.period == 0 || self.batch == 0 {
            return Err(ConfigError::Supersteps);
        }
        space
            .suits_sat()
            .then_some(())
            .ok_or(ConfigError::Index { index: Index::Sat, needs: "the triangle inequality" })
    }
}

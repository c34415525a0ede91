//! Where a run takes up its output.

use super::claim::Claim;
use crate::mark::Mark;

/// Where the rows of a run begin.
#[derive(Default)]
#[cfg_attr(not(feature = "kafka"), expect(dead_code, reason = "one of the fields concerns topics alone"))]
pub struct Opening {
    /// The part of the output that stays. Without one, the output starts empty.
    pub kept: Option<Mark>,
    /// As `OutputFile::vouched`.
    pub vouched: u64,
    /// A checkpoint will rely on the rows.
    pub is_durable: bool,
    /// Present if the output is a topic.
    pub claim: Option<Claim>,
    /// Rows after `kept` may be made in another way than before, so a topic has to end just there.
    pub must_be_level: bool,
}

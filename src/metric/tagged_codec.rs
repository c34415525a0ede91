//! Rows of positions that carry attributes, for a condition or as payloads.

use std::sync::Arc;

use super::anatomy::{OF_A_QUERY, PAYLOAD};
use super::encoding::check_round_trip;
use super::{Codec, Condition, Side, append_part, decode_part, split_row};
use crate::records::Tag;
use crate::{Attributes, Reason, Tagged};

pub(super) struct TaggedCodec<P> {
    pub codec: Arc<dyn Codec<P>>,
    /// Without a condition, the attributes are payloads.
    pub test: Option<Arc<dyn Condition>>,
    /// The attributes are of our own type, which bincode carries.
    pub is_trusted: bool,
}

impl<A: Attributes, B: Attributes> Tag<A, B> {
    fn check(&self, is_trusted: bool) -> Result<(), Reason> {
        match self {
            _ if is_trusted => Ok(()),
            Self::Point(attributes) => check_round_trip(attributes, "attributes"),
            Self::Query(attributes) => check_round_trip(attributes, "attributes"),
        }
    }
}

impl<P, A: Attributes, B: Attributes> Codec<Tagged<P, A, B>> for TaggedCodec<P> {
    fn check(&self, tagged: &Tagged<P, A, B>) -> Result<(), Reason> {
        self.codec.check(&tagged.position)?;
        tagged.tag.check(self.is_trusted)
    }

    fn check_as(&self, tagged: &Tagged<P, A, B>, side: Side) -> Result<(), Reason> {
        let is_swapped = matches!(tagged.tag, Tag::Query(_)) != (side == Side::Query);
        if is_swapped && self.test.as_ref().is_some_and(|test| !test.has_one_type()) {
            return Err(Reason::Attributes);
        }
        self.codec.check_as(&tagged.position, side)?;
        tagged.tag.check(self.is_trusted)
    }

    fn encode(&self, tagged: &Tagged<P, A, B>, words: &mut Vec<u64>) {
        let (start, flags) = (words.len(), if self.test.is_some() { 0 } else { PAYLOAD });
        self.codec.encode(&tagged.position, words);
        match &tagged.tag {
            Tag::Point(attributes) => append_part(attributes, start, flags, words),
            Tag::Query(attributes) => append_part(attributes, start, flags | OF_A_QUERY, words),
        }
    }

    fn folding(&self) -> Option<&'static str> {
        self.codec.folding()
    }

    fn decode(&self, row: &[u64]) -> Tagged<P, A, B> {
        let (position, attributes) = split_row(row);
        let of_a_query = row[row.len() - 1] & OF_A_QUERY != 0;
        let tag = if of_a_query { Tag::Query(decode_part(attributes)) } else { Tag::Point(decode_part(attributes)) };
        Tagged { position: self.codec.decode(position), tag }
    }

    fn condition(&self) -> Option<Arc<dyn Condition>> {
        self.test.clone().or_else(|| self.codec.condition())
    }

    fn has_payloads(&self) -> bool {
        self.test.is_none()
    }
}

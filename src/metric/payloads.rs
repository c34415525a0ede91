//! A metric whose points carry something that it does not measure.

use std::marker::PhantomData;
use std::sync::Arc;

use super::tagged_codec::TaggedCodec;
use super::{Encoding, Metric, Sealed};
use crate::{Attributes, ConfigError, Reason, Tagged};

/// A metric whose points carry a `D`. [`PlanBuilder::payloads`](crate::PlanBuilder::payloads) makes one.
#[derive(Debug)]
pub struct WithPayloads<M, D>(pub(crate) M, pub(crate) PhantomData<fn(D)>);

impl<M: Metric, D: Attributes> Metric for WithPayloads<M, D> {
    type Point = Tagged<M::Point, D, ()>;

    fn distance(&self, a: &Self::Point, b: &Self::Point) -> f64 {
        self.0.distance(&a.position, &b.position)
    }

    fn obeys_triangle_inequality(&self) -> bool {
        self.0.obeys_triangle_inequality()
    }

    fn check(&self, tagged: &Self::Point) -> Result<(), Reason> {
        self.0.check(&tagged.position)
    }

    fn into_space(self, sealed: Sealed) -> Result<Encoding<Self::Point>, ConfigError> {
        let Encoding { space, codec } = self.0.into_space(sealed)?;
        if codec.has_payloads() {
            return Err(ConfigError::Choice("a plan takes one type of payload"));
        }
        Ok(Encoding { space, codec: Arc::new(TaggedCodec { codec, test: None, is_trusted: false }) })
    }
}

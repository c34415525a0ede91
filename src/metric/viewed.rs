//! A metric on positions that hold another metric's, so that one position type can serve every metric.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use super::{Codec, Encoding, Metric, Sealed, Side};
use crate::{ConfigError, Reason};

/// For the Python package, and no part of the API: the metric `inner`, on positions `E` that hold its `P`.
///
/// It is as fast as the metric itself. A condition goes outside it, and not inside.
pub struct Viewed<M, P: Clone, E> {
    /// The metric.
    pub inner: M,
    /// Finds its position in one of the others.
    pub view: fn(&E) -> Cow<'_, P>,
    /// The reverse, for snapshots.
    pub back: fn(P) -> E,
}

impl<M: Metric, E: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Metric for Viewed<M, M::Point, E> {
    type Point = E;

    fn distance(&self, a: &E, b: &E) -> f64 {
        self.inner.distance(&(self.view)(a), &(self.view)(b))
    }

    fn obeys_triangle_inequality(&self) -> bool {
        self.inner.obeys_triangle_inequality()
    }

    fn check(&self, position: &E) -> Result<(), Reason> {
        self.inner.check(&(self.view)(position))
    }

    fn into_space(self, sealed: Sealed) -> Result<Encoding<E>, ConfigError> {
        let Encoding { space, codec } = self.inner.into_space(sealed)?;
        Ok(Encoding { space, codec: Arc::new(Viewed { inner: codec, view: self.view, back: self.back }) })
    }
}

impl<P: Clone, E> Codec<E> for Viewed<Arc<dyn Codec<P>>, P, E> {
    fn check(&self, position: &E) -> Result<(), Reason> {
        self.inner.check(&(self.view)(position))
    }

    fn check_as(&self, position: &E, side: Side) -> Result<(), Reason> {
        self.inner.check_as(&(self.view)(position), side)
    }

    fn encode(&self, position: &E, words: &mut Vec<u64>) {
        self.inner.encode(&(self.view)(position), words);
    }

    fn folding(&self) -> Option<&'static str> {
        self.inner.folding()
    }

    fn decode(&self, row: &[u64]) -> E {
        (self.back)(self.inner.decode(row))
    }
}

//! Any metric, on the one type of position.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use super::expression::Attributes;
use super::place::{Place, Position, View};
use crate::metric::{Codec, Encoding, Sealed, Side};
use crate::{ConfigError, Metric, Reason};

/// A place, or a position whose attributes are ignored.
pub(super) trait Holder: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    fn place(&self) -> &Place;
    fn of(place: Place) -> Self;
}

impl Holder for Place {
    fn place(&self) -> &Place {
        self
    }

    fn of(place: Place) -> Self {
        place
    }
}

impl Holder for Position {
    fn place(&self) -> &Place {
        self.position()
    }

    fn of(place: Place) -> Self {
        place.with(Attributes::default())
    }
}

/// The metric or the codec `M`, on what the view `V` sees of an `H`.
pub(super) struct Viewed<M, V, H>(M, PhantomData<(V, H)>);

impl<M, V, H> Viewed<M, V, H> {
    pub fn new(inner: M) -> Self {
        Self(inner, PhantomData)
    }
}

#[cold]
fn other_kind() -> Reason {
    Reason::Custom("the position is not of the kind that the job compares".to_owned())
}

impl<M: Metric<Point: Clone>, V: View<Seen = M::Point>, H: Holder> Metric for Viewed<M, V, H> {
    type Point = H;

    fn distance(&self, a: &H, b: &H) -> f64 {
        V::view(a.place()).zip(V::view(b.place())).map_or(f64::INFINITY, |(a, b)| self.0.distance(&a, &b))
    }

    fn into_space(self, sealed: Sealed) -> Result<Encoding<H>, ConfigError> {
        let Encoding { space, codec } = self.0.into_space(sealed)?;
        Ok(Encoding { space, codec: Arc::new(Viewed::<_, V, H>::new(codec)) })
    }
}

impl<V: View, H: Holder> Codec<H> for Viewed<Arc<dyn Codec<V::Seen>>, V, H> {
    fn check(&self, position: &H) -> Result<(), Reason> {
        self.0.check(&*V::view(position.place()).ok_or_else(other_kind)?)
    }

    fn check_as(&self, position: &H, side: Side) -> Result<(), Reason> {
        self.0.check_as(&*V::view(position.place()).ok_or_else(other_kind)?, side)
    }

    fn encode(&self, position: &H, words: &mut Vec<u64>) {
        self.0.encode(&V::view(position.place()).expect("the position was checked"), words);
    }

    fn folding(&self) -> Option<&'static str> {
        self.0.folding()
    }

    fn decode(&self, row: &[u64]) -> H {
        H::of(V::back(self.0.decode(row)))
    }
}

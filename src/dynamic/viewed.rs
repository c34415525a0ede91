//! Any metric, on the one type of position.

use std::marker::PhantomData;
use std::sync::Arc;

use super::expression::Attributes;
use super::place::{Place, Position, View};
use crate::Reason;
use crate::metric::{Codec, Encoding, Side};

/// A place, or a position whose attributes are ignored.
pub(super) trait Holder: Send + Sync + 'static {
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

/// A codec, on what the view `V` sees of an `H`.
struct Viewed<V: View, H>(Arc<dyn Codec<V::Seen>>, PhantomData<H>);

pub(super) fn viewed<V: View, H: Holder>(Encoding { space, codec }: Encoding<V::Seen>) -> Encoding<H> {
    Encoding { space, codec: Arc::new(Viewed::<V, H>(codec, PhantomData)) }
}

#[cold]
fn other_kind() -> Reason {
    Reason::Custom("the position is not of the kind that the job compares".to_owned())
}

impl<V: View, H: Holder> Codec<H> for Viewed<V, H> {
    fn check(&self, position: &H) -> Result<(), Reason> {
        self.0.check(&*V::view(position.place()).ok_or_else(other_kind)?)
    }

    fn check_as(&self, position: &H, side: Side) -> Result<(), Reason> {
        self.0.check_as(&*V::view(position.place()).ok_or_else(other_kind)?, side)
    }

    fn encode(&self, position: &H, words: &mut Vec<u64>) {
        self.0.encode(&V::view(position.place()).expect("the position was checked"), words);
    }

    fn encode_if_good(&self, position: &H, side: Side, words: &mut Vec<u64>) -> Result<(), Reason> {
        self.0.encode_if_good(&*V::view(position.place()).ok_or_else(other_kind)?, side, words)
    }

    fn folding(&self) -> Option<&'static str> {
        self.0.folding()
    }

    fn decode(&self, row: &[u64]) -> H {
        H::of(V::back(self.0.decode(row)))
    }
}

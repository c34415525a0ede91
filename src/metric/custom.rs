//! User-defined metrics. A row is the position in bincode.

use std::any::Any;
use std::sync::Arc;

use super::{Codec, Encoding, Metric, Space, append_padded};
use crate::Reason;

/// A metric with its position type erased, so that the indexes are compiled once.
pub(crate) trait Custom: Send + Sync {
    fn item(&self, row: &[u64]) -> Arc<dyn Any + Send + Sync>;
    fn distance(&self, a: &dyn Any, b: &dyn Any) -> f64;
    fn obeys_triangle_inequality(&self) -> bool;
}

struct Erased<M>(M);

pub(super) fn encoding<M: Metric>(metric: M) -> Encoding<M::Point> {
    let erased = Arc::new(Erased(metric));
    Encoding { space: Space::Custom(erased.clone()), codec: erased }
}

impl<M: Metric> Codec<M::Point> for Erased<M> {
    fn check(&self, position: &M::Point) -> Result<(), Reason> {
        self.0.check(position)?;
        // Some serde attributes encode but do not decode in bincode. That must be a reject here, not a panic later.
        let round_trip = bincode::serialize(position).and_then(|bytes| bincode::deserialize::<M::Point>(&bytes));
        round_trip.map(drop).map_err(|error| Reason::Custom(format!("bincode cannot carry the position: {error}")))
    }

    fn encode(&self, position: &M::Point, words: &mut Vec<u64>) {
        append_padded(words, &bincode::serialize(position).expect("the position was checked"));
    }

    fn decode(&self, row: &[u64]) -> M::Point {
        bincode::deserialize(bytemuck::cast_slice(row)).expect("the position was checked")
    }
}

impl<M: Metric> Custom for Erased<M> {
    fn item(&self, row: &[u64]) -> Arc<dyn Any + Send + Sync> {
        Arc::new(self.decode(row))
    }

    fn distance(&self, a: &dyn Any, b: &dyn Any) -> f64 {
        let [a, b] = [a, b].map(|item| item.downcast_ref().expect("items come from this metric"));
        let distance = self.0.distance(a, b);
        // Adding zero turns -0 into 0, so that equal distances have equal bits.
        if distance.is_nan() { f64::INFINITY } else { distance + 0.0 }
    }

    fn obeys_triangle_inequality(&self) -> bool {
        self.0.obeys_triangle_inequality()
    }
}

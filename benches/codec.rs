//! The time to encode and decode positions and neighbours: as columns, in plain bincode, and with abomonation.

use std::hint::black_box;
use std::time::Instant;

use abomonation::Abomonation;
use serde::{Serialize, de::DeserializeOwned};
use timely_knn::internals::Column;
use timely_knn::{Euclidean, Neighbor, Plan};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn time(name: &str, round_trip: impl Fn() -> bool) {
    let once = |_| {
        let start = Instant::now();
        assert!(black_box(round_trip()), "{name} came back changed");
        start.elapsed()
    };
    let mut times: Vec<_> = (0..101).map(once).collect();
    times.sort();
    println!("{name}: median {:.1?} to encode, decode and compare", times[50]);
}

fn through_bincode<V: Serialize + DeserializeOwned + PartialEq>(value: &V) -> bool {
    bincode::deserialize::<V>(&bincode::serialize(value).unwrap()).unwrap() == *value
}

#[allow(unsafe_code, reason = "abomonation has no safe entry point")]
fn through_abomonation<V: Abomonation + PartialEq>(value: &V) -> bool {
    let mut words = vec![0u64; abomonation::measure(value).div_ceil(8)];
    let bytes = bytemuck::cast_slice_mut(&mut words);
    // SAFETY: the values here have no padding, and are decoded from their own aligned bytes.
    unsafe {
        abomonation::encode(value, &mut &mut *bytes).unwrap();
        abomonation::decode::<V>(bytes).unwrap().0 == value
    }
}

fn main() {
    let mut rng = fastrand::Rng::with_seed(0);
    let positions: Vec<Vec<_>> = (0..4096).map(|_| (0..128).map(|_| rng.f32()).collect()).collect();
    let column = Column::of(&Plan::builder(Euclidean::new(128)).build().unwrap(), &positions);
    time("4,096 positions of 128 f32, as a column", || through_bincode(&column));
    time("4,096 positions of 128 f32, bincode", || through_bincode(&positions));
    time("4,096 positions of 128 f32, abomonation", || through_abomonation(&positions));
    let neighbors: Vec<_> = (0..4096).map(|_| Neighbor::new(rng.u64(..), rng.u64(..), rng.f64())).collect();
    time("4,096 neighbours, bincode", || through_bincode(&neighbors));
    time("4,096 neighbours, abomonation", || through_abomonation(&neighbors));
}

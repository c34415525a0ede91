//! `Abomonation` for the records that it can carry soundly.
//!
//! It copies a value's memory out and trusts it on the way back, so a record must have no pointer, no padding, and no
//! bit pattern that is invalid. That leaves neighbours whose keys are integers of one size.

use crate::Neighbor;

macro_rules! plain {
    ($($query:ty, $point:ty);*) => {$(
        const _: () = assert!(size_of::<Neighbor<$query, $point>>() == size_of::<$query>() + size_of::<$point>() + 8);

        impl ::abomonation::Abomonation for Neighbor<$query, $point> {}
    )*};
}

plain!(u64, u64; u64, i64; i64, u64; i64, i64; u32, u32; u32, i32; i32, u32; i32, i32);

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[allow(unsafe_code, reason = "abomonation has no safe entry point")]
    fn neighbours_come_back_as_they_went() {
        let neighbors: Vec<_> =
            (0..100u64).map(|n| Neighbor { query: n, point: -(n as i64), distance: 0.5 * n as f64 }).collect();
        let mut bytes = Vec::new();
        // SAFETY: a vector's header and these neighbours have no padding.
        unsafe { abomonation::encode(&neighbors, &mut bytes) }.unwrap();
        let mut aligned: Vec<u64> = bytemuck::pod_collect_to_vec(&bytes);
        // SAFETY: the bytes were just encoded from this type, and are aligned for it.
        let (decoded, rest) =
            unsafe { abomonation::decode::<Vec<Neighbor<u64, i64>>>(bytemuck::cast_slice_mut(&mut aligned)) }.unwrap();
        assert_eq!((decoded, rest.len()), (&neighbors, 0));
    }
}

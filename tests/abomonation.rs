//! The feature `abomonation`.

use timely_knn::Neighbor;

#[test]
#[allow(unsafe_code, reason = "abomonation has no safe entry point")]
fn neighbours_come_back_as_they_went() {
    let neighbors: Vec<_> = (0..100u64).map(|n| Neighbor::new(n, -(n as i64), 0.5 * n as f64)).collect();
    let mut bytes = Vec::new();
    // SAFETY: a vector's header and these neighbours have no padding.
    unsafe { abomonation::encode(&neighbors, &mut bytes) }.unwrap();
    let mut aligned: Vec<u64> = bytemuck::pod_collect_to_vec(&bytes);
    // SAFETY: the bytes were just encoded from this type, and are aligned for it.
    let (decoded, rest) =
        unsafe { abomonation::decode::<Vec<Neighbor<u64, i64>>>(bytemuck::cast_slice_mut(&mut aligned)) }.unwrap();
    assert_eq!((decoded, rest.len()), (&neighbors, 0));
}

//! The exact product of two rows of int8 codes.

use super::int8::Range;

/// The exact product of two rows of unsigned codes, as plain loops compute it.
#[inline(always)]
pub(crate) fn product(range: Range, a: &[u32], b: &[u32]) -> i32 {
    let (a, b): (&[u8], &[u8]) = (bytemuck::cast_slice(a), bytemuck::cast_slice(b));
    #[cfg(target_arch = "aarch64")]
    let (start, a, b) = super::neon::product_of_blocks(range.largest(), a, b);
    #[cfg(not(target_arch = "aarch64"))]
    let start = 0i32;
    let signed = |code: u8| i32::from(i16::from(code) - i16::from(range.largest()));
    a.iter().zip(b).fold(start, |sum, (&a, &b)| sum.wrapping_add(signed(a) * signed(b)))
}

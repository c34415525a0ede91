//! A full adder on 512 lanes, for each instruction set. The compiler vectorises a tree of plain ones poorly.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use bytemuck::Pod;

#[cfg(target_arch = "x86_64")]
use crate::kernel::{avx2::Avx2, avx512::Avx512};

pub(super) trait Adder: Copy {
    /// 64 bytes.
    type Row: Pod;

    /// The sum of three bits in each lane, and its carry.
    fn add(self, a: Self::Row, b: Self::Row, c: Self::Row) -> (Self::Row, Self::Row);
}

/// Applies an adder of registers to each part of a row.
#[inline(always)]
fn by_parts<V: Copy, const N: usize>(rows: [[V; N]; 3], add: impl Fn(V, V, V) -> (V, V)) -> ([V; N], [V; N]) {
    let [mut sums, mut carries, third] = rows;
    for part in 0..N {
        (sums[part], carries[part]) = add(sums[part], carries[part], third[part]);
    }
    (sums, carries)
}

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Adder for Portable {
    type Row = [u64; 8];

    #[inline(always)]
    fn add(self, a: Self::Row, b: Self::Row, c: Self::Row) -> (Self::Row, Self::Row) {
        by_parts([a, b, c], |a, b, c| (a ^ (b ^ c), a & (b ^ c) | b & c))
    }
}

#[cfg(target_arch = "x86_64")]
impl Adder for Avx2 {
    type Row = [__m256i; 2];

    #[inline(always)]
    fn add(self, a: Self::Row, b: Self::Row, c: Self::Row) -> (Self::Row, Self::Row) {
        by_parts(
            [a, b, c],
            #[inline(always)]
            // SAFETY: `self` proves that the CPU has the features.
            |a, b, c| unsafe {
                let either = _mm256_xor_si256(b, c);
                (_mm256_xor_si256(a, either), _mm256_or_si256(_mm256_and_si256(a, either), _mm256_and_si256(b, c)))
            },
        )
    }
}

#[cfg(target_arch = "x86_64")]
impl Adder for Avx512 {
    type Row = __m512i;

    #[inline(always)]
    fn add(self, a: __m512i, b: __m512i, c: __m512i) -> (__m512i, __m512i) {
        // SAFETY: `self` proves that the CPU has the features. The truth tables are those of parity and of majority.
        unsafe { (_mm512_ternarylogic_epi64::<0x96>(a, b, c), _mm512_ternarylogic_epi64::<0xe8>(a, b, c)) }
    }
}

#[cfg(target_arch = "aarch64")]
#[derive(Clone, Copy)]
pub(super) struct Neon;

#[cfg(target_arch = "aarch64")]
impl Adder for Neon {
    type Row = [uint64x2_t; 4];

    #[inline(always)]
    fn add(self, a: Self::Row, b: Self::Row, c: Self::Row) -> (Self::Row, Self::Row) {
        // SAFETY: NEON is part of AArch64.
        by_parts([a, b, c], |a, b, c| unsafe {
            let either = veorq_u64(b, c);
            (veorq_u64(a, either), vbslq_u64(either, a, b))
        })
    }
}

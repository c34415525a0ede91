//! The inner loops: a portable version of each, versions for instruction sets, and one place that chooses at run time.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx512;
pub(crate) mod balls;
#[cfg(test)]
pub(crate) mod clouds;
pub(crate) mod exact;
#[cfg_attr(feature = "vulkan", path = "vulkan/mod.rs")]
#[cfg_attr(not(feature = "vulkan"), path = "no_gpu.rs")]
pub(crate) mod gpu;
pub(crate) mod int8;
pub(crate) mod matrix;
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code)]
mod neon;
pub(crate) mod packet;
mod pool;
mod portable;
pub(crate) mod product;
pub(crate) mod quick;
#[allow(unsafe_code)]
pub(crate) mod sliced;
#[cfg(test)]
mod tests;

pub(crate) use pool::{Pool, end_to_end};

use balls::BallBlock;
use int8::{Panels, Range, RowTile, Survivor};

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Isa {
    /// Plain loops over arrays, which the compiler vectorises as it can.
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(Option<neon::Sdot>),
}

/// Calls a method on the instruction set's token, or the portable function of the same name.
macro_rules! dispatch {
    ($isa:expr, $name:ident($($argument:expr),*)) => {
        match $isa {
            Isa::Portable => portable::$name($($argument),*),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(token) => token.$name($($argument),*),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(token) => token.$name($($argument),*),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(_) => neon::$name($($argument),*),
        }
    };
}

impl Isa {
    /// Slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let wider = [avx2::Avx2::detect().map(Self::Avx2), avx512::Avx512::detect().map(Self::Avx512)];
        #[cfg(target_arch = "aarch64")]
        let wider = [Some(Self::Neon(None)), neon::Sdot::detect().map(|token| Self::Neon(Some(token)))];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let wider = [None];
        std::iter::once(Self::Portable).chain(wider.into_iter().flatten())
    }

    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::Portable)
    }

    /// Whether a register holds sixteen `f32`.
    pub fn is_wide(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return matches!(self, Self::Avx512(_));
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// Compiles an `#[inline(always)]` closure for this instruction set. Rust never fuses or reorders floating-point
    /// operations, so the result has the same bits on all of them.
    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        dispatch!(self, run(body))
    }

    /// Appends `(slot, point)` for each of the first `len` balls that may hold `at`.
    #[inline]
    pub fn balls_holding<const D: usize>(
        self,
        blocks: &[BallBlock<D>],
        len: usize,
        (at, point): ([f32; D], u32),
        pairs: &mut Vec<(u32, u32)>,
    ) {
        dispatch!(self, balls_holding(blocks, len, at, point, pairs));
    }

    /// One bit for each of 32 values that is at most `bound`.
    #[inline(always)]
    pub fn at_most(self, values: &[f64; 32], bound: f64) -> u64 {
        dispatch!(self, at_most(values, bound))
    }

    /// Copies the chosen lanes of both blocks to the start of `to`. The rest of `to` is left with any values.
    #[inline(always)]
    pub fn compress(self, from: (&[f64; 32], &[u32; 32]), lanes: u32, to: (&mut [f64; 32], &mut [u32; 32])) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(token) => token.compress(from, lanes, to),
            _ => portable::compress(from, lanes, to),
        }
    }

    /// The products of a few rows with sixteen columns. Their last bits depend on the instruction set.
    fn multiply_tile(self, rows: matrix::Tile<'_>, blocks: &[matrix::Block]) -> [[f32; matrix::LANES]; matrix::ROWS] {
        dispatch!(self, multiply_tile(rows, blocks))
    }

    /// The codes that this instruction set's int8 kernel can multiply without overflow.
    pub fn int8_range(self) -> Range {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => Range::Narrow,
            _ => Range::Full,
        }
    }

    /// The exact product of two rows of unsigned codes. `sum` is that of the second row's signed codes.
    #[inline(always)]
    pub fn int8_product(self, a: &[u32], b: &[u32], sum: i32) -> i32 {
        // These multiply `a` as it is stored, so its offset has to be taken off.
        #[cfg(target_arch = "x86_64")]
        let offset = sum * i32::from(self.int8_range().largest());
        let _ = sum;
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(token) => token.int8_product(a, b).wrapping_sub(offset),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(token) => token.int8_product(a, b).wrapping_sub(offset),
            _ => product::product(self.int8_range(), a, b),
        }
    }

    /// Appends each pair of the tile and the panels that passes the int8 test.
    pub fn int8_survivors(self, tile: &RowTile<'_>, panels: &Panels, survivors: &mut Vec<Survivor>) {
        #[cfg(target_arch = "aarch64")]
        if let Self::Neon(Some(token)) = self {
            return token.int8_survivors(tile, panels, survivors);
        }
        dispatch!(self, int8_survivors(tile, panels, survivors));
    }
}

/// The set bits of `mask`, lowest first.
#[inline(always)]
pub(crate) fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}

/// Unlike `f64::max`, this is one instruction.
#[inline(always)]
pub(crate) fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
pub(crate) fn smaller(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// As `whole as f64`. From 128 bits that is a slow call, which the optimiser would make for small numbers too.
#[inline]
pub(crate) fn to_f64(whole: i128) -> f64 {
    #[cold]
    #[inline(never)]
    fn wide(whole: i128) -> f64 {
        whole as f64
    }
    i64::try_from(whole).map_or_else(|_| wide(whole), |small| small as f64)
}

/// Ends a loop over running sums. If the compiler sees how they are folded afterwards, it cuts the loop's vectors to
/// fit the fold, down to two lanes.
#[inline(always)]
pub(crate) fn whole<S, const N: usize>(sums: [S; N]) -> [S; N] {
    std::hint::black_box(sums)
}

/// Starts loading the first cache lines of `values`, for a loop that will soon reach them.
#[inline(always)]
pub(crate) fn prefetch<V>(values: &[V]) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    {
        #[cfg(target_arch = "x86_64")]
        use avx2::prefetch;
        #[cfg(target_arch = "aarch64")]
        use neon::prefetch;
        let (start, bytes) = (values.as_ptr().cast::<i8>(), size_of_val(values).min(1024));
        (0..bytes).step_by(64).for_each(|offset| prefetch(start.wrapping_add(offset)));
        if align_of::<V>() < 64 && bytes > align_of::<V>() {
            prefetch(start.wrapping_add(bytes - 1));
        }
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = values;
}

/// As [`prefetch`], for one entry of a table if it has that entry.
#[inline(always)]
pub(crate) fn prefetch_entry<V>(table: &[V], slot: u32) {
    if let Some(entry) = table.get(slot as usize) {
        prefetch(std::slice::from_ref(entry));
    }
}

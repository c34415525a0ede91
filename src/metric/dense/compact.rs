//! Rows of `f32` whose numbers all fit a smaller type, such as embeddings that were saved as f16 or i8.
//!
//! Such a row starts with a word that names the type, and then has the coordinates in it. That word is two NaNs, which
//! no plain row holds. Nothing is rounded, so distances are the same either way and the two kinds of row can be mixed.

use smallvec::SmallVec;

use crate::kernel::Isa;

/// Shorter rows would save little beside the word that names the type.
const FEWEST_DIMENSIONS: usize = 32;
const TAG: u64 = 0xffff_ffff_ffff_ff00;
/// A row is given up for a type after the first this many numbers that hold a misfit.
const CHUNK: usize = 64;
/// The least normal f16, and its least step.
const LEAST_NORMAL: f32 = 1.0 / (1 << 14) as f32;
const LEAST_STEP: f32 = 1.0 / (1 << 24) as f32;
/// The difference between the exponents' biases, in place in an `f32`.
const REBIAS: u32 = (127 - 15) << 23;

/// Room for a compact row's coordinates as `f32`.
pub(in crate::metric) type Widened = SmallVec<[f32; 1024]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::metric) enum Compact {
    Unsigned,
    Signed,
    Half,
}

impl Compact {
    const ALL: [Self; 3] = [Self::Unsigned, Self::Signed, Self::Half];

    /// `row` must be one of `f32`.
    #[inline]
    pub fn of(row: &[u64]) -> Option<Self> {
        Self::ALL.get(usize::try_from(row[0] ^ TAG).ok()?).copied()
    }

    /// Including the first.
    pub fn words(self, dims: usize) -> usize {
        1 + dims.div_ceil(if self == Self::Half { 4 } else { 8 })
    }

    /// Appends a compact row, and says so, if some type holds every one of the numbers.
    pub fn append(isa: Isa, numbers: &[f32], words: &mut Vec<u64>) -> bool {
        let start = words.len();
        let fits = |kind: Self| {
            words.push(TAG | kind as u64);
            words.resize(start + kind.words(numbers.len()), 0);
            let room = &mut words[start + 1..];
            let fits = match kind {
                Self::Unsigned => narrow(isa, numbers, room, low_byte, f32::from),
                Self::Signed => narrow(isa, numbers, room, |x| low_byte(x).cast_signed(), f32::from),
                Self::Half => narrow(isa, numbers, room, to_half, from_half),
            };
            if !fits {
                words.truncate(start);
            }
            fits
        };
        // None of the types uses the low 13 bits, which rules out most rows at a glance.
        numbers.len() >= FEWEST_DIMENSIONS
            && numbers[..FEWEST_DIMENSIONS].iter().all(|x| x.to_bits() & 0x1fff == 0)
            && Self::ALL.into_iter().any(fits)
    }

    pub fn widen(self, isa: Isa, row: &[u64], dims: usize, numbers: &mut Widened) {
        numbers.resize(dims, 0.0);
        match self {
            Self::Unsigned => widen::<u8>(isa, &row[1..], numbers, f32::from),
            Self::Signed => widen::<i8>(isa, &row[1..], numbers, f32::from),
            Self::Half => widen(isa, &row[1..], numbers, from_half),
        }
    }
}

/// Says whether every number comes back with the same bits. So `to` may give anything for one that does not fit.
fn narrow<V: bytemuck::Pod>(
    isa: Isa,
    numbers: &[f32],
    words: &mut [u64],
    to: impl Fn(f32) -> V,
    back: impl Fn(V) -> f32,
) -> bool {
    isa.run(
        #[inline(always)]
        || {
            for (numbers, values) in numbers.chunks(CHUNK).zip(bytemuck::cast_slice_mut(words).chunks_mut(CHUNK)) {
                let mut changed = 0;
                for (&number, value) in numbers.iter().zip(values) {
                    *value = to(number);
                    changed |= back(*value).to_bits() ^ number.to_bits();
                }
                if changed != 0 {
                    return false;
                }
            }
            true
        },
    )
}

fn widen<V: bytemuck::Pod>(isa: Isa, words: &[u64], numbers: &mut [f32], back: impl Fn(V) -> f32) {
    isa.run(
        #[inline(always)]
        || {
            for (number, &value) in numbers.iter_mut().zip(bytemuck::cast_slice(words)) {
                *number = back(value);
            }
        },
    );
}

/// Adding this leaves a small whole number in the low bits. A cast would saturate, and so would not vectorise.
#[inline(always)]
fn low_bits(whole: f32) -> u32 {
    (whole + (3 << 22) as f32).to_bits()
}

#[inline(always)]
fn low_byte(whole: f32) -> u8 {
    low_bits(whole) as u8
}

#[inline(always)]
fn to_half(number: f32) -> u16 {
    let size = number.abs();
    let bits =
        if size < LEAST_NORMAL { low_bits(size / LEAST_STEP) } else { size.to_bits().wrapping_sub(REBIAS) >> 13 };
    (number.to_bits() >> 16 & 0x8000 | bits & 0x7fff) as u16
}

/// Coordinates are finite, so the highest exponent is an ordinary one here.
#[inline(always)]
fn from_half(half: u16) -> f32 {
    let bits = u32::from(half & 0x7fff);
    let size = if bits < 0x400 { (bits.cast_signed() as f32 * LEAST_STEP).to_bits() } else { (bits << 13) + REBIAS };
    f32::from_bits(u32::from(half & 0x8000) << 16 | size)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::metric::{Codec, Dense, Form};

    /// From the definition of the format.
    fn half(bits: u32) -> f32 {
        let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f32 / 1024.0);
        let size = if exponent == 0 { fraction * 2f32.powi(-14) } else { (1.0 + fraction) * 2f32.powi(exponent - 15) };
        if bits & 0x8000 == 0 { size } else { -size }
    }

    fn row(dense: &Dense, numbers: &Vec<f32>) -> Vec<u64> {
        let mut row = Vec::new();
        dense.encode(numbers, &mut row);
        let back: Vec<f32> = dense.decode(&row);
        assert!(back.iter().map(|x| x.to_bits()).eq(numbers.iter().map(|x| x.to_bits())), "{numbers:?}");
        row
    }

    #[test]
    fn every_small_number_is_kept_at_its_own_size() {
        let halves: Vec<_> = (0..1 << 16).filter(|bits| bits >> 10 & 31 < 31).map(half).collect();
        let (unsigned, signed) = ((0..=255u8).map(f32::from).collect(), (-128..=127i8).map(f32::from).collect());
        for isa in Isa::available() {
            for (numbers, bytes) in [(&halves, 2), (&unsigned, 1), (&signed, 1)] {
                let dense = Dense { form: Form::Euclidean, dims: numbers.len(), single: true, isa };
                assert_eq!(8 * row(&dense, numbers).len(), 8 + bytes * numbers.len());
            }
        }
    }

    #[test]
    fn rows_of_any_two_types_have_the_distance_of_their_numbers() {
        let mut rng = Rng::with_seed(1);
        let misfits = [-0.0, 256.0, -129.0, 0.5, 2049.0, 131_072.0, LEAST_STEP / 2.0, 1e-42, 1e18, 0.1];
        for (form, dims) in [(Form::Euclidean, 32), (Form::Manhattan, 67), (Form::Cosine, 129), (Form::Dot, 1030)] {
            for isa in Isa::available().flat_map(|isa| [isa; 40]) {
                let [a, b] = [(); 2].map(|()| {
                    let kind = rng.u8(..3);
                    let number = |_| [rng.u8(..).into(), rng.i8(..).into(), half(rng.u32(..) & 0xbfff)][kind as usize];
                    let mut numbers: Vec<f32> = (0..dims).map(number).collect();
                    if rng.bool() {
                        numbers[rng.usize(..dims)] = rng.choice(misfits).unwrap();
                    }
                    numbers
                });
                let (dense, doubles) =
                    (Dense { form, dims, single: true, isa }, Dense { form, dims, single: false, isa });
                let [wide_a, wide_b] = [&a, &b].map(|numbers| {
                    crate::kernel::clouds::row(&doubles, numbers.iter().map(|&x| x.into()).collect()).unwrap()
                });
                let distance = doubles.distance(&wide_a, &wide_b);
                assert_eq!(dense.distance_within(&row(&dense, &a), &row(&dense, &b), distance), Some(distance));
            }
        }
    }
}

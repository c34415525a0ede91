//! Edit distances, and their sketches.

mod pattern;
mod text;

use std::ops::RangeInclusive;

use super::sketch::{Layout, Measure, Sketched, gap, tally};
use super::{Codec, Encoding, Metric, Sealed};
use crate::{ConfigError, Reason};
use pattern::Pattern;
use text::Text;

/// The kinds of sketch, each named by the length of its *grams*: the runs of characters that it tallies.
const LETTERS: u8 = 1;
const TRIPLES: u8 = 3;

/// The fewest insertions, deletions and replacements of Unicode scalar values that turn one string into another.
///
/// ```
/// use timely_knn::{Levenshtein, Metric};
///
/// assert_eq!(Levenshtein::new().distance(&"año".into(), &"anos".into()), 2.0);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Levenshtein;

/// Optimal string alignment: as [`Levenshtein`], but swapping two neighbours is one edit, and nothing is edited twice.
///
/// It breaks the triangle inequality, so [`Index::Sat`](crate::Index::Sat) cannot serve it.
///
/// ```
/// use timely_knn::{Metric, Osa};
///
/// let distance = |a: &str, b: &str| Osa::new().distance(&a.into(), &b.into());
/// assert_eq!([distance("ca", "ac"), distance("ac", "abc"), distance("ca", "abc")], [1.0, 1.0, 3.0]);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Osa;

macro_rules! edit_metric {
    ($name:ident, swaps: $swaps:literal) => {
        impl $name {
            /// The metric. Strings may have any length, and are compared as they are: no case folding, no normalisation.
            pub fn new() -> Self {
                Self
            }
        }

        impl Metric for $name {
            type Point = String;

            fn distance(&self, a: &String, b: &String) -> f64 {
                super::encoding::sketched_distance(&Edits::<$swaps>, a, b)
            }

            fn obeys_triangle_inequality(&self) -> bool {
                Edits::<$swaps>.suits_tree()
            }

            fn into_space(self, _: Sealed) -> Result<Encoding<String>, ConfigError> {
                Ok(Encoding::sketched(Edits::<$swaps>))
            }
        }
    };
}

edit_metric!(Levenshtein, swaps: false);
edit_metric!(Osa, swaps: true);

struct Edits<const SWAPS: bool>;

impl<const SWAPS: bool> Codec<String> for Edits<SWAPS> {
    fn check(&self, _: &String) -> Result<(), Reason> {
        Ok(())
    }

    fn encode(&self, text: &String, words: &mut Vec<u64>) {
        Text::encode(text, words);
    }

    fn decode(&self, row: &[u64]) -> String {
        Text::of(row).decode()
    }
}

impl<const SWAPS: bool> Sketched for Edits<SWAPS> {
    fn name(&self) -> &'static str {
        if SWAPS { "osa" } else { "levenshtein" }
    }

    fn measure_from<'a>(&self, row: &'a [u64]) -> Measure<'a> {
        let pattern = Pattern::<SWAPS>::new(Text::of(row));
        Box::new(move |other, bound| pattern.distance(Text::of(other), bound as usize) as f64)
    }

    fn suits_tree(&self) -> bool {
        !SWAPS
    }

    fn size(&self, row: &[u64]) -> usize {
        Text::of(row).len()
    }

    /// An edit changes fewer letters than triples, but texts that repeat their letters often all have much the same ones.
    fn layout(&self, row: &[u64]) -> Layout {
        let text = Text::of(row);
        let letters = || (0..text.len()).fold(0u64, |seen, at| seen | 1 << (text.get(at) % 64)).count_ones() as usize;
        match text.len() {
            len @ ..16 => Layout::at_least(len, 128..=128, LETTERS),
            len @ ..=64 if 4 * letters() > len => Layout::at_least(4 * len, 128..=256, LETTERS),
            len => Layout::at_least(2 * len, 256..=8192, TRIPLES),
        }
    }

    fn sketch(&self, row: &[u64], layout: Layout, sketch: &mut [u64]) {
        match Text::of(row) {
            Text::Narrow(characters) => tally_grams(characters, layout, sketch),
            Text::Wide(characters) => tally_grams(characters, layout, sketch),
        }
    }

    /// Each character ends one gram of length `q`, and lies in at most `q` of them. So a replacement takes away at most
    /// `q` grams and adds at most `q`. An insertion takes away the `q - 1` that span its place and adds `q`, and a deletion
    /// does the reverse. A swap takes and adds at most `q + 1`, or no single letters. Each gram taken or added flips one
    /// bit (see [`tally`]). At least `gap` of the edits are insertions or deletions, which flip the fewest.
    fn most_differing(&self, layout: Layout, size: usize, sizes: RangeInclusive<usize>, bound: f64) -> Option<usize> {
        let (q, gap) = (usize::from(layout.kind), gap(size, &sizes));
        let by_any_edit = if SWAPS && q > 1 { 2 * q + 2 } else { 2 * q };
        Some((bound as usize).checked_sub(gap)?.saturating_mul(by_any_edit).saturating_add(gap * (2 * q - 1)))
    }

    fn trial_bounds(&self) -> &'static [f64] {
        &[1.0, 2.0, 3.0, 4.0, 6.0, 9.0, 14.0, 24.0, 48.0, 128.0]
    }
}

#[inline]
fn tally_grams<C: Copy + Into<u32>>(characters: &[C], layout: Layout, sketch: &mut [u64]) {
    let values = characters.iter().map(|&character| u64::from(character.into()));
    if layout.kind == LETTERS {
        // Four bits apart, so that the letters of one alphabet seldom run into each other.
        return tally(values.map(|value| 4 * value as usize), sketch);
    }
    let mut latest = 0u64;
    let place = |value| {
        latest = latest << 21 | value;
        // Three characters take 63 bits. The even factor drops the remaining one.
        (latest.wrapping_mul(0x9e37_79b9_7f4a_7c16) >> 32).wrapping_mul(0x85eb_ca6b) as usize >> 16
    };
    tally(values.map(place), sketch);
}

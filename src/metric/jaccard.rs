//! Jaccard distance between sets of tokens, and its sketch.
//!
//! A row is the number of tokens, a word for each with its hash and where it ends, and then the tokens themselves. They are
//! in order of hash and then of spelling, so equal sets have equal rows.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use xxhash_rust::xxh64::xxh64;

use super::encoding::sketched_distance;
use super::sketch::{Layout, Measure, Sketched, gap, tally};
use super::{Codec, Encoding, Metric, Sealed, append_padded};
use crate::{ConfigError, Reason};

/// Of all the tokens in two texts, the share that only one of them has. Tokens are separated by white space.
///
/// Their order and repeats do not count, and a saved point has neither. Two texts without any are at distance 0.
///
/// ```
/// use timely_knn::{Jaccard, Metric};
///
/// assert_eq!(Jaccard::new().distance(&"red wool hat".into(), &"hat red red cotton".into()), 0.5);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Jaccard;

impl Jaccard {
    /// The metric. Tokens are compared as they are: no case folding, no normalisation.
    pub fn new() -> Self {
        Self
    }
}

impl Metric for Jaccard {
    type Point = String;

    fn distance(&self, a: &String, b: &String) -> f64 {
        sketched_distance(self, a, b)
    }

    fn obeys_triangle_inequality(&self) -> bool {
        true
    }

    fn check(&self, text: &String) -> Result<(), Reason> {
        u32::try_from(text.len()).map(drop).map_err(|_| Reason::Custom("the text is beyond 4 GiB".to_owned()))
    }

    fn into_space(self, _: Sealed) -> Result<Encoding<String>, ConfigError> {
        Ok(Encoding::sketched(self))
    }
}

#[derive(Clone, Copy)]
struct Tokens<'a> {
    entries: &'a [u64],
    spellings: &'a [u8],
}

impl<'a> Tokens<'a> {
    #[inline]
    fn of(row: &'a [u64]) -> Self {
        let (entries, spellings) = row[1..].split_at(row[0] as usize);
        Self { entries, spellings: bytemuck::cast_slice(spellings) }
    }

    #[inline]
    fn spelling(self, index: usize) -> &'a [u8] {
        let end = |index: usize| self.entries[index] as u32 as usize;
        &self.spellings[index.checked_sub(1).map_or(0, end)..end(index)]
    }

    /// One division rounds it, so that three tokens in ten are within a radius of 0.3.
    fn distance(self, other: Self) -> f64 {
        let (mut ours, mut theirs, mut shared) = (0, 0, 0);
        while let (Some(a), Some(b)) = (self.entries.get(ours), other.entries.get(theirs)) {
            let order = (a >> 32).cmp(&(b >> 32)).then_with(|| self.spelling(ours).cmp(other.spelling(theirs)));
            shared += usize::from(order == Ordering::Equal);
            (ours, theirs) = (ours + usize::from(order.is_le()), theirs + usize::from(order.is_ge()));
        }
        let all = self.entries.len() + other.entries.len() - shared;
        (all - shared) as f64 / all.max(1) as f64
    }
}

pub(super) fn hash(token: &str) -> u64 {
    xxh64(token.as_bytes(), 0) >> 32
}

impl Codec<String> for Jaccard {
    fn check(&self, text: &String) -> Result<(), Reason> {
        Metric::check(self, text)
    }

    fn encode(&self, text: &String, words: &mut Vec<u64>) {
        let mut tokens: Vec<_> = text.split_whitespace().map(|token| (hash(token), token)).collect();
        tokens.sort_unstable();
        tokens.dedup();
        let mut spellings = Vec::<u8>::with_capacity(text.len());
        words.push(tokens.len() as u64);
        for (hash, token) in tokens {
            spellings.extend(token.as_bytes());
            words.push(hash << 32 | spellings.len() as u64);
        }
        append_padded(words, &spellings);
    }

    fn decode(&self, row: &[u64]) -> String {
        let tokens = Tokens::of(row);
        let spellings: Vec<_> = (0..tokens.entries.len()).map(|index| tokens.spelling(index)).collect();
        String::from_utf8(spellings.join(&b' ')).expect("rows hold whole characters")
    }
}

impl Sketched for Jaccard {
    fn name(&self) -> &'static str {
        "jaccard"
    }

    fn measure_from<'a>(&self, row: &'a [u64]) -> Measure<'a> {
        let tokens = Tokens::of(row);
        Box::new(move |other, _| tokens.distance(Tokens::of(other)))
    }

    fn suits_tree(&self) -> bool {
        true
    }

    fn has_whole_distances(&self) -> bool {
        false
    }

    fn size(&self, row: &[u64]) -> usize {
        Tokens::of(row).entries.len()
    }

    /// Two tokens that meet on one bit pass for a shared one, so most bits are left clear.
    fn layout(&self, row: &[u64]) -> Layout {
        Layout::at_least(32 * self.size(row), 512..=8192, 0)
    }

    fn sketch(&self, row: &[u64], _: Layout, sketch: &mut [u64]) {
        tally(Tokens::of(row).entries.iter().map(|entry| (entry >> 32) as usize), sketch);
    }

    /// Let sets of `a` and `b` tokens have `x` that only one of them has. Their sketches differ in at most `x` bits (see
    /// [`tally`]), and `x` is at least the gap between `a` and `b`. They have `(a + b + x) / 2` in all, so their distance
    /// is `2x / (a + b + x)`. That is at most `r` exactly when `x <= r (a + b) / (2 - r)`, which is greatest for the
    /// greatest `b`. Five roundings, the distance's included, move it by far less than one part in 10^12.
    fn most_differing(&self, _: Layout, size: usize, sizes: RangeInclusive<usize>, bound: f64) -> Option<usize> {
        let r = bound.min(1.0);
        let most = (r * (size + sizes.end()) as f64 / (2.0 - r) * (1.0 + 1e-12)) as usize;
        (most >= gap(size, &sizes)).then_some(most)
    }

    /// The last leaves out the sets that share nothing, which all tie at 1.
    fn trial_bounds(&self) -> &'static [f64] {
        &[0.5, 0.8, 0.9999]
    }
}

//! Random histories of hashes, sets and texts, with many near pairs and heavy ties.

use fastrand::Rng;

use super::{SMALL, Size, Suite};
use crate::kernel::Isa;
use crate::metric::tests::edited;
use crate::{Hamming, Index, Jaccard, Levenshtein, Osa};

/// Shelves of several blocks, which come and go.
const BLOCKS: Size = Size { points: 1400, queries: 12, groups: 2, rounds: 4 };

impl Suite {
    fn hashes(&mut self, bytes: usize, size: Size) {
        self.check(Hamming::new(bytes), size, "near a few", |rng, _| {
            let mut hash = vec![rng.choice([0, 0xff, 0x5a]).unwrap(); bytes];
            (0..rng.usize(..6)).for_each(|_| hash[rng.usize(..bytes)] ^= 1 << rng.u32(..8));
            hash
        });
    }

    fn sets(&mut self, vocabulary: usize, sizes: std::ops::Range<usize>, size: Size) {
        let token = |rng: &mut Rng| format!("t{} ", rng.usize(..vocabulary) * rng.usize(..=8) / 8);
        self.check(Jaccard::new(), size, "tokens", |rng, _| {
            (0..rng.usize(sizes.clone())).map(|_| token(rng)).collect()
        });
    }
}

#[test]
fn scan_on_hashes() {
    Suite::on_every_isa(Index::Scan, |suite| {
        suite.hashes(32, BLOCKS);
        suite.hashes(1, SMALL);
        suite.check(Hamming::new(9), SMALL, "uniform", |rng, _| (0..9).map(|_| rng.u8(..)).collect());
    });
    // Too long to slice.
    Suite::on(Index::Scan, Isa::best(), 0, |suite| suite.hashes(8200, Size { points: 60, ..SMALL }));
}

#[test]
fn scan_on_sets() {
    Suite::on(Index::Scan, Isa::best(), 0, |suite| {
        suite.sets(12, 0..6, SMALL);
        suite.sets(100_000, 2..4, Size { points: 700, ..BLOCKS });
        suite.sets(60, 12..50, Size { rounds: 4, ..SMALL });
    });
}

#[test]
fn scan_on_typos_and_long_texts() {
    Suite::on(Index::Scan, Isa::best(), 0, |suite| {
        // The lengths lie where layouts change.
        for (alphabet, length) in
            [("abc", 4), ("acgt", 16), ("abcdefghijklmnoñ漢", 32), ("0123456789abcdefghi", 64), ("ab", 128)]
        {
            let alphabet: Vec<_> = alphabet.chars().collect();
            let text = |rng: &mut Rng, _| {
                let (mut stem, edits) = (Rng::with_seed(rng.u64(..4)), rng.usize(..6));
                let stem: Vec<_> = (0..length).map(|_| alphabet[stem.usize(..alphabet.len())]).collect();
                edited(rng, &stem, &alphabet, edits)
            };
            let size = Size { queries: 12, rounds: 4, ..SMALL };
            suite.check(Osa::new(), size, &format!("{length} characters"), text);
            suite.check(Levenshtein::new(), size, &format!("{length} characters"), text);
        }
    });
}

#[test]
fn sat_on_hashes_and_sets() {
    Suite::on(Index::Sat, Isa::best(), 0, |suite| {
        let size = Size { points: 120, queries: 90, groups: 2, rounds: 4 };
        suite.hashes(8, size);
        suite.sets(12, 0..8, size);
    });
}

//! The sketched metrics against their definitions, and their filters against their distances.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;

use super::{Encoding, Metric, Sealed, Space};
use crate::kernel::Isa;
use crate::{ConfigError, Hamming, Jaccard, Levenshtein, Osa, Plan, Reason};

fn edits_by_table(a: &str, b: &str, swaps: bool) -> f64 {
    let [a, b] = [a, b].map(|text| text.chars().collect::<Vec<_>>());
    let mut table = vec![vec![0; b.len() + 1]; a.len() + 1];
    for (i, j) in (0..=a.len()).flat_map(|i| (0..=b.len()).map(move |j| (i, j))) {
        table[i][j] = if i == 0 || j == 0 {
            i + j
        } else {
            (table[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1])).min(table[i - 1][j].min(table[i][j - 1]) + 1)
        };
        if swaps && i > 1 && j > 1 && (a[i - 1], a[i - 2]) == (b[j - 2], b[j - 1]) {
            table[i][j] = table[i][j].min(table[i - 2][j - 2] + 1);
        }
    }
    table[a.len()][b.len()] as f64
}

/// Edits at random, at the borders of blocks, and in runs, which take a path to the edge of its band.
pub(crate) fn edited(rng: &mut Rng, text: &[char], alphabet: &[char], edits: usize) -> String {
    let (mut text, only) = (text.to_vec(), rng.usize(..8));
    for _ in 0..edits {
        let at = if rng.bool() { rng.usize(..=text.len()) } else { (64 * rng.usize(..4) + 62 + rng.usize(..3)) % 256 };
        let (at, letter) = (at.min(text.len()), alphabet[rng.usize(..alphabet.len())]);
        match if only < 5 { only } else { rng.usize(..4) } {
            0 if at < text.len() => text[at] = letter,
            1 if at < text.len() => _ = text.remove(at),
            2 if at + 1 < text.len() => text.swap(at, at + 1),
            4 if text.len() > 2 => {
                text.rotate_left(1);
                let at = at.min(text.len() - 2);
                text.swap(at, at + usize::from(rng.u32(..3) == 0));
            }
            _ => text.insert(at, letter),
        }
    }
    text.into_iter().collect()
}

/// Checks the distance under every kind of bound, that the filter lets the pair through, and the saved form.
fn check_pair<M: Metric + Clone>(metric: &M, a: &M::Point, b: &M::Point, expected: f64)
where
    M::Point: std::fmt::Debug,
{
    let case = || format!("{}: {a:?} and {b:?}", std::any::type_name::<M>());
    assert_eq!([metric.distance(a, b), metric.distance(b, a)], [expected; 2], "{}", case());
    let Ok(Encoding { space: Space::Sketched(space), codec }) = metric.clone().into_space(Sealed(Isa::best())) else {
        panic!("the metric has no sketch")
    };
    let encode = |position: &M::Point| {
        let mut words = vec![7];
        codec.encode(position, &mut words);
        words.split_off(1)
    };
    let rows = [encode(a), encode(b)];
    for (query, point) in [(&rows[0], &rows[1]), (&rows[1], &rows[0])] {
        assert_eq!(&encode(&codec.decode(point)), point, "{}", case());
        let measure = space.measure_from(query);
        for bound in [0.0, expected / 2.0, (expected - 1.0).max(0.0), expected, expected + 1.0, 2.0 * expected] {
            let found = measure(point, bound);
            assert!(if expected <= bound { found == expected } else { found > bound }, "{found}, {bound}, {}", case());
        }
        let (layout, size) = (space.layout(point), space.size(point));
        let [ours, theirs] = [query, point].map(|row| {
            let mut sketch = vec![0; layout.words as usize];
            space.sketch(row, layout, &mut sketch);
            sketch
        });
        let differing = ours.iter().zip(theirs).map(|(a, b)| (a ^ b).count_ones() as usize).sum();
        for sizes in [size..=size, size.saturating_sub(3)..=size, size..=size + 3] {
            let most = |bound| space.most_differing(layout, space.size(query), sizes.clone(), bound);
            assert!(most(expected) >= Some(differing), "{differing} bits in {layout:?}, {}", case());
            assert!([expected, expected + 0.1, expected + 1.0, 1e30, f64::INFINITY].map(most).is_sorted());
        }
    }
}

#[test]
fn edit_distances_match_a_plain_table_and_pass_their_filters() {
    let mut rng = Rng::with_seed(8);
    // These all collide in a pattern's hash table, and in a sketch of letters.
    let colliding = (0..80).map(|i| char::from_u32(i * 128).unwrap()).collect();
    for alphabet in [vec!['a', 'b'], ('0'..='z').chain(['\0', 'ÿ']).collect(), "abcñ漢🦀".chars().collect(), colliding]
    {
        for length in [0, 1, 2, 7, 8, 15, 16, 33, 63, 64, 65, 66, 127, 128, 129, 200] {
            let mut text = |length| (0..length).map(|_| alphabet[rng.usize(..alphabet.len())]).collect::<Vec<_>>();
            let (letters, unrelated) = (text(length), [text(3), text(length), text(140)]);
            let similar = [0, 1, 1, 1, 2, 2, 3, 5, 9, 20, 70].map(|edits| edited(&mut rng, &letters, &alphabet, edits));
            let a = String::from_iter(letters);
            for b in similar.into_iter().chain(unrelated.map(String::from_iter)) {
                check_pair(&Levenshtein::new(), &a, &b, edits_by_table(&a, &b, false));
                check_pair(&Osa::new(), &a, &b, edits_by_table(&a, &b, true));
            }
        }
    }
}

#[test]
fn a_band_is_widened_until_it_holds_the_distance() {
    let (mut rng, alphabet) = (Rng::with_seed(9), ['a', 'c', 'g', 't']);
    for edits in [10, 80, 500] {
        let letters: Vec<_> = (0..1300).map(|_| alphabet[rng.usize(..4)]).collect();
        let (b, a) = (edited(&mut rng, &letters, &alphabet, edits), String::from_iter(letters));
        check_pair(&Levenshtein::new(), &a, &b, edits_by_table(&a, &b, false));
        check_pair(&Osa::new(), &a, &b, edits_by_table(&a, &b, true));
    }
}

fn jaccard_by_sets(a: &str, b: &str) -> f64 {
    let [a, b] = [a, b].map(|text| text.split_whitespace().collect::<BTreeSet<_>>());
    if a == b { 0.0 } else { a.symmetric_difference(&b).count() as f64 / a.union(&b).count() as f64 }
}

#[test]
fn jaccard_matches_sets_and_passes_its_filter() {
    let text = |tokens: std::ops::Range<usize>| tokens.map(|token| format!("é{token} \t")).collect::<String>();
    // Every small fraction, since the bound must hold however each one rounds.
    let small = (0..14).flat_map(|a| (0..14).flat_map(move |b| (0..=a.min(b)).map(move |shared| (a, b, shared))));
    for (a, b, shared) in small.chain([(40, 700, 30), (3000, 3001, 2999), (9000, 9000, 100)]) {
        let (a, b) = (text(0..a).repeat(2), text(a - shared..a - shared + b));
        check_pair(&Jaccard::new(), &a, &b, jaccard_by_sets(&a, &b));
    }
    assert_eq!(Jaccard::new().distance(&text(0..10), &text(0..7)), 0.3);
}

#[test]
fn tokens_with_one_hash_are_still_different() {
    let mut seen = HashMap::new();
    let mut tokens = (0..).map(|number: u32| number.to_string());
    let clash = tokens.find_map(|token| Some((seen.insert(super::jaccard::hash(&token), token.clone())?, token)));
    let (a, b) = clash.unwrap();
    check_pair(&Jaccard::new(), &a, &b, 1.0);
    check_pair(&Jaccard::new(), &format!("{a} {b}"), &b, 0.5);
    check_pair(&Jaccard::new(), &format!("{b} {a}"), &a, 0.5);
}

#[test]
fn hamming_counts_the_bits_of_bytes_and_of_digits() {
    let mut rng = Rng::with_seed(10);
    for bytes in [1, 7, 8, 9, 32, 100] {
        let [a, b] = [(); 2].map(|()| (0..bytes).map(|_| rng.u8(..)).collect::<Vec<_>>());
        let expected = (0..8 * bytes).filter(|bit| (a[bit / 8] ^ b[bit / 8]) >> (bit % 8) & 1 == 1).count() as f64;
        check_pair(&Hamming::new(bytes), &a, &b, expected);
        let [a, b] = [a, b].map(|hash| hash.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
        let (a, b) = (format!("0x{a}F"), format!("{}8", b.to_uppercase()));
        check_pair(&Hamming::hexadecimal(2 * bytes + 1), &a, &b, expected + 3.0);
    }
}

#[test]
fn bad_hashes_and_bad_settings_are_refused() {
    let plan = Plan::builder(Hamming::hexadecimal(4)).build().unwrap();
    assert_eq!(plan.check(&"12é".into()), Err(Reason::NotHexadecimal));
    assert_eq!(plan.check(&"0x123".into()), Err(Reason::HashBits { expected: 16, found: 12 }));
    assert_eq!(Hamming::new(2).check(&vec![1]), Err(Reason::HashBits { expected: 16, found: 8 }));
    assert_eq!(Plan::builder(Hamming::new(0)).build().err(), Some(ConfigError::Dimensions(0)));
    assert!(matches!(Plan::builder(Osa::new()).index(crate::Index::Sat).build(), Err(ConfigError::Index { .. })));
}

#[cfg(feature = "fold")]
#[test]
fn folding_removes_case_and_accents_and_survives_saving() {
    use crate::{Fold, Folded};
    let folded = |list: &str| Folded::new(Levenshtein::new(), list.parse().unwrap());
    for (list, a, b, expected) in [
        ("case", "INÉS STRAẞE", "Ine\u{301}s Strasse", 0.0),
        ("case", "ΟΔΟΣ ﬁ", "οδος FI", 0.0),
        ("case", "INÉS", "ines", 1.0),
        ("accents", "Inés", "ines", 1.0),
        ("case, accents", "İNÉS 한", "ines 한", 0.0),
        ("accents,case", "한", "", 1.0),
        ("case,accents", "\u{301}", "", 0.0),
    ] {
        check_pair(&folded(list), &a.to_owned(), &b.to_owned(), expected);
    }
    assert_eq!("upper".parse::<Fold>(), Err(ConfigError::Fold));
    for list in ["case", "accents", "case,accents"] {
        let codec = folded(list).into_space(Sealed(Isa::Portable)).unwrap().codec;
        let saved = |text: &String| {
            let mut row = Vec::new();
            codec.encode(text, &mut row);
            codec.decode(&row)
        };
        for character in ('A'..'\u{2e00}').chain('\u{fb00}'..'\u{fb50}') {
            for marks in ["", "\u{323}\u{301}", "\u{345}\u{308}"] {
                let once = saved(&format!("{character}{marks}"));
                assert_eq!(saved(&once), once, "{list}");
            }
        }
    }
}

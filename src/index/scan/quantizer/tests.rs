//! The int8 filter from end to end: the quantiser's codes and terms, through every kernel that this CPU can run.

use fastrand::Rng;

use super::Quantizer;
use crate::kernel::Isa;
use crate::kernel::clouds::{self, Cloud};
use crate::kernel::int8::{Panels, RowTile, TILE_ROWS, Terms};
use crate::kernel::product::product;
use crate::metric::{Dense, Form};

type Row = Vec<u64>;

fn metrics(dims: usize) -> impl Iterator<Item = Dense> {
    let forms =
        move |isa| [Form::Euclidean, Form::Cosine, Form::Dot].map(|form| Dense { form, dims, single: true, isa });
    Isa::available().flat_map(forms)
}

fn rows(rng: &mut Rng, dense: &Dense, cloud: Cloud, count: usize) -> Vec<Row> {
    (0..count).map(|index| cloud.row(rng, dense, index as f64 / count as f64)).collect()
}

fn fitted(dense: Dense, sample: &[Row]) -> Quantizer {
    framed(dense, sample, false)
}

fn framed(dense: Dense, sample: &[Row], tries_damping: bool) -> Quantizer {
    let mut quantizer = Quantizer::new(dense);
    quantizer.refit(&sample.iter().map(Vec::as_slice).collect::<Vec<_>>(), tries_damping);
    quantizer
}

/// The `(row, item)` pairs that survive the tiled kernel.
fn tiled(quantizer: &Quantizer, rows: &[(Vec<u32>, Terms)], items: &[(Vec<u32>, Terms)]) -> Vec<(usize, usize)> {
    let mut panels = Panels::pack(quantizer.range, quantizer.steps(), items.iter().map(|(codes, _)| &codes[..]));
    items.iter().enumerate().for_each(|(item, &(_, terms))| panels.set_terms(item, terms));
    let mut pairs = Vec::new();
    for (index, rows) in rows.chunks(TILE_ROWS).enumerate() {
        let tile = RowTile {
            codes: std::array::from_fn(|row| &rows[row % rows.len()].0[..]),
            terms: std::array::from_fn(|row| rows.get(row).map_or(Terms::NEVER, |&(_, terms)| terms)),
        };
        let mut survivors = Vec::new();
        quantizer.dense.isa.int8_survivors(&tile, &panels, &mut survivors);
        pairs.extend(survivors.into_iter().map(|pair| (index * TILE_ROWS + pair.row as usize, pair.item as usize)));
    }
    pairs
}

/// Puts each query's bound exactly on its point of the given rank, and asserts that no match is lost, whichever side is
/// packed. Gives the share of the other pairs that survived.
fn false_survivors(quantizer: &Quantizer, points: &[Row], queries: &[Row], rank: usize, case: &str) -> f64 {
    let encode = |row: &Row| {
        let mut codes = vec![0; quantizer.steps()];
        let shape = quantizer.encode(row, &mut codes, &mut Vec::new());
        (codes, shape)
    };
    let coded_points: Vec<_> =
        points.iter().map(encode).map(|(codes, shape)| (codes, quantizer.point_terms(&shape))).collect();
    let (mut coded_queries, mut matches) = (Vec::new(), Vec::new());
    for (query, row) in queries.iter().enumerate() {
        let distances: Vec<_> = points.iter().map(|point| quantizer.dense.distance(row, point)).collect();
        let bound = *distances.clone().select_nth_unstable_by(rank, f64::total_cmp).1;
        matches.extend((0..points.len()).filter(|&point| distances[point] <= bound).map(|point| (query, point)));
        let (codes, shape) = encode(row);
        coded_queries.push((codes, quantizer.query_terms(&shape, bound)));
    }
    let mut by_query = tiled(quantizer, &coded_queries, &coded_points);
    let mut by_point = tiled(quantizer, &coded_points, &coded_queries);
    by_query.sort_unstable();
    by_point.sort_unstable();
    for &(query, point) in &matches {
        let ((query_codes, query_terms), (point_codes, point_terms)) = (&coded_queries[query], &coded_points[point]);
        let survived = [
            by_query.binary_search(&(query, point)).is_ok(),
            by_point.binary_search(&(point, query)).is_ok(),
            query_terms.passes(point_terms, product(quantizer.range, query_codes, point_codes)),
        ];
        assert_eq!(survived, [true; 3], "{:?}, {case}: query {query}, point {point}", quantizer.dense);
    }
    assert!(by_query.iter().all(|&(query, point)| query < queries.len() && point < points.len()), "padding survived");
    (by_query.len() - matches.len()) as f64 / (points.len() * queries.len() - matches.len()) as f64
}

#[test]
fn no_match_is_rejected() {
    let mut rng = Rng::with_seed(1);
    for dense in [8, 9, 11, 63, 64, 65, 127, 129, 384].into_iter().flat_map(metrics) {
        for cloud in Cloud::ALL {
            let dense = Dense { single: rng.bool(), ..dense };
            let sizes = (rng.choice([1, 15, 16, 17, 63, 64, 65, 81]), rng.choice([1, 5, 6, 7, 13, 17]));
            let [points, queries] = [sizes.0, sizes.1].map(|count| rows(&mut rng, &dense, cloud, count.unwrap()));
            // A frame may be out of date, so one fitted to other data must be as safe.
            let other = Cloud::ALL[rng.usize(..Cloud::ALL.len())];
            for sample in [&points, &rows(&mut rng, &dense, other, 5)] {
                let (rank, case) = (rng.usize(..points.len().min(9)), format!("{cloud:?} or {other:?}"));
                false_survivors(&fitted(dense, sample), &points, &queries, rank, &case);
            }
        }
    }
}

#[test]
fn the_longest_vectors_do_not_overflow() {
    let mut rng = Rng::with_seed(2);
    for dense in [4096, 65_536].into_iter().flat_map(metrics) {
        let points = [1.0, -1.0].map(|x| clouds::row(&dense, vec![x; dense.dims]).unwrap());
        let queries = [points[0].clone(), points[1].clone(), Cloud::Uniform.row(&mut rng, &dense, 0.0)];
        false_survivors(&Quantizer::new(dense), &points, &queries, 0, "all codes at their largest");
    }
}

#[test]
fn the_ends_of_f64_are_safe() {
    let mut rng = Rng::with_seed(3);
    for dense in metrics(20).map(|dense| Dense { single: false, ..dense }) {
        for powers in [-320..-300, -170..-140, -75..-60, -20..20, 60..75, 140..150, -320..150] {
            let row = |_| {
                let scale = 10f64.powf(rng.i32(powers.clone()).into());
                clouds::row(&dense, Cloud::Uniform.point(&mut rng, 20, 0.0).iter().map(|x| x * scale).collect())
            };
            let points: Vec<_> = (0..40).filter_map(row).collect();
            if points.len() > 3 {
                false_survivors(&framed(dense, &points, true), &points, &points, 3, &format!("{powers:?}"));
                false_survivors(&Quantizer::new(dense), &points, &points, 3, &format!("{powers:?}, unfitted"));
            }
        }
    }
}

#[test]
fn most_far_pairs_are_rejected() {
    let mut rng = Rng::with_seed(4);
    for dense in [16, 100, 384].into_iter().flat_map(metrics) {
        for cloud in [Cloud::Uniform, Cloud::Lattice, Cloud::Tiny, Cloud::Huge, Cloud::FarOff] {
            // Dot cannot centre a far-off cloud, and its cosine distances are as small as their own rounding.
            if cloud != Cloud::FarOff || dense.form == Form::Euclidean {
                let [points, queries] = [200, 6].map(|count| rows(&mut rng, &dense, cloud, count));
                let share = false_survivors(&fitted(dense, &points), &points, &queries, 2, &format!("{cloud:?}"));
                assert!(share < 0.1, "{dense:?}, {cloud:?}: {share} of the far pairs survived");
            }
        }
    }
}

#[test]
fn clusters_far_apart_are_damped_safely_and_keep_the_test_sharp() {
    let mut rng = Rng::with_seed(5);
    for dense in metrics(40).filter(|dense| dense.form != Form::Dot) {
        // With each, the share of the points that the first cluster has at least.
        for (clusters, apart, first) in [(2, 300.0, 0.0), (2, 1e4, 0.7), (5, 1e3, 0.0)] {
            let centres: Vec<_> = (0..clusters).map(|_| Cloud::Uniform.point(&mut rng, dense.dims, 0.0)).collect();
            let mut row = |_| {
                let centre = &centres[if rng.f64() < first { 0 } else { rng.usize(..clusters) }];
                clouds::row(&dense, centre.iter().map(|x| apart * x + rng.f64()).collect()).unwrap()
            };
            let [points, queries]: [Vec<_>; 2] = [256, 24].map(|count| (0..count).map(&mut row).collect());
            let (quantizer, case) =
                (framed(dense, &points[..128], true), format!("{clusters} clusters, {apart} apart"));
            let share = false_survivors(&quantizer, &points, &queries, 2, &case);
            assert!(share < 0.08 || dense.form == Form::Cosine && apart > 1e3, "{dense:?}, {case}: {share} survived");
            for cloud in Cloud::ALL {
                let [points, queries] = [17, 3].map(|count| rows(&mut rng, &dense, cloud, count));
                false_survivors(&quantizer, &points, &queries, 1, &format!("{cloud:?} in the frame of {case}"));
            }
        }
    }
}

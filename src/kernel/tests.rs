//! Every kernel that this CPU can run, against plain arithmetic.

use fastrand::Rng;

use super::Isa;
use super::balls::{BallBlock, LANES};
use super::clouds::{self, Cloud};
use super::int8::{Panels, Range, RowTile, Survivor, TILE_ROWS, Terms};
use crate::metric::{Dense, Form};

const FORMS: [Form; 4] = [Form::Euclidean, Form::Manhattan, Form::Cosine, Form::Dot];
const DIMENSIONS: [usize; 18] = [1, 2, 7, 8, 15, 16, 17, 23, 24, 25, 31, 32, 33, 40, 63, 65, 384, 1031];

#[test]
fn canonical_distances_follow_their_formulas() {
    let mut rng = Rng::with_seed(1);
    for dims in DIMENSIONS {
        let [a, b] = [(); 2].map(|()| Cloud::Uniform.point(&mut rng, dims, 0.0));
        let sum = |term: fn(f64, f64) -> f64| a.iter().zip(&b).map(|(&a, &b)| term(a, b)).sum::<f64>();
        let expected = [
            sum(|a, b| (a - b).powi(2)).sqrt(),
            sum(|a, b| (a - b).abs()),
            1.0 - sum(|a, b| a * b) / sum(|a, _| a * a).sqrt() / sum(|_, b| b * b).sqrt(),
            -sum(|a, b| a * b),
        ];
        for (form, expected) in FORMS.into_iter().zip(expected) {
            let dense = Dense { form, dims, single: false, isa: Isa::Portable };
            let [a, b] = [&a, &b].map(|point| clouds::row(&dense, point.clone()).unwrap());
            assert!((dense.distance(&a, &b) - expected).abs() < 1e-10, "{dense:?}");
        }
    }
    let dense = Dense { form: Form::Euclidean, dims: 2, single: false, isa: Isa::Portable };
    let [a, b] = [[0.0, 0.0], [3e-200, 4e-200]].map(|point| clouds::row(&dense, point.to_vec()).unwrap());
    assert!((dense.distance(&a, &b) / 5e-200 - 1.0).abs() < 1e-15, "squares that underflow");
}

#[test]
fn distances_have_the_same_bits_everywhere_and_pass_the_f32_filter() {
    let mut rng = Rng::with_seed(2);
    for (form, single) in FORMS.into_iter().flat_map(|form| [(form, true), (form, false)]) {
        for (dims, cloud) in DIMENSIONS.into_iter().flat_map(|dims| Cloud::ALL.map(|cloud| (dims, cloud))) {
            let portable = Dense { form, dims, single, isa: Isa::Portable };
            for _ in 0..6 {
                let [a, b] = [rng.f64(), rng.f64()].map(|progress| cloud.row(&mut rng, &portable, progress));
                for (a, b) in [(&a, &b), (&a, &a)] {
                    let distance = portable.distance(a, b);
                    for dense in Isa::available().map(|isa| Dense { isa, ..portable }) {
                        let within = dense.distance_within(b, a, distance).map(f64::to_bits);
                        assert_eq!(within, Some(distance.to_bits()), "{dense:?}, {cloud:?}");
                        assert_eq!(dense.distance_within(a, b, distance.next_down()), None, "{dense:?}, {cloud:?}");
                    }
                }
            }
        }
    }
}

#[test]
fn the_f32_filter_is_tight_even_far_from_the_origin() {
    use super::{exact, quick};
    let mut rng = Rng::with_seed(3);
    for isa in Isa::available() {
        for (dims, cloud) in DIMENSIONS.into_iter().flat_map(|dims| [(dims, Cloud::Uniform), (dims, Cloud::FarOff)]) {
            let [a, b] = [(); 2].map(|()| clouds::single(cloud.point(&mut rng, dims, 0.0)));
            let norms = (exact::dot(&a, &a) * exact::dot(&b, &b)).sqrt();
            if a != b {
                assert!(quick::euclidean_floor(isa, &a, &b) >= 0.999 * exact::euclidean(&a, &b), "{isa:?}, {dims}");
            }
            assert!(quick::manhattan_floor(isa, &a, &b) >= 0.999 * exact::manhattan(&a, &b), "{isa:?}, {dims}");
            assert!(quick::dot_ceiling(isa, &a, &b, norms) <= exact::dot(&a, &b) + 0.001 * norms, "{isa:?}, {dims}");
        }
    }
}

/// With unit scales and no margins the test reads `product >= need`, which pins each product from both sides.
#[test]
fn matrix_products_keep_within_their_stated_rounding() {
    let mut rng = Rng::with_seed(9);
    for isa in Isa::available() {
        for (rows, columns, length) in [(1, 1, 64), (7, 17, 192), (12, 32, 64)] {
            // With one sign throughout, the roundings cancel least.
            let [a, b]: [Vec<_>; 2] = [rows, columns].map(|count| (0..count * length).map(|_| rng.f32()).collect());
            let matrix = super::matrix::Columns::new(columns, length, |column, place| b[column * length + place]);
            let products = matrix.multiply(isa, &a);
            assert_eq!(products.len(), rows * columns);
            for (product, (a, b)) in
                products.iter().zip(a.chunks(length).flat_map(|a| b.chunks(length).map(move |b| (a, b))))
            {
                let exact: f64 = a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
                assert!(
                    (f64::from(*product) - exact).abs() <= matrix.rounding() * exact,
                    "{isa:?}: {product} for {exact}"
                );
            }
        }
    }
}

#[test]
fn int8_kernels_compute_exact_products() {
    let mut rng = Rng::with_seed(4);
    let terms = |need: i32| Terms { scale: 1.0, margin: 0.0, need: need as f32 };
    for isa in Isa::available() {
        let range = isa.int8_range();
        // 32 codes of this size just fit a narrow half-run.
        let largest = if range == Range::Narrow { 31 } else { 127 };
        for steps in [1, 2, 15, 16, 17, 32, 33, 96] {
            for items in [1, 15, 16, 17, 32, 33, 48, 49, 63, 64, 65, 97, 129] {
                let mut code = || {
                    let sign = rng.i32(-2..=2);
                    let one = |_| if sign.abs() == 1 { sign * largest } else { rng.i32(-largest..=largest) };
                    (0..4 * steps).map(one).collect::<Vec<_>>()
                };
                let codes: Vec<_> = (0..TILE_ROWS + items).map(|_| code()).collect();
                let unsigned = |code: &Vec<i32>| {
                    let bytes: Vec<_> = code.iter().map(|&x| (x + i32::from(range.largest())) as u8).collect();
                    bytemuck::pod_collect_to_vec::<u8, u32>(&bytes)
                };
                let words: Vec<_> = codes.iter().map(unsigned).collect();
                let product = |row: usize, item: usize| -> i32 {
                    codes[row].iter().zip(&codes[TILE_ROWS + item]).map(|(a, b)| a * b).sum()
                };
                assert_eq!(
                    isa.int8_product(&words[0], &words[TILE_ROWS], codes[TILE_ROWS].iter().sum()),
                    product(0, 0)
                );
                let mut panels = Panels::pack(range, steps, words[TILE_ROWS..].iter().map(Vec::as_slice));
                let tile = RowTile { codes: std::array::from_fn(|row| &*words[row]), terms: [terms(0); TILE_ROWS] };
                for (pinned, excess) in (0..TILE_ROWS).flat_map(|row| [(row, 0), (row, 1)]) {
                    let needs: Vec<_> = (0..items).map(|item| product(pinned, item) + excess).collect();
                    needs.iter().enumerate().for_each(|(item, &need)| panels.set_terms(item, terms(need)));
                    let mut survivors = Vec::new();
                    isa.int8_survivors(&tile, &panels, &mut survivors);
                    survivors.sort_unstable();
                    let expected: Vec<_> = (0..TILE_ROWS as u32)
                        .flat_map(|row| (0..items as u32).map(move |item| (row, item)))
                        .map(|(row, item)| Survivor { row, item, product: product(row as usize, item as usize) })
                        .filter(|pair| pair.product >= needs[pair.item as usize])
                        .collect();
                    assert_eq!(survivors, expected, "{isa:?}, {steps} steps, {items} items");
                }
            }
        }
    }
}

fn check_balls<const D: usize>(rng: &mut Rng, cloud: Cloud, len: usize) {
    let point = |rng: &mut Rng| <[f64; D]>::try_from(cloud.point(rng, D, 0.7)).unwrap();
    let at = point(rng);
    let mut blocks = vec![BallBlock::<D>::EMPTY; len.div_ceil(LANES)];
    let mut holding = Vec::new();
    for slot in 0..len {
        // The point is right on the edge, or well outside.
        let (centre, share) = (point(rng), if rng.bool() { 1.0 } else { 0.99 });
        let distance = centre.iter().zip(at).map(|(c, x)| (c - x).powi(2)).sum::<f64>().sqrt();
        blocks[slot / LANES].set(slot % LANES, slot as u32, centre, distance * share);
        holding.extend((share == 1.0).then_some((slot as u32, 9)));
    }
    for isa in Isa::available() {
        let mut pairs = Vec::new();
        isa.balls_holding(&blocks, len, (at.map(|x| x as f32), 9), &mut pairs);
        assert!(holding.iter().all(|pair| pairs.contains(pair)), "{isa:?}, {cloud:?}, {len} balls");
        assert!(pairs.is_sorted_by(|a, b| a < b) && pairs.len() <= len, "{isa:?}, {cloud:?}, {len} balls");
        if cloud == Cloud::Uniform {
            assert_eq!(pairs, holding, "{isa:?}, {len} balls");
        }
    }
}

#[test]
fn a_ball_holds_the_points_on_its_edge() {
    let mut rng = Rng::with_seed(5);
    for cloud in Cloud::ALL {
        for len in [0, 1, 15, 16, 17, 63, 64, 65, 127, 128, 129, 300] {
            check_balls::<2>(&mut rng, cloud, len);
            check_balls::<3>(&mut rng, cloud, len);
            check_balls::<8>(&mut rng, cloud, len);
        }
    }
}

#[test]
fn compress_keeps_the_chosen_lanes_in_order() {
    let (mut rng, slots): (_, [u32; 32]) = (fastrand::Rng::with_seed(0), std::array::from_fn(|lane| lane as u32));
    for lanes in (0..200).map(|_| rng.u32(..)).chain([0, 1, 1 << 31, u32::MAX]) {
        let expected: Vec<_> = slots.into_iter().filter(|lane| lanes >> lane & 1 == 1).collect();
        for isa in Isa::available() {
            let mut to = ([0.0; 32], [0; 32]);
            isa.compress((&slots.map(f64::from), &slots), lanes, (&mut to.0, &mut to.1));
            assert_eq!(to.1[..expected.len()], expected, "{isa:?}");
            assert_eq!(to.0.map(|value| value as u32)[..expected.len()], expected, "{isa:?}");
        }
    }
}

#[test]
fn at_most_marks_each_lane() {
    let mut rng = Rng::with_seed(6);
    for isa in Isa::available() {
        for bound in [0.0, 1.0, 2.0, f64::INFINITY] {
            let values = [(); 32].map(|()| [0.0, 1.0, 1f64.next_up(), f64::INFINITY][rng.usize(..4)]);
            let expected: Vec<_> = (0..32).filter(|&lane| values[lane] <= bound).collect();
            assert_eq!(super::bits(isa.at_most(&values, bound)).collect::<Vec<_>>(), expected, "{isa:?}");
        }
    }
}

//! The first stage, its patches and the guessed bounds, against brute force.

use fastrand::Rng;

use super::Vectors;
use super::head::{Head, Projection};
use super::patches::{Disc, Patch};
use super::rounds::rounds;
use super::store::Store;
use super::tiles::FIRST_ROUND;
use crate::index::Best;
use crate::index::scan::axes::principal_axes;
use crate::index::scan::quantizer::Quantizer;
use crate::index::scan::{ScanIndex, Sieve};
use crate::index::tests::history::{self, Size};
use crate::index::tests::{NoFacts, plan};
use crate::kernel::clouds::{self, Cloud, nearly_flat, single};
use crate::kernel::product::product;
use crate::kernel::{Isa, Pool};
use crate::metric::{Dense, Form};
use crate::{Cosine, Dot, Euclidean, Index, Metric};

type Row = Vec<u64>;

/// Puts a bound exactly on each pair of the rows, and asserts that their heads pass and their discs touch. Gives the share that pass under
/// half that bound, or nothing if the sample has no axes.
fn check_heads(dense: Dense, (sample, axes): (&[Row], usize), rows: &[Row], case: &str) -> Option<f64> {
    let (mut quantizer, sample) = (Quantizer::new(dense), sample.iter().map(Vec::as_slice));
    quantizer.refit(&sample.clone().collect::<Vec<_>>(), false);
    let axes = principal_axes(dense.isa, &quantizer.place_all(sample), quantizer.padded(), axes);
    let Head { projection, mut stage } =
        Head::new(Projection::new(dense.isa, axes, if dense.form == Form::Dot { 0.0 } else { 0.1 })?);
    let mut store = Store::default();
    (0..).zip(rows).for_each(|(slot, row)| store.insert(slot, row[..].into()));
    stage.points.outdate_all(&store);
    stage.points.update(&store.rows, &Pool::default(), |entries| projection.encode(&quantizer, entries));
    let mut loose = 0;
    for (a, b) in (0..rows.len()).flat_map(|a| (0..rows.len()).map(move |b| (a, b))) {
        let ((query_codes, query), (point_codes, point)) = (stage.points.get(a as u32), stage.points.get(b as u32));
        let product = product(quantizer.range, query_codes, point_codes);
        let passes = |bound| quantizer.query_terms(query, bound).passes(&quantizer.point_terms(point), product);
        let distance = dense.distance(&rows[a], &rows[b]);
        assert!(passes(distance), "{dense:?}, {case}: rows {a} and {b}");
        let patch = Patch::around(&[(0, Disc::new(point, &quantizer.point_terms(point)))]);
        let is_near = patch.is_near(&Disc::new(query, &quantizer.query_terms(query, distance)));
        assert!(is_near || dense.form == Form::Dot, "{dense:?}, {case}: the discs of rows {a} and {b}");
        loose += usize::from(a != b && passes(distance - distance.abs() / 2.0));
    }
    Some(loose as f64 / rows.len().pow(2) as f64)
}

fn metrics(dims: usize) -> impl Iterator<Item = Dense> {
    let forms = [Form::Euclidean, Form::Cosine, Form::Dot];
    Isa::available().flat_map(move |isa| forms.map(|form| Dense { form, dims, single: true, isa }))
}

#[test]
fn no_match_fails_on_its_head_whatever_the_axes() {
    let (mut rng, mut checked) = (Rng::with_seed(1), 0);
    for dense in [33, 70].into_iter().flat_map(metrics) {
        for cloud in Cloud::ALL {
            let (dense, other) = (Dense { single: rng.bool(), ..dense }, rng.choice(Cloud::ALL).unwrap());
            let [rows, others]: [Vec<_>; 2] = [cloud, other]
                .map(|cloud| (0..14).map(|at| cloud.row(&mut rng, &dense, f64::from(at) / 14.0)).collect());
            for sample in [&rows, &others] {
                let case = format!("{cloud:?} or {other:?}");
                checked += check_heads(dense, (sample, rng.usize(1..16)), &rows, &case).iter().count();
            }
        }
    }
    assert!(checked > 100, "few samples had axes");
}

/// The inequality has no slack when the rests are nothing, or all point one way. A rest near zero is also the least
/// accurate.
#[test]
fn heads_are_safe_and_sharp_where_they_lose_nothing() {
    let mut rng = Rng::with_seed(2);
    for dense in [48, 700].into_iter().flat_map(metrics) {
        for (rank, noise, single) in
            [(7, 0.0, true), (7, 1e-9, false), (7, 1e-3, true), (8, 0.0, false), (2, 0.0, true)]
        {
            let dense = Dense { single, ..dense };
            let row = |_| clouds::row(&dense, nearly_flat(&mut rng, dense.dims, rank, noise)).unwrap();
            let (rows, case): (Vec<_>, _) = ((0..30).map(row).collect(), format!("rank {rank}, noise {noise}"));
            let loose = check_heads(dense, (&rows[..20], 7), &rows[14..], &case).unwrap();
            assert!(loose < 0.1 || rank != 7 || dense.form == Form::Dot, "{dense:?}, {case}: {loose} passed");
        }
    }
}

/// Checks a history, and gives the sieve. An eager one takes a head at every review, and reviews before every sweep.
fn history<M>(metric: M, source: &dyn Fn(&mut Rng, f64) -> Vec<f64>, size: Size, seed: u64, eager: bool) -> Vectors
where
    M: Metric<Point = Vec<f32>> + Clone,
{
    let isa = Isa::available().nth(seed as usize % Isa::available().count()).unwrap();
    let plan = plan(metric.clone(), Index::Scan, isa, 1 + seed as usize % 2);
    let mut vectors = Vectors::new(plan.settings.space.quantizable().unwrap(), plan.settings.pool.clone(), None);
    if eager {
        (vectors.tuner.patience, vectors.tuner.most_cost, vectors.until_trial) = (0.0, f64::INFINITY, 0);
    }
    let mut index = ScanIndex::new(vectors);
    history::check((&metric, &plan, &mut index), &|rng, at| single(source(rng, at)), size, seed, "heads");
    index.sieve
}

#[test]
fn histories_are_exact_behind_a_first_stage() {
    let (size, mut heads) = (Size { points: 90, queries: 40, groups: 2, rounds: 4 }, 0);
    for (cloud, seed) in Cloud::ALL.into_iter().zip(0..) {
        let source = |rng: &mut Rng, progress| cloud.point(rng, 34, progress);
        let sieves = [
            history(Euclidean::new(34), &source, size, seed, true),
            history(Cosine::new(34), &source, size, seed + 100, true),
            history(Dot::new(34), &source, size, seed + 200, true),
        ];
        heads += sieves.iter().filter(|sieve| sieve.head.is_some()).count();
    }
    assert!(heads > 20, "only {heads} histories had a head");
}

#[test]
fn a_head_is_chosen_only_where_it_prunes() {
    let mut rng = Rng::with_seed(3);
    let dense = Dense { form: Form::Euclidean, dims: 256, single: true, isa: Isa::best() };
    for (rank, noise, expected) in [(10, 0.01, Some(4)), (0, 1.0, None)] {
        let row = |_| clouds::row(&dense, nearly_flat(&mut rng, dense.dims, rank, noise)).unwrap();
        let rows: Vec<_> = (0..250).map(row).collect();
        let rows: Vec<_> = rows.iter().map(Vec::as_slice).collect();
        let (fitted, tried, asked) = (&rows[..40], &rows[40..240], &rows[240..]);
        let nearest = |query| tried.iter().map(|point| dense.distance(query, point)).fold(f64::INFINITY, f64::min);
        let probes: Vec<_> = asked.iter().map(|&query| (query, nearest(query))).collect();
        let mut sieve = Vectors::new(dense, Pool::default(), None);
        let chosen = sieve.tuner.review(&sieve.quantizer, [fitted, tried], &probes, (100_000_000, 20_000));
        assert_eq!(chosen.map(|projection| Head::new(projection).stage.points.steps), expected);
    }
}

/// One coordinate dwarfs the others just enough that the codes rank the points roughly, so that some guesses fail.
#[test]
fn guessed_bounds_lose_nothing() {
    for (large, seed) in [1.0, 30.0, 100.0, 300.0, 1e3].into_iter().zip(0..) {
        let source = |rng: &mut Rng, _| {
            let mut point = Cloud::Uniform.point(rng, 64, 0.0);
            point[0] += large;
            point
        };
        history(Dot::new(64), &source, Size { points: 300, queries: 40, groups: 1, rounds: 3 }, seed, false);
        let few = |rng: &mut Rng, _| nearly_flat(rng, 64, 1 + seed as usize, 1.0 / large);
        history(Euclidean::new(64), &few, Size { points: 300, queries: 40, groups: 1, rounds: 3 }, seed, false);
    }
}

/// A sieve that holds these rows, each in the slot of its place.
fn sieve_of(dense: Dense, points: &[Row], queries: &[Row]) -> Vectors {
    let mut sieve = Vectors::new(dense, Pool::default(), None);
    (0..).zip(points).for_each(|(slot, row)| sieve.insert_point(slot, 0, row[..].into()));
    (0..).zip(queries).for_each(|(slot, row)| sieve.insert_query(slot, row));
    sieve
}

/// Sweeps all the points, and compares a few of the searches with brute force.
fn check_sweep(sieve: &Vectors, mut searches: Vec<Best>) {
    let (points, bounds): (Vec<_>, Vec<_>) =
        ((0..sieve.points.live as u32).collect(), searches.iter().map(|best| best.bound).collect());
    sieve.sweep_on_cpu(&points, &mut searches, &NoFacts);
    for (mut best, bound) in searches.into_iter().zip(bounds).step_by(points.len() / 60) {
        let mut all: Vec<_> = points.iter().map(|&point| (sieve.distance(best.query, point), point)).collect();
        all.retain(|&(distance, _)| distance <= bound);
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all.truncate(best.want());
        best.finish(&NoFacts);
        assert_eq!(best.found().steady.iter().map(|found| (found.distance, found.point)).collect::<Vec<_>>(), all);
    }
}

#[test]
fn a_sample_that_has_all_the_nearest_loses_nothing() {
    let (mut rng, dense) =
        (Rng::with_seed(4), Dense { form: Form::Euclidean, dims: 64, single: true, isa: Isa::best() });
    let sample = rounds(&(0..400).collect::<Vec<_>>(), FIRST_ROUND).swap_remove(0);
    let mut row = |scale: f64| {
        clouds::row(&dense, Cloud::Uniform.point(&mut rng, 64, 0.0).into_iter().map(|x| x * scale).collect()).unwrap()
    };
    let points: Vec<_> =
        (0..400).map(|slot| row(if sample.contains(&slot) { 1.0 + f64::from(slot) / 50.0 } else { 40.0 })).collect();
    let mut sieve = sieve_of(dense, &points, &(0..13).map(|_| row(0.1)).collect::<Vec<_>>());
    sieve.encode();
    check_sweep(&sieve, (0..13).map(|query| Best::new(query, 20, f64::INFINITY, false)).collect());
}

#[test]
fn skipping_patches_loses_nothing() {
    let mut rng = Rng::with_seed(5);
    for (form, bound) in [(Form::Euclidean, 0.15), (Form::Cosine, 0.01)] {
        let dense = Dense { form, dims: 32, single: true, isa: Isa::best() };
        let rows: Vec<_> = (0..620).map(|_| clouds::row(&dense, nearly_flat(&mut rng, 32, 3, 0.01)).unwrap()).collect();
        let mut sieve = sieve_of(dense, &rows[..300], &rows[300..]);
        let sample = sieve.quantizer.place_all(sieve.points.sample(30));
        let axes = principal_axes(dense.isa, &sample, sieve.quantizer.padded(), 3);
        let head = sieve.head.insert(Head::new(Projection::new(dense.isa, axes, 0.0).unwrap()));
        head.stage.outdate_all(&sieve.points, &sieve.queries);
        sieve.encode();
        // Those without a bound meet every patch, and narrow their discs on the way.
        let search = |query| Best::new(query, 20, if query % 7 == 0 { f64::INFINITY } else { bound }, false);
        let mut searches: Vec<_> = (0..320).map(search).collect();
        let parts = sieve.parts(&(0..300).collect::<Vec<_>>(), &&mut searches[..]);
        assert!(parts.iter().all(|part| part.patch.is_some()), "{form:?} has no patches");
        check_sweep(&sieve, searches);
    }
}

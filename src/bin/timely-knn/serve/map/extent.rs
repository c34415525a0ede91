//! The part of the map in which the points are.

use super::places::{Bounds, Pair, widen};

/// One in so many points at each edge may be a stray.
const STRAY_SHARE: usize = 20;
/// A stray is so many times further from the others than those are wide.
const STRAY_DISTANCE: f64 = 10.0;

/// Leaves out strays, and says how many. On the globe it goes the short way round, so its east may be beyond 180°.
pub fn extent(mut points: Vec<Pair>, on_globe: bool) -> Option<(Bounds, usize)> {
    if on_globe {
        let mut degrees = [false; 360];
        let degree = |x: f64| (x + 180.0).rem_euclid(360.0) as usize % 360;
        points.iter().for_each(|&[x, _]| degrees[degree(x)] = true);
        let gap_before = |start: usize| (1..360).take_while(|back| !degrees[(start + 360 - back) % 360]).count();
        let west =
            (0..360).rev().filter(|&start| degrees[start]).max_by_key(|&start| gap_before(start))? as f64 - 180.0;
        points.iter_mut().for_each(|[x, _]| *x = west + (*x - west).rem_euclid(360.0));
    }
    let (count, last) = (points.len(), points.len().checked_sub(1)?);
    let outer = if count < 5 { 0 } else { count.div_ceil(STRAY_SHARE) };
    let [[west, east], [south, north]] = [0, 1].map(|axis| {
        [outer, last - outer]
            .map(|rank| points.select_nth_unstable_by(rank, |a, b| a[axis].total_cmp(&b[axis])).1[axis])
    });
    let reach = STRAY_DISTANCE * (east - west).max(north - south);
    points.retain(|[x, y]| (west - reach..=east + reach).contains(x) && (south - reach..=north + reach).contains(y));
    Some((points.iter().copied().fold(None, widen)?, count - points.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_at_the_antimeridian_is_one_and_a_stray_is_left_out() {
        let fleet = [[179.0, 10.0], [179.5, 11.0], [-179.5, 10.5], [-179.0, 10.0], [179.25, 10.25]];
        assert_eq!(extent(fleet.into(), true), Some(([179.0, 10.0, 181.0, 11.0], 0)));
        assert_eq!(extent([&fleet[..], &[[0.0, 0.0]]].concat(), true), Some(([179.0, 10.0, 181.0, 11.0], 1)));
        assert_eq!(extent(vec![[-3.0, 1.0], [900.0, 2.0]], false), Some(([-3.0, 1.0, 900.0, 2.0], 0)));
        assert_eq!(extent(Vec::new(), true), None);
    }
}

//! The exact test behind containment: what an edge does to the ray that goes from a place towards greater x.

use std::cmp::Ordering;

use super::bounds::Xy;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Crossing {
    Misses,
    /// A corner that is level with the ray counts as below it, so that the two edges that meet there agree.
    Crosses,
    /// The place is on the edge.
    Touches,
}

#[inline]
pub(super) fn crossing(a: Xy, b: Xy, place @ [x, y]: Xy) -> Crossing {
    if ((a[1] < y) & (b[1] < y)) | ((a[1] > y) & (b[1] > y)) | ((a[0] < x) & (b[0] < x)) {
        return Crossing::Misses;
    }
    let ahead = (a[0] > x) & (b[0] > x)
        || match side(a, b, place) {
            Ordering::Equal => return Crossing::Touches,
            side => side.is_gt() == (b[1] > a[1]),
        };
    if ahead & ((a[1] > y) != (b[1] > y)) { Crossing::Crosses } else { Crossing::Misses }
}

/// A line that has a shape on its left and nothing on its right, within some box.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
pub(crate) struct Border(pub(super) [Xy; 2]);

impl Border {
    /// Whether the shape holds a place in that box.
    #[inline]
    pub fn holds(&self, place: Xy) -> bool {
        side(self.0[0], self.0[1], place).is_ge()
    }
}

/// `Greater` if the place is to the left of the way from `a` to `b`, and `Equal` if the three are in line.
#[inline]
pub(super) fn side(a: Xy, b: Xy, place: Xy) -> Ordering {
    let coord = |[x, y]: Xy| robust::Coord { x, y };
    let area = robust::orient2d(coord(a), coord(b), coord(place));
    // `robust` is exact unless a product underflows, and that can sway only a result near zero.
    if area.abs() > 1e-200 { area.total_cmp(&0.0) } else { side_in_integers(a, b, place) }
}

/// A finite number as an integer and a power of two, the latter less a constant.
fn split(x: f64) -> (i128, u32) {
    let (fraction, power) = (x.to_bits() & ((1 << 52) - 1), (x.to_bits() >> 52) as u32 & 0x7ff);
    let whole = i128::from(fraction | u64::from(power > 0) << 52);
    (if x < 0.0 { -whole } else { whole }, power.max(1))
}

/// Adds the determinant's six products from the smallest power up. Bits that are shifted out can only break a tie.
#[cold]
fn side_in_integers(a: Xy, b: Xy, c: Xy) -> Ordering {
    let factors = [(a[0], b[1]), (-a[1], b[0]), (b[0], c[1]), (-b[1], c[0]), (c[0], a[1]), (-c[1], a[0])];
    let mut products = factors.map(|(x, y)| (split(x).1 + split(y).1, split(x).0 * split(y).0));
    products.sort_unstable();
    let (mut sum, mut power, mut remainder) = (0i128, 0, false);
    for (next_power, product) in products {
        let shift = (next_power - power).min(127);
        remainder |= sum >> shift << shift != sum;
        (sum, power) = ((sum >> shift) + product, next_power);
    }
    sum.cmp(&0).then(remainder.cmp(&false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_side_is_the_same_at_every_scale() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let corners = [(); 3].map(|()| [rng.i32(-3..=3), rng.i32(-3..=3)]);
            let [a, b, c] = corners;
            let expected = ((b[0] - a[0]) * (c[1] - a[1])).cmp(&((b[1] - a[1]) * (c[0] - a[0])));
            let scales = [(); 2].map(|()| libm::ldexp(1.0, rng.i32(-1074..490)));
            let [a, b, c] = corners.map(|[x, y]| [f64::from(x) * scales[0], f64::from(y) * scales[1]]);
            assert_eq!((side(a, b, c), side_in_integers(a, b, c)), (expected, expected), "{a:?} {b:?} {c:?}");
        }
    }

    #[test]
    fn the_smallest_step_leaves_a_line() {
        let (a, b, step) = ([-0.1, -0.1], [0.1, 0.1], f64::from_bits(1));
        let sides = [[0.0, step], [step, step], [step, 0.0]].map(|place| side(a, b, place));
        assert_eq!(sides, [Ordering::Greater, Ordering::Equal, Ordering::Less]);
    }
}

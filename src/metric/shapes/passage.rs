//! How a straight path passes a shape: how near it comes, how soon, and on which side it comes out.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::bounds::{Bounds, Xy};
use super::crossing::side;
use super::prepared::Shape;
use super::surface::Surface;

/// Distances that differ by less than this share are one, as along an edge that is parallel to the path.
const LEVEL: f64 = 1e-12;

/// An edge that the path touches, and the share of the way at which it first does.
struct Cut {
    edge: usize,
    share: f64,
    /// Written with the longitudes that the edge has.
    path: [Xy; 2],
}

/// The share of the way from `from` to `to` at which a place on that line lies.
fn share_of([from, to]: [Xy; 2], place: Xy) -> f64 {
    let axis = Bounds::around(&[from, to]).longer_axis();
    ((place[axis] - from[axis]) / (to[axis] - from[axis])).clamp(0.0, 1.0)
}

/// Whether they touch is decided exactly.
fn first_touch(path @ [from, to]: [Xy; 2], [a, b]: [Xy; 2]) -> Option<f64> {
    Bounds::around(&path).clip(&Bounds::around(&[a, b]))?;
    let (ends, corners) = (path.map(|end| side(a, b, end)), [a, b].map(|corner| side(from, to, corner)));
    if [ends, corners].iter().any(|[one, other]| one == other && one.is_ne()) {
        return None;
    }
    let [before, after] = path.map(|end| ((b[0] - a[0]) * (end[1] - a[1]) - (b[1] - a[1]) * (end[0] - a[0])).abs());
    Some(match before + after {
        whole if whole > 0.0 && ends != [Ordering::Equal; 2] => before / whole,
        _ => share_of(path, a).min(share_of(path, b)),
    })
}

impl Shape {
    /// The least distance from the path, and the share of the way at which it first comes to that. The result is exact
    /// if it is at most `bound`. On the globe, the path spans at most a whole turn of longitude.
    pub fn approach(&self, from: Xy, to: Xy, bound: f64) -> Option<(f64, f64)> {
        let (outline, surface) = (self.outline(), self.surface());
        if from == to {
            return Some((self.distance_within(from, bound)?, 0.0));
        }
        let path @ [from, to] = self.wrapped([from, to]);
        if self.holds(&outline, from) {
            return Some((0.0, 0.0));
        }
        if let Some(share) = self.cuts(path).iter().map(|cut| cut.share).reduce(f64::min) {
            return Some((0.0, share));
        }
        if bound == 0.0 {
            return None;
        }
        let (around, mut limit) = (self.bounds_of(path), surface.limit(bound));
        // Each has its size, its share of the way, and its places on the path and on the shape.
        let mut nearest = SmallVec::<[(f64, f64, Xy, Xy); 8]>::new();
        self.search(
            &outline,
            |bounds| surface.floor(&around, bounds),
            limit,
            |edges| {
                for [a, b] in edges.map(|edge| outline.ends(edge)) {
                    let from_ends = [(0.0, from), (1.0, to)].map(|(share, end)| {
                        let (size, foot) = surface.foot(a, b, surface.wrap(end));
                        (size, share, end, foot)
                    });
                    let from_corners = [a, b].map(|corner| {
                        let (size, foot) = surface.foot(from, to, surface.wrap(corner));
                        (size, share_of(path, foot), foot, corner)
                    });
                    for way in from_ends.into_iter().chain(from_corners) {
                        limit = limit.min(surface.padded(way.0));
                        nearest.extend((way.0 <= limit).then_some(way));
                    }
                }
                limit
            },
        );
        nearest.retain(|way| way.0 <= limit);
        let ways: SmallVec<[_; 8]> =
            nearest.iter().map(|&(_, share, place, foot)| (surface.between(place, foot), share)).collect();
        let least = ways.iter().map(|way| way.0).reduce(f64::min)?;
        let level = ways.iter().filter(|way| way.0 <= least * (1.0 + LEVEL));
        Some((least.max(f64::MIN_POSITIVE), level.map(|way| way.1).fold(1.0, f64::min)))
    }

    /// For a line that the path cuts: `Greater` if it comes out of its last cut on the left, and `Less` on the right.
    pub fn side_after(&self, from: Xy, to: Xy) -> Option<Ordering> {
        let outline = self.outline();
        if outline.kind.has_area() || !outline.kind.has_length() {
            return None;
        }
        let cuts = self.cuts(self.wrapped([from, to]));
        let last = cuts.iter().max_by(|a, b| a.share.total_cmp(&b.share).then(a.edge.cmp(&b.edge)))?;
        let ([from, to], [a, b]) = (last.path, outline.ends(last.edge));
        let is_joined = |edge: usize, corner| side(from, to, corner).is_eq() && cuts.iter().any(|cut| cut.edge == edge);
        let [a, b, c] = match last.edge.checked_sub(1) {
            Some(before) if is_joined(before, a) => [outline.ends(before)[0], a, b],
            _ if is_joined(last.edge + 1, b) => [a, b, outline.ends(last.edge + 1)[1]],
            _ => return Some(side(a, b, to)).filter(|side| side.is_ne()),
        };
        // The inner side of a bend is where both of its edges agree.
        let sides = [side(a, b, to), side(b, c, to)];
        Some(if side(a, b, c).is_gt() { sides[0].min(sides[1]) } else { sides[0].max(sides[1]) })
            .filter(|side| side.is_ne())
    }

    fn wrapped(&self, [from, to]: [Xy; 2]) -> [Xy; 2] {
        let start = self.surface().wrap(from);
        [start, [to[0] + (start[0] - from[0]), to[1]]]
    }

    /// As [`Surface::floor`] takes them.
    fn bounds_of(&self, path: [Xy; 2]) -> Bounds {
        let mut bounds = Bounds::around(&path);
        if self.surface() == Surface::Globe && path[1][0].abs() > 180.0 {
            (bounds.low[0], bounds.high[0]) = (-180.0, 180.0);
        }
        bounds
    }

    fn cuts(&self, path: [Xy; 2]) -> SmallVec<[Cut; 2]> {
        let (outline, mut cuts) = (self.outline(), SmallVec::new());
        let turns: &[f64] =
            if self.surface() == Surface::Globe { &[0.0, 360.0, -360.0, 720.0, -720.0] } else { &[0.0] };
        for path in turns.iter().map(|turn| path.map(|[x, y]| [x + turn, y])) {
            let around = Bounds::around(&path);
            let is_clear =
                |bounds: &Bounds| around.clip(bounds).is_none() || bounds.is_beside(path[0], path[1], [0.0; 2]);
            if !is_clear(&outline.bounds) {
                self.search(
                    &outline,
                    |bounds| f64::from(is_clear(bounds)),
                    0.0,
                    |edges| {
                        cuts.extend(edges.filter_map(|edge| {
                            Some(Cut { edge, share: first_touch(path, outline.ends(edge))?, path })
                        }));
                        0.0
                    },
                );
            }
        }
        cuts
    }
}

//! A shape that is ready for many tests. It gives what its [`Outline`] gives, and looks at only a few edges.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::ops::Range;

use smallvec::SmallVec;

use super::bands::Bands;
use super::bounds::{Bounds, Xy};
use super::crossing::{Border, Crossing, crossing, side};
use super::edge_tree::EdgeTree;
use super::outline::Outline;
use super::surface::Surface;
use crate::kernel::prefetch;

/// Up to this many corners, going through all the edges costs no more than an index of them.
const FEW_CORNERS: usize = 20;
/// Ends a search, as no floor is below it.
const STOP: f64 = -1.0;

/// What a shape is to all the places in a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    /// It holds them.
    Inside,
    /// They are beyond the distance.
    Beyond,
    /// Each needs a test.
    Unclear,
}

pub(crate) struct Shape {
    surface: Surface,
    row: Box<[u64]>,
    indexes: Option<Box<Indexes>>,
}

/// Each is built when it is first needed, since many shapes never meet a point.
#[derive(Default)]
struct Indexes {
    tree: OnceCell<EdgeTree>,
    bands: OnceCell<Bands>,
}

impl Shape {
    pub fn new(surface: Surface, row: &[u64]) -> Self {
        let indexes = (Outline::read(surface, row).corners.len() > FEW_CORNERS).then(Box::default);
        Self { surface, row: row.into(), indexes }
    }

    #[inline]
    pub(super) fn surface(&self) -> Surface {
        self.surface
    }

    #[inline]
    pub fn row(&self) -> &[u64] {
        &self.row
    }

    #[inline]
    pub fn outline(&self) -> Outline<'_> {
        Outline::read(self.surface, &self.row)
    }

    #[inline]
    pub fn has_indexes(&self) -> bool {
        self.indexes.is_some()
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch(if self.has_indexes() { &self.row[..1] } else { &self.row });
    }

    /// As [`Bands::prefetch`], for a test of this place.
    #[inline]
    pub fn prefetch_near(&self, [_, y]: Xy, runs: bool) {
        if let Some(bands) = self.indexes.as_ref().and_then(|indexes| indexes.bands.get()) {
            bands.prefetch(y, runs);
        }
    }

    /// The canonical distance from a place, as it was given, if that is at most `bound`.
    #[inline]
    pub fn distance_within(&self, given: Xy, bound: f64) -> Option<f64> {
        let (outline, place) = (self.outline(), self.surface.wrap(given));
        // The search for the nearest edge of a line shows whether the place may be on it.
        if (outline.kind.has_area() || bound == 0.0) && self.holds(&outline, place) {
            return Some(0.0);
        }
        if bound == 0.0 && outline.kind.has_length() {
            return None;
        }
        let at = Bounds::at(place);
        let distance = match self.surface.weights(place, &outline.bounds, bound) {
            Some([x, y]) => self.distance_to_edges(&outline, given, bound, |bounds| {
                let [east, north] = [at.gap(bounds, 0), at.gap(bounds, 1)];
                x * (east * east) + y * (north * north)
            }),
            None => self.distance_to_edges(&outline, given, bound, |bounds| self.surface.floor(&at, bounds)),
        };
        (distance <= bound).then_some(distance)
    }

    /// What the shape is to a box of wrapped places. `Unclear` is never wrong.
    pub fn relation(&self, places: &Bounds, distance: f64) -> Relation {
        self.relation_by(&self.near_edges(places, distance, 1), places)
    }

    /// As [`relation`](Self::relation), and for a box that is unclear, the border that settles it if there is one.
    ///
    /// Take a polygon, a distance of 0, and a box that only one edge may enter. That edge has both its ends outside, or
    /// its neighbour would enter too. So each side of its line is inside or outside as a whole, and one corner speaks
    /// for it. If the two sides differ, the edge does cross the box, and covers all of the line that is in it.
    pub fn relation_or_border(&self, places: &Bounds, distance: f64) -> (Relation, Option<Border>) {
        let outline = self.outline();
        // A shape that reaches a pole or the antimeridian holds places that lie beyond its edges.
        let is_plain = distance == 0.0 && outline.kind.has_area() && self.surface.is_flat_over(&outline.bounds);
        let edges = self.near_edges(places, distance, 1 + usize::from(is_plain));
        let border = |edge| {
            let ([a, b], Bounds { low, high }) = (outline.ends(edge), *places);
            let corners = [low, high, [low[0], high[1]], [high[0], low[1]]];
            let holds = |hand| Some(self.holds(&outline, corners.into_iter().find(|&at| side(a, b, at) == hand)?));
            let (left, right) = (holds(Ordering::Greater)?, holds(Ordering::Less)?);
            (left != right).then_some(Border(if left { [a, b] } else { [b, a] }))
        };
        (
            self.relation_by(&edges, places),
            if let (&[edge], true) = (&edges[..], is_plain) { border(edge) } else { None },
        )
    }

    fn relation_by(&self, near_edges: &[usize], places: &Bounds) -> Relation {
        match near_edges {
            // No edge enters the box, so one place speaks for all.
            [] if self.holds(&self.outline(), places.low) => Relation::Inside,
            [] => Relation::Beyond,
            _ => Relation::Unclear,
        }
    }

    /// Up to `most` of the edges that may be within a distance of the box.
    fn near_edges(&self, places: &Bounds, distance: f64, most: usize) -> SmallVec<[usize; 2]> {
        let (outline, surface) = (self.outline(), self.surface);
        let (limit, margins, mut near) = (surface.limit(distance), surface.margins(places, distance), SmallVec::new());
        let may_be_near = |&edge: &usize| {
            let ends @ [a, b] = outline.ends(edge);
            let bounds = Bounds::around(&ends);
            let mut copies = surface.turns().iter().map(|&turn| places.shifted(turn));
            copies.any(|copy| copy.widened(margins).clip(&bounds).is_some() && !copy.is_beside(a, b, margins))
                && surface.floor(places, &bounds) <= limit
        };
        self.search(
            &outline,
            |bounds| surface.floor(places, bounds),
            limit,
            |edges| {
                near.extend(edges.filter(may_be_near).take(most - near.len()));
                if near.len() == most { STOP } else { limit }
            },
        );
        near
    }

    #[inline]
    pub(super) fn holds(&self, outline: &Outline<'_>, place: Xy) -> bool {
        outline.holds_by(place, |place| match &self.indexes {
            None => outline.encloses(place),
            Some(indexes) if outline.kind.has_area() => {
                indexes.bands.get_or_init(|| Bands::new(outline)).encloses(outline.corners, place)
            }
            Some(_) => self.passes_through(outline, place),
        })
    }

    fn passes_through(&self, outline: &Outline<'_>, place: Xy) -> bool {
        let (floor, mut touched) = (|bounds: &Bounds| if bounds.holds(place) { 0.0 } else { 1.0 }, false);
        self.search(outline, floor, 0.0, |edges| {
            touched = edges.map(|edge| outline.ends(edge)).any(|[a, b]| crossing(a, b, place) == Crossing::Touches);
            if touched { STOP } else { 0.0 }
        });
        touched
    }

    /// For a place that is in none of the shape's polygons. The result is exact if it is at most `bound`, and otherwise
    /// above it. Only the feet whose sizes are too close to the least to tell apart are measured.
    #[inline(never)]
    fn distance_to_edges(&self, outline: &Outline<'_>, given: Xy, bound: f64, floor: impl Fn(&Bounds) -> f64) -> f64 {
        let (surface, place, mut grazes) = (self.surface, self.surface.wrap(given), false);
        let (mut limit, mut feet) = (surface.limit(bound), SmallVec::<[(f64, Xy); 8]>::new());
        let visit = |edges: Range<usize>| {
            for ends @ [a, b] in edges.map(|edge| outline.ends(edge)) {
                let floor = floor(&Bounds::around(&ends));
                grazes |= floor == 0.0;
                if floor > limit {
                    continue;
                }
                let foot @ (size, _) = surface.foot(a, b, place);
                if size <= limit && feet.last() != Some(&foot) {
                    limit = limit.min(surface.padded(size));
                    if feet.last().is_some_and(|&(size, _)| size > limit) {
                        feet.pop();
                    }
                    feet.push(foot);
                }
            }
            limit
        };
        self.search(outline, &floor, surface.limit(bound), visit);
        if grazes && !outline.kind.has_area() && self.holds(outline, place) {
            return 0.0;
        }
        let least = feet.iter().filter(|&&(size, _)| size <= limit);
        least.map(|&(_, foot)| outline.distance_to_foot(given, foot)).fold(f64::INFINITY, f64::min)
    }

    /// As [`EdgeTree::search`], except that a shape with few corners visits all its edges.
    #[inline]
    pub(super) fn search(
        &self,
        outline: &Outline<'_>,
        floor: impl Fn(&Bounds) -> f64,
        limit: f64,
        mut visit: impl FnMut(Range<usize>) -> f64,
    ) {
        match &self.indexes {
            Some(indexes) => indexes.tree.get_or_init(|| EdgeTree::new(outline)).search(floor, limit, visit),
            None => outline.edges().for_each(|(edges, _)| _ = visit(edges)),
        }
    }
}

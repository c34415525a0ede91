//! Containment in a polygon with many corners, from the few edges that are next to the place.
//!
//! The plane is cut into level *bands*. Within a band, edges whose ranges of x overlap make a *run*. No edge enters the
//! gap between two runs, so all of it is inside or all of it is outside, and a place there needs no test. A place in a
//! run starts from the gap to its right, and counts only the run's own crossings.

use super::bounds::Xy;
use super::crossing::{Crossing, crossing};
use super::outline::Outline;
use super::ruler::Ruler;
use crate::kernel::{larger, prefetch, smaller};

/// On an edge in a run's list: it is the last there of its polygon.
const LAST: u32 = 1 << 31;
/// With `LAST`: that polygon has the gap to the right of the run.
const INSIDE: u32 = 1 << 30;

pub(super) struct Bands {
    /// Each step is a band.
    levels: Ruler,
    /// By band, and one more: where its runs start.
    starts: Vec<u32>,
    /// Each band's from right to left.
    runs: Vec<Run>,
    edges: Vec<u32>,
}

struct Run {
    low: f64,
    high: f64,
    first_edge: u32,
    /// None, if a polygon has the whole run inside.
    edges: u32,
    /// Some polygon has the gap to its right.
    follows_inside: bool,
}

/// The part of an edge that is in one band.
#[derive(Clone, Copy, Default)]
struct Piece {
    low: f64,
    high: f64,
    edge: u32,
    polygon: u32,
}

/// A band for each edge at most, and few enough that the average edge is in three.
fn levels_over(outline: &Outline<'_>) -> Ruler {
    let rise = |edge| (outline.ends(edge)[1][1] - outline.ends(edge)[0][1]).abs();
    let travel: f64 = outline.edges().flat_map(|(edges, _)| edges).map(rise).sum();
    let (low, high) = (outline.bounds.low[1], outline.bounds.high[1]);
    Ruler::new(low, high, (travel / 2.0).max(high - low) / outline.corners.len() as f64)
}

/// Visits the bands that an edge enters, each with a range of x that rounding has only widened.
fn cut(levels: &Ruler, [a, b]: [Xy; 2], mut visit: impl FnMut(usize, f64, f64)) {
    let (a, b) = if a[1] <= b[1] { (a, b) } else { (b, a) };
    let (last, slack, mut from) = (levels.step(b[1]), 1e-14 * (a[0].abs() + b[0].abs()) + 1e-300, a[0]);
    for band in levels.step(a[1])..=last {
        let to =
            if band == last { b[0] } else { a[0] + (levels.start(band + 1) - a[1]) / (b[1] - a[1]) * (b[0] - a[0]) };
        visit(band, smaller(from, to) - slack, larger(from, to) + slack);
        from = to;
    }
}

impl Bands {
    pub fn new(outline: &Outline<'_>) -> Self {
        let levels = levels_over(outline);
        let edges = || outline.edges().flat_map(|(edges, polygon)| edges.map(move |edge| (edge, polygon)));
        let mut starts = vec![0; levels.step(outline.bounds.high[1]) + 2];
        edges().for_each(|(edge, _)| cut(&levels, outline.ends(edge), |band, _, _| starts[band] += 1));
        (1..starts.len()).for_each(|band| starts[band] += starts[band - 1]);
        let mut pieces = vec![Piece::default(); starts[starts.len() - 1]];
        for (edge, polygon) in edges() {
            cut(&levels, outline.ends(edge), |band, low, high| {
                starts[band] -= 1;
                pieces[starts[band]] = Piece { low, high, edge: edge as u32, polygon };
            });
        }
        let mut bands = Self { levels, starts: vec![0], runs: Vec::new(), edges: Vec::with_capacity(pieces.len()) };
        let mut inside = vec![false; outline.paths().last().map_or(0, |(_, polygon)| polygon as usize + 1)];
        for (band, ends) in starts.windows(2).enumerate() {
            bands.add_band(outline, bands.levels.start(band), &mut pieces[ends[0]..ends[1]], &mut inside);
        }
        bands.runs.shrink_to_fit();
        bands
    }

    /// Walks leftwards along the band's bottom. `inside` says which polygons the walk is in: none, at both ends.
    fn add_band(&mut self, outline: &Outline<'_>, bottom: f64, mut pieces: &mut [Piece], inside: &mut [bool]) {
        pieces.sort_unstable_by(|a, b| b.high.total_cmp(&a.high));
        let mut entered = 0;
        while let Some(&Piece { mut low, high, .. }) = pieces.first() {
            let mut len = 1;
            while let Some(next) = pieces.get(len).filter(|next| next.high >= low) {
                (low, len) = (low.min(next.low), len + 1);
            }
            let run = pieces.split_off_mut(..len).expect("the run is among the pieces");
            run.sort_unstable_by_key(|piece| piece.edge);
            let (first_edge, follows_inside, mut around) = (self.edges.len(), entered > 0, entered);
            for own in run.chunk_by(|a, b| a.polygon == b.polygon) {
                let inside = &mut inside[own[0].polygon as usize];
                self.edges.extend(own.iter().map(|piece| piece.edge));
                *self.edges.last_mut().expect("a chunk is not empty") |= if *inside { LAST | INSIDE } else { LAST };
                (around, entered) = (around - u32::from(*inside), entered - u32::from(*inside));
                for [a, b] in own.iter().map(|piece| outline.ends(piece.edge as usize)) {
                    *inside ^= (a[1] > bottom) != (b[1] > bottom);
                }
                entered += u32::from(*inside);
            }
            if around > 0 {
                self.edges.truncate(first_edge);
            }
            let (first_edge, edges) = (first_edge as u32, (self.edges.len() - first_edge) as u32);
            self.runs.push(Run { low, high, first_edge, edges, follows_inside });
        }
        self.starts.push(self.runs.len() as u32);
    }

    /// Asks for the memory that a test at this height reads: first where its runs are, and at a later call the runs.
    #[inline]
    pub fn prefetch(&self, y: f64, runs: bool) {
        let band = self.levels.step(y);
        match self.starts.get(band..).unwrap_or_default() {
            &[start, end, ..] if runs => prefetch(&self.runs[start as usize..(end as usize).min(start as usize + 8)]),
            [start, ..] => prefetch(std::slice::from_ref(start)),
            [] => {}
        }
    }

    /// As [`Outline::encloses`], for a place within the outline's bounds.
    #[inline]
    pub fn encloses(&self, corners: &[Xy], place @ [x, y]: Xy) -> bool {
        let band = self.levels.step(y);
        let runs = &self.runs[self.starts[band] as usize..self.starts[band + 1] as usize];
        let Some(run) = runs.get(runs.partition_point(|run| run.low > x)) else { return false };
        if x > run.high {
            return run.follows_inside;
        }
        let mut odd = false;
        for &marked in &self.edges[run.first_edge as usize..][..run.edges as usize] {
            let edge = (marked & !(LAST | INSIDE)) as usize;
            match crossing(corners[edge], corners[edge + 1], place) {
                Crossing::Touches => return true,
                crossing => odd ^= crossing == Crossing::Crosses,
            }
            if marked & LAST != 0 && std::mem::take(&mut odd) != (marked & INSIDE != 0) {
                return true;
            }
        }
        run.edges == 0
    }
}

//! The KDB-tree inside one grid cell. Its regions never overlap and a ball is in every leaf that its box touches, so a
//! point follows one path.

use super::balls::{Ball, Balls};
use super::leaf::Leaf;

/// Centres fill about this share of a leaf, which leaves room for the balls that reach in from outside.
const CENTRES: f64 = 0.375;
const FAN: usize = 8;
/// Splitting stops before the average ball is stored more often than this.
const MOST_COPIES: f64 = 8.0;

/// The two ends along each axis.
pub(super) type Region<const D: usize> = [[f64; 2]; D];

pub(super) enum Page<const D: usize> {
    Balls(Leaf<D>),
    Regions(Regions<D>),
}

/// Slabs along one axis.
pub(super) struct Regions<const D: usize> {
    slabs: Slabs,
    pages: Box<[Page<D>]>,
}

struct Slabs {
    axis: usize,
    /// Ascending, and padded with NaN, which no coordinate reaches.
    cuts: [f64; FAN - 1],
}

impl Slabs {
    #[inline]
    fn of(&self, x: f64) -> usize {
        self.cuts.iter().map(|&cut| usize::from(x >= cut)).sum()
    }

    fn region<const D: usize>(&self, slab: usize, mut whole: Region<D>) -> Region<D> {
        let [low, high] = &mut whole[self.axis];
        *low = slab.checked_sub(1).map_or(*low, |before| low.max(self.cuts[before]));
        *high = self.cuts.get(slab).map_or(*high, |&cut| high.min(cut));
        whole
    }

    /// Rounding is monotone, so a point within the radius is within the rounded ends too.
    #[inline]
    fn touched_by<const D: usize>(&self, ball: &Ball<D>) -> std::ops::Range<usize> {
        self.of(ball.at[self.axis] - ball.radius)..self.of(ball.at[self.axis] + ball.radius) + 1
    }
}

impl<const D: usize> Regions<D> {
    #[inline]
    pub fn page_at(&self, at: &[f64; D]) -> &Page<D> {
        &self.pages[self.slabs.of(at[self.slabs.axis])]
    }
}

impl<const D: usize> Page<D> {
    pub fn build(members: &[u32], balls: &Balls<D>) -> Self {
        Self::build_within(members, balls, [[f64::NEG_INFINITY, f64::INFINITY]; D], 1.0)
    }

    fn build_within(members: &[u32], balls: &Balls<D>, region: Region<D>, copies: f64) -> Self {
        let Some((slabs, parts)) = split(members, balls, &region, MOST_COPIES / copies) else {
            return Self::Balls(Leaf::of(members, balls));
        };
        let copies = copies * parts.iter().map(Vec::len).sum::<usize>() as f64 / members.len() as f64;
        let pages = parts
            .iter()
            .enumerate()
            .map(|(slab, part)| Self::build_within(part, balls, slabs.region(slab, region), copies));
        Self::Regions(Regions { pages: pages.collect(), slabs })
    }

    pub fn for_leaves_touched(&mut self, ball: &Ball<D>, visit: &mut impl FnMut(&mut Leaf<D>)) {
        match self {
            Self::Balls(leaf) => visit(leaf),
            Self::Regions(regions) => {
                let touched = regions.slabs.touched_by(ball);
                regions.pages[touched].iter_mut().for_each(|page| page.for_leaves_touched(ball, visit));
            }
        }
    }

    #[cfg(feature = "internals")]
    pub fn outline(&self, region: Region<D>) -> Vec<Region<D>> {
        let Self::Regions(Regions { slabs, pages }) = self else { return vec![region] };
        pages.iter().enumerate().flat_map(|(slab, page)| page.outline(slabs.region(slab, region))).collect()
    }

    #[cfg(feature = "internals")]
    pub fn bytes(&self) -> usize {
        match self {
            Self::Balls(leaf) => size_of_val(leaf.blocks()),
            Self::Regions(Regions { pages, .. }) => {
                size_of_val(&**pages) + pages.iter().map(Self::bytes).sum::<usize>()
            }
        }
    }

    /// Appends every ball, once for each leaf that holds it.
    pub fn collect(&self, members: &mut Vec<u32>) {
        match self {
            Self::Balls(leaf) => members.extend(leaf.members()),
            Self::Regions(regions) => regions.pages.iter().for_each(|page| page.collect(members)),
        }
    }
}

/// Cuts the widest axis at quantiles of the centres, into as many slabs as lead to square leaves, or else into two.
fn split<const D: usize>(
    members: &[u32],
    balls: &Balls<D>,
    region: &Region<D>,
    most_copies: f64,
) -> Option<(Slabs, Vec<Vec<u32>>)> {
    if members.len() <= balls.sizes.leaf {
        return None;
    }
    let centres =
        |axis: usize| members.iter().map(move |&slot| balls[slot].at[axis].clamp(region[axis][0], region[axis][1]));
    let mut widths: [(f64, usize); D] = std::array::from_fn(|axis| {
        let (low, high) = centres(axis).fold((f64::MAX, f64::MIN), |(low, high), x| (x.min(low), x.max(high)));
        (high - low, axis)
    });
    widths.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let (len, axis) = (members.len() as f64, widths[0].1);
    let mut sorted: Vec<_> = centres(axis).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let leaves = len / (CENTRES * balls.sizes.leaf as f64);
    let square = ((leaves * widths[0].0 / widths[1].0).sqrt().min(leaves) as usize).clamp(2, FAN);
    [square, 2].into_iter().take(1 + usize::from(square > 2)).find_map(|count| {
        let cut = |i: usize| if i + 1 < count { sorted[(i + 1) * sorted.len() / count] } else { f64::NAN };
        let slabs = Slabs { axis, cuts: std::array::from_fn(cut) };
        let mut parts: Vec<_> = (0..count).map(|_| Vec::with_capacity(2 * members.len() / count)).collect();
        for &slot in members {
            parts[slabs.touched_by(&balls[slot])].iter_mut().for_each(|part| part.push(slot));
        }
        let copies = parts.iter().map(Vec::len).sum::<usize>() as f64 / len;
        let helps = copies <= most_copies.min(1.0 + 0.55 * (count as f64).log2())
            && parts.iter().all(|part| part.len() as f64 <= 0.9 * len);
        helps.then_some((slabs, parts))
    })
}

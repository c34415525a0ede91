//! Grid cells that split when they hold more than MAX queries, and merge when they empty.
//!
//! A cell lays its grid over the centres that it holds, and its outer subcells reach to infinity, so no bounds are
//! needed. A ball wider than a subcell stays in the cell above.

use super::balls::{Ball, Balls};
use super::kdb::Page;
use super::leaf::Leaf;

/// Only the first axes are gridded. The KDB-trees cut all of them.
const GRID_AXES: usize = 3;

pub(super) enum Cell<const D: usize> {
    Whole {
        tree: Page<D>,
        len: u32,
        /// Insertions left until the tree is rebuilt, which is how its pages split and merge.
        until_rebuild: u32,
    },
    Split(Split<D>),
}

pub(super) struct Split<const D: usize> {
    grid: Grid<D>,
    cells: Box<[Cell<D>]>,
    wide: Leaf<D>,
    len: usize,
    /// Balls centred off the grid. When they are the majority, the queries have drifted away from it.
    strays: usize,
}

struct Grid<const D: usize> {
    origin: [f64; GRID_AXES],
    side: f64,
    per_side: f64,
}

impl<const D: usize> Grid<D> {
    const AXES: usize = if D < GRID_AXES { D } else { GRID_AXES };
    const FAN: usize = if D == 2 { 4 } else { 2 };
    const CELLS: usize = Self::FAN.pow(Self::AXES as u32);

    /// Covers all but the outermost centres, so that an outlier cannot squeeze the rest into one subcell.
    fn over(members: &[u32], balls: &Balls<D>) -> Option<Self> {
        let (mut middle, mut width) = ([0.0; GRID_AXES], 0.0f64);
        for (axis, middle) in middle.iter_mut().enumerate().take(Self::AXES) {
            let mut centres: Vec<_> = members.iter().map(|&slot| balls[slot].at[axis]).collect();
            let mut quantile = |rank| *centres.select_nth_unstable_by(rank, f64::total_cmp).1;
            let (low, high) = (quantile(members.len() / 64), quantile(members.len() - 1 - members.len() / 64));
            (*middle, width) = ((low + high) / 2.0, width.max(high - low));
        }
        let side = width / Self::FAN as f64;
        side.is_normal().then(|| Self { origin: middle.map(|x| x - width / 2.0), side, per_side: side.recip() })
    }

    /// Monotone in `x`, rounding included, which is all that exactness needs.
    #[inline]
    fn step(&self, axis: usize, x: f64) -> usize {
        let steps = (x - self.origin[axis]) * self.per_side;
        (1..Self::FAN).map(|step| usize::from(steps >= step as f64)).sum()
    }

    #[inline]
    fn cell_at(&self, at: &[f64; D]) -> usize {
        (0..Self::AXES).rev().fold(0, |cell, axis| cell * Self::FAN + self.step(axis, at[axis]))
    }

    fn is_wide(&self, ball: &Ball<D>) -> bool {
        ball.radius > self.side
    }

    fn is_stray(&self, ball: &Ball<D>) -> bool {
        let on_grid = 0.0..=self.side * Self::FAN as f64;
        (0..Self::AXES).any(|axis| !on_grid.contains(&(ball.at[axis] - self.origin[axis])))
    }

    fn for_cells_touched(&self, ball: &Ball<D>, mut visit: impl FnMut(usize)) {
        let steps = |axis: usize| match ball.at.get(axis) {
            Some(x) => self.step(axis, x - ball.radius)..self.step(axis, x + ball.radius) + 1,
            None => 0..1,
        };
        for z in steps(2) {
            for y in steps(1) {
                steps(0).for_each(|x| visit((z * Self::FAN + y) * Self::FAN + x));
            }
        }
    }
}

impl<const D: usize> Default for Cell<D> {
    fn default() -> Self {
        Self::Whole { tree: Page::Balls(Leaf::default()), len: 0, until_rebuild: 32 }
    }
}

impl<const D: usize> Cell<D> {
    pub fn build(members: &[u32], balls: &Balls<D>) -> Self {
        match (members.len() > balls.sizes.cell).then(|| Split::build(members, balls)).flatten() {
            Some(split) => Self::Split(split),
            None => {
                let len = members.len() as u32;
                Self::Whole { tree: Page::build(members, balls), len, until_rebuild: len / 2 + 32 }
            }
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Whole { len, .. } => *len as usize,
            Self::Split(split) => split.len,
        }
    }

    pub fn members(&self) -> Vec<u32> {
        let mut members = Vec::new();
        self.collect(&mut members);
        members.sort_unstable();
        members.dedup();
        members
    }

    fn rebuild(&mut self, balls: &Balls<D>) {
        *self = Self::build(&self.members(), balls);
    }

    fn collect(&self, members: &mut Vec<u32>) {
        match self {
            Self::Whole { tree, .. } => tree.collect(members),
            Self::Split(split) => {
                members.extend(split.wide.members());
                split.cells.iter().for_each(|cell| cell.collect(members));
            }
        }
    }

    pub fn insert(&mut self, slot: u32, balls: &Balls<D>) {
        let ball = &balls[slot];
        let outgrown = match self {
            Self::Whole { tree, len, until_rebuild } => {
                tree.for_leaves_touched(ball, &mut |leaf| leaf.insert(slot, ball));
                (*len, *until_rebuild) = (*len + 1, *until_rebuild - 1);
                *until_rebuild == 0
            }
            Self::Split(split) => {
                let Split { grid, cells, wide, len, strays } = split;
                if grid.is_wide(ball) {
                    wide.insert(slot, ball);
                } else {
                    grid.for_cells_touched(ball, |cell| cells[cell].insert(slot, balls));
                }
                (*len, *strays) = (*len + 1, *strays + usize::from(grid.is_stray(ball)));
                *strays > *len / 2 + balls.sizes.cell
            }
        };
        if outgrown {
            self.rebuild(balls);
        }
    }

    /// The ball must be as it was when it was inserted.
    pub fn remove(&mut self, slot: u32, balls: &Balls<D>) {
        let ball = &balls[slot];
        let shrunk = match self {
            Self::Whole { tree, len, .. } => {
                tree.for_leaves_touched(ball, &mut |leaf| leaf.remove(slot));
                *len -= 1;
                *len == 0
            }
            Self::Split(split) => {
                let Split { grid, cells, wide, len, strays } = split;
                if grid.is_wide(ball) {
                    wide.remove(slot);
                } else {
                    grid.for_cells_touched(ball, |cell| cells[cell].remove(slot, balls));
                }
                (*len, *strays) = (*len - 1, *strays - usize::from(grid.is_stray(ball)));
                *len < balls.sizes.cell / 4
            }
        };
        if shrunk {
            self.rebuild(balls);
        }
    }
}

impl<const D: usize> Split<D> {
    /// The balls that stay at this level, if there are any.
    #[inline]
    pub fn wide(&self) -> Option<&Leaf<D>> {
        (self.wide.len() > 0).then_some(&self.wide)
    }

    #[inline]
    pub fn cell_at(&self, at: &[f64; D]) -> &Cell<D> {
        &self.cells[self.grid.cell_at(at)]
    }

    /// Gives nothing where a split would not help: the queries coincide, or their balls are large.
    fn build(members: &[u32], balls: &Balls<D>) -> Option<Self> {
        let grid = Grid::over(members, balls)?;
        let (mut parts, mut wide, mut strays) = (vec![Vec::new(); Grid::<D>::CELLS], Vec::new(), 0);
        for &slot in members {
            let ball = &balls[slot];
            strays += usize::from(grid.is_stray(ball));
            if grid.is_wide(ball) {
                wide.push(slot);
            } else {
                grid.for_cells_touched(ball, |cell| parts[cell].push(slot));
            }
        }
        let len = members.len();
        let helps = wide.len() <= len / 2
            && strays <= len / 4
            && parts.iter().all(|part| part.len() < len - len / 64)
            && parts.iter().map(Vec::len).sum::<usize>() <= 5 * len / 2;
        helps.then(|| {
            let cells = parts.iter().map(|part| Cell::build(part, balls)).collect();
            Self { grid, cells, wide: Leaf::of(&wide, balls), len, strays }
        })
    }
}

#[cfg(feature = "internals")]
impl Cell<2> {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Whole { tree, .. } => tree.bytes(),
            Self::Split(Split { cells, wide, .. }) => {
                size_of_val(&**cells) + size_of_val(wide.blocks()) + cells.iter().map(Self::bytes).sum::<usize>()
            }
        }
    }
    pub fn outline(&self, region: super::kdb::Region<2>, outlines: &mut Vec<Outline>) {
        match self {
            Self::Whole { tree, .. } => outlines.push((region, tree.outline(region))),
            Self::Split(Split { grid, cells, .. }) => {
                let fan = Grid::<2>::FAN;
                let edge = |axis: usize, step: usize| match step {
                    0 => region[axis][0],
                    _ if step == fan => region[axis][1],
                    _ => (grid.origin[axis] + grid.side * step as f64).clamp(region[axis][0], region[axis][1]),
                };
                for (index, cell) in cells.iter().enumerate() {
                    let ends = |axis, step| [edge(axis, step), edge(axis, step + 1)];
                    cell.outline([ends(0, index % fan), ends(1, index / fan)], outlines);
                }
            }
        }
    }
}

/// A cell's ends along each axis, and those of its tree's leaves.
#[cfg(feature = "internals")]
pub(super) type Outline = (super::kdb::Region<2>, Vec<super::kdb::Region<2>>);

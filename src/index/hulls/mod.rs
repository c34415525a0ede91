//! An index of things that move or have a size. Each group has a few trees that never change: new members make a small
//! one, trees of like size merge, and a member that has left stays until its tree is built again.

mod hull;
mod tree;

pub(crate) use hull::Hull;

use crate::kernel::Isa;
use crate::metric::Ground;
use crate::slots::{grown, put};
use tree::{Member, Tree};

/// A hull so many times the size of most others gets into a tree apart, where it widens no node of theirs.
const OUTSIZE: f64 = 4.0;
const MOST_CLASSES: usize = 3;

pub(crate) struct Hulls<const D: usize> {
    ground: Ground,
    isa: Isa,
    /// These three go by slot. A version is odd while its slot is in use.
    hulls: Vec<Hull<D>>,
    versions: Vec<u32>,
    homes: Vec<u32>,
    groups: Vec<Forest<D>>,
}

#[derive(Default)]
struct Forest<const D: usize> {
    /// Oldest first. Each has a tree for each class of size.
    tiers: Vec<Vec<Tree<D>>>,
    loose: Vec<Member>,
    live: usize,
    /// Members that have left count too.
    stored: usize,
}

impl<const D: usize> Hulls<D> {
    pub fn new(ground: Ground, isa: Isa) -> Self {
        Self { ground, isa, hulls: Vec::new(), versions: Vec::new(), homes: Vec::new(), groups: Vec::new() }
    }

    pub fn insert(&mut self, slot: u32, group: u32, hull: Hull<D>) {
        self.remove(slot);
        put(&mut self.hulls, slot, hull);
        put(&mut self.homes, slot, group);
        let (version, forest) = (grown(&mut self.versions, slot), grown(&mut self.groups, group));
        *version = version.wrapping_add(1);
        forest.loose.push((slot, *version));
        (forest.live, forest.stored) = (forest.live + 1, forest.stored + 1);
    }

    /// The slot may be free.
    pub fn remove(&mut self, slot: u32) {
        let Some(version) = self.versions.get_mut(slot as usize).filter(|version| **version % 2 == 1) else { return };
        *version = version.wrapping_add(1);
        let forest = &mut self.groups[self.homes[slot as usize] as usize];
        forest.live -= 1;
        // A group that nobody searches must not grow.
        if forest.stored > 4 * forest.live + 64 {
            forest.dissolve(0, &self.versions);
        }
    }

    /// Makes a group ready for searches.
    pub fn settle(&mut self, group: u32) {
        let forest = grown(&mut self.groups, group);
        let is_stale = forest.stored > 2 * forest.live;
        if forest.loose.is_empty() && !is_stale {
            return;
        }
        let (mut kept, mut merged) = (if is_stale { 0 } else { forest.tiers.len() }, forest.loose.len());
        let size = |tier: &[Tree<D>]| tier.iter().map(|tree| tree.members.len()).sum::<usize>();
        while let Some(next) =
            kept.checked_sub(1).map(|last| size(&forest.tiers[last])).filter(|&next| next <= 2 * merged)
        {
            (kept, merged) = (kept - 1, merged + next);
        }
        forest.dissolve(kept, &self.versions);
        let (mut members, mut tier) = (std::mem::take(&mut forest.loose), Vec::new());
        while !members.is_empty() {
            let size = |&(slot, _): &Member| self.hulls[slot as usize].size(self.ground);
            let mut sample: Vec<_> = members.iter().step_by(1 + members.len() / 64).map(size).collect();
            sample.sort_by(f64::total_cmp);
            let is_last = tier.len() + 1 == MOST_CLASSES || members.len() <= 16;
            let most = if is_last { f64::INFINITY } else { OUTSIZE * sample[sample.len() * 7 / 8] };
            let outsize = members.extract_if(.., |member| size(member) > most).collect();
            tier.push(Tree::new(&std::mem::replace(&mut members, outsize), &self.hulls));
        }
        forest.tiers.extend((!tier.is_empty()).then_some(tier));
    }

    /// Visits each slot that may be within `bound` of the probe, or within its own reach. `visit` gives the bound from
    /// then on. The group has been settled.
    pub fn search(&self, group: u32, probe: &Hull<D>, bound: f64, mut visit: impl FnMut(u32) -> f64) {
        let mut limit = hull::squared(bound);
        let mut visit = |(slot, version): Member, limit: &mut f64| {
            if self.versions[slot as usize] == version {
                *limit = hull::squared(visit(slot));
            }
        };
        self.groups[group as usize].search(self.isa, self.ground, probe, &mut limit, &mut visit);
    }

    /// An order in which to search for these, so that each finds the nodes of the last one in the cache.
    pub fn nearby_order(probes: &[Hull<D>]) -> impl Iterator<Item = usize> + use<D> {
        let mut placed: Vec<_> = probes.iter().map(Hull::centre).zip(0_u32..).collect();
        tree::arrange(&mut placed);
        placed.into_iter().map(|(_, place)| place as usize)
    }
}

impl<const D: usize> Forest<D> {
    /// Makes the live members of the tiers from `kept` on loose.
    fn dissolve(&mut self, kept: usize, versions: &[u32]) {
        self.loose.extend(self.tiers.drain(kept..).flatten().flat_map(|tree| tree.members));
        self.stored -= self.loose.len();
        self.loose.retain(|&(slot, version)| versions[slot as usize] == version);
        self.stored += self.loose.len();
    }

    fn search(
        &self,
        isa: Isa,
        ground: Ground,
        probe: &Hull<D>,
        limit: &mut f64,
        visit: &mut dyn FnMut(Member, &mut f64),
    ) {
        isa.run(
            #[inline(always)]
            || {
                for tree in self.tiers.iter().flatten() {
                    match D == 2 && ground.is_globe() {
                        true => tree.search::<true>(probe, limit, visit),
                        false => tree.search::<false>(probe, limit, visit),
                    }
                }
            },
        );
    }
}

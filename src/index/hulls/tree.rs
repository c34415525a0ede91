//! A tree of hulls that never changes. It is packed full, so a node's children follow from its place.

use smallvec::SmallVec;

use super::hull::{Hull, LANES, Node};

/// A slot, and which of its occupants.
pub(super) type Member = (u32, u32);

pub(super) struct Tree<const D: usize> {
    pub members: Vec<Member>,
    /// The leaves come first. Each lane of a leaf is one member.
    levels: Vec<Vec<Node<D>>>,
}

/// Orders things so that each run of them that a node would hold lies close together.
pub(super) fn arrange<const D: usize, V>(things: &mut [([f32; D], V)]) {
    if things.len() <= LANES {
        return;
    }
    let spread = |axis: usize| {
        let sample = things.iter().step_by(1 + things.len() / 24).map(|(centre, _)| centre[axis]);
        let (low, high) = sample.fold((f32::MAX, f32::MIN), |(low, high), x| (low.min(x), high.max(x)));
        high - low
    };
    let axis = (0..D).max_by(|&a, &b| spread(a).total_cmp(&spread(b))).expect("there are axes");
    let run = LANES.pow((things.len() - 1).ilog(LANES));
    let half = things.len().div_ceil(run) / 2 * run;
    things.select_nth_unstable_by(half, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    let (low, high) = things.split_at_mut(half);
    arrange(low);
    arrange(high);
}

impl<const D: usize> Tree<D> {
    /// There must be some members. `hulls` goes by slot.
    pub fn new(members: &[Member], hulls: &[Hull<D>]) -> Self {
        let mut placed: Vec<_> = members.iter().map(|&member| (hulls[member.0 as usize].centre(), member)).collect();
        arrange(&mut placed);
        let members: Vec<_> = placed.into_iter().map(|(_, member)| member).collect();
        let leaf = |run: &[Member]| Node::new(run.iter().map(|&(slot, _)| &hulls[slot as usize]));
        let (leaves, mut around): (Vec<_>, Vec<_>) = members.chunks(LANES).map(leaf).unzip();
        let mut levels = vec![leaves];
        while around.len() > 1 {
            let nodes;
            (nodes, around) = around.chunks(LANES).map(|run| Node::new(run.iter())).unzip();
            levels.push(nodes);
        }
        Self { members, levels }
    }

    /// Visits the members whose floor is at most `limit` or their own reach, low floors first. `visit` may lower the limit.
    #[inline(always)]
    pub fn search<const GLOBE: bool>(&self, probe: &Hull<D>, limit: &mut f64, visit: &mut dyn FnMut(Member, &mut f64)) {
        // Each has its floor, or 0 if it reaches the probe, and its level and place.
        let mut stack = SmallVec::<[(f64, u32, u32); 64]>::new();
        stack.push((0.0, self.levels.len() as u32 - 1, 0));
        while let Some((floor, level, place)) = stack.pop() {
            if floor > *limit {
                continue;
            }
            let (node, first) = (&self.levels[level as usize][place as usize], place as usize * LANES);
            let mut floors = node.floors::<GLOBE>(probe);
            let mut passing = 0;
            for (lane, floor) in floors.iter_mut().enumerate() {
                *floor = if *floor <= node.reach[lane] { 0.0 } else { *floor };
                passing |= u64::from(*floor <= *limit) << lane;
            }
            let Some(below) = level.checked_sub(1) else {
                for lane in crate::kernel::bits(passing) {
                    if let Some(&member) = self.members.get(first + lane).filter(|_| floors[lane] <= *limit) {
                        visit(member, limit);
                    }
                }
                continue;
            };
            let (start, children) = (stack.len(), &self.levels[below as usize]);
            for lane in crate::kernel::bits(passing).take_while(|lane| first + lane < children.len()) {
                crate::kernel::prefetch(&children[first + lane..=first + lane]);
                stack.push((floors[lane], below, (first + lane) as u32));
                if let [.., earlier, latest] = &mut stack[start..]
                    && earlier.0 < latest.0
                {
                    std::mem::swap(earlier, latest);
                }
            }
        }
    }
}

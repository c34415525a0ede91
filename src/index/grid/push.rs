//! Finds the changed points that lie within guards.
//!
//! Usually each point goes down the index of the balls. Queries far from the points have large balls that overlap,
//! though, and no split separates those. When a sample shows that the points would meet too many, the roles are
//! swapped: the points go into a tree of their own, and each ball searches that.

use super::GridIndex;
use super::nearest::{Nearest, Search};
use super::point_tree::{PointTree, Site};
use super::probe::{self, PROBES};
use crate::Counts;
use crate::index::{Changed, PointFacts, Pushed, Role, Scored};
use crate::kernel::prefetch_entry;

/// In the plane, a search of a tree or a point's place in one costs about as much as this many tests of a ball. Unit
/// tests swap sooner, to go both ways.
const TESTS_PER_SEARCH: u64 = if cfg!(test) { 4 } else { 1000 };

/// Pairs gather until there are this many, so that each one's ball can be requested so many tests ahead.
const PAIRS: usize = 1024;
const AHEAD: usize = 16;

/// The changed points of one kind, and where their hits go.
type List<'a> = (&'a [u32], &'a mut Vec<(u32, Scored)>);

/// What applies the condition, if there is one.
type Screen<'a> = Option<&'a dyn PointFacts>;

impl<const D: usize> GridIndex<D> {
    pub(super) fn push_changes(
        &mut self,
        changed: &Changed,
        screen: Screen<'_>,
        pushed: &mut Pushed,
        counts: &mut Counts,
    ) {
        let Pushed { arrived, left, stacks, cuts } = pushed;
        let mut lists: [List<'_>; 3] =
            [(&changed.leaving, left), (&changed.arrived, arrived), (&changed.stacks, stacks)];
        let mut flooded = Vec::new();
        self.round = self.round.wrapping_add(1);
        if self.balls_overlap(&lists) {
            self.search_changes(&mut lists, screen, &mut flooded, counts);
        } else {
            lists.iter_mut().for_each(|(points, hits)| self.probe(points, screen, hits, &mut flooded, counts));
        }
        if !flooded.is_empty() {
            lists.iter_mut().for_each(|(_, hits)| hits.retain(|&(query, _)| self.guards.balls[query].guard >= 0.0));
        }
        cuts.extend(flooded.into_iter().map(|query| (query, None)));
    }

    /// Appends the `(query, point)` pairs that pass the balls' filter, and gives the number of balls tested.
    #[inline]
    fn candidates<'a>(&self, points: impl Iterator<Item = &'a u32>, pairs: &mut Vec<(u32, u32)>) -> u64 {
        let start = |&point: &u32| {
            let site = self.points.site(point);
            Some((self.guards.cells.get(site.group as usize)?, site.at, point))
        };
        probe::candidates(self.isa, points.filter_map(start), pairs)
    }

    fn balls_overlap(&self, lists: &[List<'_>]) -> bool {
        const SAMPLE: u64 = 8;
        let points = lists.iter().map(|(points, _)| points.len() as u64).sum::<u64>();
        // A ball is tested once for a point at most, so these few cannot cost more than the searches would.
        if points <= TESTS_PER_SEARCH {
            return false;
        }
        let all = lists.iter().flat_map(|(points, _)| *points);
        let sample = all.step_by(points.div_ceil(SAMPLE) as usize);
        let tests = self.candidates(sample, &mut Vec::new()) * points / SAMPLE;
        tests > TESTS_PER_SEARCH * (D as u64 / 2).pow(2) * (points + self.guards.balls.by_slot.len() as u64)
    }

    fn probe(
        &mut self,
        points: &[u32],
        screen: Screen<'_>,
        hits: &mut Vec<(u32, Scored)>,
        flooded: &mut Vec<u32>,
        counts: &mut Counts,
    ) {
        let mut pairs = Vec::new();
        for (index, chunk) in points.chunks(PROBES).enumerate() {
            points.iter().skip((index + 1) * PROBES).take(PROBES).for_each(|&point| self.points.prefetch_site(point));
            counts.pairs += self.candidates(chunk.iter(), &mut pairs);
            if pairs.len() < PAIRS && (index + 1) * PROBES < points.len() {
                continue;
            }
            if let Some(screen) = screen {
                pairs.retain(|&(query, point)| screen.admits(query, point));
            }
            counts.distances += pairs.len() as u64;
            pairs.iter().take(AHEAD).for_each(|&(query, _)| prefetch_entry(&self.guards.balls.by_slot, query));
            for (place, &(query, point)) in pairs.iter().enumerate() {
                pairs.get(place + AHEAD).inspect(|ahead| prefetch_entry(&self.guards.balls.by_slot, ahead.0));
                self.test(query, point, hits, flooded);
            }
            pairs.clear();
        }
    }

    /// Records the pair if it is a hit, and withdraws a guard that has had too many.
    #[inline(always)]
    fn test(&mut self, query: u32, point: u32, hits: &mut Vec<(u32, Scored)>, flooded: &mut Vec<u32>) {
        let distance = self.distance(query, &self.guards.balls[query].at, point);
        let ball = &mut self.guards.balls[query];
        if distance <= ball.guard {
            hits.push((query, Scored { distance, point }));
            ball.hits = 1 + ball.hits * u32::from(std::mem::replace(&mut ball.round, self.round) == self.round);
            if ball.hits > ball.most_hits {
                self.guards.withdraw(query);
                flooded.push(query);
            }
        }
    }

    fn search_changes(
        &mut self,
        lists: &mut [List<'_>],
        screen: Screen<'_>,
        flooded: &mut Vec<u32>,
        counts: &mut Counts,
    ) {
        let numbered =
            lists.iter().enumerate().flat_map(|(list, (points, _))| points.iter().map(move |&point| (list, point)));
        let (members, mut tree): (Vec<_>, _) = (numbered.collect(), PointTree::<D>::default());
        for (member, &(_, point)) in (0..).zip(&members) {
            let site = self.points.site(point);
            tree.set_site(member, Site::new(site.at, site.group));
        }
        tree.insert(&(0..members.len() as u32).collect::<Vec<_>>());
        let balls = &self.guards.balls;
        let queries: Vec<_> = (0..balls.by_slot.len() as u32).filter(|&query| balls[query].guard >= 0.0).collect();
        let (mut homes, mut near) = (Vec::with_capacity(queries.len()), Nearest::default());
        let place = |index: usize| (&balls[queries[index]].at, balls[queries[index]].group);
        tree.descend(queries.len(), place, |index, home, _| homes.push((home, queries[index])));
        homes.sort_unstable();
        for (home, query) in homes {
            let ball = self.guards.balls[query];
            let (at, bound, most) = (&ball.at, self.size(ball.guard), ball.most_hits as usize);
            let admits = |member: u32| screen.is_none_or(|screen| screen.admits(query, members[member as usize].1));
            let role = |member| if admits(member) { Role::Steady } else { Role::Hidden };
            let role = screen.and(Some(&role as &dyn Fn(u32) -> Role));
            // A search for a few more than the ball may have is cheap, and tells of a flood.
            let mut search = Search { at, home, want: most + 1, bound, snug: false, role };
            if self.search_tree(&tree, &search, &mut near) < bound {
                let is_hit =
                    |&(_, member): &(f64, u32)| self.distance(query, at, members[member as usize].1) <= ball.guard;
                if near.found().filter(is_hit).count() <= most {
                    search.want = usize::MAX;
                    self.search_tree(&tree, &search, &mut near);
                }
            }
            for (list, point) in near.found().map(|(_, member)| members[member as usize]) {
                counts.distances += 1;
                self.test(query, point, lists[list].1, flooded);
            }
        }
        counts.pairs += near.tested;
    }
}

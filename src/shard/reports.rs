//! Turns what an index finds into reports for the queries' owners.

use super::Shard;
use super::roles::Roles;
use crate::batch::{Candidate, Cut, Hit, Life, NEVER, Reply, Report};
use crate::index::{Asker, Changed, Extra, Found, Pull, Pushed, Scored};
use crate::kernel::prefetch_entry;
use crate::{Counts, Key};

/// Replies go in pieces of about this many points, so that the changes that they cause fit the cache.
const FOUND: usize = 2048;
/// A query is asked again if a stack has this many times more changes for it than it wants points.
const FLOOD: usize = 3;

/// A reply is thinned if it has this many times more extras than it wants points.
const CROWD: usize = 8;

/// Thousands of ties may leave within one span. Of the points that come and go together, only `want` can matter.
#[cold]
fn best_of_each_life<K: Key>(pull: &Pull, extras: &[Extra], roles: &Roles<K>) -> Vec<Extra> {
    let life = |(scored, presence): &Extra| {
        (!presence.is_stack).then(|| roles.seen_by(pull.query, scored.point)).flatten().map(|it| (it.birth, it.death))
    };
    let (mut all, mut kept): (Vec<_>, _) = (extras.iter().map(|extra| (life(extra), *extra)).collect(), Vec::new());
    all.sort_unstable_by_key(|(life, _)| *life);
    for mut alike in all.chunk_by_mut(|a, b| a.0 == b.0) {
        if alike[0].0.is_some() && alike.len() > pull.want as usize {
            alike = alike.select_nth_unstable_by(pull.want as usize, |a, b| a.1.0.rank(&b.1.0, roles)).0;
        }
        kept.extend(alike.iter().map(|(_, extra)| *extra));
    }
    kept
}

/// One owner's replies so far.
struct Piece<K> {
    replies: Vec<Reply>,
    found: Vec<Scored>,
    later: Vec<Hit<K>>,
}

impl<K: Key> Piece<K> {
    fn new() -> Self {
        Self { replies: Vec::new(), found: Vec::new(), later: Vec::new() }
    }

    #[inline]
    fn add(&mut self, pull: &Pull, found: Found<'_>, roles: &Roles<K>) {
        let (first_found, first_later) = (self.found.len(), self.later.len());
        self.found.extend_from_slice(found.steady);
        if !found.extras.is_empty() {
            self.add_extras(pull, found, roles);
            self.found[first_found..].sort_by(|a, b| a.rank(b, roles));
            self.later[first_later..].sort_by_key(|hit| hit.step);
            if self.later.len() == first_later {
                self.found.truncate(first_found.saturating_add(pull.want as usize));
            }
        }
        self.found[first_found..].iter().for_each(|scored| prefetch_entry(&roles.keys, scored.point));
        let (len, later) = ((self.found.len() - first_found) as u32, (self.later.len() - first_later) as u32);
        self.replies.push(Reply { query: pull.asker.query, found: len, later, ties: found.ties, bound: found.bound });
    }

    fn add_extras(&mut self, pull: &Pull, found: Found<'_>, roles: &Roles<K>) {
        let few = (found.extras.len() > CROWD.saturating_mul(pull.want as usize))
            .then(|| best_of_each_life(pull, found.extras, roles));
        // Says whether the point is steady.
        let mut add = |scored: Scored| {
            let Some(life) = roles.seen_by(pull.query, scored.point) else { return false };
            let hit = |step, arrived| Hit { query: pull.asker.query, step, arrived, point: roles.candidate(scored) };
            if life.birth == 0 {
                self.found.push(scored)
            } else {
                self.later.push(hit(life.birth, true))
            }
            if life.death != NEVER {
                self.later.push(hit(life.death, false));
            }
            life == Life::WHOLE
        };
        for &(Scored { distance, point }, presence) in few.as_deref().unwrap_or(found.extras) {
            if !presence.is_stack {
                add(Scored { distance, point });
                continue;
            }
            let mut wanted = pull.want;
            for &(_, point) in &roles.stacks.by_slot[&point].members {
                wanted -= u32::from(add(Scored { distance, point }));
                if wanted == 0 {
                    break;
                }
            }
        }
    }

    /// Keys are looked up a piece at a time, so that their cache misses overlap.
    fn seal(&mut self, roles: &Roles<K>) -> Report<K> {
        let found = self.found.drain(..).map(|point| roles.candidate(point)).collect();
        Report::Pulled { replies: std::mem::take(&mut self.replies), found, later: std::mem::take(&mut self.later) }
    }
}

impl<K: Key, G: Key> Shard<K, G> {
    pub(super) fn push(&mut self, changed: &Changed, counts: &mut Counts) -> Vec<(usize, Report<K>)> {
        self.roles.pushing = true;
        self.index.push(changed, &self.roles, &mut self.pushed, counts);
        self.roles.pushing = false;
        let (Pushed { arrived, left, stacks, cuts }, roles) = (&mut self.pushed, &self.roles);
        let room = if self.owners <= 2 { arrived.len() + left.len() } else { 0 };
        let mut reports: Vec<_> = (0..self.owners).map(|_| (Vec::with_capacity(room), Vec::new())).collect();
        for (hits, arrived) in [(left, false), (arrived, true)] {
            // A new stack is among the changed ones too.
            if !changed.stacks.is_empty() {
                hits.retain(|(_, scored)| !roles.is_stack(scored.point));
            }
            for (index, &(slot, scored)) in hits.iter().enumerate() {
                hits.get(index + 24).inspect(|ahead| prefetch_entry(&self.askers, ahead.0));
                let (Asker { owner, query }, life) = (self.askers[slot as usize], roles.life(scored.point));
                let step = if arrived {
                    life.birth
                } else if life.death == NEVER {
                    0
                } else {
                    life.death
                };
                reports[owner as usize].0.push(Hit { query, step, arrived, point: roles.candidate(scored) });
            }
            hits.clear();
            hits.shrink_to(1 << 16);
        }
        for (slot, Scored { distance, point }) in stacks.drain(..) {
            let (Asker { owner, query }, mut movements) =
                (self.askers[slot as usize], &roles.stacks.by_slot[&point].movements[..]);
            if let Some(cut) = roles.cuts[slot as usize].as_ref().filter(|cut| cut.distance == distance) {
                movements =
                    &movements[..movements.partition_point(|moved| roles.keys[moved.member as usize] <= cut.key)];
            }
            let (hits, cuts) = &mut reports[owner as usize];
            if movements.len() > FLOOD * self.query_details[slot as usize].want as usize {
                cuts.push(Cut { query, last: None });
                continue;
            }
            hits.extend(movements.iter().map(|moved| {
                let point = Candidate { distance, key: roles.keys[moved.member as usize].clone() };
                Hit { query, step: moved.step, arrived: moved.arrived, point }
            }));
        }
        for (slot, last) in cuts.drain(..) {
            let Asker { owner, query } = self.askers[slot as usize];
            reports[owner as usize].1.push(Cut { query, last: last.map(|last| roles.candidate(last)) });
        }
        let hits = reports.iter().map(|(hits, _)| hits.len() as u64).sum::<u64>();
        let earlier_pairs = self.pairs.replace(hits);
        counts.hits += hits;
        let changed = !(changed.arrived.is_empty() && changed.leaving.is_empty() && changed.stacks.is_empty());
        reports
            .into_iter()
            .map(|(hits, cuts)| Report::Pushed { changed, earlier_pairs, hits, cuts })
            .enumerate()
            .collect()
    }

    pub(super) fn pull(&mut self, counts: &mut Counts) -> Vec<(usize, Report<K>)> {
        let (mut open, mut reports): (Vec<_>, _) = ((0..self.owners).map(|_| Piece::new()).collect(), Vec::new());
        let mut reply = |index: usize, found: Found<'_>| {
            let (pull, owner) = (&self.pulls[index], self.pulls[index].asker.owner as usize);
            let piece = &mut open[owner];
            piece.add(pull, found, &self.roles);
            if piece.found.len() + piece.later.len() >= FOUND {
                reports.push((owner, piece.seal(&self.roles)));
            }
        };
        self.index.pull(&self.pulls, &self.roles, &mut reply, counts);
        let started = open.iter_mut().enumerate().filter(|(_, piece)| !piece.replies.is_empty());
        reports.extend(started.map(|(owner, piece)| (owner, piece.seal(&self.roles))));
        for (_, report) in &reports {
            if let (Report::Pulled { found, later, .. }, Some(pairs)) = (report, &mut self.pairs) {
                *pairs += (found.len() + later.len()) as u64;
            }
        }
        reports
    }
}

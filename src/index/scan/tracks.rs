//! The sieve for closest approaches. It keeps the points and the guarded queries in an index of hulls each.

use std::sync::Arc;

use super::{Guarded, Sieve, Sweep};
use crate::Counts;
use crate::index::Best;
use crate::index::hulls::{Hull, Hulls};
use crate::kernel::Isa;
use crate::metric::{Motion, Target, Tracks};
use crate::slots::{NONE, grown, put};

/// Arrivals stop looking for guards once they have met so many for each query. The guards are then wide, and it costs
/// less to have each query search the arrivals.
const MEETINGS_PER_QUERY: usize = 8;

pub(crate) struct TrackSieve<const D: usize> {
    tracks: Tracks,
    isa: Isa,
    motions: Vec<Motion>,
    points: Hulls<D>,
    targets: Vec<Option<Target>>,
    guards: Hulls<D>,
    /// By query: the guard that the index has, which may be wider than the true one.
    indexed_guards: Vec<Option<f64>>,
    /// By query: where its search is during a push, or else `NONE`.
    searches: Vec<u32>,
}

impl<const D: usize> TrackSieve<D> {
    pub fn new(tracks: Tracks, isa: Isa) -> Self {
        let (points, guards) = (Hulls::new(tracks.ground, isa), Hulls::new(tracks.ground, isa));
        let (motions, targets, indexed_guards, searches) = Default::default();
        Self { tracks, isa, motions, points, targets, guards, indexed_guards, searches }
    }

    fn target(&self, query: u32) -> &Target {
        self.targets[query as usize].as_ref().expect("the slot is in use")
    }

    fn hull(&self, point: u32) -> Hull<D> {
        Hull::of_motion(&self.motions[point as usize], self.tracks.horizon)
    }

    /// `point` gives the slot of a member of `among`.
    fn search(&self, among: (&Hulls<D>, u32), point: impl Fn(u32) -> u32, sweep: &Sweep<'_>, best: &mut [Best]) -> u64 {
        let probes: Vec<_> =
            best.iter().map(|best| Hull::of_target(self.target(best.query), self.tracks.horizon)).collect();
        let mut distances = 0;
        for place in Hulls::nearby_order(&probes) {
            let (target, best) = (self.target(best[place].query), &mut best[place]);
            among.0.search(among.1, &probes[place], best.bound, |member| {
                let point = point(member);
                distances += 1;
                if let Some(found) = self.tracks.approach(target, &self.motions[point as usize], best.bound) {
                    best.offer(found.distance, point, sweep.keys);
                }
                best.bound
            });
        }
        distances
    }

    /// Gives the searches that found something, unless the arrivals meet too many guards.
    fn find_guards(&mut self, sweep: &Sweep<'_>, guarded: &Guarded<'_>, counts: &mut Counts) -> Option<Vec<Best>> {
        self.guards.settle(sweep.group);
        let (mut searches, mut best, mut met) = (std::mem::take(&mut self.searches), Vec::<Best>::new(), 0);
        let probes: Vec<_> = sweep.points.iter().map(|&point| self.hull(point)).collect();
        let is_done = Hulls::nearby_order(&probes).all(|place| {
            let point = sweep.points[place];
            self.guards.search(sweep.group, &probes[place], 0.0, |query| {
                met += 1;
                let (motion, guard) = (&self.motions[point as usize], guarded.guard(query));
                if let Some(found) = self.tracks.approach(self.target(query), motion, guard) {
                    let search = &mut searches[query as usize];
                    if *search == NONE {
                        *search = best.len() as u32;
                        best.push(guarded.start(query));
                    }
                    best[*search as usize].offer(found.distance, point, sweep.keys);
                }
                0.0
            });
            met <= MEETINGS_PER_QUERY * guarded.slots.len()
        });
        best.iter().for_each(|best| searches[best.query as usize] = NONE);
        (self.searches, counts.distances) = (searches, counts.distances + met as u64);
        is_done.then_some(best)
    }
}

impl<const D: usize> Sieve for TrackSieve<D> {
    fn insert_point(&mut self, slot: u32, group: u32, row: Arc<[u64]>) {
        put(&mut self.motions, slot, self.tracks.motion(&row).expect("a point is no shape"));
        self.points.insert(slot, group, self.hull(slot));
    }

    fn remove_point(&mut self, slot: u32, _: u32) {
        self.points.remove(slot);
    }

    fn insert_query(&mut self, slot: u32, row: &[u64]) {
        *grown(&mut self.targets, slot) = Some(self.tracks.target(row));
        put(&mut self.searches, slot, NONE);
    }

    fn remove_query(&mut self, slot: u32, _: u32) {
        self.targets[slot as usize] = None;
    }

    fn set_guard(&mut self, slot: u32, group: u32, guard: Option<f64>) {
        match (*grown(&mut self.indexed_guards, slot), guard) {
            (Some(old), Some(new)) if new <= old && old <= 2.0 * new => return,
            (_, Some(new)) => {
                self.guards.insert(slot, group, Hull::of_target(self.target(slot), self.tracks.horizon).reaching(new));
            }
            (_, None) => self.guards.remove(slot),
        }
        self.indexed_guards[slot as usize] = guard;
    }

    fn sweep(&mut self, sweep: &Sweep<'_>, best: &mut [Best], counts: &mut Counts) {
        counts.distances += if sweep.arrivals {
            let mut arrivals = Hulls::new(self.tracks.ground, self.isa);
            (0..).zip(sweep.points).for_each(|(place, &point)| arrivals.insert(place, 0, self.hull(point)));
            arrivals.settle(0);
            self.search((&arrivals, 0), |place| sweep.points[place as usize], sweep, best)
        } else {
            self.points.settle(sweep.group);
            self.search((&self.points, sweep.group), |point| point, sweep, best)
        };
    }

    fn push(&mut self, sweep: &Sweep<'_>, guarded: &Guarded<'_>, counts: &mut Counts) -> Vec<Best> {
        let found = (sweep.points.len() < guarded.slots.len()).then(|| self.find_guards(sweep, guarded, counts));
        found.flatten().unwrap_or_else(|| guarded.sweep_all(self, sweep, counts))
    }
}

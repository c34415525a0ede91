//! Chooses the spans: the runs of complete times that all workers go through together, in one pass.
//!
//! Within a span, a point that will arrive or has left still sits in the index, and every search steps over it. So a
//! span replaces only a small part of the window. A time with more changes than that is a span by itself.
//!
//! A span's memory goes by its *pairs*: the hits and neighbours that the shards report in it. Those are known only
//! afterwards, so spans start short, and grow while the pairs for each change allow it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::CellMap;
use super::census::{Census, Changes, Subject};
use super::survey::Survey;

/// A span may add and remove one point for every this many that are live, which is a tenth of a turnover.
const LIVE_PER_CHANGE: usize = 5;
/// Even in a small window it may have this many changes, to spread the cost of tracking progress.
const FEWEST_CHANGES: usize = 128;
/// With this many changes for each worker that cost is negligible, and a longer span would only hold more in memory.
const MOST_CHANGES: usize = 2048;
const MOST_STEPS: usize = 1 << 15;
/// For each worker. A pair takes about 100 bytes on its way out.
const MOST_PAIRS: usize = 1 << 18;
/// A span may have this many queries, and this many fleeting records, whatever came before it.
const FEWEST_UNTRIED: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Span<T> {
    /// Ascending. A [`Step`](crate::batch::Step) is a place in this list.
    pub times: Vec<T>,
    /// New cells, if they are redrawn at the first step.
    pub cells: Option<Arc<CellMap>>,
}

/// The changes at one time, by [`Subject`].
type Load = [Changes; 3];

/// How much a span has, or may have.
#[derive(Clone, Copy, Default)]
struct Size {
    steps: usize,
    points: usize,
    queries: usize,
}

pub(crate) struct Sequencer<T> {
    workers: usize,
    waiting: BTreeMap<T, Load>,
    /// The points and the standing queries after the last span.
    live: [usize; 2],
    last: Size,
    /// The changes of each span whose pairs are not known yet.
    unmeasured: VecDeque<usize>,
    /// The changes that would give a span its most pairs, at the rate last seen.
    affordable: usize,
    survey: Survey,
}

impl<T: Ord> Sequencer<T> {
    pub fn new(workers: usize) -> Self {
        let (waiting, live, last, unmeasured) = Default::default();
        Self { workers, waiting, live, last, unmeasured, affordable: usize::MAX, survey: Survey::new(workers) }
    }

    pub fn receive(&mut self, Census { subject, changes, sample }: Census<T>) {
        for (time, Changes { added, removed, fleeting }) in changes {
            let sum = &mut self.waiting.entry(time).or_default()[subject as usize];
            *sum =
                Changes { added: sum.added + added, removed: sum.removed + removed, fleeting: sum.fleeting + fleeting };
        }
        self.survey.add(sample);
    }

    /// Takes the pairs of each span in turn.
    pub fn measure(&mut self, pairs: u64) {
        let changes = self.unmeasured.pop_front().expect("a span is chosen before it runs");
        self.affordable = (changes as f64 * (MOST_PAIRS * self.workers) as f64 / pairs as f64) as usize;
    }

    pub fn next_time(&self) -> Option<&T> {
        self.waiting.keys().next()
    }

    /// The next span, if a time is complete. The job's first time is a span by itself, since a resumed job may have to
    /// keep silent about it.
    pub fn next_span(&mut self, is_complete: impl Fn(&T) -> bool) -> Option<Span<T>> {
        let most_changes = (MOST_CHANGES * self.workers).min(MOST_STEPS).min(self.affordable);
        let most = Size {
            steps: 2 * self.last.steps,
            points: (self.live[0] / LIVE_PER_CHANGE).max(FEWEST_CHANGES),
            queries: 2 * self.last.queries + FEWEST_UNTRIED,
        };
        let (mut times, mut size, mut at_worst) = (Vec::new(), Size::default(), 0);
        while let Some(next) = self.waiting.first_entry().filter(|next| is_complete(next.key())) {
            let load = *next.get();
            let (count, [points, standing, searches]) = (|of: Changes| (of.added + of.removed) as usize, load);
            let (steps, queries) = (size.steps + 1, size.queries + count(standing) + count(searches));
            let grown = Size { steps, points: size.points + count(points), queries };
            // One record that moves at every step can turn costly with no warning, and its pairs are then many times
            // those that are live. So a fleeting record counts as if it met all of the other side.
            let met = |of: Changes, others: usize| of.fleeting as usize * others.min(MOST_PAIRS / FEWEST_UNTRIED);
            at_worst += met(points, self.live[1]) + met(standing, self.live[0]);
            let fits = grown.steps <= most.steps
                && grown.points <= most.points
                && grown.queries <= most.queries
                && grown.points + grown.queries <= most_changes
                && at_worst <= 2 * MOST_PAIRS * self.workers;
            if !fits && !times.is_empty() {
                break;
            }
            times.push(next.remove_entry().0);
            size = grown;
            for subject in [Subject::Points, Subject::StandingQueries].map(|subject| subject as usize) {
                self.live[subject] = self.live[subject] + load[subject].added as usize - load[subject].removed as usize;
            }
        }
        (!times.is_empty()).then(|| {
            self.last = size;
            self.unmeasured.push_back(size.points + size.queries);
            Span { times, cells: self.survey.review() }
        })
    }
}

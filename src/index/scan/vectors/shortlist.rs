//! One query's survivors of the int8 test, waiting for their distances.
//!
//! A survivor's product says fairly well how near it is. So the likeliest get their distances first, which brings the
//! bound down, and most of the others then fail the test and need none.
//!
//! A long search need not wait for that to narrow its test. It *guesses* a bound, from the distance of one survivor
//! that will probably end with more than `want` likelier ones. If the search ends with a bound within the guess, nothing
//! that was left out could have mattered. If not, it has to be done again.

use super::Vectors;
use crate::index::scan::quantizer::Shape;
use crate::index::{Best, EVERYTHING, PointFacts, Role};
use crate::kernel::int8::Terms;

/// With fewer, a distance costs too little to be worth a guess.
const FEWEST_DIMENSIONS_TO_GUESS: usize = 64;
/// How many survivors of a range query wait at most.
const MOST_IN_RANGE: usize = 256;
/// How many distances ahead their rows are requested.
const AHEAD: usize = 2;

#[derive(Clone, Copy)]
struct Candidate {
    point: u32,
    /// The parts of the test that do not depend on the bound, gathered on one side. It is larger for a nearer point.
    promise: f32,
    margin: f32,
    /// Only these can be counted on to lower the bound.
    is_steady: bool,
}

impl Candidate {
    /// The kernels' test, with the point's need on the other side. That is as many roundings as before.
    #[inline(always)]
    fn passes(&self, query: &Terms) -> bool {
        self.promise + self.margin * query.margin >= query.need
    }

    /// Whether it would pass without the margins, and so is probably within the bound.
    fn is_likely(&self, query: &Terms) -> bool {
        self.promise - self.margin * query.margin >= query.need
    }
}

fn least_room(want: usize) -> usize {
    if want == EVERYTHING as usize { MOST_IN_RANGE } else { 3 * want + 12 }
}

pub(super) struct Shortlist {
    candidates: Vec<Candidate>,
    /// With this many candidates it must be narrowed. It is 0 between searches.
    room: usize,
    shape: Shape,
    /// For the lesser of the bound and the guess.
    terms: Terms,
    guess: f64,
    may_guess: bool,
}

impl Shortlist {
    pub fn new() -> Self {
        let (shape, terms) = (Shape::default(), Terms::NEVER);
        Self { candidates: Vec::new(), room: 0, shape, terms, guess: f64::INFINITY, may_guess: false }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.room > 0
    }

    pub fn open(&mut self, vectors: &Vectors, query: u32, bound: f64, may_guess: bool) {
        self.shape = vectors.full.queries.shapes[query as usize];
        self.terms = vectors.quantizer.query_terms(&self.shape, bound);
        // The query's `want` is looked at only if it gets this far.
        (self.room, self.guess) = (16, f64::INFINITY);
        self.may_guess = may_guess && vectors.dense.dims >= FEWEST_DIMENSIONS_TO_GUESS;
    }

    pub fn guess(&self) -> f64 {
        self.guess
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }

    /// Whether [`narrow`](Self::narrow) is due.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_open() && self.candidates.len() >= self.room
    }

    /// Keeps the point if it passes the test and is admitted.
    #[inline(always)]
    pub fn add(&mut self, point: u32, terms: &Terms, product: i32, role: impl FnOnce() -> Role) {
        let promise = self.shape.scale * terms.scale * product as f32 - terms.need;
        let candidate = Candidate { point, promise, margin: terms.margin, is_steady: true };
        if candidate.passes(&self.terms) {
            match role() {
                Role::Hidden => {}
                role => self.candidates.push(Candidate { is_steady: role == Role::Steady, ..candidate }),
            }
        }
    }

    /// Makes room, by a guess or by distances. Gives the number of those.
    pub fn narrow(&mut self, vectors: &Vectors, best: &mut Best, keys: &dyn PointFacts) -> u64 {
        let least = least_room(best.want());
        if std::mem::replace(&mut self.room, least) < least && self.candidates.len() < least {
            return 0;
        }
        if self.guess_at(best.want() + best.want() / 4 + 1, vectors, best) {
            1
        } else {
            self.verify(vectors, best, keys)
        }
    }

    /// Guesses from a fair sample, which is this share of the sweep's points. Gives the number of distances.
    ///
    /// The guess is too low if the sample has more of the nearest than the pivot has before it. With room for three
    /// standard deviations, that is so for well under one query in a hundred.
    pub fn guess_from_sample(&mut self, share: f64, vectors: &Vectors, best: &Best) -> u64 {
        let usual = share * best.want() as f64;
        self.guess_at((usual + 3.0 * usual.sqrt()) as usize + 2, vectors, best).into()
    }

    /// Guesses the distance of a candidate that has this many steady ones likelier than itself, if that is of use.
    fn guess_at(&mut self, steady: usize, vectors: &Vectors, best: &Best) -> bool {
        // A wrong guess starts the search afresh, which would lose what an earlier sweep has offered.
        self.may_guess &= best.is_empty() && best.want() != EVERYTHING as usize;
        let Some(pivot) = self.may_guess.then(|| self.pivot(steady)).flatten() else { return false };
        let (guess, least) = (vectors.distance(best.query, pivot.point).min(self.guess), least_room(best.want()));
        let terms = vectors.quantizer.query_terms(&self.shape, guess.min(best.bound));
        let left = self.candidates.iter().filter(|candidate| candidate.passes(&terms)).count();
        // With more, the codes hardly tell the candidates apart.
        if left > 3 * least {
            return false;
        }
        self.candidates.retain(|candidate| candidate.passes(&terms));
        (self.guess, self.terms, self.room) = (guess, terms, (2 * least).max(2 * left));
        true
    }

    /// A candidate that has at least this many steady ones likelier than itself.
    fn pivot(&mut self, steady: usize) -> Option<Candidate> {
        let count = steady + self.candidates.iter().filter(|candidate| !candidate.is_steady).count();
        (count < self.candidates.len()).then(|| self.bring_forward(count))
    }

    /// Puts this many of the likeliest first, and gives the one after them.
    fn bring_forward(&mut self, count: usize) -> Candidate {
        *self.candidates.select_nth_unstable_by(count, |a, b| b.promise.total_cmp(&a.promise)).1
    }

    /// Requests the rows that [`verify`](Self::verify) will start with.
    pub fn prefetch(&self, vectors: &Vectors, query: u32) {
        vectors.queries.prefetch(query);
        self.candidates.iter().take(AHEAD).for_each(|candidate| vectors.points.prefetch(candidate.point));
    }

    /// Offers all the candidates that may still matter. Gives the number of distances.
    pub fn verify(&mut self, vectors: &Vectors, best: &mut Best, keys: &dyn PointFacts) -> u64 {
        let first = best.want().min(self.candidates.len());
        best.reserve(self.candidates.len().min(first + first / 4 + 1));
        if first == self.candidates.len() {
            return self.offer(first, vectors, best, keys);
        }
        self.bring_forward(first);
        let distances = self.offer(first, vectors, best, keys);
        self.candidates.retain(|candidate| candidate.passes(&self.terms));
        self.candidates.sort_unstable_by(|a, b| b.promise.total_cmp(&a.promise));
        distances + self.offer(self.candidates.len(), vectors, best, keys)
    }

    /// Takes out the first `count` candidates, and offers those that pass as the bound falls.
    fn offer(&mut self, count: usize, vectors: &Vectors, best: &mut Best, keys: &dyn PointFacts) -> u64 {
        let (candidates, query, mut distances) =
            (&self.candidates[..count], &vectors.queries.rows[best.query as usize], 0);
        for (index, candidate) in candidates.iter().enumerate() {
            candidates.get(index + AHEAD).inspect(|ahead| vectors.points.prefetch(ahead.point));
            if candidate.passes(&self.terms) {
                let point = &vectors.points.rows[candidate.point as usize];
                // The `f32` filter would only delay one that is within the bound.
                let distance = match candidate.is_likely(&self.terms) {
                    true => Some(vectors.dense.distance(query, point)),
                    false => vectors.dense.distance_within(query, point, best.bound),
                };
                if distance.is_some_and(|distance| best.offer(distance, candidate.point, keys)) {
                    self.terms = vectors.quantizer.query_terms(&self.shape, self.guess.min(best.bound));
                }
                distances += 1;
            }
        }
        self.candidates.drain(..count);
        distances
    }

    /// Ends the search, once it has been verified. Gives its guess.
    pub fn close(&mut self) -> f64 {
        self.room = 0;
        self.guess
    }
}

//! A sum that never rounds, so that it is the same in whatever order its terms came and went.

use smallvec::SmallVec;

/// Terms from here on are scaled down and kept apart, so that no sum overflows.
const HUGE: f64 = 1e200;
const SCALE: f64 = (1_u128 << 100) as f64;

#[derive(Clone, Default)]
pub(super) struct ExactSum {
    terms: usize,
    plain: Partials,
    huge: Partials,
}

/// Numbers that share no bit, least first (Shewchuk, 1997).
#[derive(Clone, Default)]
struct Partials(SmallVec<[f64; 2]>);

/// The rounded sum, and what rounding lost.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let (sum, (large, small)) = (a + b, if a.abs() < b.abs() { (b, a) } else { (a, b) });
    (sum, small - (sum - large))
}

impl Partials {
    fn add(&mut self, mut term: f64) {
        self.0.retain(|partial| {
            (term, *partial) = two_sum(term, *partial);
            *partial != 0.0
        });
        self.0.extend((term != 0.0).then_some(term));
    }

    /// The nearest number.
    fn rounded(&self) -> f64 {
        let (mut rest, mut sum, mut lost) = (self.0.iter().rev(), 0.0, 0.0);
        while let Some(&partial) = (lost == 0.0).then(|| rest.next()).flatten() {
            (sum, lost) = two_sum(sum, partial);
        }
        // What looked like a tie is none if the rest leans the same way.
        let leans = rest.next().is_some_and(|next| next.signum() == lost.signum());
        if leans && (sum + 2.0 * lost) - sum == 2.0 * lost { sum + 2.0 * lost } else { sum }
    }
}

impl ExactSum {
    /// Adds a finite term, or takes it back.
    pub fn change(&mut self, term: f64, joins: bool) {
        self.terms = if joins { self.terms + 1 } else { self.terms - 1 };
        let term = if joins { term } else { -term };
        if term.abs() < HUGE { self.plain.add(term) } else { self.huge.add(term / SCALE) }
    }

    pub fn mean(&self) -> Option<f64> {
        let terms = self.terms as f64;
        (self.terms > 0).then(|| self.plain.rounded() / terms + self.huge.rounded() / terms * SCALE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_forgets_what_has_left() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let whole: Vec<_> = (0..8).map(|_| i128::from(rng.i32(..)) << rng.u32(..90)).collect();
            let passing: Vec<_> = (0..8).map(|_| libm::ldexp(rng.f64() - 0.5, rng.i32(-1070..1024))).collect();
            let mut sum = ExactSum::default();
            for (&kept, &gone) in whole.iter().zip(&passing) {
                [kept as f64, gone].into_iter().for_each(|term| sum.change(term, true));
            }
            passing.iter().for_each(|&gone| sum.change(gone, false));
            assert_eq!(sum.mean(), Some(whole.iter().sum::<i128>() as f64 / 8.0));
        }
    }
}

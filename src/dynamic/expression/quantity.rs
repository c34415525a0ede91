//! What arithmetic works on: a number, a date, or a Unix time, which is both.

use std::cmp::Ordering;

use super::number::{Number, Operator};

const SECOND: i128 = 1_000_000_000;

/// With neither part, it is NULL.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    pub number: Option<Number>,
    /// In nanoseconds from the Unix epoch.
    pub moment: Option<i128>,
}

impl From<Option<Number>> for Quantity {
    fn from(number: Option<Number>) -> Self {
        Self { number, moment: None }
    }
}

impl Quantity {
    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self.moment, other.moment) {
            (Some(left), Some(right)) => Some(left.cmp(&right)),
            _ => Some(self.number?.compare(other.number?)),
        }
    }

    /// A date less a date is seconds, and a date moves by seconds.
    #[inline]
    pub fn apply(self, operator: Operator, other: Self) -> Self {
        let moved = |moment: i128, seconds: Option<Number>, sign: i128| {
            let nanoseconds = match seconds?.apply(Operator::Multiply, Number::Whole(sign * SECOND))? {
                Number::Whole(whole) => whole,
                Number::Float(float) => float.round() as i128,
            };
            moment.checked_add(nanoseconds)
        };
        let moment = match (self.moment, operator, other.moment) {
            (Some(left), Operator::Subtract, Some(right)) => {
                let between = left.checked_sub(right).map(Number::Whole);
                return between.and_then(|between| between.apply(Operator::Divide, Number::Whole(SECOND))).into();
            }
            (Some(left), Operator::Subtract, None) => moved(left, other.number, -1),
            (Some(left), Operator::Add, None) => moved(left, other.number, 1),
            (None, Operator::Add, Some(right)) => moved(right, self.number, 1),
            _ => None,
        };
        Self { number: self.number.zip(other.number).and_then(|(left, right)| left.apply(operator, right)), moment }
    }
}

//! Numbers that stay exact while they are whole.

use std::cmp::Ordering;

/// Every whole number up to this size is also an `f64`.
const EXACT_IN_FLOAT: u128 = 1 << 53;

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Whole(i128),
    /// Never NaN.
    Float(f64),
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(whole) = text.parse() {
            return Some(Self::Whole(whole));
        }
        let float: f64 = text.parse().ok()?;
        // A code such as 12e999 would otherwise be infinite, and so equal to 34e999.
        let overflowed = float.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit());
        (!float.is_nan() && !overflowed).then_some(Self::Float(float))
    }

    #[inline]
    pub fn rounded(self) -> f64 {
        match self {
            Self::Whole(whole) => crate::kernel::to_f64(whole),
            Self::Float(float) => float,
        }
    }

    /// The order of the true values, with nothing rounded.
    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        if let (Self::Whole(left), Self::Whole(right)) = (self, other) {
            return left.cmp(&right);
        }
        // Rounding keeps the order, but can make a tie.
        let (left, right) = (self.rounded(), other.rounded());
        match (self, other) {
            _ if left < right => Ordering::Less,
            _ if left > right => Ordering::Greater,
            (Self::Whole(whole), Self::Float(float)) => break_tie(whole, float),
            (Self::Float(float), Self::Whole(whole)) => break_tie(whole, float).reverse(),
            _ => Ordering::Equal,
        }
    }

    /// `None` where there is no result, as on division by zero.
    #[inline]
    pub fn apply(self, operator: Operator, other: Self) -> Option<Self> {
        if let (Self::Whole(left), Self::Whole(right)) = (self, other) {
            let exact = match operator {
                Operator::Add => left.checked_add(right),
                Operator::Subtract => left.checked_sub(right),
                Operator::Multiply => left.checked_mul(right),
                // For these, dividing floats is just as exact, and quicker.
                Operator::Divide if left.unsigned_abs() <= EXACT_IN_FLOAT => None,
                Operator::Divide => left.checked_div(right).filter(|quotient| quotient * right == left),
            };
            if let Some(whole) = exact {
                return Some(Self::Whole(whole));
            }
        }
        let (left, right) = (self.rounded(), other.rounded());
        let float = match operator {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide if right == 0.0 => return None,
            Operator::Divide => left / right,
        };
        (!float.is_nan()).then_some(Self::Float(float))
    }
}

/// Compares a whole number with the float that it rounds to.
fn break_tie(whole: i128, float: f64) -> Ordering {
    match whole.unsigned_abs() {
        ..=EXACT_IN_FLOAT => Ordering::Equal,
        // The largest whole numbers round to 2^127, which the cast below cannot hold.
        _ if float == i128::MAX as f64 => Ordering::Less,
        _ => whole.cmp(&(float as i128)),
    }
}

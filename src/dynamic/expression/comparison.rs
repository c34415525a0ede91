//! How two values are compared. Here and in `tree`, a result of `None` is SQL's NULL.

use std::cmp::Ordering;

use super::cell::Cell;
use super::number::Number;
use super::quantity::Quantity;
use crate::dynamic::meaning::dates;

/// The orderings that a comparison accepts, a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relation(u8);

impl Relation {
    pub const LESS: Self = Self(0b001);
    pub const EQUAL: Self = Self(0b010);
    pub const AT_MOST: Self = Self(0b011);
    pub const GREATER: Self = Self(0b100);
    pub const UNEQUAL: Self = Self(0b101);
    pub const AT_LEAST: Self = Self(0b110);

    #[inline]
    pub fn accepts(self, ordering: Ordering) -> bool {
        self.0 >> (ordering as i8 + 1) & 1 == 1
    }

    /// With its sides swapped.
    pub fn mirrored(self) -> Self {
        Self(self.0.reverse_bits() >> 5)
    }

    #[inline]
    pub fn needs_order(self) -> bool {
        self != Self::EQUAL && self != Self::UNEQUAL
    }
}

/// What the two sides are compared as. Each side calls for a rule, and the later in this list wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// As dates or numbers if both are, and else as texts.
    Cells,
    /// As dates if both are, and else as texts.
    Texts,
    Numbers,
    /// As numbers, with true and false as 1 and 0. Any other text is unequal to both.
    Truths,
}

/// One side of a comparison, for one pair.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Cell(&'a Cell),
    /// The result of arithmetic or of a test, which is never compared as text.
    Computed(Quantity),
}

impl Value<'_> {
    #[inline]
    pub fn is_null(self) -> bool {
        match self {
            Self::Cell(cell) => cell.is_null(),
            Self::Computed(quantity) => quantity.number.is_none() && quantity.moment.is_none(),
        }
    }

    #[inline]
    pub fn quantity(self) -> Quantity {
        match self {
            Self::Cell(cell) => Quantity { number: cell.number(), moment: cell.moment() },
            Self::Computed(quantity) => quantity,
        }
    }

    #[inline]
    pub fn number_or_truth(self) -> Option<Number> {
        match self {
            Self::Cell(cell) => cell.number_or_truth(),
            Self::Computed(quantity) => quantity.number,
        }
    }
}

impl Rule {
    #[inline]
    pub fn compare(self, left: Value, relation: Relation, right: Value) -> Option<bool> {
        match (self, left, right) {
            (_, Value::Cell(left), Value::Cell(right)) => self.compare_cells(left, relation, right),
            (Self::Truths, ..) => compare_truths(left, relation, right),
            _ => Some(relation.accepts(left.quantity().compare(right.quantity())?)),
        }
    }

    #[inline]
    pub fn compare_cells(self, left: &Cell, relation: Relation, right: &Cell) -> Option<bool> {
        if let Some(left) = left.moment()
            && let Some(right) = right.moment()
        {
            return Some(relation.accepts(left.cmp(&right)));
        }
        if matches!(self, Self::Cells | Self::Numbers)
            && let Some(ordering) = left.compare_numbers(right)
        {
            return Some(relation.accepts(ordering));
        }
        match self {
            Self::Numbers => None,
            Self::Truths => compare_truths(Value::Cell(left), relation, Value::Cell(right)),
            _ if left.is_null() || right.is_null() => None,
            _ if relation.needs_order() => self.order_texts(left, right).map(|ordering| relation.accepts(ordering)),
            _ => {
                let is_equal = left.has_text_of(right) || self == Self::Cells && are_one_boolean(left, right);
                Some(is_equal == (relation == Relation::EQUAL))
            }
        }
    }

    /// A number or a date has no order among other texts. A quoted text such as '2024' may be the start of a date, though.
    fn order_texts(self, left: &Cell, right: &Cell) -> Option<Ordering> {
        let are_alike = match (left.moment(), right.moment()) {
            (None, None) if left.has_text_that(is_two_dates) && right.has_text_that(is_two_dates) => false,
            (None, None) => left.number().is_some() == right.number().is_some(),
            (Some(_), _) => self == Self::Texts && right.has_text_that(starts_a_date),
            (_, Some(_)) => self == Self::Texts && left.has_text_that(starts_a_date),
        };
        are_alike.then(|| left.compare_texts(right))
    }
}

fn starts_a_date(text: &str) -> bool {
    text.split_at_checked(4).is_some_and(|(year, rest)| {
        year.bytes().all(|byte| byte.is_ascii_digit()) && (rest.is_empty() || rest.starts_with('-'))
    })
}

fn is_two_dates(text: &str) -> bool {
    dates::may_be_date(text) && dates::needs_order(text)
}

/// `t` and `true` are, but `f` and `n` may be two grades.
fn are_one_boolean(left: &Cell, right: &Cell) -> bool {
    let Some((left, is_plain)) = left.truth() else { return false };
    right.truth().is_some_and(|(right, is_also_plain)| left == right && (is_plain || is_also_plain))
}

fn compare_truths(left: Value, relation: Relation, right: Value) -> Option<bool> {
    match (left.number_or_truth(), right.number_or_truth()) {
        (Some(left), Some(right)) => Some(relation.accepts(left.compare(right))),
        _ if left.is_null() || right.is_null() || relation.needs_order() => None,
        _ => Some(relation == Relation::UNEQUAL),
    }
}

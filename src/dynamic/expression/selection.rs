//! Finds the parts of a condition that confine one of the point's cells to some values, so that it can be indexed.
//!
//! These only filter, and the condition has the last word. Values may therefore be rounded or hashed.

use std::cmp::Ordering;

use smallvec::smallvec;
use xxhash_rust::xxh64::xxh64;

use super::attributes::Attributes;
use super::comparison::{Relation, Rule, Value};
use super::number::Number;
use super::parsed::Expression;
use super::row::{ColumnKey, Owner, Row};
use super::tree::{Check, Operand, Pair, Test};
use crate::metric::{Analysis, Attribute, Selector};

/// The ways to make a value of a cell.
const NUMBER: u8 = 0;
const TEXT: u8 = 1;
const MOMENT: u8 = 2;
/// The value of a cell that is no date. It may still compare with one, as a number or as a text.
const NO_MOMENT: u64 = u64::MAX;

/// Of the conditions that all queries share, and of each one's own.
pub struct Selection(pub Vec<Expression>);

impl Analysis<Attributes, Attributes> for Selection {
    fn selectors(&self, query: &Attributes) -> Vec<Selector> {
        all_of(self.0.iter().chain(&query.condition).flat_map(|condition| selectors(condition.test(), &query.row)))
    }

    fn value(&self, (column, way): Attribute, point: &Attributes) -> Option<u64> {
        let cell = Some(point.row.get(ColumnKey(column))).filter(|cell| !cell.is_null())?;
        match way {
            NUMBER => cell.number().map(of_number),
            TEXT => Some(of_text(cell.text(&mut Default::default()))),
            _ => Some(cell.moment().map_or(NO_MOMENT, of_moment)),
        }
    }
}

/// Never out of the numbers' order. Adding zero turns -0 into 0, which it equals.
fn of_number(number: Number) -> u64 {
    let bits = (number.rounded() + 0.0).to_bits();
    bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | 1 << 63)
}

fn of_moment(moment: i128) -> u64 {
    of_number(Number::Whole(moment))
}

fn of_text(text: &[u8]) -> u64 {
    xxh64(text, 0)
}

/// Each of them holds wherever the test is true.
fn selectors(test: &Test, query: &Row) -> Vec<Selector> {
    let of_check = |left, check| comparison(left, check, query);
    match test {
        Test::Compare(left, check) => Vec::from_iter(of_check(left, check)),
        Test::Between(left, bounds) => all_of(bounds.iter().filter_map(|bound| of_check(left, bound))),
        Test::All(tests) => all_of(tests.iter().flat_map(|test| selectors(test, query))),
        Test::Any(tests) => any_of(tests.iter().map(|test| selectors(test, query))),
        Test::In(left @ Operand::Column(Owner::Point, column), list) => {
            let equal = |way, value| vec![Selector { attribute: (column.0, way), ranges: smallvec![[value; 2]] }];
            let numbers = list.sorted_numbers.iter().map(|&number| equal(NUMBER, of_number(number)));
            let texts = list.sorted_texts.iter().map(|text| equal(TEXT, of_text(text)));
            any_of(numbers.chain(texts).chain(list.others.iter().map(|item| Vec::from_iter(of_check(left, item)))))
        }
        _ => Vec::new(),
    }
}

/// Makes one of two bounds on an attribute.
fn all_of(selectors: impl Iterator<Item = Selector>) -> Vec<Selector> {
    const MOST: usize = 16;
    let mut all = Vec::<Selector>::new();
    for selector in selectors {
        match (all.iter_mut().find(|other| other.attribute == selector.attribute), selector.ranges.first()) {
            (Some(other), Some(&[low, high])) if [&*other, &selector].map(is_one_range) == [true; 2] => {
                other.ranges[0] = [other.ranges[0][0].max(low), other.ranges[0][1].min(high)];
                other.ranges.retain(|[low, high]| low <= high);
            }
            _ => all.extend((all.len() < MOST).then_some(selector)),
        }
    }
    all
}

/// Apart from the value that stands for no date.
fn is_one_range(selector: &Selector) -> bool {
    match selector.ranges[..] {
        [[low, _]] => selector.attribute.1 != MOMENT && low != NO_MOMENT,
        [_, [NO_MOMENT, _]] => selector.attribute.1 == MOMENT,
        _ => false,
    }
}

/// Keeps the attributes that every alternative confines.
fn any_of(alternatives: impl Iterator<Item = Vec<Selector>>) -> Vec<Selector> {
    let either = |mut these: Vec<Selector>, those: Vec<Selector>| {
        these.retain_mut(|this| {
            let that = those.iter().find(|that| that.attribute == this.attribute);
            that.inspect(|that| this.ranges.extend_from_slice(&that.ranges)).is_some()
        });
        these
    };
    alternatives.reduce(either).unwrap_or_default()
}

/// For a point's column against something that the query alone decides.
fn comparison(left: &Operand, Check { rule, relation, right }: &Check, query: &Row) -> Option<Selector> {
    let (column, relation, other) = match (left, right) {
        (Operand::Column(Owner::Point, column), other) => (column, *relation, other),
        (other, Operand::Column(Owner::Point, column)) => (column, relation.mirrored(), other),
        _ => return None,
    };
    if !is_of_the_query(other) || relation == Relation::UNEQUAL || *rule == Rule::Truths {
        return None;
    }
    let (point, selector) = (&Row::default(), |way, ranges| Some(Selector { attribute: (column.0, way), ranges }));
    let range = |value: u64| {
        let end = |side, end| if relation.accepts(side) { end } else { value };
        [end(Ordering::Less, 0), end(Ordering::Greater, NO_MOMENT - 1)]
    };
    let value = other.value(Pair { query, point });
    match (value, value.quantity().moment, value.quantity().number) {
        _ if value.is_null() => selector(NUMBER, smallvec![]),
        (_, Some(moment), _) => selector(MOMENT, smallvec![range(of_moment(moment)), [NO_MOMENT; 2]]),
        // With a decimal comma, one text may be a number here and none there.
        (Value::Cell(cell), ..) if cell.has_text_that(|text| text.contains(',')) && cell.number().is_some() => None,
        (.., Some(number)) if *rule != Rule::Texts => selector(NUMBER, smallvec![range(of_number(number))]),
        (Value::Cell(cell), ..) if relation == Relation::EQUAL && (*rule == Rule::Texts || cell.truth().is_none()) => {
            selector(TEXT, smallvec![[of_text(cell.text(&mut Default::default())); 2]])
        }
        _ => None,
    }
}

fn is_of_the_query(operand: &Operand) -> bool {
    match operand {
        Operand::Column(owner, _) => *owner == Owner::Query,
        Operand::Constant(..) => true,
        Operand::Arithmetic(first, steps) => {
            is_of_the_query(first) && steps.iter().all(|(_, step)| is_of_the_query(step))
        }
        Operand::Test(_) => false,
    }
}

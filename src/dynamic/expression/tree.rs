//! A parsed expression, and its value for a pair of rows.
//!
//! A chain such as `a + b + c` or `a OR b OR c` is one node with a list. Only nesting makes the tree deeper, and the
//! grammar limits that, so neither evaluating nor dropping a tree can overflow the stack.

use super::cell::Cell;
use super::comparison::{Relation, Rule, Value};
use super::number::{Number, Operator};
use super::quantity::Quantity;
use super::row::{ColumnKey, Owner, Row};

/// An `IN` list of more than this many items has its constants sorted.
const SHORT_LIST: usize = 8;

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub query: &'a Row,
    pub point: &'a Row,
}

/// What can stand on one side of a comparison.
#[derive(Debug)]
pub enum Operand {
    Column(Owner, ColumnKey),
    /// With the rule that its spelling calls for: `'7'` is a text, and `7` a number.
    Constant(Cell, Rule),
    /// Applied from left to right.
    Arithmetic(Box<Operand>, Vec<(Operator, Operand)>),
    Test(Box<Test>),
}

/// What is true, false or NULL.
#[derive(Debug)]
pub enum Test {
    Compare(Operand, Check),
    All(Vec<Test>),
    Any(Vec<Test>),
    Not(Box<Test>),
    /// An operand that stands alone as a condition.
    Truth(Operand),
    IsNull(Operand),
    /// `IS TRUE` or `IS FALSE`, which are never NULL.
    Is(Box<Test>, bool),
    Between(Operand, Box<[Check; 2]>),
    In(Operand, Box<List>),
}

/// A comparison without its left side.
#[derive(Debug)]
pub struct Check {
    pub rule: Rule,
    pub relation: Relation,
    pub right: Operand,
}

/// The items after `IN`.
#[derive(Debug, Default)]
pub struct List {
    pub sorted_numbers: Vec<Number>,
    pub sorted_texts: Vec<Box<[u8]>>,
    pub others: Vec<Check>,
}

impl Operand {
    fn rule(&self) -> Rule {
        match self {
            Self::Column(..) => Rule::Cells,
            Self::Constant(_, rule) => *rule,
            Self::Arithmetic(..) => Rule::Numbers,
            Self::Test(_) => Rule::Truths,
        }
    }

    /// `None` for a number or a text, which is no condition.
    pub fn into_test(self) -> Option<Test> {
        match self {
            Self::Test(test) => Some(*test),
            _ if matches!(self.rule(), Rule::Cells | Rule::Truths) => Some(Test::Truth(self)),
            _ => None,
        }
    }

    /// `None` if the value has to be computed.
    #[inline]
    fn cell<'a>(&'a self, pair: Pair<'a>) -> Option<&'a Cell> {
        match self {
            Self::Column(Owner::Point, key) => Some(pair.point.get(*key)),
            Self::Column(Owner::Query, key) => Some(pair.query.get(*key)),
            Self::Constant(cell, _) => Some(cell),
            _ => None,
        }
    }

    #[inline]
    pub fn value<'a>(&'a self, pair: Pair<'a>) -> Value<'a> {
        self.cell(pair).map_or_else(|| Value::Computed(self.compute(pair)), Value::Cell)
    }

    fn compute(&self, pair: Pair) -> Quantity {
        match self {
            Self::Arithmetic(first, steps) => {
                let step =
                    |sum: Quantity, (operator, next): &(_, Self)| sum.apply(*operator, next.value(pair).quantity());
                steps.iter().fold(first.value(pair).quantity(), step)
            }
            Self::Test(test) => test.evaluate(pair).map(|truth| Number::Whole(truth.into())).into(),
            _ => self.value(pair).quantity(),
        }
    }
}

impl From<Test> for Operand {
    fn from(test: Test) -> Self {
        Self::Test(Box::new(test))
    }
}

impl Test {
    /// Most conditions are comparisons of cells, and those are made in the caller's loop.
    #[inline(always)]
    pub fn evaluate(&self, pair: Pair) -> Option<bool> {
        if let Self::Compare(left, check) = self
            && let (Some(left), Some(right)) = (left.cell(pair), check.right.cell(pair))
        {
            return check.rule.compare_cells(left, check.relation, right);
        }
        self.evaluate_any(pair)
    }

    fn evaluate_any(&self, pair: Pair) -> Option<bool> {
        match self {
            Self::Compare(left, check) => check.evaluate(left.value(pair), pair),
            Self::All(tests) => decide(false, tests.iter().map(|test| test.evaluate(pair))),
            Self::Any(tests) => decide(true, tests.iter().map(|test| test.evaluate(pair))),
            Self::Not(test) => test.evaluate(pair).map(|truth| !truth),
            Self::Truth(operand) => {
                let number = operand.value(pair).number_or_truth()?;
                [true, false].into_iter().find(|&truth| number.compare(Number::Whole(truth.into())).is_eq())
            }
            Self::IsNull(operand) => Some(operand.value(pair).is_null()),
            Self::Is(test, truth) => Some(test.evaluate(pair) == Some(*truth)),
            Self::Between(operand, bounds) => {
                let value = operand.value(pair);
                decide(false, bounds.iter().map(|bound| bound.evaluate(value, pair)))
            }
            Self::In(operand, list) => list.contains(operand.value(pair), pair),
        }
    }
}

/// OR if `decisive` is true, and AND if it is false. One decisive result settles it, even beside a NULL.
#[inline]
fn decide(decisive: bool, results: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut known = true;
    for result in results {
        if result == Some(decisive) {
            return result;
        }
        known &= result.is_some();
    }
    known.then_some(!decisive)
}

impl Check {
    pub fn new(left: &Operand, relation: Relation, right: Operand) -> Self {
        Self { rule: left.rule().max(right.rule()), relation, right }
    }

    #[inline]
    fn evaluate(&self, left: Value, pair: Pair) -> Option<bool> {
        self.rule.compare(left, self.relation, self.right.value(pair))
    }
}

impl List {
    pub fn new(left: &Operand, items: Vec<Operand>) -> Self {
        let (mut list, long) = (Self::default(), items.len() > SHORT_LIST);
        for check in items.into_iter().map(|item| Check::new(left, Relation::EQUAL, item)) {
            match (&check.right, check.rule) {
                (Operand::Constant(cell, Rule::Numbers), Rule::Numbers) if long => {
                    list.sorted_numbers.extend(cell.number());
                }
                (Operand::Constant(cell, Rule::Texts), Rule::Texts) if long && cell.moment().is_none() => {
                    list.sorted_texts.push(cell.text(&mut Default::default()).into());
                }
                _ => list.others.push(check),
            }
        }
        list.sorted_numbers.sort_by(|left, right| left.compare(*right));
        list.sorted_texts.sort();
        list
    }

    fn contains(&self, value: Value, pair: Pair) -> Option<bool> {
        let among_numbers = match value.quantity().number {
            Some(number) => Some(self.sorted_numbers.binary_search_by(|item| item.compare(number)).is_ok()),
            None => self.sorted_numbers.is_empty().then_some(false),
        };
        let among_texts = match value {
            _ if self.sorted_texts.is_empty() => Some(false),
            Value::Cell(cell) if !cell.is_null() => {
                let buffer = &mut Default::default();
                let text = cell.text(buffer);
                Some(self.sorted_texts.binary_search_by(|item| (**item).cmp(text)).is_ok())
            }
            _ => None,
        };
        let among_others = self.others.iter().map(|check| check.evaluate(value, pair));
        decide(true, [among_numbers, among_texts].into_iter().chain(among_others))
    }
}

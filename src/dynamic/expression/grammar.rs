//! From a text to a tree. The rules come in order of precedence, the loosest first.
//!
//! The rules that recurse use plain loops and keep few values of their own. With combinators there, the deepest
//! expression that is allowed takes more than a thread's stack in a build without optimisation.

use winnow::Parser;
use winnow::combinator::{alt, eof};

use super::cell::Cell;
use super::comparison::{Relation, Rule};
use super::error::SyntaxError;
use super::number::Operator;
use super::tree::{Check, List, Operand, Test};
use super::words::{self, Input, Parsed, State, expect, keyword, maybe, refuse, spaces, symbol};

const LENGTH: usize = 256 << 10;
const TOO_LONG: &str = "the expression is longer than the limit of 256 KiB";
const NESTING: usize = 128;
const TOO_DEEP: &str = "the expression is nested deeper than the limit of 128 levels";

type Step = fn(&mut Input) -> Parsed<Operand>;

/// The tree, and what was met on the way.
pub fn parse(text: &str) -> Result<(Test, State), SyntaxError> {
    if text.len() > LENGTH {
        return Err(SyntaxError::new(text, text.floor_char_boundary(LENGTH), TOO_LONG));
    }
    let mut input = Input { input: text, state: State::default() };
    let test = whole(&mut input).map_err(|error| {
        let failure = error.into_inner().expect("the input is not partial");
        SyntaxError::new(text, text.len() - failure.remaining, failure.reason)
    })?;
    Ok((test, input.state))
}

fn whole(input: &mut Input) -> Parsed<Test> {
    spaces(input)?;
    let start = input.len();
    let operand = disjunction(input)?;
    expect(eof, "expected an operator, AND, OR or the end", input)?;
    as_test(operand, start)
}

/// `start` is how much of the text remained where the operand began.
fn as_test(operand: Operand, start: usize) -> Parsed<Test> {
    operand.into_test().map_or_else(|| refuse(start, "this is a value, and must be compared with something"), Ok)
}

/// Every recursion of the grammar goes through here.
fn nested(step: Step, input: &mut Input) -> Parsed<Operand> {
    if input.state.depth == NESTING {
        return refuse(input.len(), TOO_DEEP);
    }
    input.state.depth += 1;
    let parsed = step(input);
    input.state.depth -= 1;
    parsed
}

/// What follows NOT or a sign. With a bracket that comes straight after it, that is one level and not two.
fn prefixed(step: Step, input: &mut Input) -> Parsed<Operand> {
    if input.starts_with('(') { step(input) } else { nested(step, input) }
}

fn disjunction(input: &mut Input) -> Parsed<Operand> {
    joined("or", conjunction, Test::Any, input)
}

fn conjunction(input: &mut Input) -> Parsed<Operand> {
    joined("and", negation, Test::All, input)
}

fn joined(word: &'static str, step: Step, join: fn(Vec<Test>) -> Test, input: &mut Input) -> Parsed<Operand> {
    let mut parts = Vec::new();
    while parts.is_empty() || maybe(keyword(word), input).is_some() {
        parts.push((input.len(), step(input)?));
    }
    join_parts(parts, join)
}

fn join_parts(mut parts: Vec<(usize, Operand)>, join: fn(Vec<Test>) -> Test) -> Parsed<Operand> {
    if parts.len() == 1 {
        return Ok(parts.remove(0).1);
    }
    Ok(join(parts.into_iter().map(|(start, part)| as_test(part, start)).collect::<Parsed<_>>()?).into())
}

fn negation(input: &mut Input) -> Parsed<Operand> {
    if maybe(keyword("not"), input).is_none() {
        return predicate(input);
    }
    let start = input.len();
    prefixed(negation, input).and_then(|operand| Ok(Test::Not(Box::new(as_test(operand, start)?)).into()))
}

/// What follows the left side of a predicate.
#[derive(Clone, Copy)]
enum Verb {
    Compare(Relation),
    /// `None` is NULL.
    Is(Option<bool>),
    In,
    Between,
}

fn predicate(input: &mut Input) -> Parsed<Operand> {
    let start = input.len();
    let left = sum(input)?;
    let Some((verb, negated)) = verb(input)? else { return Ok(left) };
    input.state.needs_moments |= match verb {
        Verb::Compare(relation) => relation.needs_order(),
        Verb::Between => true,
        Verb::Is(_) | Verb::In => false,
    };
    let mut right = Vec::new();
    while another_operand(verb, right.len(), input)? {
        right.push(if matches!(verb, Verb::In) { nested(disjunction, input) } else { sum(input) }?);
    }
    // `1 < n < 5` has a meaning in some dialects, and never the one that was meant.
    let end = input.len();
    match maybe(relation, input) {
        Some(_) => refuse(end, "comparisons cannot be chained: use AND or BETWEEN"),
        None => assemble((start, left), (verb, negated), right),
    }
}

/// With whether it has a NOT.
fn verb(input: &mut Input) -> Parsed<Option<(Verb, bool)>> {
    if input.starts_with("==") {
        return refuse(input.len(), "equality is written with a single =");
    }
    if let Some(relation) = maybe(relation, input) {
        return Ok(Some((Verb::Compare(relation), false)));
    }
    let (is, negated) = (maybe(keyword("is"), input).is_some(), maybe(keyword("not"), input).is_some());
    let in_or_between = alt((keyword("in").value(Verb::In), keyword("between").value(Verb::Between)));
    let verb = match (is, negated) {
        (true, _) => Some(Verb::Is(expect(truth, "expected NULL, TRUE or FALSE", input)?)),
        (_, true) => Some(expect(in_or_between, "expected IN or BETWEEN", input)?),
        _ => maybe(in_or_between, input),
    };
    Ok(verb.map(|verb| (verb, negated)))
}

/// Takes the punctuation after `count` operands of the verb, and says whether there is one more.
fn another_operand(verb: Verb, count: usize, input: &mut Input) -> Parsed<bool> {
    match (verb, count) {
        (Verb::Compare(_) | Verb::Between, 0) => Ok(true),
        (Verb::Between, 1) => expect(keyword("and").value(true), "expected AND", input),
        (Verb::In, 0) => expect(symbol("(").value(true), "expected a list in brackets", input),
        (Verb::In, _) => {
            let punctuation = alt((symbol(",").value(true), symbol(")").value(false)));
            expect(punctuation, "expected a comma or a closing bracket", input)
        }
        _ => Ok(false),
    }
}

fn assemble((start, left): (usize, Operand), (verb, negated): (Verb, bool), right: Vec<Operand>) -> Parsed<Operand> {
    let mut right = right.into_iter();
    let mut check = |relation| Check::new(&left, relation, right.next().expect("the verb has its operands"));
    let test = match verb {
        Verb::Compare(relation) => {
            let check = check(relation);
            Test::Compare(left, check)
        }
        Verb::Between => {
            let bounds = [check(Relation::AT_LEAST), check(Relation::AT_MOST)];
            Test::Between(left, Box::new(bounds))
        }
        Verb::In => {
            let list = List::new(&left, right.collect());
            Test::In(left, Box::new(list))
        }
        Verb::Is(Some(truth)) => Test::Is(Box::new(as_test(left, start)?), truth),
        Verb::Is(None) => Test::IsNull(left),
    };
    Ok(if negated { Test::Not(Box::new(test)) } else { test }.into())
}

fn relation(input: &mut Input) -> Parsed<Relation> {
    alt((
        symbol("<=").value(Relation::AT_MOST),
        symbol(">=").value(Relation::AT_LEAST),
        alt((symbol("<>"), symbol("!="))).value(Relation::UNEQUAL),
        symbol("<").value(Relation::LESS),
        symbol(">").value(Relation::GREATER),
        symbol("=").value(Relation::EQUAL),
    ))
    .parse_next(input)
}

fn additive(input: &mut Input) -> Parsed<Operator> {
    alt((symbol("+").value(Operator::Add), symbol("-").value(Operator::Subtract))).parse_next(input)
}

fn multiplicative(input: &mut Input) -> Parsed<Operator> {
    alt((symbol("*").value(Operator::Multiply), symbol("/").value(Operator::Divide))).parse_next(input)
}

fn sum(input: &mut Input) -> Parsed<Operand> {
    chain(additive, product, input)
}

fn product(input: &mut Input) -> Parsed<Operand> {
    chain(multiplicative, factor, input)
}

fn chain(operator: fn(&mut Input) -> Parsed<Operator>, step: Step, input: &mut Input) -> Parsed<Operand> {
    let first = step(input)?;
    let mut steps = Vec::new();
    while let Some(operator) = maybe(operator, input) {
        input.state.needs_moments = true;
        steps.push((operator, step(input)?));
    }
    Ok(if steps.is_empty() { first } else { Operand::Arithmetic(Box::new(first), steps) })
}

fn factor(input: &mut Input) -> Parsed<Operand> {
    if maybe(symbol("("), input).is_some() {
        let inner = nested(disjunction, input)?;
        return expect(symbol(")"), "expected an operator or a closing bracket", input).map(|()| inner);
    }
    let is_negative_number = input.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    if !is_negative_number && let Some(sign) = maybe(additive, input) {
        let zero = || Box::new(Operand::Constant(0.into(), Rule::Numbers));
        return prefixed(factor, input).map(|operand| Operand::Arithmetic(zero(), vec![(sign, operand)]));
    }
    expect(leaf, "expected a name, a number or a 'text'", input)
}

fn leaf(input: &mut Input) -> Parsed<Operand> {
    alt((
        words::number.map(|cell| Operand::Constant(cell, Rule::Numbers)),
        words::text.map(|cell| Operand::Constant(cell, Rule::Texts)),
        truth.map(|truth| match truth {
            Some(truth) => Operand::Constant(i64::from(truth).into(), Rule::Truths),
            None => Operand::Constant(Cell::default(), Rule::Cells),
        }),
        words::column.map(|(owner, key)| Operand::Column(owner, key)),
    ))
    .parse_next(input)
}

fn truth(input: &mut Input) -> Parsed<Option<bool>> {
    alt((keyword("true").value(Some(true)), keyword("false").value(Some(false)), keyword("null").value(None)))
        .parse_next(input)
}

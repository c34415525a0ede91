//! Random expressions, each written out together with its value under a model that shares no code with the product.
//!
//! The model keeps cells as texts, and has Kleene's truth values: false is 0, NULL is 1, true is 2, AND is the least
//! and OR the greatest. Its numbers are small enough for floats to be exact on the whole ones.

use fastrand::Rng;

pub const COLUMNS: [&str; 3] = ["a", "b", "top speed"];
const CELLS: [&str; 27] = [
    "",
    "",
    "0",
    "1",
    "1.0",
    "7",
    "007",
    "7.00",
    "-7",
    "10",
    "9",
    "2.5",
    "-0",
    "1e1",
    " 9",
    "true",
    "FALSE",
    "t",
    "No",
    "n",
    "x",
    "X",
    "x'y",
    "é",
    "nan",
    "a text that is too long to be inline",
    "0.30000000000000004",
];
const NUMBERS: [&str; 9] = ["0", "1", "7", "9", "10", "2.5", "-7", ".5", "1e1"];
const NULL: u8 = 1;

pub type Cells = [&'static str; 3];

#[derive(Clone)]
enum Value {
    Cell(&'static str),
    Text(&'static str),
    Number(Option<f64>),
    Truth(u8),
}

/// A text, how tightly its outermost operator binds, and its value.
struct Written<T>(String, u8, T);

pub struct Model {
    rng: Rng,
    pub query: Cells,
    pub point: Cells,
}

impl Value {
    fn text(&self) -> Option<&'static str> {
        match *self {
            Self::Cell("") | Self::Number(_) | Self::Truth(_) => None,
            Self::Cell(text) | Self::Text(text) => Some(text),
        }
    }

    fn number(&self) -> Option<f64> {
        match *self {
            Self::Number(number) => number,
            Self::Truth(truth) => (truth != NULL).then_some(f64::from(truth / 2)),
            _ => self.text()?.trim().parse().ok().filter(|number: &f64| !number.is_nan()),
        }
    }

    fn truth(&self) -> Option<f64> {
        match self.text().map(str::to_lowercase).as_deref() {
            Some("true" | "t" | "yes" | "y") => Some(1.0),
            Some("false" | "f" | "no" | "n") => Some(0.0),
            _ => self.number(),
        }
    }

    fn is_null(&self) -> bool {
        self.text().is_none() && self.number().is_none()
    }
}

fn compare(left: &Value, operator: &str, right: &Value) -> u8 {
    fn by<T: PartialOrd>(left: Option<T>, operator: &str, right: Option<T>) -> u8 {
        let (Some(left), Some(right)) = (left, right) else { return NULL };
        2 * u8::from(match operator {
            "=" => left == right,
            "<>" | "!=" => left != right,
            "<" => left < right,
            "<=" => left <= right,
            ">" => left > right,
            _ => left >= right,
        })
    }
    match (left, right) {
        _ if left.is_null() || right.is_null() => NULL,
        (Value::Truth(_), _) | (_, Value::Truth(_)) => match (by(left.truth(), operator, right.truth()), operator) {
            (NULL, "=") => 0,
            (NULL, "<>" | "!=") => 2,
            (truth, _) => truth,
        },
        (Value::Number(_), _) | (_, Value::Number(_)) => by(left.number(), operator, right.number()),
        (Value::Cell(_), Value::Cell(_)) if left.number().is_some() && right.number().is_some() => {
            by(left.number(), operator, right.number())
        }
        _ if !matches!(operator, "=" | "<>" | "!=") && left.number().is_some() != right.number().is_some() => NULL,
        (Value::Cell(a), Value::Cell(b))
            if matches!(operator, "=" | "<>" | "!=")
                && [a, b].iter().any(|word| matches!(**word, "true" | "FALSE"))
                && [left, right].iter().all(|side| side.number().is_none() && side.truth().is_some()) =>
        {
            by(left.truth(), operator, right.truth())
        }
        _ => by(left.text(), operator, right.text()),
    }
}

impl Model {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let [query, point] = [(); 2].map(|()| COLUMNS.map(|_| CELLS[rng.usize(..CELLS.len())]));
        Self { rng, query, point }
    }

    pub fn expression(&mut self) -> (String, Option<bool>) {
        let depth = self.rng.u8(..4);
        let Written(text, _, truth) = self.condition(depth);
        (text, (truth != NULL).then_some(truth == 2))
    }

    fn pick(&mut self, items: &[&'static str]) -> &'static str {
        items[self.rng.usize(..items.len())]
    }

    /// Brackets are mostly left out where precedence makes them needless.
    fn within<T>(&mut self, least: u8, Written(text, binding, value): Written<T>) -> (String, T) {
        (if binding < least || self.rng.u8(..10) == 0 { format!("({text})") } else { text }, value)
    }

    fn part(&mut self, least: u8, depth: u8) -> (String, u8) {
        let written = self.condition(depth - 1);
        self.within(least, written)
    }

    fn side(&mut self, least: u8, depth: u8) -> (String, Value) {
        let written = self.operand(depth);
        self.within(least, written)
    }

    fn condition(&mut self, depth: u8) -> Written<u8> {
        match self.rng.u8(..if depth == 0 { 1 } else { 5 }) {
            0 => self.predicate(depth),
            1 => {
                let ((left, a), (right, b)) = (self.part(0, depth), self.part(0, depth));
                Written(format!("{left} {} {right}", self.pick(&["OR", "or"])), 0, a.max(b))
            }
            2 => {
                let ((left, a), (right, b)) = (self.part(1, depth), self.part(1, depth));
                Written(format!("{left}\n{} {right}", self.pick(&["AND", "And"])), 1, a.min(b))
            }
            3 => {
                let (text, truth) = self.part(2, depth);
                Written(format!("NOT {text}"), 2, 2 - truth)
            }
            _ => self.predicate(depth),
        }
    }

    fn predicate(&mut self, depth: u8) -> Written<u8> {
        let ((left, value), not) = (self.side(4, depth), self.pick(&["", "NOT "]));
        let negated = |truth| if not.is_empty() { truth } else { 2 - truth };
        let (text, truth) = match self.rng.u8(..9) {
            0 => (format!("{left} IS {not}NULL"), negated(2 * u8::from(value.is_null()))),
            1 => {
                let ((low, least), (high, most)) = (self.side(4, depth), self.side(4, depth));
                let truth = compare(&value, ">=", &least).min(compare(&value, "<=", &most));
                (format!("{left} {not}BETWEEN {low} AND {high}"), negated(truth))
            }
            2 | 3 => {
                let (items, values): (Vec<_>, Vec<_>) = (0..self.rng.u8(1..14)).map(|_| self.side(4, 0)).unzip();
                let truth = values.iter().map(|item| compare(&value, "=", item)).max().unwrap();
                (format!("{left} {not}IN ({})", items.join(", ")), negated(truth))
            }
            4 if matches!(value, Value::Cell(_) | Value::Truth(_)) => {
                let alone = [(1.0, 2), (0.0, 0)].into_iter().find(|(number, _)| value.truth() == Some(*number));
                let alone = alone.map_or(NULL, |(_, truth)| truth);
                match self.rng.u8(..3) {
                    0 => (format!("{left} IS {not}TRUE"), negated(2 * u8::from(alone == 2))),
                    1 => (format!("{left} IS {not}FALSE"), negated(2 * u8::from(alone == 0))),
                    _ => (format!("NOT NOT {left}"), alone),
                }
            }
            _ => {
                let (operator, (right, other)) =
                    (self.pick(&["=", "<>", "!=", "<", "<=", ">", ">="]), self.side(4, depth));
                (format!("{left}{operator}{right}"), compare(&value, operator, &other))
            }
        };
        Written(text, 2, truth)
    }

    fn operand(&mut self, depth: u8) -> Written<Value> {
        match self.rng.u8(..if depth == 0 { 10 } else { 15 }) {
            0..4 => {
                let (column, owner) = (self.rng.usize(..3), self.pick(&["", "point.", "query.", "Query."]));
                let name = [self.pick(&["a", "A"]), self.pick(&["b", "\"b\""]), "\"Top Speed\""][column];
                let cells = if owner.eq_ignore_ascii_case("query.") { self.query } else { self.point };
                Written(format!("{owner}{name}"), 6, Value::Cell(cells[column]))
            }
            4..7 => {
                let number = self.pick(&NUMBERS);
                Written(number.to_owned(), 6, Value::Number(number.parse().ok()))
            }
            7..9 => {
                let text = self.pick(&CELLS);
                Written(format!("'{}'", text.replace('\'', "''")), 6, Value::Text(text))
            }
            9 => {
                let constants = [("TRUE", Value::Truth(2)), ("false", Value::Truth(0)), ("NULL", Value::Cell(""))];
                let (text, value) = constants[self.rng.usize(..3)].clone();
                Written(text.to_owned(), 6, value)
            }
            10 => {
                let Written(text, binding, truth) = self.condition(depth - 1);
                Written(text, binding, Value::Truth(truth))
            }
            11 => {
                let (text, value) = self.side(6, depth - 1);
                Written(format!("-{text}"), 6, Value::Number(value.number().map(|number| -number)))
            }
            _ => {
                let operator = self.pick(&["+", "-", "*", "/"]);
                let binding = if matches!(operator, "+" | "-") { 4 } else { 5 };
                let ((left, a), (right, b)) = (self.side(binding, depth - 1), self.side(binding + 1, depth - 1));
                let number = a.number().zip(b.number()).and_then(|(a, b)| match operator {
                    "+" => Some(a + b),
                    "-" => Some(a - b),
                    "*" => Some(a * b),
                    _ => (b != 0.0).then(|| a / b),
                });
                Written(format!("{left}{operator}{right}"), binding, Value::Number(number))
            }
        }
    }
}

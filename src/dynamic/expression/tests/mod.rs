mod model;

use super::{Attributes, Cell, ColumnKey, Expression, Owner, Row, Selection, admits};
use crate::metric::Analysis;
use model::{COLUMNS, Model};

fn row<'a>(cells: impl IntoIterator<Item = (&'a str, &'a str)>) -> Row {
    cells.into_iter().map(|(name, text)| (ColumnKey::of(name), Cell::new(text))).collect()
}

/// For a point whose cells `a` and `b` are these.
fn value(text: &str, a: &str, b: &str) -> Option<bool> {
    let expression: Expression = text.parse().unwrap_or_else(|error| panic!("{error}"));
    expression.evaluate(&Row::default(), &row([("a", a), ("b", b)]))
}

fn refusal(text: &str) -> String {
    text.parse::<Expression>().map(drop).expect_err(text).to_string()
}

fn stored_and_read<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    bincode::deserialize(&bincode::serialize(value).unwrap()).unwrap()
}

#[test]
fn random_expressions_agree_with_the_model() {
    let mut outcomes = [0; 3];
    for seed in 0..8_000 {
        let mut model = Model::new(seed);
        let (text, expected) = model.expression();
        let expression: Expression = text.parse().unwrap_or_else(|error| panic!("seed {seed}: {text}: {error}"));
        let rows = [model.query, model.point].map(|cells| row(COLUMNS.into_iter().zip(cells)));
        for [query, point] in [stored_and_read(&rows), rows] {
            assert_eq!(expression.evaluate(&query, &point), expected, "seed {seed}: {text} on {query:?}, {point:?}");
        }
        outcomes[expected.map_or(2, usize::from)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 1_000), "false, true and NULL came {outcomes:?} times");
}

#[test]
fn a_selector_lets_through_every_point_that_is_admitted() {
    #[rustfmt::skip]
    let cells = [
        "", "7", "7.0", "007", "-0.0", "0", "9007199254740993", "9007199254740992", "-inf", "inf", "2,5", "van", "t", "true",
        "2024", "2024-03-01", "1 Mar 2024", "2024-03-02", "03/04/2024",
    ];
    let mut cells = Vec::from(cells.map(Cell::new));
    cells.extend([
        Cell::with_decimal_comma("2,5"),
        Cell::with_moment("7", 7),
        Cell::with_moment("03/04/2024", 1 << 60),
    ]);
    let others = ["query.a", "query.a + 1", "7", "'7'", "0", "'van'", "'t'", "'2024-03-01'", "'2024'", "TRUE", "NULL"];
    let record =
        |cell: &Cell| Attributes { row: Row::from_iter([(ColumnKey::of("a"), cell.clone())]), condition: None };
    let (mut rng, mut ruled_out) = (fastrand::Rng::with_seed(0), 0);
    for _ in 0..400 {
        let mut part = || {
            let ([x, y], sign) =
                ([(); 2].map(|()| others[rng.usize(..others.len())]), ["=", "=", "<", ">=", "<>"][rng.usize(..5)]);
            let forms = [format!("a {sign} {x}"), format!("{x} {sign} a"), format!("a BETWEEN {x} AND {y}")];
            let lists = [format!("a IN ({x}, {y})"), format!("a IN ({x}, 0, 1, 2, 3, 4, 5, 6, 7)")];
            rng.choice(forms.into_iter().chain(lists).collect::<Vec<_>>()).unwrap()
        };
        let [x, y, z] = [part(), part(), part()];
        let text = rng.choice([x.clone(), format!("{x} AND {y}"), format!("({x} OR {y}) AND {z}")]).unwrap();
        let selection = Selection(vec![text.parse().unwrap()]);
        for query in cells.iter().map(record) {
            for (selector, point) in
                selection.selectors(&query).iter().flat_map(|it| cells.iter().map(move |cell| (it, record(cell))))
            {
                let value = selection.value(selector.attribute, &point);
                if !value.is_some_and(|value| selector.ranges.iter().any(|[low, high]| (low..=high).contains(&&value)))
                {
                    assert!(!admits(&selection.0, &query, &point), "{text} on {query:?} and {point:?}");
                    ruled_out += 1;
                }
            }
        }
    }
    assert!(ruled_out > 50_000, "{ruled_out}");
}

#[test]
fn damaged_expressions_are_parsed_or_refused_at_a_place() {
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for seed in 0..2_000 {
        let mut text: Vec<_> = Model::new(seed).expression().0.chars().collect();
        let at = rng.usize(..text.len());
        text.splice(at..rng.usize(at..=text.len()), rng.choice("'\"().,-e\0é\u{a0} ".chars().collect::<Vec<_>>()));
        if let Err(error) = text.iter().collect::<String>().parse::<Expression>() {
            let message = error.to_string();
            assert!(message.contains("<HERE>") && !message.contains(char::is_control), "{message}");
            assert!(!message.contains("this is not expected"), "{message} does not say what is");
            refused += 1;
        }
    }
    assert!(refused > 1_000);
}

#[test]
fn a_cell_keeps_its_text_however_it_is_held() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let mut text: String = (0..rng.usize(1..36)).map(|_| rng.digit(10)).collect();
        for extra in ['.', '-'] {
            let at = if extra == '-' { 0 } else { rng.usize(..=text.len()) };
            text.insert_str(at, &extra.to_string().repeat(rng.usize(..2)));
        }
        let cell = stored_and_read(&Cell::new(&text));
        assert_eq!(str::from_utf8(cell.text(&mut Default::default())), Ok(&*text));
    }
    assert_eq!(size_of::<Cell>(), 16);
    for plain in ["-12", "2.50", "-0.0", "0.30000000000000004", "fourteen bytes"] {
        assert_eq!(Cell::new(plain).heap_bytes(), 0, "{plain}");
    }
}

#[test]
fn whole_numbers_are_exact() {
    for (text, a, b) in [
        ("a > b", "9007199254740993", "9007199254740992"),
        ("a > b", "9007199254740993", "9007199254740992.0"),
        ("a < b", "-9007199254740993", "-9007199254740992.0"),
        ("a - 1 = b AND a <> b", "18446744073709551615", "18446744073709551614"),
        ("a = -9223372036854775808 AND -a > b", "-9223372036854775808", "9223372036854775807"),
        ("a / 3 = b AND a / 0 IS NULL", "27021597764222979", "9007199254740993"),
        ("a / b = 3.5", "7", "2"),
        ("a < b", "170141183460469231731687303715884105727", "1.7014118346046923e38"),
        ("a * a * a > b AND b / -1 > 0", "18446744073709551615", "-170141183460469231731687303715884105728"),
        ("a > 1e300 AND a - a IS NULL AND b + 0 IS NULL", "inf", "NaN"),
        ("a <> b", "12e999", "34e999"),
    ] {
        assert_eq!(value(text, a, b), Some(true), "{text} for {a} and {b}");
    }
}

#[test]
fn dates_compare_as_moments() {
    for (text, a, b) in [
        ("a > b AND a - b = 1800", "2024-03-01 09:30:00", "2024-03-01T10:00:00+01:00"),
        ("a = b AND a = '2024-03-01T00:00:00Z'", "1 Mar 2024", "2024/03/01"),
        ("a < b AND b > '2026-01-01'", "25/12/2023", "9999-12-31T23:59:59.999999Z"),
        ("a + 0.5 = b AND b - 0.5 = a AND b - a = 0.5", "2024-03-01", "2024-03-01 00:00:00.5"),
        ("a >= '2024' AND a < '2024-04' AND (a < b) IS NULL", "2024-03-01", "never"),
        ("a IN ('1', '2', '3', '4', '5', '6', '7', '8', '01.03.2024')", "2024-03-01", ""),
    ] {
        assert_eq!(value(text, a, b), Some(true), "{text} for {a} and {b}");
    }
    let unix = stored_and_read(&Row::from_iter([(ColumnKey::of("a"), Cell::with_moment("1500", 1_500_000_000))]));
    let both: Expression = "a = 1500 AND a - '1970-01-01' = 1.5".parse().unwrap();
    assert_eq!(both.evaluate(&unix, &unix), Some(true));
    assert!("a > '01/03/2024'".parse::<Expression>().unwrap().check().unwrap_err().contains("two ways"));
}

#[test]
fn names_have_an_owner_and_may_be_paths() {
    let text = r#"Meta.Price < query.most AND point.at.0 = "query.a" OR query = point.query.in + meta."price" + größe"#;
    let expression: Expression = text.parse().unwrap();
    let names = |owner| {
        let mentions = expression.mentions().iter().filter(move |mention| mention.owner == owner);
        mentions.map(|mention| &*mention.name).collect::<Vec<_>>()
    };
    assert_eq!(names(Owner::Point), ["Meta.Price", "at.0", "query.a", "query", "query.in", "größe"]);
    assert_eq!(names(Owner::Query), ["most"]);
    assert_eq!(value("notes IS NULL AND a IN(1)AND(android IS NULL)", "1", ""), Some(true));
}

#[test]
fn a_wide_row_finds_each_cell() {
    let names: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    let point = row(names.iter().map(|name| (&**name, &**name)).chain([("7", "a repeat")]));
    for name in &names {
        let expression: Expression = format!("point.{name} = {name} AND point.40 IS NULL").parse().unwrap();
        assert_eq!(expression.evaluate(&Row::default(), &point), Some(true), "{name}");
    }
}

#[test]
fn an_error_points_at_its_place() {
    for (text, message) in [
        ("", "expected a name, a number or a 'text', at character 1: <HERE>"),
        ("é >", "expected a name, a number or a 'text', at character 4: é ><HERE>"),
        ("a = 1 AND OR b", "expected a name, a number or a 'text', at character 11: a = 1 AND <HERE>OR b"),
        ("a = 'x", "this quote is never closed, at character 5: a = <HERE>'x"),
        ("(a = 1", "expected an operator or a closing bracket, at character 7: (a = 1<HERE>"),
        ("a LIKE 'x'", "expected an operator, AND, OR or the end, at character 3: a <HERE>LIKE 'x'"),
        ("1 < a < 5", "comparisons cannot be chained: use AND or BETWEEN, at character 7: 1 < a <HERE>< 5"),
        ("a == 1", "equality is written with a single =, at character 3: a <HERE>== 1"),
        ("a = 1 OR 2", "this is a value, and must be compared with something, at character 10: a = 1 OR <HERE>2"),
        ("a IN (1 2)", "expected a comma or a closing bracket, at character 9: a IN (1 <HERE>2)"),
        ("a < 1e999", "this number is too large, at character 5: a < <HERE>1e999"),
    ] {
        assert_eq!(refusal(text), message);
    }
}

#[test]
fn nesting_and_length_have_limits_and_flat_chains_do_not_nest() {
    let check = || {
        let widest = "a = 2 OR a = 1 AND NOT (a) BETWEEN 5 AND 0 + 1 * -(";
        let brackets = ["(", "NOT (", "a IN (0, ", widest].map(|open| (open, "a", ")"));
        for (open, middle, close) in brackets.into_iter().chain([("NOT ", "a", ""), ("-", "a = 1", "")]) {
            let nest = |depth| [&open.repeat(depth), middle, &close.repeat(depth)].concat();
            assert_eq!(value(&nest(128), "1", ""), Some(true), "{open}");
            for depth in [129, 4_000] {
                assert!(refusal(&nest(depth)).contains("limit of 128 levels"), "{open}");
            }
        }
        for (link, end) in [("a=1 AND ", "TRUE"), ("a=2 OR ", "a=1"), ("a+", "0 = 20000"), ("a*", "1 = 1")] {
            assert_eq!(value(&(link.repeat(20_000) + end), "1", ""), Some(true), "{link}");
        }
        let message = refusal(&format!("a = '{}'", "é".repeat(1 << 17)));
        assert!(message.contains("limit of 256 KiB") && message.len() < 300, "{message}");
    };
    // What a thread gets by default, whatever the environment says.
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn the_stored_form_is_fixed() {
    let mut cells = row([("Seats", "4"), ("price", "2.50"), ("code", "007"), ("none", "")]);
    cells.extend([(ColumnKey::of("width"), Cell::with_decimal_comma("1,5"))]);
    let attributes = Attributes { row: cells, condition: Some("seats > 3".parse().unwrap()) };
    let stored: &[&[u8]] = &[
        b"\x04\0\0\0\0\0\0\0",
        &0x106dc98eeb6e98db_u64.to_le_bytes(), // price
        b"\x02\0\0\0\0\0\0\0\0\0\x04\x40\x02",
        &0x351cc4652f1fc699_u64.to_le_bytes(), // width
        b"\x04\0\0\0\x03\0\0\0\0\0\0\0\x31,5",
        &0x6fd9dcba80c73ff3_u64.to_le_bytes(), // code
        b"\x03\0\0\0\x03\0\0\0\0\0\0\0\x30\x30\x37",
        &0xb6d4ce85a03e9055_u64.to_le_bytes(), // seats
        b"\x01\0\0\0\x04\0\0\0\0\0\0\0",
        b"\x01\x09\0\0\0\0\0\0\0seats > 3",
    ];
    assert_eq!(bincode::serialize(&attributes).unwrap(), stored.concat());

    let read: Attributes = bincode::deserialize(&stored.concat()).unwrap();
    let shared = ["price = '2.50' AND code = 7 AND code = '007' AND width = 1.5 AND width = '1,5'".parse().unwrap()];
    assert!(admits(&shared, &read, &read));
    assert!(!admits(&[], &read, &Attributes::default()), "the query's own condition is NULL");
    assert!(!admits(&shared, &Attributes::default(), &Attributes::default()));
}

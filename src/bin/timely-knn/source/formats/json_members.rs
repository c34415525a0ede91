//! Finds the values within JSON text, and leaves them as text, so that numbers keep every digit.

use std::borrow::Cow;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::fault::{Fault, bad, printable, quoted, utf8};
use crate::limits;
use crate::table::{VisitField, is_within, normal};

/// The value at a path such as `a.b.0` within `value`. The path is in normal form.
pub fn at_path<'a>(value: &'a str, path: &str) -> Option<&'a str> {
    if value.starts_with('[') {
        let (index, rest) = path.split_once('.').map_or((path, None), |(index, rest)| (index, Some(rest)));
        let item = serde_json::from_str::<Vec<&RawValue>>(value).ok()?.get(index.parse::<usize>().ok()?)?.get();
        return rest.map_or(Some(item), |rest| at_path(item, rest));
    }
    let mut found = None;
    let visit = |key: &str, value| match path.strip_prefix(&normal(key)) {
        Some("") => found = Some(value),
        Some(rest) => found = found.or_else(|| at_path(value, rest.strip_prefix('.')?)),
        None => {}
    };
    value.starts_with('{').then(|| for_each_member(value.as_bytes(), visit).ok())??;
    found
}

/// A value as a cell's text. `None` if it is a string with an escape that is not Unicode.
pub fn cell_text(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix('"') {
        None if value == "null" => Some("".into()),
        None => Some(value.into()),
        Some(rest) if !rest.contains('\\') => Some(rest[..rest.len() - 1].into()),
        Some(_) => serde_json::from_str::<String>(value).ok().map(Cow::Owned),
    }
}

/// Visits the value at `path` if it is `wanted`, and then all within it, as `Table::for_each_field` does.
pub fn unfold(path: &str, value: &str, wanted: bool, bulk: Option<&str>, visit: VisitField) -> Result<(), Fault> {
    let is_nested = value.starts_with(['{', '[']);
    if !is_nested && !wanted {
        return Ok(());
    }
    match bulk.map(|bulk| (bulk, normal(path))) {
        Some((bulk, path)) if path == bulk => return Ok(()),
        Some((bulk, path)) if is_within(bulk, &path) => {}
        _ if wanted => {
            visit(path, &cell_text(value).ok_or_else(|| bad!("the value of {} is not Unicode text", quoted(path)))?)?;
        }
        _ => {}
    }
    let mut inner = |name: &str, value| unfold(&format!("{path}.{}", name.trim()), value, true, bulk, visit);
    if value.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(value).map_err(|error| bad!("{error}"))?;
        return items.iter().enumerate().try_for_each(|(index, item)| inner(&index.to_string(), item.get()));
    }
    let mut outcome = Ok(());
    if is_nested {
        for_each_member(value.as_bytes(), |key, value| {
            if outcome.is_ok() {
                outcome = inner(key, value);
            }
        })?;
    }
    outcome
}

/// Calls `visit` with each key of an object, and the JSON text of its value.
pub fn for_each_member<'a>(line: &'a [u8], visit: impl FnMut(&str, &'a str)) -> Result<(), Fault> {
    #[derive(serde::Deserialize)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

    struct Members<F>(F);

    impl<'de, F: FnMut(&str, &'de str)> Visitor<'de> for Members<F> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
            while let Some((key, value)) = members.next_entry::<Key, &RawValue>()? {
                self.0(&key.0, value.get());
            }
            Ok(())
        }
    }

    if nests_too_deep(line) {
        return Err(bad!("the JSON nesting is beyond the limit of {} levels", limits::JSON_NESTING));
    }
    let mut parser = serde_json::Deserializer::from_str(utf8(line)?);
    parser.deserialize_map(Members(visit)).and_then(|()| parser.end()).map_err(|error| {
        let message = error.to_string();
        let cause = printable(message.split(" at line ").next().unwrap_or_default().as_bytes(), 200);
        let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
        if let Some(word) = ["NaN", "Infinity"].into_iter().find(|word| rest.starts_with(word.as_bytes())) {
            return bad!("a bare {word}, at column {}, is not JSON: write null for a missing value", error.column());
        }
        bad!("the record is not a whole JSON object: {cause} at column {}", error.column())
    })
}

/// The parser skips the values that we do not read at any depth, so the limit is ours to apply.
fn nests_too_deep(line: &[u8]) -> bool {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    memchr::memchr2_iter(b'[', b'{', line).nth(limits::JSON_NESTING).is_some()
        && line.iter().any(|byte| {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = true,
                b'"' => in_string = !in_string,
                b'[' | b'{' if !in_string => depth += 1,
                b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth > limits::JSON_NESTING
        })
}

//! Finds the values within JSON text, and leaves them as text, so that numbers keep every digit.

use std::borrow::Cow;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::fault::{Fault, bad, printable, utf8};
use crate::limits;
use crate::table::normal;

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

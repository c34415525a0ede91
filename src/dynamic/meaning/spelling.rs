//! Tells a slip of the hand from a name that may yet come.

use crate::dynamic::expression::Mention;
use crate::{Metric, Osa};

/// Shorter names are often one edit apart by chance.
const FEWEST_LETTERS: usize = 4;
const LISTED: usize = 120;

/// Whether one letter is added, lost or changed, or two neighbours are swapped.
pub fn is_one_edit(a: &str, b: &str) -> bool {
    a.len().abs_diff(b.len()) <= 4 && Osa::new().distance(&a.to_owned(), &b.to_owned()) == 1.0
}

/// A path in lower case with each index as 0, since lists differ in length from one record to the next.
pub fn path_pattern(path: &str) -> String {
    let is_index = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts = path.split('.').enumerate().map(|(place, part)| if place > 0 && is_index(part) { "0" } else { part });
    parts.collect::<Vec<_>>().join(".").trim().to_lowercase()
}

/// Gives whether the name is among the `known` [patterns](path_pattern), and refuses one that is a slip for one of them.
pub fn check_name<'a>(mention: &Mention, known: impl Iterator<Item = &'a str> + Clone) -> Result<bool, String> {
    let name = path_pattern(&mention.name);
    if name == "id" || known.clone().any(|other| other == name) {
        return Ok(true);
    }
    let may_be_slip = !mention.is_quoted && name.chars().count() >= FEWEST_LETTERS;
    let Some(meant) = known.clone().filter(|other| may_be_slip && is_one_edit(&name, other)).min() else {
        return Ok(false);
    };
    let names = list_names(known);
    Err(format!(
        "nothing has the name {name:?}: write {meant:?}, or put it in double quotes to wait for it. The names are {names}"
    ))
}

/// For a message.
pub fn list_names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<_> = names.map(|name| format!("{:?}", name.chars().take(60).collect::<String>())).collect();
    names.sort_unstable();
    names.dedup();
    names[..names.len().min(LISTED)].join(", ") + if names.len() > LISTED { ", ..." } else { "" }
}

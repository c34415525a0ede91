//! Why a text is no expression, and where.

/// How many characters on either side of the place a message shows.
const SHOWN: usize = 30;

/// A text that cannot be parsed. Its message is one line, in which `<HERE>` marks the place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}, at character {character}: {excerpt}")]
pub struct SyntaxError {
    reason: String,
    /// From 1.
    character: usize,
    excerpt: String,
}

impl SyntaxError {
    pub(super) fn new(text: &str, offset: usize, reason: impl Into<String>) -> Self {
        let (before, after) = text.split_at(offset);
        let start = before.char_indices().nth_back(SHOWN - 1).map_or(0, |(at, _)| at);
        let end = after.char_indices().nth(SHOWN).map_or(after.len(), |(at, _)| at);
        let dots = |cut| if cut { "..." } else { "" };
        let excerpt = [dots(start > 0), &before[start..], "<HERE>", &after[..end], dots(end < after.len())].concat();
        Self {
            reason: reason.into(),
            character: before.chars().count() + 1,
            excerpt: excerpt.replace(char::is_control, " "),
        }
    }
}

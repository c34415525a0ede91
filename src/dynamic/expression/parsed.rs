//! An expression with its text.

use std::str::FromStr;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::error::SyntaxError;
use super::grammar;
use super::row::{Mention, Row};
use super::tree::{Pair, Test};
use super::words::State;

/// A condition on a query and a point. It is cheap to clone, and travels and is stored as its text.
#[derive(Clone, Debug)]
pub struct Expression(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    test: Test,
    text: Box<str>,
    mentions: Vec<Mention>,
    doubt: Option<String>,
}

impl Expression {
    /// As it was written.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The columns that it reads, each once.
    pub fn mentions(&self) -> &[Mention] {
        &self.0.mentions
    }

    /// Refuses one that is in doubt. Parsing does not, since stored queries have to load.
    pub fn check(&self) -> Result<(), &str> {
        self.0.doubt.as_deref().map_or(Ok(()), Err)
    }

    pub(super) fn test(&self) -> &Test {
        &self.0.test
    }

    /// `None` is NULL. So is a cell that a row lacks.
    #[inline]
    pub fn evaluate(&self, query: &Row, point: &Row) -> Option<bool> {
        self.0.test.evaluate(Pair { query, point })
    }
}

impl FromStr for Expression {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (test, State { mut mentions, doubt, needs_moments, .. }) = grammar::parse(text)?;
        let mut seen = HashSet::default();
        mentions.retain(|mention| seen.insert((mention.owner, mention.key)));
        mentions.iter_mut().for_each(|mention| mention.needs_moments = needs_moments);
        Ok(Self(Arc::new(Parts { test, text: text.into(), mentions, doubt })))
    }
}

impl Serialize for Expression {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.text())
    }
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

//! Comparing texts without regard to case or accents.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::{Codec, Encoding, Metric, Sealed};
use crate::{ConfigError, Reason};

/// Which differences between texts [`Folded`] removes. It parses from `case`, `accents` or `case,accents`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Fold {
    /// Texts stay as they are.
    #[default]
    Nothing,
    /// Unicode's full case folding, and then NFC.
    Case,
    /// Decomposes, drops the combining marks, and recomposes.
    Accents,
    /// `Case`, and then `Accents`.
    CaseAndAccents,
}

impl FromStr for Fold {
    type Err = ConfigError;

    fn from_str(list: &str) -> Result<Self, ConfigError> {
        match list.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            ["case"] => Ok(Self::Case),
            ["accents"] => Ok(Self::Accents),
            ["case", "accents"] | ["accents", "case"] => Ok(Self::CaseAndAccents),
            _ => Err(ConfigError::Fold),
        }
    }
}

impl Fold {
    /// Folding twice is folding once, which matters since a saved point has the folded text.
    #[expect(clippy::owned_cow, reason = "metrics take a `&String`, which this must be able to give back")]
    fn apply(self, text: &String) -> Cow<'_, String> {
        let is_base = |character: &char| !is_combining_mark(*character);
        Cow::Owned(match (self, self == Self::Nothing || text.is_ascii()) {
            (Self::Nothing, _) | (Self::Accents, true) => return Cow::Borrowed(text),
            (Self::Case | Self::CaseAndAccents, true) => text.to_ascii_lowercase(),
            (Self::Case, false) => text.chars().default_case_fold().nfc().collect(),
            (Self::Accents, false) => text.nfd().filter(is_base).nfc().collect(),
            (Self::CaseAndAccents, false) => text.chars().default_case_fold().nfd().filter(is_base).nfc().collect(),
        })
    }
}

/// A metric on texts that folds them first. It is as fast as the metric itself, and a saved point has the folded text.
///
/// ```
/// use timely_knn::{Fold, Folded, Levenshtein, Metric};
///
/// let distance = |fold| Folded::new(Levenshtein::new(), fold).distance(&"INÉS STRAẞE".into(), &"ines strasse".into());
/// assert_eq!([distance(Fold::Case), distance(Fold::CaseAndAccents)], [1.0, 0.0]);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Folded<M> {
    inner: M,
    fold: Fold,
}

impl<M: Metric<Point = String>> Folded<M> {
    /// Wraps any metric on texts.
    pub fn new(metric: M, fold: Fold) -> Self {
        Self { inner: metric, fold }
    }
}

impl<M: Metric<Point = String>> Metric for Folded<M> {
    type Point = String;

    fn distance(&self, a: &String, b: &String) -> f64 {
        self.inner.distance(&self.fold.apply(a), &self.fold.apply(b))
    }

    fn obeys_triangle_inequality(&self) -> bool {
        self.inner.obeys_triangle_inequality()
    }

    fn check(&self, text: &String) -> Result<(), Reason> {
        self.inner.check(&self.fold.apply(text))
    }

    fn into_space(self, sealed: Sealed) -> Result<Encoding<String>, ConfigError> {
        let Encoding { space, codec } = self.inner.into_space(sealed)?;
        Ok(Encoding { space, codec: Arc::new(Folded { inner: codec, fold: self.fold }) })
    }
}

impl Codec<String> for Folded<Arc<dyn Codec<String>>> {
    fn check(&self, text: &String) -> Result<(), Reason> {
        self.inner.check(&self.fold.apply(text))
    }

    fn encode(&self, text: &String, words: &mut Vec<u64>) {
        self.inner.encode(&self.fold.apply(text), words);
    }

    fn folding(&self) -> Option<&'static str> {
        match self.fold {
            Fold::Nothing => self.inner.folding(),
            Fold::Case => Some("case"),
            Fold::Accents => Some("accents"),
            Fold::CaseAndAccents => Some("case and accents"),
        }
    }

    fn decode(&self, row: &[u64]) -> String {
        self.inner.decode(row)
    }
}

//! The list of metrics: their names, and what they compare.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::ConfigError;

/// One of the library's metrics. It parses from its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Metric {
    Euclidean,
    Manhattan,
    Cosine,
    Dot,
    Haversine,
    Levenshtein,
    Osa,
    Jaccard,
    Hamming,
}

/// What a metric's positions are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compares {
    /// Numbers, or under some metrics shapes.
    Coordinates,
    /// Any texts.
    Texts,
    /// Texts of hexadecimal digits.
    Hashes,
}

impl Metric {
    /// All of them, in order.
    pub const NAMES: [(&str, Self); 9] = [
        ("euclidean", Self::Euclidean),
        ("manhattan", Self::Manhattan),
        ("cosine", Self::Cosine),
        ("dot", Self::Dot),
        ("haversine", Self::Haversine),
        ("levenshtein", Self::Levenshtein),
        ("osa", Self::Osa),
        ("jaccard", Self::Jaccard),
        ("hamming", Self::Hamming),
    ];

    /// As it is parsed.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// What its positions are.
    #[inline]
    pub fn compares(self) -> Compares {
        match self {
            Self::Levenshtein | Self::Osa | Self::Jaccard => Compares::Texts,
            Self::Hamming => Compares::Hashes,
            _ => Compares::Coordinates,
        }
    }

    /// Whether its positions are held as texts.
    #[inline]
    pub fn is_on_text(self) -> bool {
        self.compares() != Compares::Coordinates
    }

    /// Whether queries may be lines and polygons, in so many dimensions.
    pub fn takes_shapes(self, dimensions: usize) -> bool {
        self == Self::Haversine || self == Self::Euclidean && dimensions == 2
    }
}

impl FromStr for Metric {
    type Err = ConfigError;

    fn from_str(name: &str) -> Result<Self, ConfigError> {
        let found = Self::NAMES.into_iter().find(|(known, _)| *known == name);
        found.map(|(_, metric)| metric).ok_or(ConfigError::Choice("no metric has this name"))
    }
}

//! The table of metrics: their names, what they compare, and which of the library's each one is.

use serde::{Deserialize, Serialize};
use timely_knn::{Coordinates, Cosine, Dot, Euclidean, Fold, Folded, Hamming, Jaccard, Levenshtein, Manhattan, Osa};

/// What a metric compares. A job holds a hash as a text of hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compares {
    Coordinates,
    Texts,
    Hashes,
}

/// Makes something of whichever metric it is given, such as a plan.
pub trait WithMetric<P> {
    type Made;

    fn with(self, metric: impl timely_knn::Metric<Point = P>) -> Self::Made;
}

/// Defines [`Metric`] from a row for each: its variant, its name, what it compares, and how the library's is made.
macro_rules! metrics {
    ($($variant:ident, $name:literal, $compares:ident $(, vectors($vectors:expr))? $(, text($text:expr))?;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Metric {
            $($variant),*
        }

        impl Metric {
            pub const NAMES: [(&str, Self); [$($name),*].len()] = [$(($name, Self::$variant)),*];

            #[inline]
            pub fn compares(self) -> Compares {
                [$(Compares::$compares),*][self as usize]
            }

            pub fn on_vectors<P: Coordinates, W: WithMetric<P>>(self, dimensions: usize, make: W) -> W::Made {
                match self {
                    $($(Self::$variant => make.with($vectors(dimensions)),)?)*
                    _ => unreachable!("{} does not take any vector", self.name()),
                }
            }

            /// `digits` is the length of a hash.
            pub fn on_text<W: WithMetric<String>>(self, digits: usize, fold: Fold, make: W) -> W::Made {
                match self {
                    $($(Self::$variant => make.with($text(digits, fold)),)?)*
                    _ => unreachable!("{} does not take text", self.name()),
                }
            }
        }
    };
}

metrics! {
    Euclidean, "euclidean", Coordinates, vectors(Euclidean::new);
    Manhattan, "manhattan", Coordinates, vectors(Manhattan::new);
    Cosine, "cosine", Coordinates, vectors(Cosine::new);
    Dot, "dot", Coordinates, vectors(Dot::new);
    // It takes only pairs of `f64`, so its users make it themselves.
    Haversine, "haversine", Coordinates;
    Levenshtein, "levenshtein", Texts, text(|_, fold| Folded::new(Levenshtein::new(), fold));
    Osa, "osa", Texts, text(|_, fold| Folded::new(Osa::new(), fold));
    Jaccard, "jaccard", Texts, text(|_, fold| Folded::new(Jaccard::new(), fold));
    Hamming, "hamming", Hashes, text(|digits, _| Hamming::hexadecimal(digits));
}

impl Metric {
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// Whether a job holds its positions as texts.
    #[inline]
    pub fn is_on_text(self) -> bool {
        self.compares() != Compares::Coordinates
    }
}

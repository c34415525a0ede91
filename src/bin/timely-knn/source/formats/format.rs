//! The formats that can be read, and the names that they go by.

use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Format {
    Csv,
    Tsv,
    JsonLines,
    /// Objects or GeoJSON features, in any layout.
    Json,
    Parquet,
    Arrow,
    Npy,
    Fvecs,
    Bvecs,
    Txt,
}

impl Format {
    /// Each name is both an extension and a value of `--input-format`.
    pub const NAMES: [(&str, Self); 18] = [
        ("csv", Self::Csv),
        ("tsv", Self::Tsv),
        ("jsonl", Self::JsonLines),
        ("ndjson", Self::JsonLines),
        ("json", Self::Json),
        ("geojson", Self::Json),
        ("geojsonl", Self::Json),
        ("geojsons", Self::Json),
        ("parquet", Self::Parquet),
        ("geoparquet", Self::Parquet),
        ("arrow", Self::Arrow),
        ("arrows", Self::Arrow),
        ("feather", Self::Arrow),
        ("npy", Self::Npy),
        ("fvecs", Self::Fvecs),
        ("bvecs", Self::Bvecs),
        ("txt", Self::Txt),
        ("dic", Self::Txt),
    ];

    pub fn of(path: &Path) -> Option<Self> {
        let extension = extension(path);
        Self::NAMES.iter().find(|(name, _)| *name == extension).map(|&(_, format)| format)
    }
}

/// In lower case, and empty if there is none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

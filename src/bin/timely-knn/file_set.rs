//! The files that a folder or a pattern stands for.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// In the order of their names, with those of a folder's folders. `None` if the path is neither, such as a plain file.
pub fn list(path: &Path) -> Result<Option<Vec<PathBuf>>> {
    let found = match path.to_str().filter(|text| !path.exists() && text.contains(['*', '?', '['])) {
        Some(pattern) => glob::glob(pattern)?.collect::<Result<_, _>>()?,
        None if path.is_dir() => within(path)?,
        None => return Ok(None),
    };
    let (mut waiting, mut files): (Vec<PathBuf>, _) = (found, Vec::new());
    while let Some(path) = waiting.pop() {
        // Such as `_SUCCESS`, and the checksums that Spark leaves beside its parts.
        if path.file_name().is_some_and(|name| matches!(name.as_encoded_bytes()[0], b'_' | b'.')) {
            continue;
        }
        match fs::metadata(&path).with_context(|| path.display().to_string())? {
            kind if kind.is_dir() => waiting.extend(within(&path)?),
            kind => {
                ensure!(kind.is_file(), "{} is not a regular file", path.display());
                files.push(path);
            }
        }
    }
    ensure!(!files.is_empty(), "no file is found there");
    files.sort_unstable();
    files.dedup();
    Ok(Some(files))
}

fn within(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    entries.with_context(|| folder.display().to_string())
}

/// Whether a file of this name would be one of those that the path stands for.
pub fn would_hold(path: &Path, file: &Path) -> bool {
    let Ok((path, file)) = std::path::absolute(path).and_then(|path| Ok((path, std::path::absolute(file)?))) else {
        return false;
    };
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let pattern = path.to_str().filter(|_| !path.exists()).and_then(|text| glob::Pattern::new(text).ok());
    let matches = |file| pattern.as_ref().is_some_and(|pattern| pattern.matches_path_with(file, options));
    path.is_dir() && file.starts_with(&path) || file.ancestors().any(matches)
}

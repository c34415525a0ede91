//! Files' names. Syncing a file does not put its name on the disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;

/// Syncs the directory that holds `path`.
pub fn sync_name(path: &Path) -> io::Result<()> {
    match fs::canonicalize(path)?.parent() {
        Some(directory) if cfg!(unix) => File::open(directory)?.sync_all(),
        _ => Ok(()),
    }
}

/// With any parents that are missing.
pub fn create_directory(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|path| !path.exists() && *path != Path::new("")).collect();
    fs::create_dir_all(path)?;
    missing.into_iter().try_for_each(sync_name)
}

/// Renames a file to the first of `NAME.1`, `NAME.2` and so on that is free, and gives that.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let real = if path.is_symlink() { fs::canonicalize(path)? } else { path.to_owned() };
    let numbered = |number: u64| real.with_added_extension(number.to_string());
    let free = (1..).map(numbered).find(|name| name.symlink_metadata().is_err()).expect("some number is free");
    fs::rename(&real, &free).and_then(|()| sync_name(&free)).map(|()| free)
}

/// Freeing a large file's room takes tens of milliseconds, and is done by the thread that closes it last.
pub fn remove_quickly(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    fs::remove_file(path)?;
    thread::Builder::new().name("remove".into()).spawn(move || drop(file)).map(drop)
}

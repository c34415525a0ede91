//! The small files that a server keeps beside its checkpoints. Each is a value in bincode, and a CRC-32 of that.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use timely_knn::dynamic::Id;

use crate::clock::Time;
use crate::disk;
use crate::mark::Mark;

/// How far the output has come. With it, a restart repeats no row even if the output is gone.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Written {
    /// The rows of the ticks before this one are out.
    pub before: Time,
    pub output: Mark,
    /// See [`form`](super::form).
    pub form: u32,
}

/// It is rewritten in place and never synced, so after a power cut it may be behind or unreadable. Rows then repeat.
pub struct WrittenNote {
    file: File,
    path: PathBuf,
    pub earlier: Option<Written>,
}

impl WrittenNote {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let file = File::options().create(true).write(true).truncate(false).open(&path);
        Ok(Self { file: file.with_context(|| cannot_write(&path))?, earlier: read(&path)?, path })
    }

    pub fn set(&mut self, written: Written) -> Result<()> {
        let outcome = self.file.rewind().and_then(|()| self.file.write_all(&sealed(&written)));
        outcome.with_context(|| cannot_write(&self.path))
    }
}

/// The queries of a `--queries` file, as it was when it was last read.
#[derive(Default, Serialize, Deserialize)]
pub struct FileQueries {
    pub hashes: HashMap<Id, u64>,
    /// Those that a client has put since. They stay when the file loses them.
    pub taken_over: HashSet<Id>,
}

/// A value that is replaced whole, and synced.
pub struct Note<V>(pub(super) PathBuf, pub(super) PhantomData<V>);

impl<V: Serialize + DeserializeOwned> Note<V> {
    pub fn read(&self) -> Result<Option<V>> {
        read(&self.0)
    }

    /// One that exists may still be damaged.
    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    pub fn replace(&self, value: &V) -> Result<()> {
        let (path, next) = (&self.0, self.0.with_extension("next"));
        let replace = || {
            let mut file = File::create(&next)?;
            file.write_all(&sealed(value)).and_then(|()| file.sync_all())?;
            fs::rename(&next, path).and_then(|()| disk::sync_name(path))
        };
        replace().with_context(|| cannot_write(path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn sealed(value: &impl Serialize) -> Vec<u8> {
    let bytes = bincode::serialize(value).expect("a vector takes any bytes");
    [&bytes[..], &crc32fast::hash(&bytes).to_le_bytes()].concat()
}

/// `None` if the file is missing or damaged.
fn read<V: DeserializeOwned>(path: &Path) -> Result<Option<V>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let whole = bytes.split_last_chunk().filter(|&(body, crc)| crc32fast::hash(body).to_le_bytes() == *crc);
    Ok(whole.and_then(|(body, _)| bincode::deserialize(body).ok()))
}

//! An input's bytes, counted and unpacked.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::backlog::Backlog;
use super::lookahead::{Lookahead, Stream};
use super::meter::Meter;
use super::pipe::{Pipe, standard_input};
use super::reopened::{PlainFile, Reopened};
use super::{archive, compression};
use crate::console::Console;
use crate::mark::Mark;
use crate::source::formats::format::extension;

pub struct Bytes {
    pub stream: Lookahead,
    pub meter: Meter,
    /// The name of what is inside: `day.csv` for `day.csv.gz`.
    pub inner_name: PathBuf,
    /// The size of a regular file. Anything else is live: it may pause, and cannot be read again.
    pub length: Option<u64>,
    pub plain_file: Option<PlainFile>,
    pub backlog: Backlog,
    /// It is one of many files, so it must not keep a descriptor.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub is_one_of_many: bool,
    /// Whether a checkpoint will want the file's checksum.
    checksummed: bool,
}

impl Bytes {
    pub fn open(
        path: &Path,
        name: &str,
        (checksummed, is_one_of_many): (bool, bool),
        console: &Arc<dyn Console>,
    ) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let length =
            (!is_stdin).then(|| fs::metadata(path)).transpose()?.filter(fs::Metadata::is_file).map(|file| file.len());
        let (meter, backlog, own_path) = (Meter::default(), Backlog::default(), path.to_owned());
        let is_archive = matches!(&*extension(path), "zip" | "npz");
        ensure!(!is_archive || length.is_some(), "a zip archive cannot be read from a pipe: unpack it");
        let (mut inner_name, mut stream): (_, Stream) = match length {
            Some(_) if is_archive => {
                mark_whole(&meter, path, checksummed)?;
                archive::only_member(File::open(path)?, &meter)?
            }
            Some(_) if is_one_of_many => (own_path, Box::new(Reopened::new(path, 0))),
            Some(_) => (own_path, Box::new(meter.wrap(File::open(path)?))),
            None if is_stdin => (own_path, Box::new(meter.wrap(Pipe::new(name, &backlog, console, standard_input)?))),
            None => {
                (path.to_owned(), Box::new(meter.wrap(Pipe::new(name, &backlog, console, || File::open(own_path))?)))
            }
        };
        let decoder = compression::decoder_for(&extension(&inner_name));
        if let Some(decoder) = decoder {
            stream = decoder(stream)?;
            inner_name.set_extension("");
        }
        let plain_file = length
            .filter(|_| !is_archive && decoder.is_none())
            .map(|length| PlainFile { path: path.to_owned(), length });
        Ok(Self {
            stream: Lookahead::new(stream),
            meter,
            inner_name,
            length,
            plain_file,
            backlog,
            is_one_of_many,
            checksummed,
        })
    }

    /// For a live input whose records do not come as one stream.
    pub fn none() -> Self {
        let (meter, inner_name, backlog) = Default::default();
        let stream = Lookahead::new(io::empty());
        Self {
            stream,
            meter,
            inner_name,
            length: None,
            plain_file: None,
            backlog,
            is_one_of_many: false,
            checksummed: false,
        }
    }

    /// The file, for a format that is read out of order.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub fn seekable(&self) -> io::Result<Option<File>> {
        let open = |path: &Path| mark_whole(&self.meter, path, self.checksummed).and_then(|()| File::open(path));
        self.plain_file.as_ref().map(|file| open(&file.path)).transpose()
    }

    /// All the bytes, for such a format when there is no file to seek in.
    #[cfg(feature = "parquet")]
    pub fn whole(self) -> Result<Vec<u8>> {
        let (mut all, mut stream) = (Vec::new(), io::Read::take(self.stream, crate::limits::WHOLE_BYTES + 1));
        // Room for the most at once, since a vector that doubles would need half as much again.
        all.try_reserve_exact(crate::limits::WHOLE_BYTES as usize + 1)?;
        io::Read::read_to_end(&mut stream, &mut all)?;
        ensure!(
            stream.limit() > 0,
            "in a pipe or an archive, this format has a limit of 512 MiB: save it as a plain file"
        );
        Ok(all)
    }
}

fn mark_whole(meter: &Meter, path: &Path, checksummed: bool) -> io::Result<()> {
    meter.progress().mark = if checksummed { Mark::of_whole(path)? } else { Mark { ended: true, ..Mark::default() } };
    Ok(())
}

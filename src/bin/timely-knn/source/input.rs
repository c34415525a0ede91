//! Opens an input in its format, and reads its header.

use std::borrow::Cow;
use std::io::{BufRead, Cursor};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use foldhash::HashSet;
use timely_knn::dynamic::Compares;
use timely_knn::dynamic::meaning::System;

use super::bytes::backlog::Backlog;
use super::bytes::lines::Lines;
use super::bytes::lookahead::Lookahead;
use super::bytes::meter::Meter;
use super::bytes::stream::Bytes;
use super::formats::foreign;
use super::formats::format::{Format, extension};
use super::formats::json_objects::Objects;
use super::formats::{delimited, json, matrix, words};
use super::merged::Merged;
use super::opened::{InputSettings, Opened, Reading};
use super::pieces::Split;
use crate::console::Console;
use crate::fault::{Fault, quoted};
use crate::file_set;
use crate::mark::Mark;
use crate::table::{
    ColumnChoice, GroupCensus, HeaderMatch, Record, Records, Sample, Schema, Side, Table, decode, match_header, normal,
    object_of,
};

type Decoded = (Box<dyn Records>, Schema);

/// An input from which no record has been read.
pub struct Input {
    pub name: String,
    pub settings: InputSettings,
    /// That of an earlier run, for a topic.
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    pub sample: Option<Sample>,
    /// Each of many files has this format, whatever its name.
    pub format_of_all: Option<Format>,
    /// Empty unless the points are a folder or a pattern.
    files: Vec<PathBuf>,
    bytes: Bytes,
    console: Arc<dyn Console>,
}

impl Input {
    pub fn new(settings: &InputSettings, console: &Arc<dyn Console>) -> Result<Self> {
        let path = &settings.path;
        let name = if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
        let failed = || format!("cannot open {name}");
        let may_be_many = settings.topic.is_none() && settings.columns.side == Side::Points;
        let files =
            may_be_many.then(|| file_set::list(path)).transpose().with_context(failed)?.flatten().unwrap_or_default();
        let mut bytes = Bytes::none();
        if !files.is_empty() {
            bytes.length = Some(lengths(&files)?.into_iter().sum());
            bytes.meter.progress().mark = if settings.checksummed { Mark::of_files(&files)? } else { Mark::default() };
        } else if settings.topic.is_none() {
            bytes = Bytes::open(path, &name, (settings.checksummed, false), console).with_context(failed)?;
        }
        Ok(Self {
            name,
            settings: settings.clone(),
            sample: None,
            format_of_all: None,
            files,
            bytes,
            console: Arc::clone(console),
        })
    }

    /// The file at `path`, read as the input that it is part of. It keeps no descriptor.
    pub(super) fn one_of_many(settings: &InputSettings, path: &Path, console: &Arc<dyn Console>) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = Bytes::open(path, &name, (false, true), console).with_context(|| format!("cannot open {name}"))?;
        let (settings, console) = (InputSettings { path: path.to_owned(), ..settings.clone() }, Arc::clone(console));
        Ok(Self { name, settings, sample: None, format_of_all: None, files: Vec::new(), bytes, console })
    }

    /// Empty unless it has many.
    pub fn file_names(&self) -> Vec<String> {
        self.files.iter().map(|path| path.display().to_string()).collect()
    }

    /// Each file has the format that its name tells, or else `format`.
    fn open_many(self, format: Format, census: &GroupCensus) -> Result<Opened> {
        let (names, lengths, census) = (self.file_names(), lengths(&self.files)?, census.clone());
        let Self { name, settings, format_of_all, files, bytes, console, .. } = self;
        let open = move |file: usize| {
            let input = Self::one_of_many(&settings, &files[file], &console)?;
            let format = format_of_all.or(input.named_format()).unwrap_or(format);
            let Opened { schema, reading: Reading::One(split), .. } = input.open(format, &census)? else {
                unreachable!("it is one file")
            };
            Ok((*split, schema))
        };
        let (merged, schema) = Merged::open(&names, lengths, bytes.meter, Box::new(open))?;
        Ok(Opened { name, schema, reading: Reading::Many(Box::new(merged)) })
    }

    /// The size of a regular file. Anything else is live: it may pause, and cannot be read again.
    pub fn length(&self) -> Option<u64> {
        self.bytes.length
    }

    pub fn meter(&self) -> &Meter {
        &self.bytes.meter
    }

    pub fn backlog(&self) -> &Backlog {
        &self.bytes.backlog
    }

    /// Waits for the first byte.
    pub fn is_empty(&mut self) -> Result<bool> {
        self.bytes.backlog.start_reading();
        Ok(self.settings.topic.is_none() && self.bytes.stream.fill_buf().with_context(|| self.name.clone())?.is_empty())
    }

    /// The format that the name tells. For an archive, that of its member comes first.
    pub fn named_format(&self) -> Option<Format> {
        if self.settings.topic.is_some() {
            return Some(Format::JsonLines);
        }
        let in_archive = self.bytes.inner_name != self.settings.path && extension(&self.settings.path) == "zip";
        Format::of(&self.bytes.inner_name)
            .or_else(|| Format::of(&self.settings.path.with_extension("")).filter(|_| in_archive))
    }

    /// Reads a file of queries for as long as the caller `wants_more`. Its faults are left for its real reading.
    pub fn preview(
        settings: &InputSettings,
        format: Format,
        console: &Arc<dyn Console>,
        mut wants_more: impl FnMut(&Record) -> bool,
    ) -> Result<()> {
        let columns = ColumnChoice { labelled: false, findings: Arc::default(), ..settings.columns.clone() };
        let input = Self::new(&InputSettings { columns, checksummed: false, ..settings.clone() }, console)?;
        let (mut records, mut record) =
            (input.open(format, &GroupCensus::default())?.into_records().expect("it is a file"), Record::default());
        while !matches!(records.read(&mut record), Ok(false) | Err(Fault::Fatal(_))) && wants_more(&record) {}
        Ok(())
    }

    pub fn open(mut self, format: Format, census: &GroupCensus) -> Result<Opened> {
        if !self.files.is_empty() {
            return self.open_many(format, census);
        }
        // A failed download or export leaves such a file. The other formats then lack their headers.
        let has_no_header =
            matches!(format, Format::Json | Format::JsonLines | Format::Txt | Format::Fvecs | Format::Bvecs);
        ensure!(!(has_no_header && self.length().is_some() && self.is_empty()?), "{}: the input is empty", self.name);
        let Self { name, mut settings, bytes, .. } = self;
        let (choice, is_file) = (&mut settings.columns, bytes.length.is_some());
        choice.is_list = choice.side == Side::Queries && settings.topic.is_none() && (is_file || !choice.ignore_time);
        let choice = &settings.columns;
        #[cfg(feature = "kafka")]
        if let Some(topic) = &settings.topic {
            let opened = super::topic::open(topic, &settings, self.sample, &bytes.backlog, census);
            let (reading, schema) = opened.with_context(|| name.clone())?;
            return Ok(Opened { name, schema, reading });
        }
        bytes.backlog.start_reading();
        let length = bytes.plain_file.as_ref().and(bytes.length);
        // A name such as /dev/stdin may stand for a descriptor, whose offset all who open it share.
        let is_own = |path: &Path| !path.starts_with("/dev") && !path.starts_with("/proc");
        // Only a name that is text can be sent to another process.
        let file = bytes.plain_file.clone().filter(|file| is_own(&file.path) && file.path.to_str().is_some());
        let (records, schema) = match format {
            Format::Parquet | Format::Arrow => open_columnar(bytes, format, choice, census),
            Format::Npy => matrix::open_npy(bytes.stream, length, choice),
            Format::Fvecs => matrix::open_vecs(bytes.stream, "<f4", choice),
            Format::Bvecs => matrix::open_vecs(bytes.stream, "|u1", choice),
            _ => open_text(bytes, format, &settings, census),
        }
        .with_context(|| name.clone())?;
        Ok(Opened { name, schema, reading: Reading::One(Box::new(Split::new(records, file.zip(Some(format))))) })
    }
}

fn lengths(files: &[PathBuf]) -> Result<Vec<u64>> {
    files.iter().map(|path| Ok(path.metadata()?.len())).collect()
}

#[cfg(feature = "parquet")]
fn open_columnar(bytes: Bytes, format: Format, choice: &ColumnChoice, census: &GroupCensus) -> Result<Decoded> {
    use super::formats::{arrow_ipc, arrow_table, parquet};
    let table = crate::fault::catch_panic(|| match format {
        Format::Parquet => arrow_table::open(parquet::open(bytes)?, &choice.mentioned()),
        _ => arrow_table::open(arrow_ipc::open(bytes)?, &choice.mentioned()),
    });
    decode(table?, choice, census)
}

#[cfg(not(feature = "parquet"))]
fn open_columnar(_: Bytes, _: Format, _: &ColumnChoice, _: &GroupCensus) -> Result<Decoded> {
    anyhow::bail!("Parquet and Arrow need a build with the `parquet` feature")
}

fn open_text(mut bytes: Bytes, format: Format, settings: &InputSettings, census: &GroupCensus) -> Result<Decoded> {
    let (choice, extension) = (&settings.columns, extension(&bytes.inner_name));
    // Whoever names an encoding has said that this is text.
    let start = if settings.encoding.is_some() { Vec::new() } else { bytes.stream.fill_buf()?.to_vec() };
    if let Some(error) = foreign::known_binary(&start, &extension) {
        return Err(error);
    }
    let file = bytes.plain_file;
    let (encoding, marked) = match file {
        Some(_) => Encoding::for_bom(bytes.stream.peek(3)?).unwrap_or((settings.encoding.unwrap_or(UTF_8), 0)),
        None => (UTF_8, 0),
    };
    let file = file.filter(|_| encoding == UTF_8).map(|file| (file, marked as u64));
    open_lines(
        Lines::new(bytes.stream, settings.encoding).of_file(file),
        format,
        bytes.length.is_none(),
        choice,
        census,
    )
    .map_err(|error| foreign::explain_failure(&start, &extension).unwrap_or(error))
}

/// Opens the body of a request.
pub fn open_body(
    body: impl AsRef<[u8]> + Send + 'static,
    format: Format,
    encoding: Option<&'static Encoding>,
    choice: &ColumnChoice,
) -> Result<Decoded> {
    let lines = Lines::new(Lookahead::new(Cursor::new(body)), encoding);
    open_lines(lines, format, false, choice, &GroupCensus::default())
}

/// Visits each record of a request's body as a JSON object, or as a bad one's fault and text, with its line.
pub fn for_each_object(
    body: impl AsRef<[u8]> + Send + 'static,
    (format, encoding): (Format, Option<&'static Encoding>),
    choice: &ColumnChoice,
    mut visit: impl FnMut(u64, Result<&[u8], (String, String)>) -> Result<()>,
) -> Result<Option<System>> {
    let lines = Lines::new(Lookahead::new(Cursor::new(body)), encoding);
    let mut take = |line, object: Result<Option<Cow<[u8]>>, Fault>, text: &dyn Fn() -> String| match object {
        Ok(None) => Ok(false),
        Ok(Some(object)) => visit(line, Ok(&object)).map(|()| true),
        Err(Fault::Bad(reason)) => visit(line, Err((reason, text()))).map(|()| true),
        Err(fault) => Err(fault.at(line)),
    };
    if matches!(format, Format::Json | Format::JsonLines) {
        let mut objects = Objects::new(lines, format == Format::JsonLines);
        loop {
            let object = objects.advance().map(|found| found.then_some(Cow::Borrowed(&objects.lines.text[..])));
            if !take(objects.lines.number, object, &|| objects.lines.record())? {
                return Ok(objects.system);
            }
        }
    }
    let choice = ColumnChoice { follow: choice.follow.clone().or(Some("follow".to_owned())), ..choice.clone() };
    let judge = |names: &[String]| match_header(names, &choice);
    let (mut table, mut seen) = (delimited::open(lines, format == Format::Tsv, Some(&judge))?, HashSet::default());
    ensure!(judge(table.names()) != HeaderMatch::No, "no header names a position: see {}", choice.flag("coords"));
    let repeat =
        table.names().iter().map(|name| normal(name)).find(|name| !name.is_empty() && !seen.insert(name.clone()));
    ensure!(repeat.is_none(), "two columns are called {}", quoted(repeat.unwrap_or_default()));
    loop {
        let object = table
            .advance()
            .and_then(|found| found.then(|| table.check_complete().and_then(|()| object_of(&table))).transpose());
        if !take(table.line(), object.map(|found| found.map(|text| text.into_bytes().into())), &|| table.row_text())? {
            return Ok(None);
        }
    }
}

fn open_lines(
    lines: Lines,
    format: Format,
    is_live: bool,
    choice: &ColumnChoice,
    census: &GroupCensus,
) -> Result<Decoded> {
    match format {
        Format::Json | Format::JsonLines => {
            let objects = Objects::new(lines, format == Format::JsonLines);
            let has_position = |names: &[String]| match_header(names, choice) != HeaderMatch::No;
            let table = json::open(objects, &choice.mentioned(), is_live, &has_position)?;
            let array = table.array_of_records().filter(|_| !has_position(table.names()));
            decode(table, choice, census).map_err(|error| match array {
                Some(path) => error.context(format!("the records seem to be in the array {path}: give that alone")),
                None => error,
            })
        }
        Format::Txt => open_txt(lines, choice, census),
        _ => open_delimited(lines, format, choice, census),
    }
}

fn open_delimited(lines: Lines, format: Format, choice: &ColumnChoice, census: &GroupCensus) -> Result<Decoded> {
    // Queries are often a small file of one's own, with a header, whatever the points look like.
    let by_name = choice.coords.iter().all(|name| !name.trim().starts_with(|c: char| c.is_ascii_digit()));
    let numbered = choice.no_header && !(choice.side == Side::Queries && by_name);
    let judge = |names: &[String]| match_header(names, choice);
    let table = delimited::open(lines, format == Format::Tsv, (!numbered).then_some(&judge))?;
    let hint = delimited::diagnose(table.names()).filter(|_| !numbered && judge(table.names()) == HeaderMatch::No);
    decode(table, choice, census).map_err(|error| match hint {
        Some(hint) => error.context(hint),
        None => error,
    })
}

/// A `.txt` file is a list of texts, unless the flags name its columns.
fn open_txt(mut lines: Lines, choice: &ColumnChoice, census: &GroupCensus) -> Result<Decoded> {
    let first_line = lines.peek(|_| true)?;
    let names: Vec<_> = first_line.split([',', '\t', ';', '|']).map(|name| name.trim_matches('"').to_owned()).collect();
    let is_header =
        names.len() > 1 && match_header(&names, &ColumnChoice { metric: None, ..choice.clone() }) != HeaderMatch::No;
    if choice.id.is_some() || !choice.coords.is_empty() || is_header && choice.inherited_coords.len() > 1 {
        return open_delimited(lines, Format::Csv, choice, census);
    }
    let (id, coords) = (choice.flag("id"), choice.flag("coords"));
    ensure!(
        !is_header || choice.compares() == Some(Compares::Texts) && !names.iter().any(|name| normal(name) == "text"),
        "it starts like a table, and its name says that each line is a text: name a column with {id} or {coords}, or for \
         whole lines give --metric levenshtein and drop the header"
    );
    words::open(lines, choice)
}

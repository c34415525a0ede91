//! Plain text, with a record on each line.

use anyhow::{Result, ensure};
use timely_knn::dynamic::{Compares, Id};

use crate::fault::{Fault, bad, utf8};
use crate::source::bytes::lines::Lines;
use crate::table::hashes::HashCells;
use crate::table::{Axes, CellType, ColumnChoice, Cursor, Label, LabelChange, Record, Records, Schema, normal};

struct Words(Lines, Reading);

struct Reading {
    hashes: bool,
    /// How many columns of the output show the line.
    kept: usize,
}

/// The line is the only column, and `--keep` knows it as `text`.
pub fn open(mut lines: Lines, choice: &ColumnChoice) -> Result<(Box<dyn Records>, Schema)> {
    ensure!(
        choice.keep.iter().all(|name| normal(name) == "text"),
        "this format has no columns for {} to name but text: see --input-format",
        choice.flag("keep")
    );
    ColumnChoice { keep: Vec::new(), ..choice.clone() }.refuse_columns()?;
    let hashes = choice.compares() == Some(Compares::Hashes);
    let mut schema =
        Schema { axes: Axes::Text, kept_types: vec![CellType::Text; choice.keep.len()], ..Schema::default() };
    if hashes {
        schema.dimensions = HashCells::TEXT.length(true, |is_good| Ok(Some(lines.peek(is_good)?.into_bytes())))?;
    }
    let reading = Reading { hashes, kept: if choice.labelled { choice.keep.len() } else { 0 } };
    Ok((Box::new(Words(lines, reading)), schema))
}

impl Records for Words {
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        let found = self.0.advance()?;
        if self.0.text.contains(&0) {
            return Err(bad!("the line holds a NUL: if the file is UTF-16, use --encoding utf-16le"));
        }
        let line = utf8(&self.0.text)?;
        match self.1 {
            Reading { hashes: true, .. } if found => HashCells::TEXT.read(line, &mut record.text)?,
            _ => line.clone_into(&mut record.text),
        }
        record.label = (self.1.kept > 0).then(|| {
            let label = Label { id_text: "".into(), kept: vec![line.into(); self.1.kept].into() };
            Box::new(LabelChange { id: Id::default(), label: Some(label) })
        });
        Ok(found)
    }

    fn cursor(&self) -> Option<Cursor> {
        self.0.cursor()
    }

    fn skip_to(&mut self, cursor: Cursor) -> Result<bool> {
        Ok(self.0.skip_to(cursor)?)
    }

    fn line(&self) -> u64 {
        self.0.number
    }

    fn text_of(&self, _: &Record) -> String {
        self.0.record()
    }
}

//! Plain text, with a record on each line.

use super::lines::{Lines, utf8};
use super::{Axes, Fault, Row, Shape, Source, bad};

struct Words(Lines);

pub fn open(lines: Lines) -> (Box<dyn Source>, Shape) {
    (Box::new(Words(lines)), Shape { axes: Axes::Text, ..Shape::default() })
}

impl Source for Words {
    fn read(&mut self, row: &mut Row) -> Result<bool, Fault> {
        let found = self.0.advance()?;
        if self.0.text.contains(&0) {
            return Err(bad!("the line holds a NUL: if the file is UTF-16, use --encoding utf-16le"));
        }
        utf8(&self.0.text)?.clone_into(&mut row.text);
        Ok(found)
    }

    fn line(&self) -> u64 {
        self.0.number
    }

    fn record(&self, _: &Row) -> String {
        self.0.record()
    }
}

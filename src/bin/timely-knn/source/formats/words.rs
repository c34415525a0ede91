//! Plain text, with a record on each line.

use crate::fault::{Fault, bad, utf8};
use crate::source::lines::Lines;
use crate::table::{Axes, Record, Records, Schema};

struct Words(Lines);

pub fn open(lines: Lines) -> (Box<dyn Records>, Schema) {
    (Box::new(Words(lines)), Schema { axes: Axes::Text, ..Schema::default() })
}

impl Records for Words {
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        let found = self.0.advance()?;
        if self.0.text.contains(&0) {
            return Err(bad!("the line holds a NUL: if the file is UTF-16, use --encoding utf-16le"));
        }
        utf8(&self.0.text)?.clone_into(&mut record.text);
        Ok(found)
    }

    fn line(&self) -> u64 {
        self.0.number
    }

    fn text_of(&self, _: &Record) -> String {
        self.0.record()
    }
}

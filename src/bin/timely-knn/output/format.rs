//! Rows as CSV or JSON Lines. Every row starts with its time.

use std::fmt::Display;
use std::io::Write;

use super::Labels;
use crate::args::OutputFormat;
use crate::id::{Id, Spelling};

pub struct Formatter {
    pub bytes: Vec<u8>,
    json: bool,
    names: Vec<String>,
    /// What goes before each column's value.
    leads: Vec<Vec<u8>>,
    time: String,
    column: usize,
}

impl Formatter {
    pub fn new(format: OutputFormat, names: Vec<String>) -> Self {
        let json = format == OutputFormat::Jsonl;
        let lead = |(column, name): (usize, &String)| match (json, column) {
            (false, 0) => String::new(),
            (false, _) => ",".to_owned(),
            (true, 0) => format!("{{{}:", serde_json::Value::from(name.as_str())),
            (true, _) => format!(",{}:", serde_json::Value::from(name.as_str())),
        };
        let leads = names.iter().enumerate().map(lead).map(String::into_bytes).collect();
        Self { bytes: Vec::new(), json, names, leads, time: String::new(), column: 0 }
    }

    pub fn header(&mut self) {
        if !self.json {
            self.names.clone().iter().for_each(|name| self.text(name.as_bytes()));
            self.end_row();
        }
    }

    pub fn set_time(&mut self, time: &str, is_date: bool) {
        self.time = if self.json && is_date { format!("\"{time}\"") } else { time.to_owned() };
    }

    pub fn start_row(&mut self) {
        self.lead();
        self.bytes.extend(self.time.as_bytes());
    }

    pub fn end_row(&mut self) {
        self.bytes.extend(if self.json { &b"}\n"[..] } else { b"\n" });
        self.column = 0;
    }

    fn lead(&mut self) {
        match self.leads[self.column][..] {
            [comma] => self.bytes.push(comma),
            ref lead => self.bytes.extend(lead),
        }
        self.column += 1;
    }

    pub fn integer(&mut self, value: impl itoa::Integer) {
        self.lead();
        self.bytes.extend(itoa::Buffer::new().format(value).as_bytes());
    }

    /// The shortest digits that read back as the same number.
    pub fn float(&mut self, value: f64) {
        self.lead();
        self.bytes.extend(zmij::Buffer::new().format(value).as_bytes());
    }

    /// For short words of our own, which need no escaping.
    pub fn display(&mut self, word: impl Display) {
        self.lead();
        let quote = if self.json { "\"" } else { "" };
        write!(self.bytes, "{quote}{word}{quote}").expect("a vector takes any bytes");
    }

    pub fn id(&mut self, id: Id, labels: &Labels) {
        match id.spelling(&mut [0; 16]) {
            Spelling::Integer(value) => match u64::try_from(value) {
                Ok(value) if !self.json => self.integer(value),
                _ => self.text(itoa::Buffer::new().format(value).as_bytes()),
            },
            Spelling::Text(text) => self.text(text),
            Spelling::Hashed => self.text(labels.of(id).id_text.as_bytes()),
        }
    }

    pub fn text(&mut self, text: &[u8]) {
        self.lead();
        if self.json {
            return serde_json::to_writer(&mut self.bytes, &String::from_utf8_lossy(text))
                .expect("a vector takes any bytes");
        }
        // Semicolons and tabs are quoted too, since some spreadsheets split on them and would start a new cell.
        let quoted = text.trim_ascii() != text || text.iter().any(|byte| b",\"\r\n;\t".contains(byte));
        self.bytes.extend(quoted.then_some(b'"'));
        self.bytes.extend(is_formula(text).then_some(b'\''));
        for piece in text.split_inclusive(|&byte| byte == b'"') {
            self.bytes.extend(piece);
            self.bytes.extend(piece.ends_with(b"\"").then_some(b'"'));
        }
        self.bytes.extend(quoted.then_some(b'"'));
    }
}

/// Whether a spreadsheet might run the text. Leading apostrophes are looked past, so that adding one can be undone.
fn is_formula(text: &[u8]) -> bool {
    let text = &text[text.iter().take_while(|&&byte| byte == b'\'').count()..];
    let is_number = || str::from_utf8(text).is_ok_and(|text| text.replace(',', ".").parse().is_ok_and(f64::is_finite));
    matches!(text, [b'\t' | b'\r', ..])
        || matches!(text.trim_ascii_start(), [b'=' | b'@' | b'+' | b'-', _, ..]) && !is_number()
}

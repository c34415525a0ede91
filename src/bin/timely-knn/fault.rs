//! Why a record cannot be read, and how input is shown in a message.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use anyhow::{Error, Result, anyhow};

pub enum Fault {
    /// This record is bad, and the next can still be read.
    Bad(String),
    Fatal(Error),
}

impl<E: Into<Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

impl Fault {
    pub fn at(self, line: u64) -> Error {
        match self {
            Self::Bad(reason) => anyhow!(reason),
            Self::Fatal(error) => error,
        }
        .context(format!("line {line}"))
    }
}

macro_rules! bad {
    ($($message:tt)*) => { $crate::fault::Fault::Bad(format!($($message)*)) };
}
pub(crate) use bad;

#[inline]
pub fn utf8(text: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(text).map_err(|_| bad!("the text is not UTF-8: name its encoding, as in --encoding latin1"))
}

/// At most `length` bytes of the text, with `?` for whatever cannot be printed.
pub fn printable(text: &[u8], length: usize) -> String {
    let is_binary = |c: char| c == char::REPLACEMENT_CHARACTER || c.is_control() && !c.is_ascii_whitespace();
    String::from_utf8_lossy(&text[..text.len().min(length)]).replace(is_binary, "?")
}

/// Quotes the start of some input.
pub fn quoted(text: impl AsRef<[u8]>) -> String {
    const SHOWN: usize = 60;
    let text = text.as_ref();
    let literal = serde_json::Value::from(printable(text, SHOWN));
    format!("{literal}{}", if text.len() > SHOWN { "..." } else { "" })
}

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Calls another crate's decoder, which may panic on damaged input.
pub fn catch_panic<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(decode));
    CATCHING.set(outer);
    result.unwrap_or_else(|_| Err(anyhow!("the data is damaged")))
}

/// Whether a panic on this thread will become an error of `catch_panic`.
pub fn is_catching_panics() -> bool {
    CATCHING.get()
}

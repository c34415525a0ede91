//! A buffered reader that can look any distance ahead.

use std::io::{self, BufRead, Read};

const CHUNK_BYTES: usize = 1 << 16;

pub type Stream = Box<dyn Read + Send>;

pub struct Lookahead {
    stream: Stream,
    buffer: Vec<u8>,
    /// The part of the buffer that is read and not yet consumed.
    start: usize,
    end: usize,
    /// All that has been read from the stream.
    taken: u64,
}

impl Lookahead {
    pub fn new(stream: impl Read + Send + 'static) -> Self {
        Self::at(0, stream)
    }

    /// The stream lacks the first bytes, which count as `taken`.
    pub fn at(taken: u64, stream: impl Read + Send + 'static) -> Self {
        Self { stream: Box::new(stream), buffer: Vec::new(), start: 0, end: 0, taken }
    }

    pub fn consumed(&self) -> u64 {
        self.taken - (self.end - self.start) as u64
    }

    /// All that is buffered, which is `wanted` bytes or more unless the input ends sooner.
    #[inline]
    pub fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.end - self.start < wanted && self.read_more()? {}
        Ok(&self.buffer[self.start..self.end])
    }

    fn read_more(&mut self) -> io::Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.buffer.resize(self.buffer.len().max(self.end + CHUNK_BYTES), 0);
        let count = self.stream.read(&mut self.buffer[self.end..self.end + CHUNK_BYTES])?;
        self.end += count;
        self.taken += count as u64;
        Ok(count > 0)
    }
}

impl Read for Lookahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end && buffer.len() >= CHUNK_BYTES {
            return self.stream.read(buffer).inspect(|&count| self.taken += count as u64);
        }
        let count = self.peek(1)?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Lookahead {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.start += count;
    }
}

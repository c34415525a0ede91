//! A quick scan of the JSON that most records are: an object whose members are numbers, words and strings without escapes.
//!
//! It judges nothing. At anything else it gives up, and the full parser takes over.

/// Calls `visit` with each key and the text of its value. If it gives up, the error says how many members it has visited.
#[inline]
pub fn for_each_flat_member<'a>(text: &'a str, visit: &mut impl FnMut(&str, &'a str)) -> Result<(), usize> {
    let (mut scan, mut visited) = (Scan { text, place: 0 }, 0_usize);
    if scan.token() != Some(b'{') {
        return Err(0);
    }
    loop {
        let (key, value) = scan.member().ok_or(visited)?;
        let is_last = match scan.token() {
            Some(b',') => false,
            Some(b'}') if scan.token().is_none() => true,
            _ => return Err(visited),
        };
        visit(key, value);
        if is_last {
            return Ok(());
        }
        visited += 1;
    }
}

struct Scan<'a> {
    text: &'a str,
    place: usize,
}

impl<'a> Scan<'a> {
    /// Passes over the bytes of which `holds` is true, and gives their number.
    #[inline(always)]
    fn pass(&mut self, holds: impl Fn(u8) -> bool) -> usize {
        let start = self.place;
        while self.text.as_bytes().get(self.place).is_some_and(|&byte| holds(byte)) {
            self.place += 1;
        }
        self.place - start
    }

    /// Passes over the next byte if it is one of these.
    #[inline(always)]
    fn take(&mut self, bytes: &[u8]) -> bool {
        let is_next = self.text.as_bytes().get(self.place).is_some_and(|next| bytes.iter().any(|byte| byte == next));
        self.place += usize::from(is_next);
        is_next
    }

    /// Takes the next byte that is not white space.
    #[inline(always)]
    fn token(&mut self) -> Option<u8> {
        self.pass(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.text.as_bytes().get(self.place).copied().inspect(|_| self.place += 1)
    }

    #[inline(always)]
    fn member(&mut self) -> Option<(&'a str, &'a str)> {
        self.token().filter(|&byte| byte == b'"')?;
        let key = self.rest_of_string()?;
        self.token().filter(|&byte| byte == b':')?;
        let (first, start) = (self.token()?, self.place - 1);
        match first {
            b'"' => _ = self.rest_of_string()?,
            b'a'..=b'z' => {
                self.pass(|byte| byte.is_ascii_lowercase());
                matches!(&self.text[start..self.place], "true" | "false" | "null").then_some(())?;
            }
            _ => {
                self.place = start;
                self.number().then_some(())?;
            }
        }
        Some((key, &self.text[start..self.place]))
    }

    /// After the opening quote.
    #[inline(always)]
    fn rest_of_string(&mut self) -> Option<&'a str> {
        let (start, length) = (self.place, self.pass(|byte| byte >= b' ' && byte != b'"' && byte != b'\\'));
        self.take(b"\"").then(|| &self.text[start..start + length])
    }

    #[inline(always)]
    fn number(&mut self) -> bool {
        let digits = |scan: &mut Self| scan.pass(|byte| byte.is_ascii_digit()) > 0;
        self.take(b"-");
        (self.take(b"0") || digits(self))
            && (!self.take(b".") || digits(self))
            && (!self.take(b"eE") || (self.take(b"+-"), digits(self)).1)
    }
}

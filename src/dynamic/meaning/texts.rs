//! Texts that stand for numbers: groups and hashes.

/// An input is refused if so many hashes at its start, or all that it has, are [decimal](is_decimal).
pub const HASHES_JUDGED: usize = 100;
/// The reason for that refusal.
pub const DECIMAL_HASHES: &str = "the first hashes have only decimal digits, so they may be decimal numbers: write each in \
                                  hexadecimal with all its digits, after 0x";

/// Whether a hash could as well be a decimal number. Digits that are all 0 and 1 give the same distances as bits would.
pub fn is_decimal(hash: &[u8]) -> bool {
    let digits = hash.trim_ascii().strip_prefix(b"-").unwrap_or(hash.trim_ascii());
    digits.iter().all(u8::is_ascii_digit) && digits.iter().any(|&digit| digit > b'1')
}

/// The text that a group goes by. A column of integers with a gap is often saved as floats, so `7.0` is `7`.
#[inline]
pub fn group_text(cell: &str) -> &str {
    let Some(whole) = cell.strip_suffix('0').and_then(|rest| rest.trim_end_matches('0').strip_suffix('.')) else {
        return cell;
    };
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    match digits.as_bytes() {
        b"0" => digits,
        [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit) => whole,
        _ => cell,
    }
}

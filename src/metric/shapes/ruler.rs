//! Cuts an axis into equal steps. Their length is a power of two, so that their limits are exact.

#[derive(Clone, Copy, Default)]
pub(crate) struct Ruler {
    length: f64,
    per_length: f64,
    /// Where step 0 starts, in lengths.
    first: i64,
}

impl Ruler {
    /// Step 0 has `low`. Steps are longer than `least`, and long enough to count exactly as far as `high`.
    pub fn new(low: f64, high: f64, least: f64) -> Self {
        let least = least.max(1e-12 * high.max(-low)).max(1e-100);
        let length = 2.0 * f64::from_bits(least.to_bits() >> 52 << 52);
        let ruler = Self { length, per_length: length.recip(), first: 0 };
        Self { first: ruler.number(low), ..ruler }
    }

    #[inline]
    fn number(&self, x: f64) -> i64 {
        let towards_zero = (x * self.per_length) as i64;
        towards_zero.saturating_sub(i64::from(towards_zero as f64 * self.length > x))
    }

    /// A step has its start, and not its end. Off the ruler, the result is any number.
    #[inline]
    pub fn step(&self, x: f64) -> usize {
        self.number(x).wrapping_sub(self.first) as usize
    }

    pub fn start(&self, step: usize) -> f64 {
        (self.first + step as i64) as f64 * self.length
    }
}

//! Products of `f32` matrices, for finding principal axes and projecting onto them.

use super::Isa;

/// Terms are summed this many at a time, which keeps the bound on rounding small.
pub(crate) const CHUNK: usize = 64;
/// Rows that are multiplied together.
pub(crate) const ROWS: usize = 6;
pub(super) const LANES: usize = 16;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Block(pub [[f32; LANES]; CHUNK]);

/// The rows that are multiplied together, chunk by chunk.
pub(super) type Tile<'a> = [&'a [[f32; CHUNK]]; ROWS];

/// The right-hand side of a product.
pub(crate) struct Columns {
    /// Sixteen columns at a time, chunk by chunk.
    blocks: Vec<Block>,
    chunks: usize,
    pub count: usize,
}

impl Columns {
    /// `length` must be a multiple of [`CHUNK`]. `value` is given a column, and a place in it.
    pub fn new(count: usize, length: usize, value: impl Fn(usize, usize) -> f32) -> Self {
        let chunks = length / CHUNK;
        let mut blocks = vec![Block([[0.0; LANES]; CHUNK]); count.div_ceil(LANES) * chunks];
        for (index, Block(block)) in blocks.iter_mut().enumerate() {
            let (first, top) = (index / chunks * LANES, index % chunks * CHUNK);
            for (place, lanes) in (top..).zip(block) {
                (first..count).zip(lanes).for_each(|(column, lane)| *lane = value(column, place));
            }
        }
        Self { blocks, chunks, count }
    }

    /// Rounding moves a product by at most this share of the two vectors' lengths multiplied, apart from underflow.
    ///
    /// A term is rounded once, and passes through at most `CHUNK + chunks` additions. This allows twice `2^-24` for each.
    pub fn rounding(&self) -> f64 {
        (1 + CHUNK + self.chunks) as f64 * f64::from(f32::EPSILON)
    }

    /// The product of each row with each column, row by row. The rows lie end to end.
    pub fn multiply(&self, isa: Isa, rows: &[f32]) -> Vec<f32> {
        let length = self.chunks * CHUNK;
        let mut products = vec![0.0; rows.len() / length * self.count];
        for (rows, products) in rows.chunks(ROWS * length).zip(products.chunks_mut(ROWS * self.count)) {
            let rows = std::array::from_fn(|row| rows[(row * length).min(rows.len() - length)..].as_chunks().0);
            for (first, blocks) in (0..).step_by(LANES).zip(self.blocks.chunks(self.chunks)) {
                let totals = isa.multiply_tile(rows, blocks);
                for (products, totals) in products.chunks_mut(self.count).zip(totals) {
                    products[first..].iter_mut().zip(totals).for_each(|(product, total)| *product = total);
                }
            }
        }
        products
    }
}

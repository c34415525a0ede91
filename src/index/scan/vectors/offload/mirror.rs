//! Remembers what the device holds, so that only changes are sent.

use super::Vectors;
use crate::index::Best;
use crate::kernel::gpu::Operands;
use crate::kernel::int8::Terms;
use crate::slots::grown;

/// By slot. An entry is empty while the device lacks the slot's codes.
#[derive(Default)]
pub(super) struct Mirror {
    point_terms: Vec<Option<Terms>>,
    /// The bounds that the device's terms were made from.
    query_bounds: Vec<Option<f64>>,
}

impl Mirror {
    pub fn outdate(&mut self, points: &[u32], queries: &[u32]) {
        points.iter().for_each(|&slot| *grown(&mut self.point_terms, slot) = None);
        queries.iter().for_each(|&slot| *grown(&mut self.query_bounds, slot) = None);
    }

    #[inline]
    pub fn point_terms(&self, slot: u32) -> Terms {
        self.point_terms[slot as usize].expect("the point has been in a job")
    }

    /// One side of a job that is about to be submitted.
    pub fn points<'a>(&mut self, vectors: &'a Vectors, slots: &[u32]) -> Operands<'a> {
        let mut operands = Operands { slots: slots.to_vec(), ..Operands::default() };
        for &slot in slots {
            let held = &mut self.point_terms[slot as usize];
            if held.is_none() {
                operands.codes.push((slot, vectors.full.points.words(slot)));
                operands.terms.push((slot, *held.insert(vectors.point_terms(slot))));
            }
        }
        operands
    }

    /// The other side.
    pub fn queries<'a>(&mut self, vectors: &'a Vectors, best: &[Best]) -> Operands<'a> {
        let mut operands = Operands { slots: best.iter().map(|best| best.query).collect(), ..Operands::default() };
        for best in best {
            let held = self.query_bounds[best.query as usize].replace(best.bound);
            if held.is_none() {
                operands.codes.push((best.query, vectors.full.queries.words(best.query)));
            }
            if held != Some(best.bound) {
                operands.terms.push((best.query, vectors.query_terms(best)));
            }
        }
        operands
    }
}

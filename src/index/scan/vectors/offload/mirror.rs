//! Remembers what the device holds, so that only changes are sent.

use super::Vectors;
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
    pub fn queries<'a>(
        &mut self,
        vectors: &'a Vectors,
        bounds: impl ExactSizeIterator<Item = (u32, f64)>,
    ) -> Operands<'a> {
        let mut operands = Operands { slots: Vec::with_capacity(bounds.len()), ..Operands::default() };
        for (slot, bound) in bounds {
            operands.slots.push(slot);
            let held = &mut self.query_bounds[slot as usize];
            if *held != Some(bound) {
                let (codes, shape) = vectors.full.queries.get(slot);
                operands.codes.extend(held.replace(bound).is_none().then_some((slot, codes)));
                operands.terms.push((slot, vectors.quantizer.query_terms(shape, bound)));
            }
        }
        operands
    }
}

//! Checks a device's answers before it is trusted with a user's.

use super::{Failure, Gpu, Limits, Operands, Outcome, Session, Survivor};
use crate::kernel::int8::{Range, Terms};
use crate::kernel::product::product;

/// Two tiles each way, the second partly filled, and a last chunk that is partly padding.
pub(super) fn run(gpu: &Gpu) -> Result<(), Failure> {
    compare(&Gpu { limits: Limits { survivors: 1 << 15, ..gpu.limits }, ..gpu.clone() }, 19, [131, 150])
}

/// Runs one job on made-up vectors. Their terms are small whole numbers, so that no rounding can excuse a difference.
pub(super) fn compare(gpu: &Gpu, steps: usize, sizes: [u32; 2]) -> Result<(), Failure> {
    let [queries, points] = [0, 1].map(|side| {
        let vectors = 0..sizes[side as usize];
        vectors.map(|index| vector(2 * index + side, steps)).collect::<Vec<_>>()
    });
    let mut expected = Vec::new();
    for (query, (query_codes, query_terms)) in (0..).zip(&queries) {
        for (point, (point_codes, point_terms)) in (0..).zip(&points) {
            let product = product(Range::Full, query_codes, point_codes);
            expected.extend(query_terms.passes(point_terms, product).then_some(Survivor { query, point, product }));
        }
    }
    let mut session = Session::new(gpu.clone(), Range::Full, steps);
    let flight = session.submit(&operands(&queries), &operands(&points))?;
    let same = |found: &[Survivor]| {
        let mut found = found.to_vec();
        found.sort_unstable();
        found == expected
    };
    match session.finish(flight, same)? {
        Outcome::Complete(true) => Ok(()),
        _ => Err(Failure("its results differ from the CPU's in the self-test".into())),
    }
}

fn vector(seed: u32, steps: usize) -> (Vec<u32>, Terms) {
    let mixed = |n: usize| {
        let x = (u64::from(seed) << 32 | n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((x ^ x >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    };
    // The first vectors have the largest codes of either sign, and so the largest products.
    let code = |n: usize| [254, 254, 0].get(seed as usize).copied().unwrap_or((mixed(n) % 255) as u8);
    let codes = (0..steps).map(|step| u32::from_ne_bytes(std::array::from_fn(|i| code(4 * step + i))));
    let (scale, margin, need) = (1 + mixed(0) % 2, mixed(1) % 200, mixed(2) % 50_000);
    let terms = Terms { scale: scale as f32, margin: margin as f32, need: need as f32 };
    (codes.collect(), if seed % 61 < 2 { Terms::ALWAYS } else { terms })
}

/// Slots run backwards and leave gaps, so that they differ from the places in the list.
fn operands(vectors: &[(Vec<u32>, Terms)]) -> Operands<'_> {
    let slots = || (0..vectors.len() as u32).rev().map(|index| 2 * index + 1);
    Operands {
        slots: slots().collect(),
        codes: slots().zip(vectors.iter().map(|(codes, _)| &codes[..])).collect(),
        terms: slots().zip(vectors.iter().map(|&(_, terms)| terms)).collect(),
    }
}

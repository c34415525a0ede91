//! One side's vectors on the device, by slot, in buffers no larger than the device can bind.

use super::commands::{Commands, Stage};
use super::context::{Memory, Words};
use super::{Failure, Gpu};
use crate::kernel::int8::{Range, Terms};

/// The kernel loads this many words of a vector at a time. The terms fill one such chunk, before the codes.
const CHUNK_WORDS: usize = 8;
/// Vulkan need not support infinities. Real needs are at most `1e30` in size, so this one decides any test as well.
const LARGEST_NEED: f32 = 1e38;

/// One side of a job.
#[derive(Default)]
pub(crate) struct Operands<'a> {
    /// The vectors to test. Each has had its codes and terms sent, in this job or an earlier one.
    pub slots: Vec<u32>,
    /// Unsigned codes that the device lacks, by slot. A slot appears at most once, and is among `slots`.
    pub codes: Vec<(u32, &'a [u32])>,
    /// The same for terms.
    pub terms: Vec<(u32, Terms)>,
}

/// A run of entries in the inbox, all for one page.
pub(super) struct Run {
    pub page: Words,
    pub start: usize,
    pub count: usize,
    /// The words of an entry after its first.
    pub width: usize,
}

pub(super) struct Pages {
    range: Range,
    pub chunks: usize,
    page_slots: usize,
    /// Each grows by doubling until it is full.
    pages: Vec<Words>,
}

impl Pages {
    pub fn new(gpu: &Gpu, range: Range, steps: usize) -> Self {
        let mut pages = Self { range, chunks: steps.div_ceil(CHUNK_WORDS), page_slots: 0, pages: Vec::new() };
        pages.page_slots = (gpu.limits.page_bytes / 4 / pages.record_words()).max(1);
        pages
    }

    pub fn record_words(&self) -> usize {
        (self.chunks + 1) * CHUNK_WORDS
    }

    pub fn take(&mut self) -> Vec<Words> {
        std::mem::take(&mut self.pages)
    }

    /// Makes room for these slots. A page that grows is copied on the device.
    pub fn reserve(&mut self, gpu: &Gpu, slots: &[u32], commands: &mut Commands) -> Result<(), Failure> {
        let end = slots.iter().max().map_or(0, |&last| last as usize + 1);
        for index in 0..end.div_ceil(self.page_slots) {
            let words = (end - index * self.page_slots).next_power_of_two().min(self.page_slots) * self.record_words();
            match self.pages.get_mut(index) {
                None => self.pages.push(gpu.buffer(Memory::Device, words)?),
                Some(page) if (page.len() as usize) < words => {
                    let old = std::mem::replace(page, gpu.buffer(Memory::Device, words)?);
                    commands.barrier(Stage::CopiesAndKernels, Stage::Copies)?;
                    commands.copy(&old, page)?;
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// Appends the changes to the inbox, as `scatter.wgsl` reads them.
    pub fn stage_changes(&self, operands: &Operands<'_>, inbox: &mut Vec<u32>) -> Vec<Run> {
        let (width, offset) = (self.chunks * CHUNK_WORDS, self.range.largest());
        let mut runs = self.stage(operands.codes.iter().copied(), width, inbox, |record, codes, inbox| {
            inbox.push((record * self.record_words() + CHUNK_WORDS) as u32);
            let start = inbox.len();
            inbox.resize(start + width, 0);
            let (signed, unsigned): (&mut [u8], &[u8]) =
                (bytemuck::cast_slice_mut(&mut inbox[start..]), bytemuck::cast_slice(codes));
            signed.iter_mut().zip(unsigned).for_each(|(signed, code)| *signed = code.wrapping_sub(offset));
        });
        runs.extend(self.stage(operands.terms.iter().copied(), 3, inbox, |record, terms, inbox| {
            inbox.push((record * self.record_words()) as u32);
            inbox.extend([terms.scale, terms.margin, terms.need.clamp(-LARGEST_NEED, LARGEST_NEED)].map(f32::to_bits));
        }));
        runs
    }

    /// Appends the lists of vectors to the inbox, as `filter.wgsl` reads them.
    pub fn stage_lists(&self, slots: &[u32], inbox: &mut Vec<u32>) -> Vec<Run> {
        self.stage(slots.iter().copied().zip(0..), 1, inbox, |record, index, inbox| {
            inbox.extend([record as u32, index])
        })
    }

    fn stage<V>(
        &self,
        entries: impl Iterator<Item = (u32, V)> + Clone,
        width: usize,
        inbox: &mut Vec<u32>,
        write: impl Fn(usize, V, &mut Vec<u32>),
    ) -> Vec<Run> {
        let mut runs = Vec::new();
        for (index, page) in self.pages.iter().enumerate() {
            let (start, records) = (inbox.len(), page.len() as usize / self.record_words());
            for (slot, value) in entries.clone() {
                // The kernels check no index, so this is what keeps them inside the page.
                let record = (slot as usize).wrapping_sub(index * self.page_slots);
                if record < records {
                    write(record, value, inbox);
                }
            }
            let count = (inbox.len() - start) / (width + 1);
            runs.extend((count > 0).then(|| Run { page: page.clone(), start, count, width }));
        }
        runs
    }
}

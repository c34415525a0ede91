//! Dense numbers that stand for keys, so that state lives in plain vectors.

/// Marks a slot or an index that is absent.
pub(crate) const NONE: u32 = u32::MAX;

/// Hands out the numbers from 0, reusing those given back.
#[derive(Default)]
pub(crate) struct Slots {
    free: Vec<u32>,
    next: u32,
}

impl Slots {
    #[inline]
    pub fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            assert!(self.next < NONE, "a worker holds fewer than 2^32 records");
            self.next += 1;
            self.next - 1
        })
    }

    #[inline]
    pub fn release(&mut self, slot: u32) {
        self.free.push(slot);
    }

    pub fn in_use(&self) -> usize {
        self.next as usize - self.free.len()
    }
}

/// Stores `value` at `slot`. A gap before it is filled with copies, which nothing reads.
#[inline]
pub(crate) fn put<V: Clone>(table: &mut Vec<V>, slot: u32, value: V) {
    match table.get_mut(slot as usize) {
        Some(place) => *place = value,
        None => table.resize(slot as usize + 1, value),
    }
}

/// The value at `slot`, after growing the table with defaults to hold it.
#[inline]
pub(crate) fn grown<V: Default>(table: &mut Vec<V>, slot: u32) -> &mut V {
    if table.len() <= slot as usize {
        table.resize_with(slot as usize + 1, V::default);
    }
    &mut table[slot as usize]
}

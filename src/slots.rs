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
        // Starting afresh hands them out in order again, which suits the cache.
        if self.free.len() == self.next as usize {
            self.free.clear();
            self.next = 0;
        }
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

/// Translates other workers' slots, which overlap, into slots of this worker.
#[derive(Default)]
pub(crate) struct SlotMap {
    by_source: Vec<Vec<u32>>,
    pub slots: Slots,
}

impl SlotMap {
    #[inline]
    pub fn get(&self, source: usize, theirs: u32) -> Option<u32> {
        self.by_source.get(source)?.get(theirs as usize).copied().filter(|&ours| ours != NONE)
    }

    #[inline]
    pub fn table(&self, source: usize) -> &[u32] {
        self.by_source.get(source).map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub fn insert(&mut self, source: usize, theirs: u32) -> u32 {
        let (table, ours) = (grown(&mut self.by_source, source as u32), self.slots.take());
        if table.len() <= theirs as usize {
            table.resize(theirs as usize + 1, NONE);
        }
        table[theirs as usize] = ours;
        ours
    }

    /// Our slot stays taken until the caller releases it.
    #[inline]
    pub fn unlink(&mut self, source: usize, theirs: u32) -> u32 {
        std::mem::replace(&mut self.by_source[source][theirs as usize], NONE)
    }
}

//! A list of balls that is scanned whole.

use foldhash::HashMap;

use super::balls::{Ball, Balls};
use crate::kernel::Isa;
use crate::kernel::balls::{BallBlock, LANES};

/// In a longer list, as of coincident or huge balls, a removal looks its ball up instead of scanning for it.
const LONG: usize = 256;

pub(super) struct Leaf<const D: usize> {
    /// Coordinates are stored as `f32` offsets from here, which keeps centimetres on a national grid.
    origin: [f64; D],
    blocks: Vec<BallBlock<D>>,
    len: u32,
    /// Boxed, to keep the many leaves without one small.
    places: Option<Box<HashMap<u32, u32>>>,
}

impl<const D: usize> Default for Leaf<D> {
    fn default() -> Self {
        Self { origin: [0.0; D], blocks: Vec::new(), len: 0, places: None }
    }
}

impl<const D: usize> Leaf<D> {
    pub fn of(members: &[u32], balls: &Balls<D>) -> Self {
        let mut leaf = Self { blocks: Vec::with_capacity(members.len().div_ceil(LANES)), ..Self::default() };
        members.iter().for_each(|&slot| leaf.insert(slot, &balls[slot]));
        leaf
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn blocks(&self) -> &[BallBlock<D>] {
        &self.blocks
    }

    pub fn members(&self) -> impl Iterator<Item = u32> {
        self.blocks.iter().flat_map(|block| block.slots).take(self.len())
    }

    pub fn insert(&mut self, slot: u32, ball: &Ball<D>) {
        let place = self.len();
        if place == 0 {
            self.origin = ball.at;
        }
        if place.is_multiple_of(LANES) {
            if self.blocks.len() == self.blocks.capacity() {
                self.blocks.reserve_exact(1 + self.blocks.len() / 4);
            }
            self.blocks.push(BallBlock::EMPTY);
        }
        let centre = std::array::from_fn(|axis| ball.at[axis] - self.origin[axis]);
        self.blocks[place / LANES].set(place % LANES, slot, centre, ball.radius);
        if let Some(places) = &mut self.places {
            places.insert(slot, self.len);
        }
        self.len += 1;
    }

    /// Lanes past the end may repeat a slot, but the first to have it is the live one.
    fn position(&self, slot: u32) -> Option<usize> {
        self.blocks.iter().enumerate().find_map(|(index, block)| {
            let lanes = (0..LANES).fold(0u32, |lanes, lane| lanes | u32::from(block.slots[lane] == slot) << lane);
            (lanes != 0).then(|| index * LANES + lanes.trailing_zeros() as usize)
        })
    }

    pub fn remove(&mut self, slot: u32) {
        if self.len() > LONG && self.places.is_none() {
            self.places = Some(Box::new(self.members().zip(0..).collect()));
        }
        let place = match &mut self.places {
            Some(places) => places.remove(&slot).map(|place| place as usize),
            None => self.position(slot),
        };
        let place = place.expect("a ball is in every leaf that it touches");
        self.len -= 1;
        let (last, lane) = (self.blocks[self.len() / LANES], self.len() % LANES);
        self.blocks[place / LANES].copy_lane(place % LANES, &last, lane);
        if let Some(places) = self.places.as_mut().filter(|_| last.slots[lane] != slot) {
            places.insert(last.slots[lane], place as u32);
        }
        if lane == 0 {
            self.blocks.pop();
        }
        if self.len == 0 {
            *self = Self::default();
        }
    }

    /// Appends `(query, point)` for the balls that may hold the point.
    #[inline]
    pub fn scan(&self, isa: Isa, at: &[f64; D], point: u32, pairs: &mut Vec<(u32, u32)>) {
        let offset = std::array::from_fn(|axis| (at[axis] - self.origin[axis]) as f32);
        isa.balls_holding(&self.blocks, self.len(), (offset, point), pairs);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_grows_its_buffer_only_when_that_is_full() {
        let (mut leaf, mut growths) = (Leaf::<2>::default(), 0);
        for slot in 0..100_000 {
            let before = leaf.blocks.capacity();
            leaf.insert(slot, &Ball::new([0.0; 2], 0));
            growths += usize::from(leaf.blocks.capacity() != before);
        }
        assert!(growths < 50, "it grew {growths} times");
    }
}

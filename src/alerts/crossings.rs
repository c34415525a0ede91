//! Finds the paths between fixes that come within a query's radius. Each worker has all the queries, and the paths of
//! its own window's points.

use std::sync::Arc;

use foldhash::HashMap;

use super::records::CrossingSide;
use crate::batch::Entry;
use crate::groups::Groups;
use crate::index::hulls::{Hull, Hulls};
use crate::metric::{Anatomy, AttributeTable, Ground, Motion, Target, Xyz, split_row};
use crate::plan::Settings;
use crate::slots::{Slots, grown, put};
use crate::{Key, Neighbor};

/// A query's group, row and radius.
pub(crate) type Gate<G> = (G, Arc<[u64]>, f64);

pub(crate) struct Crossings<Q, G> {
    ground: Ground,
    anatomy: Anatomy,
    /// Each query is a class, and the one point is the latest that needed a test.
    attributes: Option<Box<dyn AttributeTable>>,
    groups: Groups<G>,
    numbers: HashMap<Q, (u32, u32)>,
    slots: Slots,
    gates: Vec<Option<(Q, Target, f64)>>,
    index: Hulls<3>,
    /// Paths are searched for in two dimensions if they have no more.
    flat_index: Hulls<2>,
    /// By the window's slot.
    places: Vec<Xyz>,
}

impl<Q: Key, G: Key> Crossings<Q, G> {
    pub fn new(settings: &Settings) -> Self {
        let ground = settings.space.ground().expect("the plan was checked");
        Self {
            ground,
            anatomy: settings.anatomy(),
            attributes: settings.condition.as_ref().map(|condition| condition.table()),
            groups: Groups::new(settings.has_one_group),
            numbers: HashMap::default(),
            slots: Slots::default(),
            gates: Vec::new(),
            index: Hulls::new(ground, settings.isa),
            flat_index: Hulls::new(ground, settings.isa),
            places: Vec::new(),
        }
    }

    pub fn set_query(&mut self, query: Q, gate: Option<Gate<G>>) {
        if let Some((slot, group)) = self.numbers.remove(&query) {
            self.gates[slot as usize] = None;
            self.index.remove(slot);
            self.flat_index.remove(slot);
            self.slots.release(slot);
            self.groups.leave(group);
        }
        let Some((group, row, radius)) = gate else { return };
        let (slot, group) = (self.slots.take(), self.groups.join(&group));
        let target = Target::still(self.ground, self.anatomy.position(&row));
        match self.ground.dimensions() {
            2 => self.flat_index.insert(slot, group, Hull::of_target(&target, 0.0).reaching(radius)),
            _ => self.index.insert(slot, group, Hull::of_target(&target, 0.0).reaching(radius)),
        }
        self.attributes.iter_mut().for_each(|table| table.set_class(slot, split_row(&row).1));
        *grown(&mut self.gates, slot) = Some((query.clone(), target, radius));
        self.numbers.insert(query, (slot, group));
    }

    /// Takes a point's new record. It leaves out the paths that end within the radius.
    pub fn add_fix<K: Key>(
        &mut self,
        entry: &Entry<K, G>,
        row: &[u64],
        mut emit: impl FnMut(Neighbor<Q, K>, Option<CrossingSide>),
    ) {
        let to = self.ground.place(row).expect("a point is no shape");
        let from = entry.continues.then(|| self.places[entry.slot as usize]).filter(|&from| from != to);
        put(&mut self.places, entry.slot, to);
        let Some((from, group)) = from.zip(self.groups.number(&entry.group)) else { return };
        let (ground, path) = (self.ground, Motion { at: from, velocity: self.ground.way(from, to), time: None });
        let mut visit = |slot: u32| {
            let (query, target, radius) = self.gates[slot as usize].as_ref().expect("the index has live slots");
            if let Some((distance, side)) = pass(ground, target, *radius, &path, to)
                && self.attributes.as_mut().is_none_or(|table| {
                    table.set_point(0, split_row(row).1);
                    table.holds(slot, 0)
                })
            {
                emit(Neighbor::new(query.clone(), entry.key.clone(), distance), side);
            }
            0.0
        };
        if ground.dimensions() == 2 {
            self.flat_index.settle(group);
            self.flat_index.search(group, &Hull::of_motion(&path, 1.0), 0.0, &mut visit);
        } else {
            self.index.settle(group);
            self.index.search(group, &Hull::of_motion(&path, 1.0), 0.0, &mut visit);
        }
    }
}

/// The path's least distance and its side, if it comes within the radius and ends beyond it.
fn pass(ground: Ground, target: &Target, radius: f64, path: &Motion, to: Xyz) -> Option<(f64, Option<CrossingSide>)> {
    match target {
        Target::Point(centre) => {
            let found = target.approach(ground, path, 1.0, radius)?;
            (ground.between(centre.at, to) > radius).then_some((found.distance, None))
        }
        #[cfg(feature = "shapes")]
        Target::Shape(shape) => {
            // The end is taken as it was given, since a sum would round.
            let turns = if ground.is_globe() { ((path.after(1.0)[0] - to[0]) / 360.0).round() } else { 0.0 };
            let (from, to) = ([path.at[0], path.at[1]], [to[0] + 360.0 * turns, to[1]]);
            shape.distance_within(to, radius).is_none().then_some(())?;
            let (distance, _) = shape.approach(from, to, radius).filter(|&(distance, _)| distance <= radius)?;
            let side = shape.side_after(from, to);
            Some((distance, side.map(|side| if side.is_gt() { CrossingSide::Left } else { CrossingSide::Right })))
        }
    }
}

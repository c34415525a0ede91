//! Remembers what the fences are to each part of the plane, for as long as no shape or guard changes.
//!
//! Zones that stand still meet far more points than there are zones. The atlas is then a tree of square *sheets*, each
//! with a list of the fences that reach into it, so a point finds its fences in a few lookups. A sheet that keeps
//! wasting tests is cut into sixteen. Every step waits until points have paid for it, so fences that change often never
//! get an atlas. The [tiles](super::tiles) serve those, and the points whose sheet is still crowded.

use super::{Fence, Fences};
use crate::index::grid::probe::PROBES;
use crate::kernel::prefetch_entry;
use crate::metric::shapes::{Bounds, Relation, Ruler, Surface, Xy};

/// A sheet is cut after this much waste for each fence that crosses it. Unit tests cut sooner, to cut often.
const WASTE: usize = if cfg!(test) { 1 } else { 64 };
/// A cut takes this many bits from each coordinate, of `BITS` in all.
const CUT_BITS: u32 = 2;
const BITS: u32 = 24;
const FAN: u32 = 1 << CUT_BITS;
/// With more fences in all, or more that need a test, a sheet is crowded.
const MOST_LISTED: u32 = 16;
const MOST_CROSSING: u32 = 2;
/// With this many sheets and entries, which take about 10 MB, it starts afresh where the points are by then.
const MOST_PARTS: usize = if cfg!(test) { 1 << 12 } else { 1 << 19 };
/// The empty sheet for places beyond all the fences, and the one for all the others.
const BEYOND: u32 = 0;
const ROOT: u32 = 1;
/// On a link: the sheet has been cut, and the other bits are the first of its parts.
const IS_CUT: u32 = 1 << 31;

/// A fence that reaches into a sheet.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub query: u32,
    /// The shape holds all of the sheet.
    pub inside: bool,
}

#[derive(Clone, Copy, Default)]
struct Sheet {
    /// In `entries`.
    first: u32,
    len: u32,
    /// How many of those need a test.
    crossing: u32,
    /// How much more waste makes it due. It is 0 for one that is due, or is not to be cut.
    patience: u32,
    /// In steps of the rulers.
    corner: [u32; 2],
}

impl Sheet {
    #[inline]
    fn is_crowded(&self) -> bool {
        self.len > MOST_LISTED || self.crossing > MOST_CROSSING
    }
}

#[derive(Default)]
pub(super) struct Atlas {
    /// Empty while there is no atlas.
    sheets: Vec<Sheet>,
    /// By sheet. One that is whole links to itself.
    links: Vec<u32>,
    /// By sheet: its side is two to this power, in steps.
    sizes: Vec<u8>,
    entries: Vec<Entry>,
    /// Around all the fences' guards.
    bounds: Option<Bounds>,
    rulers: [Ruler; 2],
    /// The least of `sizes`.
    finest: u32,
    due: Vec<u32>,
    /// The points that have paid towards starting one. It is 0 only while there is nothing to forget.
    unserved: usize,
}

impl Atlas {
    /// Must follow every change to a guard.
    pub fn forget(&mut self) {
        if self.unserved > 0 {
            *self = Self::default();
        }
    }

    /// Does the work that has been paid for. `points` are about to look for their fences.
    pub fn settle(&mut self, surface: Surface, fences: &Fences, points: usize) {
        if self.sheets.is_empty() {
            self.unserved = self.unserved.saturating_add(points);
            if self.unserved > WASTE * fences.0.len() {
                self.unserved = 1;
                if fences.0.iter().flatten().count() < MOST_PARTS / 16 {
                    self.start(surface, fences);
                }
            }
        }
        while let Some(sheet) = self.due.pop() {
            self.cut(sheet, surface, fences);
            if self.sheets.len() + self.entries.len() > MOST_PARTS {
                self.forget();
            }
        }
    }

    fn start(&mut self, surface: Surface, fences: &Fences) {
        self.add_sheet(0, [0; 2], 0);
        for (query, fence) in (0..).zip(&fences.0) {
            for bounds in fence.iter().flat_map(|fence| fence.surroundings(surface)) {
                self.bounds = Some(self.bounds.unwrap_or(bounds).join(&bounds));
                self.entries.pop_if(|last| last.query == query);
                self.entries.push(Entry { query, inside: false });
            }
        }
        let all @ Bounds { low, high } = self.bounds.unwrap_or(Bounds::at([0.0; 2]));
        // Fewer than 2^BITS steps must cover the bounds, though the first and last stick out.
        let least = all.longer_side() / f64::from((1 << BITS) - 3);
        (self.rulers, self.finest) = ([0, 1].map(|axis| Ruler::new(low[axis], high[axis], least)), BITS);
        self.add_sheet(0, [0; 2], BITS);
        self.cut(ROOT, surface, fences);
    }

    /// Its entries are all those from `first` on.
    fn add_sheet(&mut self, first: usize, corner: [u32; 2], size: u32) {
        let own = &self.entries[first..];
        let crossing = own.iter().filter(|entry| !entry.inside).count();
        let patience = if size == 0 { 0 } else { (WASTE * crossing) as u32 };
        self.links.push(self.sheets.len() as u32);
        self.sizes.push(size as u8);
        self.sheets.push(Sheet {
            first: first as u32,
            len: own.len() as u32,
            crossing: crossing as u32,
            patience,
            corner,
        });
    }

    fn cut(&mut self, slot: u32, surface: Surface, fences: &Fences) {
        let (sheet, size) = (self.sheets[slot as usize], u32::from(self.sizes[slot as usize]) - CUT_BITS);
        let listed = self.entries[sheet.first as usize..][..sheet.len as usize].iter();
        let listed: Vec<_> = listed.map(|&entry| (entry, fences[entry.query].surroundings(surface))).collect();
        (self.links[slot as usize], self.finest) = (IS_CUT | self.sheets.len() as u32, self.finest.min(size));
        for part in 0..FAN * FAN {
            let corner = [sheet.corner[0] + ((part % FAN) << size), sheet.corner[1] + ((part / FAN) << size)];
            let at = |steps: u32| [0, 1].map(|axis| self.rulers[axis].start((corner[axis] + steps) as usize));
            let first = self.entries.len();
            if let Some(places) = self.bounds.and_then(|all| all.clip(&Bounds { low: at(0), high: at(1 << size) })) {
                for &(Entry { query, inside }, ref around) in &listed {
                    let relation = if inside { Relation::Inside } else { relation(&fences[query], around, &places) };
                    let entry = Entry { query, inside: relation == Relation::Inside };
                    self.entries.extend((relation != Relation::Beyond).then_some(entry));
                }
            }
            self.add_sheet(first, corner, size);
        }
        // Where circles overlap, every part is as crowded as the whole, and would be however fine it got.
        let parts = self.sheets.last_chunk_mut::<{ (FAN * FAN) as usize }>().expect("they were just added");
        if sheet.is_crowded() && parts.iter().all(|part| part.crossing == sheet.crossing) {
            parts.iter_mut().for_each(|part| part.patience = 0);
        }
    }

    /// The sheet of each of up to [`PROBES`] wrapped places, if there is an atlas. They go down together and without a
    /// branch, so that their lookups overlap.
    #[inline]
    pub fn locate(&self, places: impl Iterator<Item = Xy>) -> Option<[u32; PROBES]> {
        let (all, mut count) = (self.bounds?, 0);
        let (mut sheets, mut steps) = ([BEYOND; PROBES], [[0; 2]; PROBES]);
        for ((sheet, steps), place) in sheets.iter_mut().zip(&mut steps).zip(places) {
            *sheet = if all.holds(place) { ROOT } else { BEYOND };
            *steps = [self.rulers[0].step(place[0]) as u32, self.rulers[1].step(place[1]) as u32];
            count += 1;
        }
        for size in (self.finest..BITS).step_by(CUT_BITS as usize).rev() {
            for (sheet, [x, y]) in sheets[..count].iter_mut().zip(&steps) {
                let (link, part) = (self.links[*sheet as usize], (x >> size) % FAN + (y >> size) % FAN * FAN);
                *sheet = std::hint::select_unpredictable(link >= IS_CUT, (link & !IS_CUT) + part, link);
            }
        }
        sheets[..count].iter().for_each(|&sheet| prefetch_entry(&self.sheets, sheet));
        sheets[..count].iter().for_each(|&sheet| prefetch_entry(&self.entries, self.sheets[sheet as usize].first));
        Some(sheets)
    }

    /// The fences that may have a point of this sheet, unless it is crowded.
    #[inline]
    pub fn entries(&self, sheet: u32) -> Option<&[Entry]> {
        let sheet = &self.sheets[sheet as usize];
        (!sheet.is_crowded()).then(|| &self.entries[sheet.first as usize..][..sheet.len as usize])
    }

    /// Notes that a point has cost more than it might in a finer sheet.
    #[inline]
    pub fn note_waste(&mut self, sheet: u32) {
        let patience = &mut self.sheets[sheet as usize].patience;
        if std::mem::replace(patience, patience.saturating_sub(1)) == 1 {
            self.due.push(sheet);
        }
    }
}

/// `around` covers the fence's guard. A fence that is smaller than the box is not worth a look at its edges.
fn relation(fence: &Fence, around: &[Bounds], places: &Bounds) -> Relation {
    match around.iter().find(|around| around.clip(places).is_some()) {
        None => Relation::Beyond,
        Some(around) if around.longer_side() < places.longer_side() => Relation::Unclear,
        Some(_) => fence.shape.relation(places, fence.guard),
    }
}

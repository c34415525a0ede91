//! Remembers what the fences are to each part of the plane.
//!
//! Zones that stand still meet far more points than there are zones. The atlas is then a tree of square *sheets*, each
//! with a list of the fences that reach into it, so a point finds its fences in a few lookups. A sheet that keeps
//! wasting tests is cut into sixteen, until each fence has all of it or only one edge in it. Every step waits until
//! points have paid for it. A fence that changes leaves the atlas, and goes by its [boxes](super::boxes) until the next is
//! started. So do the points whose sheet is still crowded.

use super::fence::{Fence, Fences};
use crate::index::grid::probe::PROBES;
use crate::kernel::prefetch_entry;
use crate::metric::shapes::{Border, Bounds, Relation, Ruler, Surface, Xy};

/// A sheet is cut after this much waste for each fence that is unclear in it. Unit tests cut sooner, to cut often.
const WASTE: usize = if cfg!(test) { 1 } else { 32 };
/// A cut takes this many bits from each coordinate, of `BITS` in all.
const CUT_BITS: u32 = 2;
const BITS: u32 = 24;
const FAN: u32 = 1 << CUT_BITS;
/// A sheet is crowded if it has more fences than this of other groups, or this many more small ones than large.
const MOST_OF_OTHERS: usize = 16;
const MOST_SMALL: usize = 2;
/// With this many sheets, entries and borders, which take about 10 MB, nothing more is cut.
const MOST_PARTS: usize = if cfg!(test) { 1 << 12 } else { 1 << 19 };
pub(super) const MOST_FENCES: usize = MOST_PARTS / 16;
/// The empty sheet for places beyond all the fences, and the one for all the others.
const BEYOND: u32 = 0;
const ROOT: u32 = 1;
/// On a link: the sheet has been cut, and the other bits are the first of its parts.
const IS_CUT: u32 = 1 << 31;
/// On a link: the sheet has to be looked at. A lower link is the only fence that reaches into it, and holds all of it.
const IS_LISTED: u32 = 1 << 30;

/// In an entry: the shape holds all of the sheet, or has to be asked about each point.
const INSIDE: u32 = u32::MAX;
const UNCLEAR: u32 = INSIDE - 1;

/// A fence that reaches into a sheet.
#[derive(Clone, Copy)]
struct Entry {
    query: u32,
    /// [`INSIDE`], [`UNCLEAR`], or a place in `borders`.
    test: u32,
}

#[derive(Clone, Copy, Default)]
struct Sheet {
    /// In `entries`, and in `borders`.
    first: u32,
    first_border: u32,
    len: u16,
    /// How many of those are unclear.
    unclear: u16,
    /// The boxes would find its fences sooner than its list does.
    is_crowded: bool,
    /// How much more waste makes it due. It is 0 for one that is due, or is not to be cut.
    patience: u32,
    /// In steps of the rulers. Its side is two to the power of `size`.
    corner: [u32; 2],
    size: u32,
}

#[derive(Default)]
pub(super) struct Atlas {
    /// Empty while there is no atlas.
    sheets: Vec<Sheet>,
    /// By sheet. Most points need nothing else, and these fit the cache.
    links: Vec<u32>,
    entries: Vec<Entry>,
    borders: Vec<Border>,
    /// Around all the fences' guards.
    bounds: Option<Bounds>,
    rulers: [Ruler; 2],
    due: Vec<u32>,
    /// The tests that a new atlas might have spared.
    pub unspared: usize,
}

impl Atlas {
    /// Whether starting afresh has been paid for.
    pub fn is_outdated(&self, fences: &Fences) -> bool {
        self.unspared > WASTE * (fences.0.len() + self.parts())
    }

    fn parts(&self) -> usize {
        self.sheets.len() + self.entries.len() + self.borders.len()
    }

    /// Cuts the sheets that are due.
    pub fn settle(&mut self, surface: Surface, fences: &Fences) {
        while let Some(sheet) = self.due.pop() {
            if self.parts() < MOST_PARTS {
                self.cut(sheet, surface, fences);
            } else {
                // The points may have moved on from where the atlas is fine.
                self.sheets[sheet as usize].patience = 8;
                self.unspared += 1;
            }
        }
    }

    /// Starts afresh, with the fences that are marked as mapped.
    pub fn start(&mut self, surface: Surface, fences: &Fences) {
        *self = Self::default();
        self.add_sheet(0, [0; 2], 0, false);
        for query in 0..fences.0.len() as u32 {
            for bounds in fences.mapped(query).into_iter().flat_map(|fence| fence.surroundings(surface)) {
                self.bounds = Some(self.bounds.unwrap_or(bounds).join(&bounds));
                self.entries.pop_if(|last| last.query == query);
                self.entries.push(Entry { query, test: UNCLEAR });
            }
        }
        let all @ Bounds { low, high } = self.bounds.unwrap_or(Bounds::at([0.0; 2]));
        // Fewer than 2^BITS steps must cover the bounds, though the first and last stick out.
        let least = all.longer_side() / f64::from((1 << BITS) - 3);
        self.rulers = [0, 1].map(|axis| Ruler::new(low[axis], high[axis], least));
        self.add_sheet(0, [0; 2], BITS, true);
        self.cut(ROOT, surface, fences);
    }

    /// Its entries are all those from `first` on.
    fn add_sheet(&mut self, first: usize, corner: [u32; 2], size: u32, is_crowded: bool) {
        let own = &self.entries[first..];
        let unclear = own.iter().filter(|entry| entry.test == UNCLEAR).count();
        let patience = if size == 0 { 0 } else { (WASTE * unclear) as u32 };
        let [len, unclear] =
            [own.len(), unclear].map(|count| count.try_into().expect("an atlas has under 2^15 fences"));
        let first_border = own.iter().map(|entry| entry.test).min().filter(|&test| test < UNCLEAR).unwrap_or(0);
        self.links.push(match *own {
            [Entry { query: query @ ..IS_LISTED, test: INSIDE }] => query,
            _ => IS_LISTED,
        });
        self.sheets.push(Sheet { first: first as u32, first_border, len, unclear, is_crowded, patience, corner, size });
    }

    fn cut(&mut self, slot: u32, surface: Surface, fences: &Fences) {
        let sheet = self.sheets[slot as usize];
        let size = sheet.size - CUT_BITS;
        let listed = self.entries[sheet.first as usize..][..sheet.len as usize].iter();
        let listed: Vec<_> =
            listed.filter_map(|&entry| Some((entry, fences.mapped(entry.query)?.surroundings(surface)))).collect();
        self.links[slot as usize] = IS_CUT | self.sheets.len() as u32;
        for part in 0..FAN * FAN {
            let corner = [sheet.corner[0] + ((part % FAN) << size), sheet.corner[1] + ((part / FAN) << size)];
            let at = |steps: u32| [0, 1].map(|axis| self.rulers[axis].start((corner[axis] + steps) as usize));
            let (first, mut small) = (self.entries.len(), 0);
            if let Some(places) = self.bounds.and_then(|all| all.clip(&Bounds { low: at(0), high: at(1 << size) })) {
                for &(Entry { query, test }, ref around) in &listed {
                    let Some(near) = around.iter().find(|around| around.clip(&places).is_some()) else { continue };
                    // What settles the whole sheet settles each part. A small fence is not worth a look at its edges.
                    let is_small = test == UNCLEAR && near.longer_side() < places.longer_side();
                    let test =
                        if test == UNCLEAR && !is_small { self.test(&fences[query], &places) } else { Some(test) };
                    self.entries.extend(test.map(|test| Entry { query, test }));
                    small += usize::from(is_small);
                }
            }
            let groups = || self.entries[first..].iter().map(|entry| fences[entry.query].group);
            let others = groups().filter(|&group| Some(group) != groups().next()).count();
            self.add_sheet(first, corner, size, others > MOST_OF_OTHERS || 2 * small > groups().len() + MOST_SMALL);
        }
        // Where circles overlap, every part is as crowded as the whole, and would be however fine it got.
        let parts = self.sheets.last_chunk_mut::<{ (FAN * FAN) as usize }>().expect("they were just added");
        if usize::from(sheet.unclear) > MOST_SMALL && parts.iter().all(|part| part.unclear == sheet.unclear) {
            parts.iter_mut().for_each(|part| part.patience = 0);
        }
    }

    /// Gives nothing if the box is beyond the guard.
    fn test(&mut self, fence: &Fence, places: &Bounds) -> Option<u32> {
        match fence.shape.relation_or_border(places, fence.guard) {
            (_, Some(border)) => {
                self.borders.push(border);
                Some(self.borders.len() as u32 - 1)
            }
            (Relation::Inside, _) => Some(INSIDE),
            (Relation::Unclear, _) => Some(UNCLEAR),
            (Relation::Beyond, _) => None,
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
        for size in (0..BITS).step_by(CUT_BITS as usize).rev() {
            let mut all_links = 0;
            for (sheet, [x, y]) in sheets[..count].iter_mut().zip(&steps) {
                let (link, part) = (self.links[*sheet as usize], (x >> size) % FAN + (y >> size) % FAN * FAN);
                *sheet = std::hint::select_unpredictable(link >= IS_CUT, (link & !IS_CUT) + part, *sheet);
                all_links |= link;
            }
            if all_links < IS_CUT {
                break;
            }
        }
        // The others look at a sheet that is in the cache, which costs less than a branch.
        let listed = |&sheet: &u32| std::hint::select_unpredictable(self.sole_fence(sheet).is_some(), BEYOND, sheet);
        sheets[..count].iter().map(listed).for_each(|sheet| prefetch_entry(&self.sheets, sheet));
        for sheet in sheets[..count].iter().map(listed).map(|sheet| &self.sheets[sheet as usize]) {
            prefetch_entry(&self.entries, sheet.first);
            prefetch_entry(&self.borders, sheet.first_border);
        }
        Some(sheets)
    }

    /// The only fence that reaches into the sheet, if that holds all of it.
    #[inline]
    pub fn sole_fence(&self, sheet: u32) -> Option<u32> {
        Some(self.links[sheet as usize]).filter(|&link| link < IS_LISTED)
    }

    /// The fences that may have a wrapped place of this sheet, unless it is crowded. Each comes with whether its shape is
    /// known to hold the place.
    #[inline]
    pub fn fences_at(&self, sheet: u32, place: Xy) -> Option<impl Iterator<Item = (u32, bool)>> {
        let sheet = Some(&self.sheets[sheet as usize]).filter(|sheet| !sheet.is_crowded)?;
        let entries = self.entries[sheet.first as usize..][..sheet.len as usize].iter();
        let may_hold =
            move |entry: &&Entry| self.borders.get(entry.test as usize).is_none_or(|border| border.holds(place));
        Some(entries.filter(may_hold).map(|entry| (entry.query, entry.test != UNCLEAR)))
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

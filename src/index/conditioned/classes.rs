//! Classes of queries, and the accounts that decide which are listed. The choice never changes the output.
//!
//! Costs are in units of one test of a condition in a plain loop. A list has a *price*: a test of each point of the
//! group, and a copy of those that fit. Each arrival then adds *rent* at the same rate. A class without a list runs up
//! a *debt*: what its refused pairs cost, less the rent that it has saved. It is listed once that exceeds the price.
//! Where a [selector](super::selectors) rules out most points, only the others are tested, in the price and in the rent.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;

use super::lists::Lists;
use super::selectors::Selectors;
use crate::batch::Row;
use crate::index::roster::Roster;
use crate::index::{EVERYTHING, Pull};
use crate::metric::AttributeTable;
use crate::slots::{Slots, grown};

/// An index has had to find the pair, and its attributes are seldom in the cache. Unit tests list sooner.
const REFUSAL_COST: f64 = if cfg!(test) { 40.0 } else { 4.0 };
/// A copy enters an index, probes its guards twice, and leaves.
const COPY_COST: f64 = 20.0;
/// What a list costs even when there are no points.
const LEAST_PRICE: f64 = 256.0;
/// A trial is a search by itself, which for vectors is a whole scan. This many pulls repay it.
const FEWEST_FOR_A_TRIAL: usize = 4;

#[derive(Default)]
struct Class {
    /// Its group and attributes, unless the number is free.
    name: Option<(u32, Row)>,
    /// Refused and admitted pairs, since the last review.
    tests: [AtomicU64; 2],
    /// Of the pairs lately tested, the share that was admitted.
    share: f64,
    /// The share of the points that its selector lets through, and how many there were when that was found.
    selected: Option<(f64, usize)>,
    debt: f64,
    /// Its group's count of arrivals when the account was last brought up to date.
    paid_up_to: u64,
    tried: bool,
    /// Since the account was last brought up to date.
    most_queries: usize,
    list: Option<List>,
}

struct List {
    /// The most that the class has had since it was listed.
    most_queries: usize,
    /// Some of those may still be in the main index.
    is_new: bool,
}

#[derive(Default)]
struct Group {
    arrivals: u64,
    /// The listed classes that have no selector.
    listed: Vec<u32>,
}

pub(super) enum Verdict {
    /// The class's queries should leave the main index.
    MoveToList,
    Unlist {
        share: f64,
    },
}

/// A pull that goes ahead of `others` of its class.
pub(super) struct Trial {
    pub class: u32,
    pub pull: usize,
    others: usize,
    refused_before: u64,
}

#[derive(Default)]
pub(super) struct Classes {
    /// By class.
    pub queries: Roster,
    pub selectors: Selectors,
    classes: Vec<Class>,
    numbers: HashMap<(u32, Row), u32>,
    slots: Slots,
    groups: Vec<Group>,
    /// Tests, arrivals and queries since the last review, which pay for the next.
    work: AtomicU64,
}

/// Threads of one scan may lose each other's counts, which is cheaper than a lock and does no harm.
#[inline]
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed) + amount, Relaxed);
}

impl Class {
    fn group(&self) -> u32 {
        self.name.as_ref().expect("the class is in use").0
    }

    /// The debt and the share, after the tests so far and `arrivals` in all.
    fn account(&self, arrivals: u64) -> (f64, f64) {
        let [refused, admitted] = self.tests.each_ref().map(|count| count.load(Relaxed) as f64);
        let share = (admitted + 16.0 * self.share) / (refused + admitted + 16.0);
        let saved = (arrivals - self.paid_up_to) as f64 * self.rent(share);
        ((self.debt + refused * REFUSAL_COST - saved).max(0.0), share)
    }

    fn restart_account(&mut self, debt: f64, share: f64, arrivals: u64) {
        (self.tests, self.debt, self.share, self.paid_up_to) = (Default::default(), debt, share, arrivals);
    }

    fn rent(&self, share: f64) -> f64 {
        self.selected.map_or(1.0, |(selected, _)| selected) + share * COPY_COST
    }

    fn price(&self, points: usize, share: f64) -> f64 {
        LEAST_PRICE + points as f64 * self.rent(share)
    }
}

/// A list must leave room to grow, or it would soon be given up again.
fn fits(points: usize, share: f64, room: isize) -> bool {
    3.0 * share <= 1.0 && 2.0 * share * points as f64 <= room as f64
}

impl Classes {
    pub fn join(&mut self, query: u32, group: u32, attributes: &[u64], table: &mut dyn AttributeTable) {
        let number = *self.numbers.entry((group, attributes.into())).or_insert_with_key(|name| {
            // A new class counts as an arrival, so that idle ones age even if the points never change.
            grown(&mut self.groups, group).arrivals += 1;
            let (number, paid_up_to) = (self.slots.take(), self.groups[group as usize].arrivals);
            *grown(&mut self.classes, number) = Class { name: Some(name.clone()), paid_up_to, ..Class::default() };
            table.set_class(number, attributes);
            number
        });
        self.queries.insert(query, number);
        let class = &mut self.classes[number as usize];
        class.most_queries = class.most_queries.max(self.queries.members(number).len());
        add(&self.work, 2);
    }

    pub fn group(&self, class: u32) -> u32 {
        self.classes[class as usize].group()
    }

    pub fn is_listed(&self, class: u32) -> bool {
        self.classes[class as usize].list.is_some()
    }

    #[inline]
    pub fn count_test(&self, class: u32, admitted: bool) {
        add(&self.classes[class as usize].tests[usize::from(admitted)], 1);
        add(&self.work, 1);
    }

    /// Gives the listed classes of the group.
    pub fn note_arrivals(&mut self, group: u32, count: usize) -> &[u32] {
        add(&self.work, count as u64);
        let group = grown(&mut self.groups, group);
        group.arrivals += count as u64;
        &group.listed
    }

    pub fn forget_trial(&mut self, query: u32) {
        self.classes[self.queries.group(query) as usize].tried = false;
    }

    pub fn choose_trials(&mut self, pulls: &[Pull]) -> Vec<Trial> {
        let numbered = pulls.iter().enumerate().map(|(index, pull)| (self.queries.group(pull.query), index));
        let is_untried = |&(class, _): &(u32, usize)| !self.classes[class as usize].tried && !self.is_listed(class);
        let mut untried: Vec<_> = numbered.filter(is_untried).collect();
        untried.sort_unstable();
        let trial = |run: &[(u32, usize)]| {
            let ((number, pull), class) = (run[0], &mut self.classes[run[0].0 as usize]);
            class.tried = true;
            Trial { class: number, pull, others: run.len() - 1, refused_before: class.tests[0].load(Relaxed) }
        };
        untried.chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() >= FEWEST_FOR_A_TRIAL).map(trial).collect()
    }

    /// What the pulls that waited for a finished trial are likely to refuse.
    pub fn expected_refusals(&self, trial: &Trial) -> f64 {
        (self.classes[trial.class as usize].tests[0].load(Relaxed) - trial.refused_before) as f64 * trial.others as f64
    }

    /// What a pull for `want` of the group's `points` is likely to refuse, going by the class's selector.
    pub fn refusals_by_selector(&mut self, number: u32, want: u32, points: &[u32], table: &dyn AttributeTable) -> f64 {
        let class = &mut self.classes[number as usize];
        if class.list.is_some() {
            return 0.0;
        }
        if class.selected.is_none_or(|(_, among)| points.len() > 2 * among) {
            class.selected = Some((self.selectors.choose(number, class.group(), points, table), points.len()));
        }
        // A range may well be small, whatever the condition is.
        let (share, _) = class.selected.filter(|_| want != EVERYTHING).unwrap_or((1.0, 0));
        (f64::from(want) / share).min(points.len() as f64) * (1.0 - share)
    }

    pub fn is_worth_listing(&self, class: u32, points: usize, expected_refusals: f64, room: isize) -> bool {
        let class = &self.classes[class as usize];
        let (debt, share) = class.account(self.groups[class.group() as usize].arrivals);
        // A class that has met no points yet may still be known to suit many.
        let share = class.selected.filter(|(selected, _)| *selected < 1.0 && share == 0.0).map_or(share, |it| it.0);
        class.list.is_none()
            && debt + expected_refusals * REFUSAL_COST > class.price(points, share)
            && fits(points, share, room)
    }

    /// Lists a class that `members` of its group's `points` fit, unless they are too many. It then starts a new debt.
    pub fn list(&mut self, number: u32, members: usize, points: usize, room: isize) -> bool {
        let class = &mut self.classes[number as usize];
        let group = &mut self.groups[class.group() as usize];
        let share = members as f64 / points.max(1) as f64;
        class.restart_account(0.0, share, group.arrivals);
        let fits = fits(points, share, room);
        if fits {
            class.list = Some(List { most_queries: class.most_queries, is_new: true });
            group.listed.extend((!self.selectors.list(number)).then_some(number));
            add(&self.work, self.classes.len() as u64);
        }
        fits
    }

    /// `share` of the group's points fit the class.
    pub fn unlist(&mut self, number: u32, share: f64) {
        let class = &mut self.classes[number as usize];
        let group = &mut self.groups[class.group() as usize];
        (class.list, class.tried) = (None, false);
        class.restart_account(0.0, share, group.arrivals);
        if !self.selectors.unlist(number) {
            group.listed.retain(|&other| other != number);
        }
    }

    /// Brings the accounts up to date, once there has been as much other work as that takes.
    pub fn review(&mut self, points: &Roster, lists: &Lists, live: usize) -> Vec<(u32, Verdict)> {
        let (mut verdicts, mut room) = (Vec::new(), lists.room(live));
        if self.work.load(Relaxed) < self.classes.len() as u64 {
            return verdicts;
        }
        self.work = AtomicU64::new(0);
        for (number, class) in (0..).zip(&mut self.classes).filter(|(_, class)| class.name.is_some()) {
            let (queries, points) = (self.queries.members(number).len(), points.members(class.group()).len());
            let group = &self.groups[class.group() as usize];
            let Some(list) = &mut class.list else {
                let (debt, share) = class.account(group.arrivals);
                class.restart_account(debt, share, group.arrivals);
                // Its queries must search again to move, so the room is set aside now.
                if queries > 0 && debt > class.price(points, share) && fits(points, share, room) {
                    room -= (share * points as f64) as isize;
                    verdicts.push((number, Verdict::MoveToList));
                }
                // One whose queries come and go is kept for its account.
                if std::mem::replace(&mut class.most_queries, queries) == 0 && 2.0 * debt < class.price(points, share) {
                    self.selectors.remove(number);
                    self.numbers.remove(&class.name.take().expect("the class is in use"));
                    self.slots.release(number);
                }
                continue;
            };
            let members = lists.members(number);
            let mut keep = 2 * members <= points + 16 && (room >= 0 || members == 0);
            // After each turnover, a list must still have a fair part of its queries.
            if (group.arrivals - class.paid_up_to) as f64 > LEAST_PRICE + points as f64 {
                list.most_queries = list.most_queries.max(class.most_queries);
                keep &= 4 * std::mem::replace(&mut class.most_queries, queries) > list.most_queries;
                class.paid_up_to = group.arrivals;
            }
            if keep {
                verdicts.extend(std::mem::take(&mut list.is_new).then_some((number, Verdict::MoveToList)));
                continue;
            }
            room += members as isize;
            verdicts.push((number, Verdict::Unlist { share: members as f64 / points.max(1) as f64 }));
        }
        verdicts
    }
}

//! Streams whose rows carry their times as a column. A message then holds many times, none before its own, and costs
//! the progress tracking of one.

use std::cmp::Ordering;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::{Time, ignore_frontiers, send};
use crate::kernel::end_to_end;

pub(crate) trait Timed<T>: 'static {
    fn time(&self) -> &T;
}

impl<D: 'static, T: 'static> Timed<T> for (D, T) {
    fn time(&self) -> &T {
        &self.1
    }
}

impl<D: 'static, T: 'static> Timed<T> for (D, T, isize) {
    fn time(&self) -> &T {
        &self.1
    }
}

/// Puts each row, as `record` makes it, in a message of its own time, as users expect.
pub(crate) fn at_own_times<'s, T: Time, R: Timed<T>, D: 'static>(
    rows: StreamVec<'s, T, R>,
    record: impl Fn(R) -> D + 'static,
) -> StreamVec<'s, T, D> {
    let mut builder = OperatorBuilder::new("AtOwnTimes".into(), rows.scope());
    let mut input = builder.new_input(rows, Pipeline);
    let (mut output, stream) = builder.new_output();
    ignore_frontiers(&mut builder);
    builder.build(|_| {
        move |_| {
            input.for_each(|message, rows| {
                split_by_time(std::mem::take(rows), |time, due| {
                    send(&mut output, &message.delayed(time, 0), due.into_iter().map(&record).collect());
                });
            });
        }
    });
    stream
}

/// A stable sort. It sorts the times alone, so that its code is compiled once for all types of row.
pub(crate) fn sort_by_time<T: Time, R: Timed<T>>(rows: &mut [R]) {
    if !rows.is_sorted_by(|a, b| a.time() <= b.time()) {
        rows.sort_by_cached_key(|row| row.time().clone());
    }
}

/// Hands `take` each time's rows, earliest first.
fn split_by_time<T: Time, R: Timed<T>>(mut rows: Vec<R>, mut take: impl FnMut(&T, Vec<R>)) {
    sort_by_time(&mut rows);
    let mut rows = VecDeque::from(rows);
    while let Some(time) = rows.front().map(|row| row.time().clone()) {
        take(&time, take_while(&mut rows, |own| *own == time));
    }
}

/// Takes the first of some sorted rows. Taking them all copies none.
fn take_while<T, R: Timed<T>>(rows: &mut VecDeque<R>, is_due: impl Fn(&T) -> bool) -> Vec<R> {
    match rows.partition_point(|row| is_due(row.time())) {
        all if all == rows.len() => std::mem::take(rows).into(),
        some => rows.drain(..some).collect(),
    }
}

/// Rows that wait for their times to be complete.
pub(crate) struct RowQueue<T, R> {
    lists: BinaryHeap<List<T, R>>,
    pushes: u64,
}

/// Sorted rows. The greatest list has the earliest time, and among those was pushed first.
struct List<T, R> {
    first_and_push: (T, u64),
    rows: VecDeque<R>,
}

impl<T: Ord, R> Ord for List<T, R> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.first_and_push.cmp(&self.first_and_push)
    }
}

impl<T: Ord, R> PartialOrd for List<T, R> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Ord, R> PartialEq for List<T, R> {
    fn eq(&self, other: &Self) -> bool {
        self.first_and_push == other.first_and_push
    }
}

impl<T: Ord, R> Eq for List<T, R> {}

impl<T: Time, R: Timed<T>> RowQueue<T, R> {
    pub fn new() -> Self {
        Self { lists: BinaryHeap::new(), pushes: 0 }
    }

    pub fn push(&mut self, mut rows: Vec<R>) {
        sort_by_time(&mut rows);
        self.pushes += 1;
        if let Some(first) = rows.first() {
            self.lists.push(List { first_and_push: (first.time().clone(), self.pushes), rows: rows.into() });
        }
    }

    pub fn next_time(&self) -> Option<&T> {
        self.lists.peek().map(|list| &list.first_and_push.0)
    }

    /// The rows of all complete times, in no order.
    pub fn take(&mut self, is_complete: impl Fn(&T) -> bool) -> Vec<R> {
        end_to_end(self.take_lists(is_complete))
    }

    /// As `take`, in the lists that they were pushed in.
    pub fn take_lists(&mut self, is_complete: impl Fn(&T) -> bool) -> Vec<Vec<R>> {
        let mut due = Vec::new();
        while let Some(mut list) = self.lists.peek_mut().filter(|list| is_complete(&list.first_and_push.0)) {
            due.push(take_while(&mut list.rows, &is_complete));
            match list.rows.front().map(|row| row.time().clone()) {
                Some(next) => list.first_and_push.0 = next,
                None => drop(PeekMut::pop(list)),
            }
        }
        due
    }
}

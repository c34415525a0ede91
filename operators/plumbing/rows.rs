//! Streams whose rows carry their times as a column. A message then holds many times, none before its own, and costs
//! the progress tracking of one.

use std::collections::{BTreeMap, VecDeque};

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::{Time, ignore_frontiers, send};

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

/// Hands `take` each time's rows, earliest first.
fn split_by_time<T: Time, R: Timed<T>>(mut rows: Vec<R>, mut take: impl FnMut(&T, Vec<R>)) {
    rows.sort_by(|a, b| b.time().cmp(a.time()));
    while let Some(time) = rows.last().map(|row| row.time().clone()) {
        let due = match rows.partition_point(|row| *row.time() > time) {
            0 => std::mem::take(&mut rows),
            later => rows.split_off(later),
        };
        take(&time, due);
    }
}

/// Rows that wait for their times to be complete.
pub(crate) struct RowQueue<T, R> {
    /// Sorted lists, by their first times.
    lists: BTreeMap<T, Vec<VecDeque<R>>>,
}

impl<T: Time, R: Timed<T>> RowQueue<T, R> {
    pub fn new() -> Self {
        Self { lists: BTreeMap::new() }
    }

    pub fn push(&mut self, mut rows: Vec<R>) {
        rows.sort_by(|a, b| a.time().cmp(b.time()));
        self.push_sorted(rows.into());
    }

    fn push_sorted(&mut self, rows: VecDeque<R>) {
        if let Some(first) = rows.front() {
            self.lists.entry(first.time().clone()).or_default().push(rows);
        }
    }

    pub fn next_time(&self) -> Option<&T> {
        self.lists.keys().next()
    }

    /// The rows of all complete times, in no order.
    pub fn take(&mut self, is_complete: impl Fn(&T) -> bool) -> Vec<R> {
        let mut lists = self.take_lists(is_complete).into_iter();
        let mut due = lists.next().unwrap_or_default();
        due.reserve(lists.as_slice().iter().map(Vec::len).sum());
        lists.for_each(|mut rows| due.append(&mut rows));
        due
    }

    /// As `take`, in the lists that they were pushed in.
    pub fn take_lists(&mut self, is_complete: impl Fn(&T) -> bool) -> Vec<Vec<R>> {
        let mut due = Vec::new();
        while let Some(first) = self.lists.first_entry().filter(|first| is_complete(first.key())) {
            for mut rows in first.remove() {
                match rows.partition_point(|row| is_complete(row.time())) {
                    all if all == rows.len() => due.push(rows.into()),
                    some => {
                        due.push(rows.drain(..some).collect());
                        self.push_sorted(rows);
                    }
                }
            }
        }
        due
    }
}

//! The bounded channel that carries an input's records, tick by tick, from its reader to worker 0.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, Thread};

use anyhow::Result;

use crate::mark::Mark;
use crate::output::LabelChange;
use crate::time::Time;

/// Records of one input that take effect at one tick. A large tick has many runs.
pub struct Run<D> {
    /// `Time::MIN` in an input that has no stamps of its own.
    pub tick: Time,
    pub changes: Vec<D>,
    pub labels: Vec<LabelChange>,
    /// Lines for the rejects file.
    pub rejects: Vec<String>,
    /// Good records, heartbeats included.
    pub records: u64,
    /// Earlier ticks that were folded into this one.
    pub merged_ticks: u64,
}

struct Batch<D> {
    runs: Vec<Run<D>>,
    frontier: Time,
    mark: Mark,
    end: Option<Result<()>>,
}

/// Both ends of a channel. The calling thread is woken by each batch.
pub fn channel<D>(name: String, live: bool, merge_ticks: bool) -> (Packer<D>, Feed<D>) {
    // A pipe's batches are often of one record, so more of them may wait.
    let (slots, capacity) = if live { (32, 1 << 16) } else { (3, 1 << 19) };
    let (sender, receiver) = mpsc::sync_channel(slots);
    let (worker, runs, frontier) = (thread::current(), VecDeque::new(), Time::MIN);
    (
        Packer {
            sender,
            worker,
            runs: Vec::new(),
            bytes: 0,
            capacity,
            merge_ticks,
            sent_tick: Time::MIN,
            usual_run: 1,
        },
        Feed { name, live, receiver, runs, frontier, mark: Mark::default(), end: None },
    )
}

pub struct Packer<D> {
    sender: SyncSender<Batch<D>>,
    worker: Thread,
    runs: Vec<Run<D>>,
    bytes: usize,
    capacity: usize,
    /// Nothing is asked before the last tick, so records may take effect later than they are due, many ticks at once.
    merge_ticks: bool,
    sent_tick: Time,
    usual_run: usize,
}

impl<D> Packer<D> {
    /// The run in which to put about `bytes` more at this tick. Ticks never go back.
    #[inline]
    pub fn run_at(&mut self, tick: Time, bytes: usize) -> &mut Run<D> {
        self.bytes += bytes;
        if self.runs.last().is_none_or(|run| run.tick != tick) {
            self.start_run(tick);
        }
        self.runs.last_mut().expect("a run was started")
    }

    fn start_run(&mut self, tick: Time) {
        match self.runs.last_mut() {
            // The rest of a tick that was partly sent stays at that tick, so that a checkpoint has all of it or none.
            Some(run) if self.merge_ticks && run.tick != self.sent_tick => {
                run.merged_ticks += u64::from(run.records > 0);
                run.tick = tick;
            }
            last => {
                let expected = last.map_or(self.usual_run, |run| run.changes.len());
                let (changes, labels, rejects) = (Vec::with_capacity(expected), Vec::new(), Vec::new());
                self.runs.push(Run { tick, changes, labels, rejects, records: 0, merged_ticks: 0 });
                self.bytes += size_of::<Run<D>>();
            }
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes >= self.capacity
    }

    /// Sends what is packed, with the promise that no run to come is before `frontier`. Waits while the job is behind.
    pub fn send(&mut self, frontier: Time, mark: Mark, end: Option<Result<()>>) {
        self.sent_tick = self.runs.last().map_or(self.sent_tick, |run| run.tick);
        self.usual_run = self.runs.iter().map(|run| run.changes.len()).max().unwrap_or(1);
        self.bytes = 0;
        // The job stops listening after Ctrl-C, and the process then ends without waiting for its readers.
        drop(self.sender.send(Batch { runs: std::mem::take(&mut self.runs), frontier, mark, end }));
        self.worker.unpark();
    }
}

pub struct Feed<D> {
    pub name: String,
    pub live: bool,
    /// Covers every run received so far.
    pub mark: Mark,
    receiver: Receiver<Batch<D>>,
    runs: VecDeque<Run<D>>,
    frontier: Time,
    end: Option<Result<()>>,
}

impl<D> Feed<D> {
    /// The earliest tick that this input may still have records for, or `None` once it has given them all.
    pub fn horizon(&mut self) -> Option<Time> {
        while self.runs.is_empty()
            && let Ok(batch) = self.receiver.try_recv()
        {
            (self.runs, self.frontier, self.mark, self.end) =
                (batch.runs.into(), batch.frontier, batch.mark, batch.end);
        }
        let ended = matches!(self.end, Some(Ok(())));
        self.runs.front().map(|run| run.tick).or((!ended).then_some(self.frontier))
    }

    pub fn take_due(&mut self, now: Time) -> Option<Run<D>> {
        self.horizon();
        self.runs.pop_front_if(|run| run.tick <= now)
    }

    pub fn is_open_pipe(&self) -> bool {
        self.live && self.end.is_none()
    }

    /// Why the input stopped short, if it did so and has nothing after `tick`.
    pub fn failure_by(&self, tick: Time) -> Option<String> {
        let error = self.end.as_ref()?.as_ref().err().filter(|_| self.frontier <= tick)?;
        (self.runs.is_empty() || tick == Time::MAX).then(|| format!("{error:#}"))
    }
}

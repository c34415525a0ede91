//! The latest ticks, as server-sent events.
//!
//! Each is written once. A subscriber only holds a cursor, which is the number of the next tick that it needs. So one
//! that is slow costs nothing, and ends when that tick is no longer held.

use std::collections::VecDeque;
use std::io::Write;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bytes::Bytes;
use timely_knn::dynamic::Id;
use tokio::sync::watch;

use super::limits;
use crate::sink::TickRows;

pub type Cursor = u64;

const PIECE_BYTES: usize = 32 << 10;

pub struct History {
    /// Part of each event's id, so that one from before a restart is not taken for ours.
    pub run: u64,
    held: Mutex<Held>,
    end: watch::Sender<Cursor>,
}

#[derive(Default)]
struct Held {
    ticks: VecDeque<Arc<Tick>>,
    first: Cursor,
    bytes: usize,
}

pub struct Tick {
    /// The cursor after it.
    pub end: Cursor,
    published: Instant,
    event: Bytes,
    /// Where the rows are in the event, with commas between them.
    rows: Range<usize>,
    /// Where each query's rows are among those, in the order of the ids.
    queries: Vec<(Id, Range<usize>)>,
}

impl Tick {
    /// The rows of one query, or all of them, in runs with commas within.
    pub fn rows(&self, query: Option<Id>) -> impl Iterator<Item = &[u8]> {
        let all = &self.event[self.rows.clone()];
        let from = query.map_or(0, |query| self.queries.partition_point(|(other, _)| *other < query));
        let own = self.queries[from..].iter().take_while(move |(other, _)| Some(*other) == query);
        own.map(move |(_, rows)| &all[rows.clone()]).chain(query.is_none().then_some(all))
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.event.len() + size_of_val(&self.queries[..])
    }
}

impl History {
    pub fn new() -> Self {
        Self { run: fastrand::u64(..), held: Mutex::default(), end: watch::Sender::new(0) }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().expect("a panic ends the process")
    }

    /// The cursor of one who has seen every tick.
    pub fn end(&self) -> Cursor {
        *self.end.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<Cursor> {
        self.end.subscribe()
    }

    pub fn publish(&self, TickRows { text, mut queries }: TickRows, now: Instant) {
        let end = self.end() + 1;
        let event = self.event("tick", end, [&text[..]]);
        let rows_end = event.len() - EVENT_END.len();
        queries.sort_by_key(|(query, _)| *query);
        queries.shrink_to_fit();
        let tick = Tick { end, published: now, rows: rows_end - text.len()..rows_end, event: event.into(), queries };

        let mut held = self.held();
        held.bytes += tick.bytes();
        held.ticks.push_back(Arc::new(tick));
        drop(held);
        self.end.send_replace(end);
        self.trim(now);
    }

    /// Lets go of the ticks that are too old, or too many.
    pub fn trim(&self, now: Instant) {
        let (mut held, is_followed) = (self.held(), self.end.receiver_count() > 0);
        loop {
            let longest = match held.bytes {
                bytes if bytes <= limits::HISTORY_BYTES => limits::HISTORY,
                bytes if is_followed && (bytes <= limits::BURST_BYTES || held.ticks.len() == 1) => limits::BURST,
                _ => Duration::ZERO,
            };
            let Some(old) = held.ticks.pop_front_if(|tick| now - tick.published >= longest) else { break };
            (held.first, held.bytes) = (old.end, held.bytes - old.bytes());
        }
    }

    /// An event whose data is a list of these runs of rows, and after which a subscriber is at `cursor`.
    pub fn event<'a>(&self, name: &str, cursor: Cursor, runs: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
        let mut event = Vec::new();
        write!(event, "event: {name}\nid: {:x}-{cursor}\ndata: [", self.run).expect("a vector takes any bytes");
        for (place, run) in runs.into_iter().enumerate() {
            event.reserve(run.len() + 1 + EVENT_END.len());
            event.extend((place > 0).then_some(b','));
            event.extend_from_slice(run);
        }
        event.extend_from_slice(EVENT_END);
        event
    }

    /// What a subscriber to one query, or to all, gets of the tick at its cursor: a piece from the byte `sent` on, and
    /// whether that is the last. `None` if the tick is no longer held.
    ///
    /// A piece of a large tick is a copy, so that a subscriber who is stuck on it does not keep the tick alive.
    pub fn piece(&self, cursor: Cursor, query: Option<Id>, sent: usize) -> Option<(Bytes, bool)> {
        let tick = self.tick_at(cursor)?;
        if query.is_none() && tick.event.len() <= PIECE_BYTES {
            return Some((tick.event.clone(), true));
        }
        let mut parts: Vec<&[u8]> = tick.rows(query).flat_map(|run| [b",", run]).collect();
        let Some(first) = parts.first_mut() else { return Some((Bytes::new(), true)) };
        *first = &tick.event[..tick.rows.start];
        parts.push(EVENT_END);
        let (mut piece, mut start) = (Vec::new(), 0);
        for part in parts {
            let within = |place: usize| place.saturating_sub(start).min(part.len());
            piece.extend_from_slice(&part[within(sent)..within(sent + PIECE_BYTES)]);
            start += part.len();
        }
        Some((piece.into(), sent + PIECE_BYTES >= start))
    }

    fn tick_at(&self, cursor: Cursor) -> Option<Arc<Tick>> {
        let held = self.held();
        held.ticks.get(cursor.checked_sub(held.first)? as usize).cloned()
    }

    /// Whether all the ticks from the cursor on are held.
    pub fn holds(&self, cursor: Cursor) -> bool {
        (self.held().first..=self.end()).contains(&cursor)
    }

    /// The cursor after the event with this id, if all the ticks since are held.
    pub fn resume(&self, id: &str) -> Option<Cursor> {
        let (run, cursor) = id.trim().split_once('-')?;
        let cursor = cursor.parse().ok().filter(|_| u64::from_str_radix(run, 16) == Ok(self.run))?;
        self.holds(cursor).then_some(cursor)
    }

    /// Newest first.
    pub fn latest(&self, most: usize) -> Vec<Arc<Tick>> {
        self.held().ticks.iter().rev().take(most).cloned().collect()
    }
}

const EVENT_END: &[u8] = b"]\n\n";

#[cfg(test)]
mod tests {
    use super::*;

    fn publish(history: &History, rows: &[(u64, &[u8])], at: Instant) {
        let mut tick = TickRows::default();
        rows.iter().for_each(|&(query, row)| tick.push(Some(Id::from_number(query)), row));
        history.publish(tick, at);
    }

    #[test]
    fn a_query_gets_its_own_rows_in_order() {
        let history = History::new();
        publish(&history, &[(2, b"1"), (2, b"2"), (1, b"3"), (2, b"4")], Instant::now());
        let data = |query: Option<u64>| {
            let (event, _) = history.piece(0, query.map(Id::from_number), 0)?;
            Some(str::from_utf8(&event).unwrap().split_once("data: ")?.1.trim().to_owned())
        };
        assert_eq!([data(None), data(Some(2))].map(Option::unwrap), ["[1,2,3,4]", "[1,2,4]"]);
        assert_eq!(data(Some(3)), None);
    }

    #[test]
    fn the_pieces_of_a_large_tick_add_up_to_its_event() {
        let (history, row) = (History::new(), vec![b'7'; PIECE_BYTES + 5]);
        publish(&history, &[(2, &row), (1, b"1"), (2, &row)], Instant::now());
        let (mut event, mut is_last) = (Vec::new(), false);
        while !is_last {
            let piece;
            (piece, is_last) = history.piece(0, Some(Id::from_number(2)), event.len()).unwrap();
            assert!(piece.len() <= PIECE_BYTES);
            event.extend(piece);
        }
        assert!(event == history.event("tick", 1, [&row[..], &row]));
    }

    #[test]
    fn ticks_go_by_age_and_by_size() {
        let (history, start) = (History::new(), Instant::now());
        let (id, at) = (|cursor: u64| format!("{:x}-{cursor}", history.run), |s| start + Duration::from_secs(s));
        [0, 80, 100].into_iter().for_each(|second| publish(&history, &[(1, b"1")], at(second)));
        assert_eq!([0, 1, 3, 4].map(|cursor| history.resume(&id(cursor))), [None, Some(1), Some(3), None]);
        assert_eq!(History::new().resume(&id(0)), None, "the id is from another run");

        let subscriber = history.watch();
        publish(&history, &[(1, &vec![b'1'; limits::HISTORY_BYTES])], at(110));
        publish(&history, &[(1, b"1")], at(111));
        assert!(!history.holds(2), "a subscriber that far behind is dropped");
        assert!(history.holds(3), "a burst is held for a moment");
        history.trim(at(113));
        assert!(!history.holds(3) && history.holds(4));
        drop(subscriber);
    }
}

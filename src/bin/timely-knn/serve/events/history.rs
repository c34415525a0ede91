//! Publishes each tick once, and finds the part at a reader's offset.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;

use super::log::Log;
use super::part::{Boundary, Entry, Part};
use crate::console::Console;
use crate::serve::limits;
use crate::serve::locks::lock;
use crate::sink::TickRows;

pub struct History {
    held: Mutex<Held>,
    log: OnceLock<Arc<Log>>,
    end: watch::Sender<Boundary>,
}

#[derive(Default)]
struct Held {
    parts: VecDeque<(Arc<Part>, Instant)>,
    bytes: usize,
}

impl History {
    pub fn new() -> Self {
        Self { held: Mutex::default(), log: OnceLock::new(), end: watch::Sender::new(Boundary::start()) }
    }

    /// Continues an earlier run's log. Call it before any tick is published.
    pub fn go_on_from(&self, log: Arc<Log>) {
        self.end.send_replace(log.end());
        self.log.get_or_init(|| log);
    }

    pub fn log(&self) -> Option<&Arc<Log>> {
        self.log.get()
    }

    /// The boundary after the latest tick.
    pub fn end(&self) -> Boundary {
        *self.end.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<Boundary> {
        self.end.subscribe()
    }

    /// A tick that an earlier run has logged is passed over.
    pub fn publish(&self, rows: TickRows, now: Instant) -> Result<()> {
        if self.log().is_some_and(|log| Some(rows.tick) <= log.earlier) {
            return Ok(());
        }
        let (mut end, mut held) = (self.end(), Vec::new());
        let entries = Part::entries(rows, end);
        self.log().map_or(Ok(()), |log| log.append(&entries))?;
        for Entry::Part(part) in entries {
            end = part.after;
            held.push((Arc::new(part), now));
        }
        let mut all = lock(&self.held);
        all.bytes += held.iter().map(|(part, _)| part.bytes()).sum::<usize>();
        all.parts.extend(held);
        drop(all);
        self.end.send_replace(end);
        self.trim(now);
        Ok(())
    }

    /// Frees the parts that are too old, or too many.
    pub fn trim(&self, now: Instant) {
        let (held, is_followed, end) = (&mut *lock(&self.held), self.end.receiver_count() > 0, self.end());
        while let Some((oldest, published)) = held.parts.front() {
            let longest = match held.bytes {
                ..=limits::LOGGED_HISTORY_BYTES => limits::HISTORY,
                _ if self.log().is_some() => Duration::ZERO,
                bytes if bytes <= limits::HISTORY_BYTES => limits::HISTORY,
                bytes if is_followed && (bytes <= limits::BURST_BYTES || oldest.after == end) => limits::BURST,
                _ => Duration::ZERO,
            };
            if now - *published < longest {
                break;
            }
            held.bytes -= oldest.bytes();
            held.parts.pop_front();
        }
    }

    pub fn in_memory(&self, offset: u64) -> Option<Arc<Part>> {
        let parts = &lock(&self.held).parts;
        let place = parts.binary_search_by_key(&offset, |(part, _)| part.offsets.start).ok()?;
        Some(Arc::clone(&parts[place].0))
    }

    /// The part that starts at this offset, or `None` if it is no longer kept. The call may wait for the disk.
    pub fn part_at(&self, offset: u64, console: &dyn Console) -> io::Result<Option<Arc<Part>>> {
        let held = self.in_memory(offset);
        let (None, Some(log)) = (&held, self.log()) else { return Ok(held) };
        let part = log.read(offset)?;
        if part.is_none() && log.give_up(offset) {
            console.warn(&format!("the log of events is damaged at offset {offset}: its older rows cannot be sent"));
        }
        Ok(part.map(Arc::new))
    }

    /// Whether all the ticks from there on are kept.
    pub fn holds(&self, place: Boundary) -> bool {
        match self.log() {
            Some(log) => log.first() <= place.offset,
            None => place == self.end() || self.in_memory(place.offset).is_some(),
        }
    }

    /// The boundary after the event with this id, if all the ticks since are kept. It may wait for the disk.
    pub fn resume(&self, id: &str) -> Option<Boundary> {
        let (end, offset) = (self.end(), id.split_once('-')?.1.parse().ok()?);
        let place = match (self.in_memory(offset), self.log()) {
            _ if offset == end.offset => end,
            (Some(part), _) => part.before,
            (None, log) => log?.read(offset).ok()??.before,
        };
        (place.id() == id && self.holds(place)).then_some(place)
    }

    /// The latest parts that are in memory, newest first.
    pub fn latest(&self, most: usize) -> Vec<Arc<Part>> {
        lock(&self.held).parts.iter().rev().take(most).map(|(part, _)| Arc::clone(part)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::serve::events::Filter;
    use crate::sink::Rows;

    fn publish(history: &History, text: impl Into<Vec<u8>>, at: Instant) -> Boundary {
        history.publish(TickRows { tick: 0, parts: vec![Rows { count: 1, text: text.into() }] }, at).unwrap();
        history.end()
    }

    #[test]
    fn a_filter_gets_its_own_rows_in_order() {
        let rows = [["2", "a"], ["2", "b\""], ["1", "a"], ["3", "a"], ["2", "a"]]
            .map(|[query, point]| serde_json::json!({ "query": query, "point": point }).to_string());
        let history = History::new();
        publish(&history, rows.join(","), Instant::now());
        let part = history.in_memory(0).unwrap();
        let passing = |queries: &str, points: &str| {
            let [queries, points] =
                [queries, points].map(|ids| ids.split_whitespace().map(String::from).collect::<Vec<_>>());
            String::from_utf8(part.runs(&Filter::new(&queries, &points)).join(&b',')).unwrap()
        };
        let of = |places: &[usize]| places.iter().map(|&place| &*rows[place]).collect::<Vec<_>>().join(",");
        assert_eq!(passing("", ""), of(&[0, 1, 2, 3, 4]));
        assert_eq!(passing("3 2 2", ""), of(&[0, 1, 3, 4]));
        assert_eq!(passing("", "b\""), of(&[1]));
        assert_eq!(passing("1 2", "a"), of(&[0, 2, 4]));
        assert_eq!(passing("4", ""), "");
    }

    #[test]
    fn without_a_log_ticks_go_by_age_and_by_size() {
        let (history, start) = (History::new(), Instant::now());
        let (first, at) = (history.end(), |seconds| start + Duration::from_secs(seconds));
        let places = [0, 80, 100].map(|second| publish(&history, "{}", at(second)));
        assert_eq!(history.resume(&first.id()), None);
        assert_eq!(places.map(|place| history.resume(&place.id())), places.map(Some));
        assert_eq!(History::new().resume(&first.id()), None, "the id is from another run");

        let subscriber = history.watch();
        let after_burst = publish(&history, vec![b'1'; limits::HISTORY_BYTES], at(110));
        publish(&history, "{}", at(111));
        assert!(!history.holds(places[1]), "a subscriber that far behind is dropped");
        assert!(history.holds(places[2]), "a burst is held for a moment");
        history.trim(at(113));
        assert!(!history.holds(places[2]) && history.holds(after_burst));
        drop(subscriber);
    }
}

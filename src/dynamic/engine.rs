//! The running engine: records in, and rows out.
//!
//! Inline and generic methods do not touch the keyed engine, since their callers' crates would compile it again.

use std::io::Write;

use super::checks::check_extras;
use super::keys::{ByKeys, IdKey, with_keys};
use super::{Id, Job, Keys, Position};
use crate::{EngineError, Limit, Reason, Rejected};

/// A change to a point. Its group is an id too.
pub type Update = crate::Update<Id, Position, Id>;
/// A change to a standing query, or a search.
pub type Query = crate::Query<Id, Position, Id>;
/// What has happened at some complete times.
pub type Output = crate::Output<Id, Id>;
/// A batch of an engine's state.
pub type Part = crate::Part<Id, Id, Position, Id>;

type Keyed<K, G> = crate::Engine<K, K, Position, G>;
pub(super) type AnyEngine = ByKeys<Keyed<u64, ()>, Keyed<Id, Id>>;

/// Carries out a [`Job`]. The methods that the generic [`Engine`](crate::Engine) also has do the same.
pub struct Engine {
    pub(super) job: Job,
    pub(super) keyed: AnyEngine,
    /// The records whose ids or groups the job's keys cannot hold.
    misfits: Vec<Rejected<Id, Id>>,
}

/// The update with the job's keys, if it fits them. Its position is large, and so is only lent.
#[inline]
pub(super) fn narrowed<K: IdKey, G: IdKey>(update: &Update, keys: Keys) -> Option<crate::Update<K, &Position, G>> {
    let place = match &update.place {
        Some((position, group)) => Some((position, keys.group(*group)?)),
        None => None,
    };
    Some(crate::Update::new(K::of(update.key)?, update.sequence, place))
}

fn into_narrowed<K: IdKey, G: IdKey>(update: Update, keys: Keys) -> Option<crate::Update<K, Position, G>> {
    update.try_map(K::of, |_, position| position, |group| keys.group(group))
}

#[cold]
pub(super) fn misfit() -> Reason {
    Reason::Custom("the id or the group does not fit the job's keys".to_owned())
}

pub(super) fn with_misfits(mut output: Output, misfits: &mut Vec<Rejected<Id, Id>>) -> Output {
    output.rejected.append(misfits);
    output
}

/// Checks a query's extras, and gives a follower a place that passes.
pub(super) fn prepare(job: &Job, query: &mut Query) -> Result<(), Reason> {
    let Some((position, _)) = query.update.place.as_mut().filter(|(it, _)| it.attributes().row.has_reserved()) else {
        return Ok(());
    };
    let extras = position.attributes().extras();
    check_extras(job, &extras, query.limit).map_err(|error| Reason::Custom(error.to_string()))?;
    if let Some(followed) = extras.follow {
        (job.keys > Keys::Numbers || Id::from_text(&followed).number().is_some()).then_some(()).ok_or_else(misfit)?;
        position.position = job.any_place();
    }
    Ok(())
}

impl Engine {
    pub(super) fn new(job: Job, keyed: AnyEngine) -> Self {
        let mut engine = Self { job, keyed, misfits: Vec::new() };
        engine.describe();
        engine
    }

    fn describe(&mut self) {
        let described = bincode::serialize(&self.job).expect("a vector takes any bytes");
        with_keys!(&mut self.keyed, |engine| engine.describe(described));
    }

    /// Gives the job another [`window`](Job::window), or another [`last`](Job::last), whichever it has.
    pub fn resize(&mut self, time: i128, window: Option<i128>, last: Option<u64>) -> Result<Output, EngineError> {
        let job = Job { window, last, ..self.job.clone() };
        let extent = job.extent()?;
        let output = with_keys!(&mut self.keyed, |engine| engine.resize(time, &extent).map(IdKey::with_ids));
        if matches!(output, Ok(_) | Err(EngineError::Interrupted)) {
            self.job = job;
            self.describe();
        }
        Ok(with_misfits(output?, &mut self.misfits))
    }

    /// What it carries out.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// The latest time that a call has named. Before the first, it is `i128::MIN`.
    #[inline]
    pub fn time(&self) -> i128 {
        with_keys!(&self.keyed, |engine| engine.time())
    }

    /// Moves to `time` with no record, which completes the times before it.
    pub fn send_time(&mut self, time: i128) -> Result<(), EngineError> {
        with_keys!(&mut self.keyed, |engine| engine.send_time(time))
    }

    /// Adds, moves or deletes a point, without waiting for its changes.
    pub fn send_point(&mut self, time: i128, point: Update) -> Result<(), EngineError> {
        let id = point.key;
        let sent = with_keys!(&mut self.keyed, |engine| narrowed(&point, self.job.keys)
            .map(|point| engine.send_lent_point(time, point)));
        sent.unwrap_or_else(|| self.reject(time, Rejected::Point(id, misfit())))
    }

    /// Leaves room for `count` points that members send at `time`, and gives the first of their sequences.
    #[cfg(feature = "cluster")]
    pub fn reserve(&mut self, time: i128, count: u64) -> Result<u64, EngineError> {
        with_keys!(&mut self.keyed, |engine| engine.reserve(time, count))
    }

    /// As [`send_point`](Self::send_point), for a standing query.
    pub fn send_query(&mut self, time: i128, mut query: Query) -> Result<(), EngineError> {
        let (id, prepared) = (query.update.key, prepare(&self.job, &mut query));
        if let Err(reason) = prepared {
            return self.reject(time, Rejected::Query(id, reason));
        }
        let Query { update, limit } = query;
        let sent = with_keys!(&mut self.keyed, |engine| into_narrowed(update, self.job.keys)
            .map(|update| engine.send_query(time, crate::Query { update, limit })));
        sent.unwrap_or_else(|| self.reject(time, Rejected::Query(id, misfit())))
    }

    /// As [`send_point`](Self::send_point), for a search. It sees all that is sent at its time before the next flush.
    pub fn send_search(&mut self, time: i128, Query { update, limit }: Query) -> Result<(), EngineError> {
        let id = update.key;
        if update.position().is_some_and(|position| position.attributes().extras().follow.is_some()) {
            return self.reject(time, Rejected::Query(id, Reason::Custom("a search cannot follow a point".to_owned())));
        }
        let sent = with_keys!(&mut self.keyed, |engine| narrowed(&update, self.job.keys)
            .map(|update| engine.send_lent_search(time, crate::Query { update, limit })));
        sent.unwrap_or_else(|| self.reject(time, Rejected::Query(id, misfit())))
    }

    /// Has a point search the window as it is just before that point comes, and then adds it. It does not wait either.
    pub fn send_search_then_point(&mut self, time: i128, point: Update, limit: Limit) -> Result<(), EngineError> {
        let id = point.key;
        let sent = with_keys!(&mut self.keyed, |engine| into_narrowed(point, self.job.keys)
            .map(|point| engine.send_search_then_point(time, point, limit)));
        sent.unwrap_or_else(|| self.reject(time, Rejected::Point(id, misfit())))
    }

    /// Answers each query once, from the points that are live now.
    pub fn search(&mut self, queries: impl IntoIterator<Item = Query>) -> Result<Output, EngineError> {
        queries.into_iter().try_for_each(|query| self.send_search(self.time(), query))?;
        self.flush()
    }

    /// Gives what the workers have completed, without waiting for them.
    pub fn receive(&mut self) -> Result<Output, EngineError> {
        let output = with_keys!(&mut self.keyed, |engine| IdKey::with_ids(engine.receive()?));
        Ok(with_misfits(output, &mut self.misfits))
    }

    /// Completes all that has been sent, and gives what has not been given before.
    pub fn flush(&mut self) -> Result<Output, EngineError> {
        let output = with_keys!(&mut self.keyed, |engine| IdKey::with_ids(engine.flush()?));
        Ok(with_misfits(output, &mut self.misfits))
    }

    /// Whether the next `send` calls may have to wait.
    pub fn is_behind(&self) -> bool {
        with_keys!(&self.keyed, |engine| engine.is_behind())
    }

    /// Writes a snapshot, which has the job and your `extra` bytes too.
    pub fn save(&mut self, writer: &mut dyn Write, extra: &[u8]) -> Result<(), EngineError> {
        with_keys!(&mut self.keyed, |engine| engine.save(writer, extra))
    }

    /// As [`save`](Self::save), but each [member](super::Member::save) writes its own points, with this ticket.
    #[cfg(feature = "cluster")]
    pub fn save_in_shares(&mut self, writer: &mut dyn Write, extra: &[u8]) -> Result<crate::ShareTicket, EngineError> {
        with_keys!(&mut self.keyed, |engine| engine.save_in_shares(writer, extra))
    }

    /// As [`save`](Self::save), but it only copies the state, and leaves the slower encoding and writing to another thread.
    pub fn save_later(
        &mut self,
    ) -> Result<impl FnOnce(&mut dyn Write) -> Result<(), EngineError> + Send + use<>, EngineError> {
        with_keys!(&mut self.keyed, |engine| engine.save_later())
    }

    /// As dropping the engine, but it says whether the job had failed.
    pub fn stop(self) -> Result<(), EngineError> {
        with_keys!(self.keyed, |engine| engine.stop())
    }

    fn reject(&mut self, time: i128, rejected: Rejected<Id, Id>) -> Result<(), EngineError> {
        self.send_time(time).map(|()| self.misfits.push(rejected))
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("job", &self.job).field("time", &self.time()).finish_non_exhaustive()
    }
}

//! Saving an engine's points and queries, and starting from them. `docs/engine.md` has the format.

use std::io::{self, Read, Write};

use serde::{Serialize, de::DeserializeOwned};

use super::moment::Moment;
use super::worker::Command;
use super::{Engine, EngineBuilder};
use crate::batch::Saved;
use crate::packer::{pack_saved, unpack_saved};
use crate::runtime::EngineError;
use crate::{Key, Plan, Query, Rejected, SavedAlert, SavedPoint, Update};

const MAGIC: &[u8; 8] = b"TKNNSNAP";
const VERSION: u32 = 1;
const QUERIES_PER_FRAME: usize = 4096;

/// What a frame holds. These numbers are stored.
const HEADER: u8 = 0;
const POINTS: u8 = 1;
const QUERIES: u8 = 2;
const END: u8 = 3;
const ALERTS: u8 = 4;

/// A batch of what the workers hold.
pub(super) enum Part<Q, K, P, G> {
    Points(Vec<SavedPoint<i128, K, P, G>>),
    Alerts(Vec<SavedAlert<i128, Q, K>>),
}

/// A [`Part`] as the workers gave it.
enum PackedPart<Q, K, G> {
    Points(Saved<Moment, K, G>),
    Alerts(Vec<SavedAlert<Moment, Q, K>>),
}

impl<Q: Key, K: Key, G: Key> PackedPart<Q, K, G> {
    fn unpack<P>(self, plan: &Plan<P>) -> Part<Q, K, P, G> {
        let point =
            |update, _, expiry: crate::records::Expiry<Moment>| SavedPoint { update, expiry: expiry.map(Moment::time) };
        match self {
            Self::Points(saved) => Part::Points(unpack_saved(saved, plan, point)),
            Self::Alerts(saved) => Part::Alerts(saved.into_iter().map(|alert| alert.map_time(Moment::time)).collect()),
        }
    }
}

/// Writes a snapshot that was taken earlier.
type WriteLater = Box<dyn FnOnce(&mut dyn Write) -> Result<(), EngineError> + Send>;

fn write_start(writer: &mut impl Write, time: i128, extra: &[u8]) -> Result<(), EngineError> {
    writer.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
    write_frame(writer, HEADER, &(time, serde_bytes::Bytes::new(extra)))
}

fn write_part<Q: Key, K: Key, P: Serialize, G: Key>(
    writer: &mut impl Write,
    part: Part<Q, K, P, G>,
) -> Result<(), EngineError> {
    match part {
        Part::Points(points) => write_frame(writer, POINTS, &points),
        Part::Alerts(alerts) => write_frame(writer, ALERTS, &alerts),
    }
}

fn write_end(writer: &mut impl Write, queries: impl Iterator<Item = impl Serialize>) -> Result<(), EngineError> {
    let mut queries = queries.peekable();
    while queries.peek().is_some() {
        write_frame(writer, QUERIES, &queries.by_ref().take(QUERIES_PER_FRAME).collect::<Vec<_>>())?;
    }
    write_frame(writer, END, &())?;
    Ok(writer.flush()?)
}

fn write_frame(writer: &mut impl Write, kind: u8, value: &impl Serialize) -> Result<(), EngineError> {
    let body = bincode::serialize(value).map_err(io::Error::other)?;
    let head = [&[kind][..], &(body.len() as u64).to_le_bytes()].concat();
    [&head[..], &body, &checksum(&head, &body)].iter().try_for_each(|bytes| writer.write_all(bytes))?;
    Ok(())
}

fn checksum(head: &[u8], body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(head);
    hasher.update(body);
    hasher.finalize().to_le_bytes()
}

/// The buffer grows only as bytes come, whatever a damaged length claims.
fn read_bytes(reader: &mut impl Read, length: u64) -> Result<Vec<u8>, EngineError> {
    let mut bytes = Vec::new();
    let whole = reader.take(length).read_to_end(&mut bytes)? as u64 == length;
    if whole { Ok(bytes) } else { Err(EngineError::Snapshot("it is cut short".to_owned())) }
}

fn read_frame(reader: &mut impl Read) -> Result<(u8, Vec<u8>), EngineError> {
    let head = read_bytes(reader, 9)?;
    let body = read_bytes(reader, u64::from_le_bytes(head[1..].try_into().expect("eight bytes are left")))?;
    if read_bytes(reader, 4)? != checksum(&head, &body) {
        return Err(EngineError::Snapshot("it is damaged: a checksum fails".to_owned()));
    }
    Ok((head[0], body))
}

fn decode<V: DeserializeOwned>(body: &[u8]) -> Result<V, EngineError> {
    use bincode::Options;
    let decoded = bincode::options().with_fixint_encoding().deserialize(body);
    decoded.map_err(|error| EngineError::Snapshot(format!("it has other types of keys or positions: {error}")))
}

/// What [`Engine::save`] wrote, read as far as the caller's own bytes.
#[derive(Debug)]
pub struct Snapshot<R> {
    reader: R,
    time: i128,
    extra: Vec<u8>,
}

impl<R: Read> Snapshot<R> {
    /// Reads the start of a snapshot. [`EngineBuilder::restore`] reads the rest, and nothing after it.
    pub fn open(mut reader: R) -> Result<Self, EngineError> {
        let start = read_bytes(&mut reader, 12)?;
        match start.strip_prefix(MAGIC).and_then(|version| Some(u32::from_le_bytes(version.try_into().ok()?))) {
            Some(VERSION) => {}
            Some(version) => {
                return Err(EngineError::Snapshot(format!(
                    "it has format version {version}, and this release reads {VERSION}"
                )));
            }
            None => return Err(EngineError::Snapshot("this is not one".to_owned())),
        }
        let (time, extra): (_, serde_bytes::ByteBuf) = decode(&read_frame(&mut reader)?.1)?;
        Ok(Self { reader, time, extra: extra.into_vec() })
    }

    /// The engine's time when it was saved.
    pub fn time(&self) -> i128 {
        self.time
    }

    /// The bytes that were given to [`Engine::save`].
    pub fn extra(&self) -> &[u8] {
        &self.extra
    }
}

impl<Q: Key, K: Key, P: 'static, G: Key> Engine<Q, K, P, G> {
    /// Completes all that has been sent, and hands `take` the live points in batches, in no order.
    pub fn points(&mut self, mut take: impl FnMut(Vec<SavedPoint<i128, K, P, G>>)) -> Result<(), EngineError> {
        self.try_parts(|part| {
            if let Part::Points(points) = part {
                take(points);
            }
            Ok(())
        })
    }

    pub(super) fn try_parts(
        &mut self,
        mut take: impl FnMut(Part<Q, K, P, G>) -> Result<(), EngineError>,
    ) -> Result<(), EngineError> {
        let plan = self.intake.plan.clone();
        self.try_packed_parts(&mut |part| take(part.unpack(&plan)))
    }

    fn try_packed_parts(
        &mut self,
        take: &mut dyn FnMut(PackedPart<Q, K, G>) -> Result<(), EngineError>,
    ) -> Result<(), EngineError> {
        self.intake.standing(None).map(drop).ok_or(EngineError::NoCopies)?;
        self.dispatch()?;
        self.send_command(Command::Snapshot, None, 0)?;
        self.end_call();
        self.dispatch()?;
        // After an error the rest is still drained, so that the engine can go on.
        let mut taken = Ok(());
        while !self.link.is_idle() {
            self.link.wait()?;
            let points = self.link.inbox.saved.drain(..).map(PackedPart::Points);
            for part in points.chain(self.link.inbox.saved_alerts.drain(..).map(PackedPart::Alerts)) {
                taken = taken.and_then(|()| take(part));
            }
        }
        taken
    }

    /// Completes all that has been sent, and writes the live points, the standing queries, the alerts' state, the time
    /// and `extra`.
    ///
    /// `extra` is for the caller's own state, such as how far it has read its sources. Output that has not been
    /// received is not saved, so [`flush`](Self::flush) first. The writer is flushed, and not synced.
    pub fn save(&mut self, mut writer: impl Write, extra: &[u8]) -> Result<(), EngineError>
    where
        P: Serialize,
    {
        self.intake.standing(None).map(drop).ok_or(EngineError::NoCopies)?;
        write_start(&mut writer, self.time(), extra)?;
        self.try_parts(|part| write_part(&mut writer, part))?;
        write_end(&mut writer, self.intake.standing(None).into_iter().flatten())
    }

    /// For the command line, and no part of the API: as [`save`](Self::save), but it only copies the state, and leaves
    /// the slower encoding and writing to another thread.
    #[doc(hidden)]
    pub fn save_later(&mut self) -> Result<WriteLater, EngineError>
    where
        P: Serialize,
    {
        let mut parts = Vec::new();
        self.try_packed_parts(&mut |part| {
            parts.push(part);
            Ok(())
        })?;
        let (time, plan, queries) = (self.time(), self.intake.plan.clone(), self.intake.copy_standing());
        Ok(Box::new(move |mut writer| {
            write_start(&mut writer, time, &[])?;
            parts.into_iter().try_for_each(|part| write_part(&mut writer, part.unpack(&plan)))?;
            write_end(&mut writer, queries)
        }))
    }

    fn restore_points(&mut self, points: Vec<SavedPoint<i128, K, P, G>>) -> Result<(), EngineError> {
        let (load, mut outbox) = (points.len(), vec![Saved::default(); self.intake.workers]);
        let mut batches = Vec::new();
        for SavedPoint { update, expiry } in points {
            let point = SavedPoint { update, expiry: expiry.map(Moment::start_of) };
            batches.extend(pack_saved(point, &self.intake.plan, &mut outbox).map_err(|(_, reason)| misfit(reason))?);
        }
        batches.extend(outbox.into_iter().enumerate());
        self.send_command(Command::Restore(self.intake.now, batches), None, load)
    }

    fn restore_alerts(&mut self, alerts: Vec<SavedAlert<i128, Q, K>>) -> Result<(), EngineError> {
        let (load, alerts) = (alerts.len(), alerts.into_iter().map(|alert| alert.map_time(Moment::start_of)));
        self.send_command(Command::RestoreAlerts(self.intake.now, alerts.collect()), None, load)
    }

    fn restore_queries(&mut self, queries: Vec<Query<Q, P, G>>) -> Result<(), EngineError> {
        queries.into_iter().try_for_each(|query| self.send_query(self.time(), query))?;
        match self.link.inbox.ready.rejected.pop() {
            Some(Rejected::Point(_, reason) | Rejected::Query(_, reason)) => Err(misfit(Some(reason))),
            None => Ok(()),
        }
    }

    /// Ends the silent moment, so that the answers are there for the next call.
    fn restored(mut self) -> Result<Self, EngineError> {
        self.flush()?;
        self.link.inbox.silent = false;
        Ok(self)
    }
}

fn misfit(reason: Option<crate::Reason>) -> EngineError {
    let reason = reason.map_or("a point has no position".to_owned(), |reason| reason.to_string());
    EngineError::Snapshot(format!("it does not fit the plan: {reason}"))
}

impl<Q: Key, K: Key, P: 'static, G: Key> EngineBuilder<Q, K, P, G> {
    /// Starts from a snapshot, on any number of workers. The plan, the window and the types should be those that it was
    /// saved with. The answers can be read at once, and later changes are those of an engine that never stopped.
    pub fn restore(self, mut snapshot: Snapshot<impl Read>) -> Result<Engine<Q, K, P, G>, EngineError>
    where
        P: DeserializeOwned,
    {
        let mut engine = self.start_restoring(snapshot.time)?;
        loop {
            match read_frame(&mut snapshot.reader)? {
                (POINTS, body) => engine.restore_points(decode(&body)?)?,
                (QUERIES, body) => engine.restore_queries(decode(&body)?)?,
                (ALERTS, body) => engine.restore_alerts(decode(&body)?)?,
                (END, _) => return engine.restored(),
                (kind, _) => return Err(EngineError::Snapshot(format!("it has a part of the unknown kind {kind}"))),
            }
        }
    }

    /// As [`restore`](Self::restore), from the points and queries that were live at `time`, however they were stored.
    pub fn resume(
        self,
        time: i128,
        points: impl IntoIterator<Item = Vec<SavedPoint<i128, K, P, G>>>,
        queries: impl IntoIterator<Item = Query<Q, P, G>>,
    ) -> Result<Engine<Q, K, P, G>, EngineError> {
        let mut engine = self.start_restoring(time)?;
        points.into_iter().try_for_each(|points| engine.restore_points(points))?;
        engine.restore_queries(queries.into_iter().collect())?;
        engine.restored()
    }

    fn start_restoring(self, time: i128) -> Result<Engine<Q, K, P, G>, EngineError> {
        let mut engine = self.start()?;
        engine.intake.now = Moment::start_of(time);
        engine.link.inbox.silent = true;
        Ok(engine)
    }
}

impl<K: Key, P: 'static, G: Key> EngineBuilder<K, K, P, G> {
    /// For the Python package, and no part of the API: as [`restore`](Self::restore), straight from an engine with
    /// other types. `key` must keep the keys' order. `point` converts a point's position, and `group` any group.
    #[doc(hidden)]
    pub fn copy_of<L: Key, H: Key>(
        self,
        old: &mut Engine<L, L, P, H>,
        key: impl Fn(L) -> K,
        point: impl Fn(&K, P) -> P,
        group: impl Fn(H) -> G,
    ) -> Result<Engine<K, K, P, G>, EngineError> {
        let update = |old: Update<L, P, H>, position: &dyn Fn(&K, P) -> P| {
            let key = key(old.key);
            let place = old.place.map(|(at, old_group)| (position(&key, at), group(old_group)));
            Update { key, sequence: old.sequence, place }
        };
        let saved_point =
            |old: SavedPoint<i128, L, P, H>| SavedPoint { update: update(old.update, &point), expiry: old.expiry };
        let saved_alert = |old: SavedAlert<i128, L, L>| SavedAlert {
            query: key(old.query),
            point: key(old.point),
            dwells_at: old.dwells_at,
        };
        let mut engine = self.start_restoring(old.time())?;
        old.try_parts(|part| match part {
            Part::Points(points) => engine.restore_points(points.into_iter().map(saved_point).collect()),
            Part::Alerts(alerts) => engine.restore_alerts(alerts.into_iter().map(saved_alert).collect()),
        })?;
        let query = |old: Query<L, P, H>| Query { update: update(old.update, &|_, at| at), limit: old.limit };
        engine.restore_queries(old.intake.standing(None).into_iter().flatten().map(query).collect())?;
        engine.restored()
    }
}

//! The frames of a snapshot, in each version of the format. `docs/engine.md` describes them.

use std::io::{self, Read, Write};

use serde::{Serialize, de::DeserializeOwned};
use serde_bytes::{ByteBuf, Bytes};

use super::Part;
use super::terms::Terms;
use crate::Key;
use crate::runtime::EngineError;

const MAGIC: &[u8; 8] = b"TKNNSNAP";
const VERSION: u32 = 2;

/// What a frame holds. These numbers are stored.
const HEADER: u8 = 0;
pub(super) const POINTS: u8 = 1;
pub(super) const QUERIES: u8 = 2;
pub(super) const END: u8 = 3;
pub(super) const ALERTS: u8 = 4;
pub(super) const DETECTOR: u8 = 5;
pub(super) const SHARES: u8 = 6;

pub(super) fn write_start(writer: &mut impl Write, time: i128, extra: &[u8], terms: &Terms) -> Result<(), EngineError> {
    writer.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
    write_frame(writer, HEADER, &(time, Bytes::new(extra), terms))
}

pub(super) fn write_frame(writer: &mut impl Write, kind: u8, value: &impl Serialize) -> Result<(), EngineError> {
    let mut body = Vec::new();
    bincode::serialize_into(&mut body, value).map_err(io::Error::other)?;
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

/// What [`Engine::save`](crate::Engine::save) wrote, read as far as the caller's own bytes.
#[derive(Debug)]
pub struct Snapshot<R> {
    reader: R,
    time: i128,
    extra: Vec<u8>,
    /// Version 1 has none.
    pub(super) terms: Option<Terms>,
    shares: Vec<Snapshot<ShareReader>>,
    /// The next parts come from the shares.
    reads_shares: bool,
}

struct ShareReader(Box<dyn Read + Send + Sync>);

impl Read for ShareReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl std::fmt::Debug for ShareReader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a share")
    }
}

impl<R: Read> Snapshot<R> {
    /// Reads the start of a snapshot. [`restore`](crate::EngineBuilder::restore) reads the rest, and nothing after it.
    pub fn open(mut reader: R) -> Result<Self, EngineError> {
        let start = read_bytes(&mut reader, 12)?;
        let version = start.strip_prefix(MAGIC).and_then(|version| Some(u32::from_le_bytes(version.try_into().ok()?)));
        let (time, extra, terms): (_, ByteBuf, _) = match version {
            Some(1) => decode(&read_frame(&mut reader)?.1).map(|(time, extra)| (time, extra, None))?,
            Some(VERSION) => {
                decode(&read_frame(&mut reader)?.1).map(|(time, extra, terms)| (time, extra, Some(terms)))?
            }
            Some(version) => {
                let cause = format!("it has format version {version}, and this release reads up to {VERSION}");
                return Err(EngineError::Snapshot(cause));
            }
            None => return Err(EngineError::Snapshot("this is not one".to_owned())),
        };
        Ok(Self { reader, time, extra: extra.into_vec(), terms, shares: Vec::new(), reads_shares: false })
    }

    /// Adds what one member has saved of it. A snapshot that was saved in shares needs each of them once.
    pub fn with_share(mut self, reader: impl Read + Send + Sync + 'static) -> Result<Self, EngineError> {
        let share = Snapshot::open(ShareReader(Box::new(reader)))?;
        if share.time != self.time || self.shares.iter().any(|other| other.extra == share.extra) {
            return Err(EngineError::Snapshot("a share is of another time, or is given twice".to_owned()));
        }
        self.shares.push(share);
        Ok(self)
    }

    /// Reads the next batch, or gives `None` after the last. The types are those of the engine that saved it.
    pub fn next_part<Q: Key, K: Key, P: DeserializeOwned, G: Key>(
        &mut self,
    ) -> Result<Option<Part<Q, K, P, G>>, EngineError> {
        while let Some(share) = self.shares.last_mut().filter(|_| self.reads_shares) {
            match share.next_part()? {
                None => drop(self.shares.pop()),
                part => return Ok(part),
            }
        }
        let misfit =
            |count| EngineError::Snapshot(format!("it has {count} shares, and {} are given", self.shares.len()));
        Ok(Some(match read_frame(&mut self.reader)? {
            (SHARES, body) => match decode::<u64>(&body)? {
                count if count != self.shares.len() as u64 => return Err(misfit(count)),
                _ => {
                    self.reads_shares = true;
                    return self.next_part();
                }
            },
            (END, _) if !self.shares.is_empty() => return Err(misfit(0)),
            (POINTS, body) => Part::Points(decode(&body)?),
            (ALERTS, body) => Part::Alerts(decode(&body)?),
            (QUERIES, body) => Part::Queries(decode(&body)?),
            (DETECTOR, body) => Part::Detector(decode(&body)?),
            (END, _) => return Ok(None),
            (kind, _) => return Err(EngineError::Snapshot(format!("it has a part of the unknown kind {kind}"))),
        }))
    }

    /// The engine's time when it was saved.
    pub fn time(&self) -> i128 {
        self.time
    }

    /// The bytes that were given to [`Engine::save`](crate::Engine::save).
    pub fn extra(&self) -> &[u8] {
        &self.extra
    }
}

#[cfg(feature = "dynamic")]
impl<R> Snapshot<R> {
    pub(crate) fn job(&self) -> &[u8] {
        self.terms.as_ref().map_or(&[], |terms| &terms.job)
    }
}

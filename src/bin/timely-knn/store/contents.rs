//! The engine's part of a checkpoint, in each version of the format.

use std::fs::File;
use std::io::{self, BufReader, Read};

use serde::de::DeserializeOwned;
use timely_knn::dynamic::expression::Attributes;
use timely_knn::dynamic::{Builder, Doubles, Engine, Id, Job, Keys, Loader, Metric, Place, Position};
use timely_knn::{EngineError, Key, Snapshot, Tagged};

use crate::drill::Step;

/// What the engine saved, still on the disk.
pub struct Contents {
    pub(super) file: BufReader<File>,
    pub(super) keys: Keys,
    pub(super) shares: Vec<BufReader<File>>,
}

impl Read for Contents {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Step::Restoring.reach();
        self.file.read(buffer)
    }
}

impl Contents {
    /// If the job `has_single_inputs`, version 2 has its positions as `f32`.
    pub fn restore(mut self, builder: Builder, job: &Job, has_single_inputs: bool) -> Result<Engine, EngineError> {
        let (keys, shares) = (self.keys, std::mem::take(&mut self.shares));
        let snapshot =
            shares.into_iter().try_fold(Snapshot::open(&mut self as &mut dyn Read)?, Snapshot::with_share)?;
        if Job::saved_in(&snapshot).is_some() {
            return builder.restore(snapshot);
        }
        let old = Version2 {
            loader: builder.load(snapshot.time())?,
            snapshot,
            keys,
            has_attributes: job.conditions.is_some(),
        };
        match job.metric {
            metric if metric.is_on_text() => old.load(Place::Text),
            Metric::Haversine if job.has_shapes => old.load(|shape| Place::of_geometry(shape, true)),
            _ if job.has_shapes => old.load(|shape| Place::of_geometry(shape, false)),
            _ if has_single_inputs => old.load(Place::Singles),
            _ => old.load::<Doubles>(Place::Doubles),
        }
    }
}

/// In version 2, each kind of job had its own type of position, which had attributes only under conditions.
struct Version2<'a> {
    snapshot: Snapshot<&'a mut dyn Read>,
    loader: Loader,
    keys: Keys,
    has_attributes: bool,
}

impl Version2<'_> {
    fn load<P: DeserializeOwned + Clone>(self, place: fn(P) -> Place) -> Result<Engine, EngineError> {
        let tagged = |old: Tagged<P, Attributes>| {
            place(old.position().clone()).with(old.point_attributes().cloned().unwrap_or_default())
        };
        if self.has_attributes {
            self.load_as(&tagged)
        } else {
            self.load_as(&|old| place(old).with(Attributes::default()))
        }
    }

    fn load_as<P: DeserializeOwned>(self, position: &dyn Fn(P) -> Position) -> Result<Engine, EngineError> {
        match self.keys {
            Keys::Numbers => self.load_parts(Id::from_number, position, |()| Id::default()),
            Keys::Ids => self.load_parts(|id| id, position, |()| Id::default()),
            Keys::Grouped => self.load_parts(|id| id, position, |id| id),
        }
    }

    fn load_parts<K: Key, P: DeserializeOwned, G: Key>(
        mut self,
        key: fn(K) -> Id,
        position: &dyn Fn(P) -> Position,
        group: fn(G) -> Id,
    ) -> Result<Engine, EngineError> {
        while let Some(part) = self.snapshot.next_part()? {
            self.loader.add(part.map(key, |_, old| position(old), group))?;
        }
        self.loader.finish()
    }
}

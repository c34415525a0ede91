//! Listing and saving an engine's points and queries.

use std::io::Write;

use serde::Serialize;

use super::moment::Moment;
use super::snapshot::{ALERTS, DETECTOR, END, POINTS, QUERIES, write_frame, write_start};
use super::{Detector, Engine, Part};
use crate::batch::Saved;
use crate::packer::unpack_saved;
use crate::runtime::EngineError;
use crate::window::Order;
use crate::{Key, Plan, SavedAlert, SavedPoint};

const QUERIES_PER_FRAME: usize = 4096;

/// Says which snapshot a [`Member`](super::Member) is to save its share of.
#[cfg(feature = "cluster")]
#[derive(Clone, Copy, Debug, Serialize, serde::Deserialize)]
pub struct ShareTicket(Moment);

pub(super) fn unpack_points<K, P, G>(saved: Saved<Moment, K, G>, plan: &Plan<P>) -> Vec<SavedPoint<i128, K, P, G>> {
    unpack_saved(saved, plan, |update, _, expiry| SavedPoint { update, expiry: expiry.map(Moment::time) })
}

/// A [`Part`] as the workers gave it.
enum PackedPart<Q, K, G> {
    Points(Saved<Moment, K, G>),
    Alerts(Vec<SavedAlert<Moment, Q, K>>),
    Detector(Detector),
}

impl<Q: Key, K: Key, G: Key> PackedPart<Q, K, G> {
    fn unpack<P>(self, plan: &Plan<P>) -> Part<Q, K, P, G> {
        match self {
            Self::Detector(detector) => Part::Detector(detector),
            Self::Points(saved) => Part::Points(unpack_points(saved, plan)),
            Self::Alerts(saved) => Part::Alerts(saved.into_iter().map(|alert| alert.map_time(Moment::time)).collect()),
        }
    }
}

/// Writes a snapshot that was taken earlier.
#[cfg(feature = "dynamic")]
type WriteLater = Box<dyn FnOnce(&mut dyn Write) -> Result<(), EngineError> + Send>;

fn write_part<Q: Key, K: Key, P: Serialize, G: Key>(
    writer: &mut impl Write,
    part: Part<Q, K, P, G>,
) -> Result<(), EngineError> {
    match part {
        Part::Points(points) => write_frame(writer, POINTS, &points),
        Part::Alerts(alerts) => write_frame(writer, ALERTS, &alerts),
        Part::Detector(detector) => write_frame(writer, DETECTOR, &detector),
        Part::Queries(queries) => write_frame(writer, QUERIES, &queries),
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

    pub(crate) fn try_parts(
        &mut self,
        mut take: impl FnMut(Part<Q, K, P, G>) -> Result<(), EngineError>,
    ) -> Result<(), EngineError> {
        let plan = self.intake.plan.clone();
        self.try_packed_parts(Order::Snapshot, &mut |part| take(part.unpack(&plan)))
    }

    fn try_packed_parts(
        &mut self,
        order: Order<K>,
        take: &mut dyn FnMut(PackedPart<Q, K, G>) -> Result<(), EngineError>,
    ) -> Result<(), EngineError> {
        self.intake.check_copies()?;
        self.dispatch()?;
        self.intake.order_all(order);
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
        self.wait_until_idle()?;
        let detector = self.adaptation.as_ref().map(|adaptation| PackedPart::Detector(adaptation.detector.clone()));
        taken.and_then(|()| detector.map_or(Ok(()), take))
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
        self.intake.check_copies()?;
        write_start(&mut writer, self.time(), extra, &self.terms)?;
        self.try_parts(|part| write_part(&mut writer, part))?;
        write_end(&mut writer, self.intake.standing(None))
    }

    /// As [`save`](Self::save), for an engine whose other processes are all [members](super::Member). Their points stay
    /// with them. Pass each the ticket, with which it [saves its share](super::Member::save).
    #[cfg(feature = "cluster")]
    pub fn save_in_shares(&mut self, mut writer: impl Write, extra: &[u8]) -> Result<ShareTicket, EngineError>
    where
        P: Serialize,
    {
        self.intake.check_copies()?;
        let (ticket, plan) = (ShareTicket(self.intake.now), self.intake.plan.clone());
        write_start(&mut writer, self.time(), extra, &self.terms)?;
        write_frame(&mut writer, super::snapshot::SHARES, &(self.intake.processes as u64 - 1))?;
        self.try_packed_parts(Order::Share, &mut |part| write_part(&mut writer, part.unpack(&plan)))?;
        write_end(&mut writer, self.intake.standing(None)).map(|()| ticket)
    }

    /// Writes a member's share. The share's own bytes are the process's number, by which shares are told apart.
    #[cfg(feature = "cluster")]
    pub(super) fn save_share(
        &mut self,
        ShareTicket(moment): ShareTicket,
        mut writer: impl Write,
    ) -> Result<(), EngineError>
    where
        P: Serialize,
    {
        self.dispatch()?;
        self.link.wait_while(|link| link.inbox.completed <= moment)?;
        write_start(&mut writer, moment.time(), &self.link.process.to_le_bytes(), &self.terms)?;
        for saved in self.link.inbox.saved.drain(..) {
            write_part(&mut writer, PackedPart::<Q, K, G>::Points(saved).unpack(&self.intake.plan))?;
        }
        write_end(&mut writer, std::iter::empty::<()>())
    }

    /// As `save`, but it only copies the state.
    #[cfg(feature = "dynamic")]
    pub(crate) fn save_later(&mut self) -> Result<WriteLater, EngineError>
    where
        P: Serialize,
    {
        let mut parts = Vec::new();
        self.try_packed_parts(Order::Snapshot, &mut |part| {
            parts.push(part);
            Ok(())
        })?;
        let (time, plan, queries) = (self.time(), self.intake.plan.clone(), self.intake.copy_standing());
        let terms = self.terms.clone();
        Ok(Box::new(move |mut writer| {
            write_start(&mut writer, time, &[], &terms)?;
            parts.into_iter().try_for_each(|part| write_part(&mut writer, part.unpack(&plan)))?;
            write_end(&mut writer, queries)
        }))
    }
}

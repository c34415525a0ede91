//! Starting an engine from saved points and queries.

use std::io::Read;

use foldhash::HashSet;
use serde::de::DeserializeOwned;

use super::intake::Intake;
use super::moment::Moment;
use super::terms::{Conversion, Terms};
use super::worker::Command;
use super::{Engine, EngineBuilder, Part, Snapshot};
use crate::packer::pack_saved;
use crate::runtime::EngineError;
use crate::{Key, Query, Rejected, SavedAlert, SavedPoint};

impl<Q: Key, K: Key, P: 'static, G: Key> Engine<Q, K, P, G> {
    fn restore_points(&mut self, points: Vec<SavedPoint<i128, K, P, G>>) -> Result<(), EngineError> {
        let (load, Intake { plan, workers, sequence, .. }, mut refused) = (points.len(), &mut self.intake, Ok(()));
        let points = points.into_iter().map(|SavedPoint { update, expiry }| {
            *sequence = (*sequence).max(update.sequence.min(u64::MAX / 2));
            SavedPoint { update, expiry: expiry.map(Moment::start_of) }
        });
        let batches = pack_saved(points, (plan, *workers), |_, reason| refused = Err(misfit(reason)));
        refused?;
        self.send_command(Command::Restore(self.intake.now, batches), None, load)
    }

    fn restore_alerts(&mut self, alerts: Vec<SavedAlert<i128, Q, K>>) -> Result<(), EngineError> {
        // A dwell alert that is overdue must come after the silent moment.
        let due = |time| Moment::start_of(time).max(self.intake.now.next());
        let (load, alerts) = (alerts.len(), alerts.into_iter().map(|alert| alert.map_time(due)));
        self.send_command(Command::RestoreAlerts(self.intake.now, alerts.collect()), None, load)
    }

    fn restore_queries(&mut self, queries: Vec<Query<Q, P, G>>) -> Result<(), EngineError> {
        queries.into_iter().try_for_each(|query| self.send_query(self.time(), query))?;
        match self.link.inbox.ready.rejected.pop() {
            Some(Rejected::Point(_, reason) | Rejected::Query(_, reason)) => Err(misfit(Some(reason))),
            None => Ok(()),
        }
    }

    pub(crate) fn restore_part(&mut self, part: Part<Q, K, P, G>) -> Result<(), EngineError> {
        match part {
            Part::Points(points) => self.restore_points(points),
            Part::Alerts(alerts) => self.restore_alerts(alerts),
            Part::Queries(queries) => self.restore_queries(queries),
            Part::Detector(saved) => {
                self.adaptation.iter_mut().for_each(|adaptation| adaptation.detector = saved.clone());
                Ok(())
            }
        }
    }

    /// Ends the silent moment, so that the answers are there for the next call.
    pub(crate) fn restored(mut self) -> Result<Self, EngineError> {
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
    /// Starts from a snapshot, on any number of workers. The answers can be read at once, and later changes are those of
    /// an engine that never stopped.
    ///
    /// It is an error if the snapshot was saved with other types, another metric or window, or another report.
    pub fn restore(self, snapshot: Snapshot<impl Read>) -> Result<Engine<Q, K, P, G>, EngineError>
    where
        P: DeserializeOwned,
    {
        let terms = Terms::of(&self.plan, &self.blueprint);
        snapshot.terms.iter().try_for_each(|saved| saved.check_all(&terms))?;
        let time = snapshot.time();
        self.load(snapshot, Conversion::new(&terms, &terms, time), time)
    }

    /// As [`restore`](Self::restore), under a window or a report that may be new, and at a `time` that may be later.
    ///
    /// Points keep their ages, and so do entries that wait for a dwell alert. An age that the snapshot does not tell
    /// starts at `time`. The answers may differ from those last reported, and no change says so: read them anew.
    ///
    /// ```
    /// use timely_knn::{Engine, Euclidean, Limit, Plan, Query, Snapshot, Update, Window};
    ///
    /// let (plan, mut file) = (Plan::builder(Euclidean::new(1)).build()?, Vec::new());
    /// let mut engine = Engine::builder(&plan, Window::time(60)?).start()?;
    /// engine.watch(0, [Query::upsert('a', [0.0], Limit::nearest(1))])?;
    /// engine.push(0, [Update::upsert(1, [1.0])])?;
    /// engine.push(30, [Update::upsert(2, [2.0])])?;
    /// engine.save(&mut file, &[])?;
    ///
    /// let shorter = Engine::<char, i32, _>::builder(&plan, Window::time(20)?);
    /// assert_eq!(shorter.adopt(Snapshot::open(&file[..])?, 30)?.answer(&'a')?, Some(vec![(2, 2.0)]));
    /// # Ok::<(), timely_knn::EngineError>(())
    /// ```
    pub fn adopt(self, snapshot: Snapshot<impl Read>, time: i128) -> Result<Engine<Q, K, P, G>, EngineError>
    where
        P: DeserializeOwned,
    {
        if time < snapshot.time() {
            return Err(EngineError::TimeWentBack { time, latest: snapshot.time() });
        }
        let untold =
            || EngineError::Snapshot("version 1 does not tell its window: restore it, and save it again".into());
        let (saved, terms) = (snapshot.terms.clone().ok_or_else(untold)?, Terms::of(&self.plan, &self.blueprint));
        saved.check_metric(&terms)?;
        self.load(snapshot, Conversion::new(&saved, &terms, time), time)
    }

    fn load(
        self,
        mut snapshot: Snapshot<impl Read>,
        conversion: Conversion,
        time: i128,
    ) -> Result<Engine<Q, K, P, G>, EngineError>
    where
        P: DeserializeOwned,
    {
        let (mut engine, mut unranked) = (self.start_restoring(time)?, Vec::new());
        // Which alerts the change is for depends on their queries, which come last. This keeps their inlet open.
        let (mut unconverted, mut has_own_dwell) = (Vec::new(), HashSet::default());
        engine.restore_alerts(Vec::new())?;
        loop {
            let part = snapshot.next_part()?;
            if !matches!(part, Some(Part::Points(_) | Part::Alerts(_))) && !unranked.is_empty() {
                engine.restore_points(conversion.points(std::mem::take(&mut unranked)))?;
            }
            match part {
                Some(Part::Points(points)) if conversion.ranks_points() => unranked.extend(points),
                Some(Part::Points(points)) => engine.restore_points(conversion.points(points))?,
                Some(Part::Alerts(alerts)) if conversion.changes_dwell() => unconverted.extend(alerts),
                Some(Part::Queries(queries)) if conversion.changes_dwell() => {
                    let own = |query: &Query<Q, P, G>| engine.extras.as_ref()?(query.key(), query.position()?).dwell;
                    let exempt = queries.iter().filter(|query| query.limit.k.is_some() || own(query).is_some());
                    has_own_dwell.extend(exempt.map(|query| query.key().clone()));
                    engine.restore_queries(queries)?;
                }
                Some(part) => engine.restore_part(part)?,
                None => {
                    conversion.alerts(&mut unconverted, |query| has_own_dwell.contains(query));
                    return engine.restore_alerts(unconverted).and_then(|()| engine.restored());
                }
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

    pub(crate) fn start_restoring(self, time: i128) -> Result<Engine<Q, K, P, G>, EngineError> {
        let mut engine = self.start()?;
        engine.intake.now = Moment::start_of(time);
        engine.link.inbox.silent = true;
        engine.link.send(Command::Restoring(engine.intake.now), None, 0)?;
        Ok(engine)
    }
}

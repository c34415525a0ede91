//! The requests that write, and the search. Each gives the JSON of its reply.

use std::sync::Arc;

use bytes::Bytes;
use hyper::StatusCode;
use serde_json::json;
use timely_knn::dynamic::Id;
use tokio::sync::OwnedMutexGuard;

use super::bodies::{Body, Records};
use super::client::Client;
use super::limits;
use super::locks::lock;
use super::pending::Sender;
use super::refusal::Refusal;
use super::rounds::in_rounds;
use super::shared::Shared;
use crate::clock::{Time, wall_clock};
use crate::source::{BadRecord, Checked, Format, Run};

/// About how many times its size a body of queries takes in memory.
const QUERY_UNFOLDING: usize = 32;
/// The most that such a body is charged, so that points are still taken while it is read.
const QUERY_ROOM: usize = limits::UNFOLDED_BYTES / 4 * 3;

impl Client {
    pub async fn post_points(&self, body: Body, format: Format) -> Result<Bytes, Refusal> {
        self.takes_points()?;
        let first = body.clone();
        let attempt = self.off_thread(move |shared| {
            let records = shared.inlets().read_points(&first, format, limits::UNCOUNTED_BYTES)?;
            let share = Arc::clone(&shared.unfolded).try_acquire_many_owned(room_for(records.bytes));
            match share.ok().filter(|_| records.good.len() == records.accepted) {
                Some(share) => Ok(Ok((push_points(shared, records)?, share))),
                None => Ok(Err(records.bytes)),
            }
        });
        let ((tick, reply), _share) = match attempt.await? {
            Ok(pushed) => pushed,
            Err(bytes) => {
                let share = Arc::clone(&self.shared.unfolded).acquire_many_owned(room_for(bytes)).await;
                let share = share.map_err(|_| Refusal::stopping())?;
                let push = move |shared: &Shared| {
                    Ok((push_points(shared, shared.inlets().read_points(&body, format, usize::MAX)?)?, share))
                };
                self.off_thread(push).await?
            }
        };
        self.completed(tick).await.map(|()| reply)
    }

    pub(super) async fn get_point(&self, id: Id) -> Result<Bytes, Refusal> {
        self.ask(move |view| {
            let point = view.point(id)?.ok_or_else(Refusal::no_such_point)?;
            view.shared.replies.hold(point.to_string().into())
        })
        .await
    }

    pub(super) async fn delete_point(&self, id: Id) -> Result<Bytes, Refusal> {
        self.takes_points()?;
        self.ask(move |view| view.job.engine.point(id)?.map(drop).ok_or_else(Refusal::no_such_point)).await?;
        let records = Records { good: vec![Checked::delete(id)], ..Records::default() };
        let (tick, _) = self.off_thread(move |shared| push_points(shared, records)).await?;
        self.completed(tick).await.map(|()| "{}".into())
    }

    pub(super) async fn post_queries(&self, body: Body, format: Format) -> Result<Bytes, Refusal> {
        self.takes_queries()?;
        let share = Arc::clone(&self.shared.unfolded)
            .acquire_many_owned(room_for((QUERY_UNFOLDING * body.bytes.len()).min(QUERY_ROOM)));
        let share = share.await.map_err(|_| Refusal::stopping())?;
        let read = self.off_thread(move |shared| Ok((shared.inlets().read_queries(&body, format)?, share)));
        let (mut records, _share) = read.await?;
        let good = std::mem::take(&mut records.good);
        self.write_queries(good, records.bad.clone(), self.query_turn().await).await?;
        account(&self.shared, records, 0)
    }

    /// `is_new` refuses to replace a query.
    pub async fn put_query(&self, id: String, body: Body, is_new: bool) -> Result<Bytes, Refusal> {
        self.takes_queries()?;
        let key = Id::from_text(&id);
        let (record, run) = self.read_query(body, Some(id)).await?;
        let is_range = record.change.as_ref().and_then(|change| change.limit?.k()).is_none();
        if is_range && lock(&self.shared.metrics).points > limits::ANSWER {
            let run = Arc::clone(&run);
            self.ask(move |view| view.search(&run, limits::ANSWER).map(drop)).await?;
        }
        let (unknown, turn) = (self.shared.inlets().unknown_names(&record), self.query_turn().await);
        if is_new && self.ask(move |view| Ok(view.query(key).is_some())).await? {
            return Err(Refusal::new(StatusCode::PRECONDITION_FAILED, "there is a query with this id already"));
        }
        self.write_queries(vec![record], Vec::new(), turn).await?;
        self.ask(move |view| view.search(&run, usize::MAX).and_then(|found| view.reply(&found, None, &unknown))).await
    }

    pub(super) async fn delete_query(&self, id: Id) -> Result<Bytes, Refusal> {
        self.takes_queries()?;
        self.ask(move |view| view.query(id).map(drop).ok_or_else(Refusal::no_such_query)).await?;
        self.write_queries(vec![Checked::delete(id)], Vec::new(), self.query_turn().await).await?;
        Ok("{}".into())
    }

    pub(super) async fn get_query(&self, id: Id) -> Result<Bytes, Refusal> {
        self.ask(move |view| {
            let found = view.answer_of(id)?.ok_or_else(Refusal::no_such_query)?;
            view.reply(&found, view.definition(id), &[])
        })
        .await
    }

    pub(super) async fn search(&self, body: Body) -> Result<Bytes, Refusal> {
        let (record, run) = self.read_query(body, None).await?;
        let unknown = self.shared.inlets().unknown_names(&record);
        self.ask(move |view| view.search(&run, limits::ANSWER).and_then(|found| view.reply(&found, None, &unknown)))
            .await
    }

    fn takes_points(&self) -> Result<(), Refusal> {
        match self.shared.settings.takes_points {
            true => Ok(()),
            false => Err(Refusal::conflict("the points come from --points: start the server without it to write them")),
        }
    }

    fn takes_queries(&self) -> Result<(), Refusal> {
        match self.shared.run.output.self_join {
            true => Err(Refusal::conflict("under --self the points are the queries: post or delete a point instead")),
            false => Ok(()),
        }
    }

    async fn query_turn(&self) -> OwnedMutexGuard<()> {
        Arc::clone(&self.shared.query_turn).lock_owned().await
    }

    async fn read_query(&self, body: Body, id: Option<String>) -> Result<(Checked, Arc<Run>), Refusal> {
        self.off_thread(move |shared| {
            let record = shared.inlets().read_query(&body, id.as_deref())?;
            let run = Run::of(&record, shared.inlets().spec.position_type());
            Ok((record, Arc::new(run)))
        })
        .await
    }

    /// Returns once the queries have taken effect. With `--points` their tick may stay open for long, so it then returns
    /// once they are on the disk, and they are pending until that tick ends.
    async fn write_queries(
        &self,
        records: Vec<Checked>,
        bad: Vec<BadRecord>,
        turn: OwnedMutexGuard<()>,
    ) -> Result<(), Refusal> {
        let has_source = !self.shared.settings.takes_points;
        let write = self.off_thread(move |shared| {
            let inlets = shared.inlets();
            inlets.save_findings()?;
            inlets.file_record.take_over(records.iter().filter_map(|record| record.id))?;
            let noted = |record: &Checked, tick| {
                lock(&shared.pending).add(record, inlets.spec, (tick, Sender::Client));
                true
            };
            let tick = inlets.queries.push(records.into_iter().map(|record| (0, record)), noted, &bad)?;
            drop(turn);
            if has_source {
                inlets.queries.sync()?;
            }
            Ok(tick)
        });
        let tick = write.await?;
        if has_source { Ok(()) } else { self.completed(tick).await }
    }
}

/// Gives the tick of the last record, and the reply.
fn push_points(shared: &Shared, mut records: Records) -> Result<(Time, Bytes), Refusal> {
    let (good, mut outdated) = (std::mem::take(&mut records.good), 0);
    let is_current = |record: &Checked, tick| {
        let mut fixes = lock(&shared.fixes);
        if fixes.is_outdated(record) {
            outdated += 1;
            return false;
        }
        fixes.note(record, tick);
        true
    };
    let inlet = shared.inlets().points.as_ref().expect("the server takes points");
    shared.inlets().save_findings()?;
    let tick = inlet.push(in_rounds(good, wall_clock()), is_current, &records.bad)?;
    Ok((tick, account(shared, records, outdated)?))
}

fn room_for(bytes: usize) -> u32 {
    bytes.min(limits::UNFOLDED_BYTES) as u32
}

/// Counts what became of a body's records, and gives the reply.
fn account(shared: &Shared, records: Records, outdated: usize) -> Result<Bytes, Refusal> {
    let Records { accepted, bad, bad_numbers, skipped, .. } = records;

    let mut metrics = lock(&shared.metrics);
    metrics.outdated += outdated as u64;
    metrics.skipped += skipped as u64;
    // The driver counts those that go to the file.
    metrics.rejected += if shared.run.rejects.is_none() { bad.len() as u64 } else { 0 };
    drop(metrics);
    let rejected = bad.iter().zip(bad_numbers);
    let rejected = rejected.map(|(bad, number)| json!({ "line": bad.line, "number": number, "reason": bad.reason }));
    let mut reply = json!({ "accepted": accepted, "rejected": rejected.collect::<Vec<_>>() });
    for (name, count) in [("outdated", outdated), ("skipped", skipped)].into_iter().filter(|(_, count)| *count > 0) {
        reply[name] = count.into();
    }
    shared.replies.hold(reply.to_string().into())
}

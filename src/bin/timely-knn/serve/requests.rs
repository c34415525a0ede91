//! The requests that write, and the search. Each gives the JSON of its reply.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::json;

use super::bodies::{Body, Records};
use super::client::Client;
use super::limits;
use super::refusal::Refusal;
use super::shared::lock;
use crate::id::Id;
use crate::source::{Checked, Format, Run};
use crate::table::{Change, LabelChange};

impl Client {
    pub async fn post_points(&self, body: Body, format: Format) -> Result<Bytes, Refusal> {
        if !self.shared.settings.takes_points {
            return Err(Refusal::conflict("the points come from --points: start the server without it to post them"));
        }
        let post = self.off_thread(move |shared| {
            let inlet = shared.inlets().points.as_ref().expect("the server takes points");
            let Records { mut good, bad, bad_numbers, skipped } = shared.inlets().read_points(inlet, body, format)?;
            let (accepted, mut outdated) = (good.len(), 0);
            let current = |tick| {
                let mut fixes = lock(&shared.fixes);
                good.retain(|record| (!fixes.is_outdated(record)).then(|| fixes.note(record, tick)).is_some());
                outdated = accepted - good.len();
                good
            };
            let tick = inlet.push(current, &bad)?;

            let mut metrics = lock(&shared.metrics);
            metrics.outdated += outdated as u64;
            metrics.skipped += skipped as u64;
            // The driver counts those that go to the file.
            metrics.rejected += if shared.run.rejects.is_none() { bad.len() as u64 } else { 0 };
            drop(metrics);
            let rejected = bad.iter().zip(bad_numbers);
            let rejected =
                rejected.map(|(bad, number)| json!({ "line": bad.line, "number": number, "reason": bad.reason }));
            let mut reply = json!({ "accepted": accepted, "rejected": rejected.collect::<Vec<_>>() });
            for (name, count) in
                [("outdated", outdated), ("skipped", skipped)].into_iter().filter(|(_, count)| *count > 0)
            {
                reply[name] = count.into();
            }
            Ok((tick, shared.hold(reply.to_string().into())?))
        });
        let (tick, reply) = post.await?;
        self.completed(tick).await.map(|()| reply)
    }

    pub async fn put_query(&self, id: String, body: Body) -> Result<Bytes, Refusal> {
        self.takes_queries()?;
        let (record, run) = self.read_query(body, Some(id)).await?;
        let is_range = record.change.as_ref().and_then(|change| change.limit?.k()).is_none();
        if is_range && lock(&self.shared.metrics).points > limits::ANSWER {
            let run = Arc::clone(&run);
            self.ask(move |view| view.search(&run, limits::ANSWER).map(drop)).await?;
        }
        self.write_query(record).await?;
        self.ask(move |view| view.search(&run, usize::MAX).and_then(|found| view.answer(&found))).await
    }

    pub(super) async fn delete_query(&self, id: Id) -> Result<Bytes, Refusal> {
        self.takes_queries()?;
        self.ask(move |view| view.has_query(id).then_some(()).ok_or_else(Refusal::no_such_query)).await?;
        let change = Some(Change { id, position: None, group: Id::default(), limit: None });
        let label = Some(Box::new(LabelChange { id, label: None }));
        self.write_query(Checked { id: Some(id), stamp: None, change, label, attributes: None }).await?;
        Ok("{}".into())
    }

    pub(super) async fn get_query(&self, id: Id) -> Result<Bytes, Refusal> {
        self.ask(move |view| {
            view.neighbors(id)?.ok_or_else(Refusal::no_such_query).and_then(|found| view.answer(&found))
        })
        .await
    }

    pub(super) async fn search(&self, body: Body) -> Result<Bytes, Refusal> {
        let (_, run) = self.read_query(body, None).await?;
        self.ask(move |view| view.search(&run, limits::ANSWER).and_then(|found| view.answer(&found))).await
    }

    fn takes_queries(&self) -> Result<(), Refusal> {
        match self.shared.run.output.self_join {
            true => Err(Refusal::conflict("under --self the points are the queries: post or delete a point instead")),
            false => Ok(()),
        }
    }

    async fn read_query(&self, body: Body, id: Option<String>) -> Result<(Checked, Arc<Run>), Refusal> {
        self.off_thread(move |shared| {
            let record = shared.inlets().read_query(&body, id.as_deref())?;
            let run = Run::of(&record, shared.inlets().spec.position_type());
            Ok((record, Arc::new(run)))
        })
        .await
    }

    /// A source decides when its tick ends, so then the query is only made safe, and is pending until that time.
    async fn write_query(&self, record: Checked) -> Result<(), Refusal> {
        let has_source = !self.shared.settings.takes_points;
        let write = self.off_thread(move |shared| {
            let inlets = shared.inlets();
            let noted = |tick| {
                lock(&shared.pending).add(&record, inlets.spec, tick);
                vec![record]
            };
            let tick = inlets.queries.push(noted, &[])?;
            if has_source {
                inlets.queries.sync()?;
            }
            Ok(tick)
        });
        let tick = write.await?;
        if has_source { Ok(()) } else { self.completed(tick).await }
    }
}

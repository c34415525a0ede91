//! Reads a Kafka topic.
//!
//! Each *fetcher* is a thread that reads, parses and checks a share of the partitions. The *merger* in process 0 gives their
//! records to the input's sorter, where each partition is a lane. If the job delegates, a fetcher's process keeps the
//! rows, and the merger gets only their stamps and offsets.

mod fetcher;
mod fetchers;
mod merger;
mod messages;
mod sample;

use std::sync::Arc;

use anyhow::Result;

pub use fetchers::Fetchers;

use super::opened::{InputSettings, Reading};
use crate::kafka::{Survey, Topic};
use crate::source::bytes::backlog::Backlog;
use crate::table::{GroupCensus, Sample, Schema};
use merger::Start;
use messages::MessageReader;

/// Waits for a message that tells the columns, unless one is `known`. `backlog` says meanwhile whether there may be unread ones.
pub fn open(
    topic: &Arc<Topic>,
    input: &InputSettings,
    known: Option<Sample>,
    backlog: &Backlog,
    census: &GroupCensus,
) -> Result<(Reading, Schema)> {
    backlog.set_unread(true);
    let survey = Survey::new(topic, &topic.readers(), &[])?;
    let partitions = survey.insist(Survey::partitions)?;
    let ends =
        topic.settings.until_end.then(|| survey.insist(|survey| survey.offsets(partitions, rdkafka::Offset::End)));
    let ends = ends.transpose()?;
    let sample = known.map_or_else(|| sample::find(topic, &survey, partitions, &input.columns, backlog), Ok)?;
    let (reader, schema) = MessageReader::new(&sample, &input.columns, census)?;
    let schema = Schema { sample: Some(sample.clone()), ..schema };
    let (input, census) = (input.clone(), census.clone());
    let start = Start { topic: Arc::clone(topic), input, census, survey, partitions, ends, sample, kind: reader.kind };
    Ok((Reading::Own(Box::new(move |shared, others| merger::run(shared, start, others))), schema))
}

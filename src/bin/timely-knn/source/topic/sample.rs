//! Finds the message whose keys stand for a topic's header.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset};

use super::messages::open_json;
use crate::console::Interrupted;
use crate::kafka::{Survey, Topic};
use crate::source::bytes::backlog::Backlog;
use crate::table::{ColumnChoice, HeaderMatch, Sample, Table, match_header, normal};

const POLL: Duration = Duration::from_millis(100);
/// So many records without a position show that the flags do not fit the topic.
const MOST_MISFITS: usize = 1_000;
const TUNING: [(&str, &str); 3] =
    [("max.partition.fetch.bytes", "16384"), ("queued.min.messages", "1"), ("fetch.queue.backoff.ms", "10")];

/// The first message with a position. Failing that, one that shows what is wrong, or at the topic's end an empty one.
pub fn find(
    topic: &Topic,
    survey: &Survey,
    partitions: u32,
    choice: &ColumnChoice,
    backlog: &Backlog,
) -> Result<Sample> {
    let (consumer, console) = (topic.consumer(&topic.readers(), &TUNING)?, &topic.settings.console);
    // A client that does not know the leaders yet rests for half a second. The loop reports any failure.
    drop(consumer.fetch_metadata(Some(&topic.name), POLL));
    consumer.assign(&survey.list(0..partitions, Offset::Beginning)?)?;
    let (mut at_end, mut misfits) = (vec![false; partitions as usize], (0, Sample::default()));
    let mut silent_since = Some(Instant::now());
    loop {
        let is_read = at_end.iter().all(|&at_end| at_end);
        if misfits.0 >= MOST_MISFITS || is_read && (misfits.0 > 0 || topic.settings.until_end) {
            backlog.set_unread(true);
            return Ok(misfits.1);
        }
        backlog.set_unread(!is_read);
        if is_read && silent_since.take_if(|since| since.elapsed() > Duration::from_secs(1)).is_some() {
            console.note(&format!("waiting for the topic {}, which has no record with a position yet", topic.name));
        }
        match consumer.poll(POLL) {
            _ if console.interrupted() => return Err(Interrupted::error()),
            None => {}
            Some(Err(KafkaError::PartitionEOF(partition))) => at_end[partition as usize] = true,
            Some(Err(error)) if error.rdkafka_error_code() == Some(Code::TopicAuthorizationFailed) => bail!(error),
            Some(Err(error)) => topic.note_outage(&consumer.context().describe(&error)),
            Some(Ok(message)) => {
                at_end[message.partition() as usize] = false;
                let Some(value) = message.payload().filter(|value| !value.is_empty()) else { continue };
                let sample =
                    Sample { value: value.to_vec(), has_key: message.key().is_some_and(|key| !key.is_empty()) };
                let names = open_json(value, choice).map(|table| table.names().to_vec()).unwrap_or_default();
                if match_header(&names, choice) != HeaderMatch::No {
                    backlog.set_unread(true);
                    return Ok(sample);
                }
                // A heartbeat or a delete has no position, and rightly so.
                if !names.iter().any(|name| matches!(&*normal(name), "op" | "__deleted")) {
                    misfits = (misfits.0 + 1, sample);
                }
            }
        }
    }
}

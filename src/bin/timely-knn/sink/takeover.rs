//! Stops the earlier runs of a job from writing its topic.
//!
//! A new producer fences the one before it, and after an outage a process needs a new one. So that it does not fence its
//! own successor, each run first signs its name at the broker, and makes producers only while that name is the last.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;
use rdkafka::producer::Producer as _;
use rdkafka::{Offset, TopicPartitionList};

use super::claim::{Claim, Writers};
use crate::kafka::{Producer, Survey, Topic};
use crate::mark::Mark;

/// Each producer has a few threads.
const FENCES_AT_ONCE: usize = 32;

/// What a group has committed for a partition: its number, the offset, and a text beside that.
pub type Note = (u32, u64, String);

/// In process 0, which has still to fence its own forerunner. Without `stripes`, the job gets one for each partition.
pub fn take_over(topic: &Arc<Topic>, job: &str, mut stripes: Vec<Mark>, processes: u32) -> Result<Claim> {
    let [group, transactional_id] = ["group.id", "transactional.id"].map(|key| topic.prefixed(key, job));
    let (survey, timeout, had) = (signatures(topic, &group)?, topic.settings.timeout, stripes.len() as u32);
    let partitions = survey.insist(Survey::partitions)?;
    ensure!(
        had <= partitions,
        "the topic {} has {partitions} partitions, and had {had}: it is not the checkpoint's topic",
        topic.name
    );
    if had == 0 {
        stripes.resize(partitions as usize, Mark::default());
    }
    let is_shared = processes > 1 && !topic.has_own_partitioner();
    let divides_both =
        |&groups: &u32| [partitions, stripes.len() as u32].iter().all(|count| count.is_multiple_of(groups));
    let groups = (1..=partitions).rev().find(divides_both).filter(|_| is_shared).unwrap_or(1);

    // A signature's offset is the most processes that have ever written. If it is forgotten, each stripe may have had one.
    let signed = survey.insist(|survey| notes(survey, [0], timeout))?.pop();
    let (earlier, run) = (signed.map_or(had, |(_, most, _)| most as u32), format!("{:016x}", fastrand::u64(..)));
    let signature = to_commit(topic, [(0, earlier.max(groups.min(processes)).into(), run.clone())])?;
    survey.insist(|survey| survey.consumer.commit(&signature, CommitMode::Sync))?;
    let fence = |process| {
        let producer = producer(topic, &transactional_id, process, &[])?;
        survey.insist(|_| producer.init_transactions(timeout))
    };
    for some in Vec::from_iter(1..earlier).chunks(FENCES_AT_ONCE) {
        thread::scope(|scope| {
            let fences: Vec<_> = some.iter().map(|&process| scope.spawn(move || fence(process))).collect();
            fences.into_iter().try_for_each(|fence| fence.join().expect("a panic ends the process"))
        })?;
    }
    Ok(Claim { group, transactional_id, run, stripes, partitions, writers: Writers { groups, processes }, process: 0 })
}

/// The note of its group's first partition holds the name of the job's latest run.
pub fn signatures(topic: &Arc<Topic>, group: &str) -> Result<Survey> {
    Survey::new(topic, &format!("{group}-run"), &[("allow.auto.create.topics", "true")])
}

pub fn producer(topic: &Topic, id: &str, process: u32, tuning: &[(&str, &str)]) -> Result<Producer> {
    topic.producer(&if process == 0 { id.to_owned() } else { format!("{id}-{process}") }, tuning)
}

/// Of those `partitions` that have one.
pub fn notes(survey: &Survey, partitions: impl IntoIterator<Item = u32>, timeout: Duration) -> KafkaResult<Vec<Note>> {
    let (asked, mut notes) = (survey.list(partitions, Offset::Invalid)?, Vec::new());
    if asked.count() > 0 {
        for found in survey.consumer.committed_offsets(asked, timeout)?.elements() {
            found.error()?;
            if let Offset::Offset(offset) = found.offset() {
                notes.push((found.partition() as u32, offset as u64, found.metadata().into()));
            }
        }
    }
    Ok(notes)
}

pub fn to_commit(topic: &Topic, notes: impl IntoIterator<Item = Note>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset, text) in notes {
        let mut element = list.add_partition(&topic.name, partition as i32);
        element.set_offset(Offset::Offset(offset as i64))?;
        element.set_metadata(text);
    }
    Ok(list)
}

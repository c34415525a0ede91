//! What the readers and the writer of Kafka topics share. See `docs/live-feeds.md`.

#[cfg(feature = "kafka")]
mod client;
mod topic;

#[cfg(feature = "kafka")]
pub use client::{Consumer, PartitionQueue, Producer, Survey};
pub use topic::{KafkaSettings, Topic};

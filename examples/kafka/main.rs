//! Feeds a timely job from a topic. Each worker reads its own share of the partitions.
//!
//! It first writes a small fleet to the topic `example-fleet`, which the broker must have or make. Timely's flags follow
//! the broker's address:
//!
//! ```text
//! cargo run --release --features kafka --example kafka -- "$(tests/kafka/broker start)" -w 2
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use timely_knn::timely::dataflow::InputHandleVec;
use timely_knn::timely::dataflow::operators::{Concatenate, Inspect, Probe};
use timely_knn::timely::worker::Worker;
use timely_knn::{Euclidean, Limit, Plan, Points, Query, Update, Window, timely};

const TOPIC: &str = "example-fleet";
const PATIENCE: Duration = Duration::from_secs(30);

type Outcome<V = ()> = Result<V, Box<dyn Error + Send + Sync>>;

#[derive(Serialize, Deserialize)]
struct Fix {
    van: u32,
    second: u64,
    position: [f64; 2],
}

fn main() -> Outcome {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", std::env::args().nth(1).ok_or("give the broker's HOST:PORT")?);
    let starts = write_fleet(&config)?;
    config.set("group.id", "example").set("enable.auto.commit", "false").set("enable.partition.eof", "true");
    let workers = timely::execute_from_args(std::env::args().skip(2), move |worker| follow(worker, &config, &starts))?;
    workers.join().into_iter().try_for_each(|outcome| outcome?)
}

/// Vans drive past the origin one after another. Gives the offset in each partition at which their fixes start.
fn write_fleet(config: &ClientConfig) -> Outcome<Vec<i64>> {
    let producer: BaseProducer = config.clone().set("enable.idempotence", "true").create()?;
    // A topic that has just been made has no partitions for a moment, and then no leaders.
    let deadline = Instant::now() + PATIENCE;
    let starts = loop {
        match ends(&producer) {
            Ok(ends) => break ends,
            Err(error) if Instant::now() > deadline => return Err(error),
            Err(_) => producer.poll(Duration::from_millis(100)),
        }
    };
    for (second, van) in (0..40).flat_map(|second| (0..8).map(move |van| (second, van))) {
        let fix = serde_json::to_vec(&Fix { van, second, position: [second as f64 - 5.0 * f64::from(van), 1.0] })?;
        producer.send(BaseRecord::to(TOPIC).key(&van.to_string()).payload(&fix)).map_err(|(error, _)| error)?;
    }
    producer.flush(PATIENCE)?;
    Ok(starts)
}

/// The offset after each partition's last message.
fn ends(producer: &BaseProducer) -> Outcome<Vec<i64>> {
    let partitions = producer.client().fetch_metadata(Some(TOPIC), PATIENCE)?.topics()[0].partitions().len() as i32;
    let end = |partition| Ok(producer.client().fetch_watermarks(TOPIC, partition, PATIENCE)?.1);
    if partitions == 0 {
        Err(format!("the broker has no topic {TOPIC}").into())
    } else {
        (0..partitions).map(end).collect()
    }
}

/// Prints the van that is nearest to the origin, until the partitions end.
fn follow(worker: &mut Worker, config: &ClientConfig, starts: &[i64]) -> Outcome {
    // Each partition is in order of time, and the topic is not. With an input for each, a tick waits for them all.
    let mut inputs: BTreeMap<_, _> =
        (0..starts.len() as i32).map(|partition| (partition, InputHandleVec::new())).collect();
    let (plan, mut queries) = (Plan::builder(Euclidean::new(2)).build()?, InputHandleVec::new());
    let probe = worker.dataflow::<u64, _, _>(|scope| {
        let fixes = scope.concatenate(inputs.values_mut().map(|input| input.to_stream(scope)).collect::<Vec<_>>());
        let answers = fixes.window(Window::all(), &plan).knn(queries.to_stream(scope));
        let printed = answers.changes.inspect(|(neighbor, second, diff)| {
            if *diff > 0 && neighbor.distance == 1.0 {
                println!("{second} s: van {} passes the origin", neighbor.point);
            }
        });
        printed.probe().0
    });
    if worker.index() == 0 {
        queries.send(Query::upsert(0, [0.0, 0.0], Limit::nearest(1)));
    }
    queries.close();

    // Every worker builds the same dataflow, and then closes the inputs that are not its own.
    inputs.retain(|&partition, _| partition as usize % worker.peers() == worker.index());
    let (consumer, mut share): (BaseConsumer, _) = (config.create()?, TopicPartitionList::new());
    for &partition in inputs.keys() {
        share.add_partition_offset(TOPIC, partition, Offset::Offset(starts[partition as usize]))?;
    }
    consumer.assign(&share)?;
    while !inputs.is_empty() {
        match consumer.poll(Duration::from_millis(10)) {
            Some(Ok(message)) => {
                let Fix { van, second, position } = serde_json::from_slice(message.payload().unwrap_or_default())?;
                let input = inputs.get_mut(&message.partition()).filter(|input| *input.time() <= second);
                let input = input.ok_or("a fix is late: see the Reorder operator")?;
                input.advance_to(second);
                input.send(Update::upsert(van, position));
            }
            // A job that never ends would keep the input open.
            Some(Err(KafkaError::PartitionEOF(partition))) => drop(inputs.remove(&partition)),
            Some(Err(error)) => return Err(error.into()),
            None => {}
        }
        worker.step();
    }
    worker.step_while(|| !probe.done());
    Ok(())
}

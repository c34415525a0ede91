//! Records a second from a topic: a bare consumer that only parses them, beside the binary, which keeps answers current.
//!
//! `cargo bench --features kafka --bench kafka -- "$(tests/kafka/broker start)"` writes the fleet to a new topic: a
//! million vehicles, of which 1% move at each of 200 ticks. `TIMELY_KNN` may name another build of the binary.

use std::error::Error;
use std::fmt::Write;
use std::hint::black_box;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

const VEHICLES: usize = 1_000_000;
const TICKS: usize = 200;
const RECORDS: usize = VEHICLES + TICKS * VEHICLES / 100;
const PATIENCE: Duration = Duration::from_secs(120);
const ROUNDS: usize = 3;

type Outcome<V = ()> = Result<V, Box<dyn Error>>;

fn main() -> Outcome {
    let address = std::env::args().skip(1).find(|word| word != "--bench").ok_or("give the broker's HOST:PORT")?;
    let (topic, mut random) = (format!("fleet-{:x}", fastrand::u64(..)), fastrand::Rng::with_seed(1));
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &address);
    write_fleet(&config, &topic, &mut random)?;
    report("bare consumer", || consume(&config, &topic))?;

    let (folder, url) = (tempfile::tempdir()?, format!("kafka://{address}/{topic}"));
    let binary = std::env::var_os("TIMELY_KNN").unwrap_or(env!("CARGO_BIN_EXE_timely-knn").into());
    for queries in [1_000, 100_000] {
        let rows: String = (0..queries).map(|_| format!("{},{}\n", random.f64(), random.f64())).collect();
        std::fs::write(folder.path().join("q.csv"), format!("x,y\n{rows}"))?;
        let mut watch = Command::new(&binary);
        watch.args(["watch", "--points", &url, "--until-end", "--queries", "q.csv", "-k", "10", "--emit", "counts"]);
        watch.current_dir(folder.path()).stdout(Stdio::null());
        report(&format!("timely-knn, {queries} queries"), || {
            let ran = watch.output()?;
            let notes = String::from_utf8_lossy(&ran.stderr);
            if notes.contains(&format!("{} records, 0 rejects", RECORDS + queries)) {
                Ok(())
            } else {
                Err(notes.into())
            }
        })?;
    }
    Ok(())
}

/// The best of a few rounds, each from connecting to the last record.
fn report(name: &str, mut round: impl FnMut() -> Outcome) -> Outcome {
    let mut best = Duration::MAX;
    for _ in 0..ROUNDS {
        let start = Instant::now();
        round()?;
        best = best.min(start.elapsed());
    }
    println!("{name}: {:.0} records/s", RECORDS as f64 / best.as_secs_f64());
    Ok(())
}

fn write_fleet(config: &ClientConfig, topic: &str, random: &mut fastrand::Rng) -> Outcome {
    let producer: BaseProducer = config.clone().set("enable.idempotence", "true").create()?;
    let (mut places, mut value) = (Vec::from_iter((0..VEHICLES).map(|_| [random.f64(), random.f64()])), String::new());
    for record in 0..RECORDS {
        let (id, time) = match record.checked_sub(VEHICLES) {
            None => (record, 0),
            Some(moves) => (random.usize(..VEHICLES), 1 + moves / (VEHICLES / 100)),
        };
        places[id] = places[id].map(|coordinate| coordinate + 4e-4 * (random.f64() - 0.5));
        value.clear();
        write!(value, r#"{{"time":{time},"x":{:.8},"y":{:.8}}}"#, places[id][0], places[id][1])?;
        while producer.in_flight_count() > 50_000 {
            producer.poll(Duration::from_millis(5));
        }
        producer.send(BaseRecord::to(topic).key(&id.to_string()).payload(&value)).map_err(|(error, _)| error)?;
    }
    Ok(producer.flush(PATIENCE)?)
}

fn consume(config: &ClientConfig, topic: &str) -> Outcome {
    #[derive(serde::Deserialize)]
    struct Fix {
        time: i64,
        x: f64,
        y: f64,
    }
    let mut config = config.clone();
    // By default, the client rests for a second whenever its queue is full.
    config.set("group.id", "bench").set("enable.auto.commit", "false").set("fetch.queue.backoff.ms", "5");
    let (consumer, mut all): (BaseConsumer, _) = (config.create()?, TopicPartitionList::new());
    for partition in consumer.fetch_metadata(Some(topic), PATIENCE)?.topics()[0].partitions() {
        all.add_partition_offset(topic, partition.id(), Offset::Beginning)?;
    }
    consumer.assign(&all)?;
    for _ in 0..RECORDS {
        let message = consumer.poll(PATIENCE).ok_or("the broker is silent")??;
        let Fix { time, x, y } = serde_json::from_slice(message.payload().unwrap_or_default())?;
        black_box((str::from_utf8(message.key().unwrap_or_default())?.parse::<u64>()?, time, x, y));
    }
    Ok(())
}

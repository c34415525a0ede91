//! Topics in and out, on a real broker. `.ci/kafka` runs these, one at a time.

use std::fs;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Instant;

use crate::broker::{Topic, broker};
use crate::cluster::{Cluster, READING_LINK};
use crate::harness::{Folder, wait_until};
use crate::history::{Model, Window, csv, records};
use crate::pieces::{QUERIES, fleet};

const HEADER: &str = "time,query,point,distance,diff";
const ORIGIN: (&str, &str) = ("q.csv", "x,y\n0,0\n");

/// A seeded job whose points come from a topic, and what brute force expects of it.
struct Fleet {
    folder: Folder,
    topic: Topic,
    messages: Vec<(i32, String, String)>,
    line: String,
    expected: String,
}

impl Fleet {
    fn new() -> Self {
        let (points, queries, window) = (records(3, 4_000, 200), records(4, 200, 30), Window::Time(20));
        let message = |row: &str| {
            let [id, time, op, x, y, kind, _] = row.split(',').collect::<Vec<_>>()[..] else { unreachable!() };
            let value = serde_json::json!({"time": time, "op": op, "x": x, "y": y, "kind": kind});
            (id.parse::<i32>().unwrap() % 4, id.to_owned(), value.to_string())
        };
        let topic = Topic::new(4);
        Self {
            folder: Folder::with(&[("q.csv", &csv(&queries, ""))]),
            messages: csv(&points, "").lines().skip(1).map(message).collect(),
            line: format!("watch --points {} --queries q.csv {}", topic.url, window.flags()),
            expected: Model { points: &points, queries: Some(&queries), window }.changes(),
            topic,
        }
    }

    fn publish(&self, part: usize, parts: usize) {
        let [from, to] = [part, part + 1].map(|part| self.messages.len() * part / parts);
        self.topic
            .publish(self.messages[from..to].iter().map(|(partition, key, value)| (*partition, &**key, &**value)));
    }

    /// Each query has exactly its rows, in their order.
    #[track_caller]
    fn assert_delivered(&self, sink: &Topic) {
        let row = |row: &str| {
            let [time, query, point, distance, diff] = row.split(',').collect::<Vec<_>>()[..] else { unreachable!() };
            let rest = format!(r#""point":"{point}","distance":{distance},"diff":{diff}"#);
            (query.to_owned(), format!(r#"{{"time":{time},"query":"{query}",{rest}}}"#))
        };
        let (mut expected, mut found): (Vec<_>, _) = (self.expected.lines().skip(1).map(row).collect(), Vec::new());
        wait_until(|| {
            found = sink.read();
            found.len() >= expected.len()
        });
        [&mut expected, &mut found].into_iter().for_each(|rows| rows.sort_by_key(|(key, _)| key.clone()));
        assert!(found == expected, "{} rows, and {} were expected", found.len(), expected.len());
    }
}

#[test]
#[ignore = "needs a broker"]
fn one_process_or_three_match_brute_force() {
    let fleet = Fleet::new();
    fleet.topic.transact([(2, "7", r#"{"time":999,"x":0,"y":0,"kind":"aborted"}"#, 1)], false);
    fleet.publish(0, 1);
    assert!(fleet.folder.run(&format!("{} --until-end", fleet.line)) == fleet.expected);
    fleet.folder.write("hosts", [(); 3].map(|()| crate::ports::free_address()).join("\n"));
    let start = |process, option| {
        fleet.folder.start(&format!("{} --until-end -n 3 --hostfile hosts -p {process} {option}", fleet.line))
    };
    let outputs = [0, 1, 2].map(|process| start(process, "")).map(|run| run.finish().succeeded());
    assert!(outputs == [&*fleet.expected, "", ""]);
    // Only a process that reads its share would see the aborted record.
    let [first, ..] =
        &mut [(0, ""), (1, ""), (2, "--kafka-option isolation.level=read_uncommitted")].map(|(p, o)| start(p, o));
    first.await_note("partition 2, offset 2: the record is late");
}

#[test]
#[ignore = "needs a broker"]
fn a_process_feeds_the_rows_that_it_has_fetched_and_process_0_judges_them() {
    let (cluster, topic, place) = (Cluster::new(2), Topic::new(3), 12.345_678_f64);
    let values = fleet(|number, [id, time, x, _]| {
        let time = match number {
            2_000..2_200 => "3".to_owned(),
            4_000..4_200 => r#""2024-01-01""#.to_owned(),
            _ => (time / 4 + number / 150 % 2).to_string(),
        };
        let (id, x) =
            (format!("a rather long name for van {id}"), if number % 997 == 500 { "[]".into() } else { x.to_string() });
        format!("{{\"id\":\"{id}\",\"time\":{time},\"x\":{x},\"y\":{place},\"kind\":{}}}\n", number % 2)
    });
    topic.publish((0..3).cycle().zip(values.lines()).map(|(partition, value)| (partition, "", value)));
    cluster.folder.write("q.csv", QUERIES);
    // A journal has to have every record, so with a checkpoint they all go to process 0.
    for (flags, rows_stay) in [
        ("--keep kind --last 100", true),
        ("--lateness 1 --window 3 --ahead 2 --where `kind = query.kind`", true),
        ("--lateness 1 --checkpoint state", false),
    ] {
        let line =
            format!("watch --points {} --queries q.csv -k 3 --until-end --output out --rejects bad {flags}", topic.url);
        let written = || ["out", "bad"].map(|name| cluster.folder.read(name));
        cluster.folder.run(&line.replace("state", "alone"));
        let (expected, heard) = (written(), Arc::<Mutex<Vec<u8>>>::default());
        let own = Arc::clone(&heard);
        let second = cluster.start_relayed(&line, move |number, bytes| {
            own.lock().unwrap().extend(bytes.iter().filter(|_| number == READING_LINK));
            true
        });
        [cluster.start(0, &line), second].into_iter().for_each(|run| drop(run.finish().succeeded()));
        assert!(written() == expected && expected.iter().all(|text| text.lines().count() > 100), "{flags}");
        let sent = heard.lock().unwrap().windows(8).filter(|bytes| *bytes == place.to_le_bytes()).count();
        assert_eq!(sent < 500, rows_stay, "{flags}: {sent} of 2,000 positions went to process 0");
    }
}

/// `KILLS` in the environment asks for more of them.
#[test]
#[ignore = "needs a broker"]
fn kills_at_random_moments_lose_and_repeat_nothing() {
    let kills: usize = std::env::var("KILLS").map_or(12, |kills| kills.parse().unwrap());
    let (fleet, sink, mut random) = (Fleet::new(), Topic::new(3), fastrand::Rng::with_seed(1));
    let line = format!("{} --output {} --checkpoint state --checkpoint-every 500", fleet.line, sink.url);
    // The moments are spread over how long this machine takes from a start to a commit, and a little more.
    let (trial, start) = (format!("watch --points q.csv --self --sort --output {}", Topic::new(1).url), Instant::now());
    fleet.folder.run(&trial);
    let pace = start.elapsed();
    for kill in 0..kills {
        fleet.publish(kill, kills);
        let run = fleet.folder.start(&format!("{line} -w {}", 1 + kill % 3));
        run.await_note("metric");
        if kill == kills / 2 {
            wait_until(|| !sink.read().is_empty());
        }
        sleep(pace.mul_f64(1.5 * random.f64()));
    }
    fleet.folder.run(&format!("{line} --until-end"));
    fleet.assert_delivered(&sink);
}

/// The rows of each partition are those that one process writes, and in the same order.
#[test]
#[ignore = "needs a broker"]
fn processes_share_the_partitions_of_their_output_across_kills() {
    let (cluster, source, sinks) = (Cluster::new(3), Topic::new(2), [4, 4].map(Topic::new));
    let (mut random, ticks) = (fastrand::Rng::with_seed(2), 120);
    // Each kind of id finds its process in its own way. The long ones come and go, and their addresses with them.
    let message = |number: usize| {
        let (id, time) = (random.usize(..60), number / 25);
        let key = [id.to_string(), format!("v\"{id}"), format!("a rather long name, {id} of {}", time / 4)];
        let value = format!(r#"{{"time":{time},"x":{},"y":{}}}"#, random.f64(), random.f64());
        (id as i32 % 2, key[id % 3].clone(), value)
    };
    let messages: Vec<_> = (0..25 * ticks).map(message).collect();
    let line = |sink: &Topic| format!("watch --points {} --self -k 2 --window 6 --output {}", source.url, sink.url);
    let shared = format!("{} --checkpoint state --checkpoint-every 700", line(&sinks[0]));
    let mut parts = messages.chunks(messages.len() / 4);
    let mut publish =
        || source.publish(parts.next().unwrap().iter().map(|(lane, key, value)| (*lane, &**key, &**value)));
    for (processes, killed) in [(3, 2), (1, 0), (2, 0)] {
        let written = sinks[0].read().len();
        publish();
        let mut runs = cluster.start_some(processes, &shared);
        wait_until(|| sinks[0].read().len() > written);
        drop(runs.remove(killed));
        runs.into_iter().for_each(|run| drop(run.wait().failed(&["process"])));
    }
    publish();
    cluster.run(3, &format!("{shared} --until-end -w 2"));
    cluster.folder.run(&format!("{} --until-end", line(&sinks[1])));
    let mut found = [Vec::new(), Vec::new()];
    wait_until(|| {
        found = sinks.each_ref().map(Topic::read);
        found[0].len() == found[1].len()
    });
    assert!(found[0] == found[1] && found[0].len() > 50 * ticks);
}

#[test]
#[ignore = "needs a broker"]
fn rows_that_one_process_cannot_write_fail_them_all() {
    let (cluster, sink) = (Cluster::new(2), Topic::new(2));
    let rows: String = (0..9).map(|place| format!("{place}{},0,{place}\n", "a".repeat(1_000))).collect();
    cluster.folder.write("p.csv", format!("id,x,y\n{rows}"));
    let line = format!("watch --points p.csv --self -k 1 --output {}", sink.url);
    let runs = [cluster.start(0, &line), cluster.start(1, &format!("{line} --kafka-option message.max.bytes=1000"))];
    runs.into_iter().for_each(|run| drop(run.finish().failed(&["cannot write the topic", "too large"])));
}

#[test]
#[ignore = "needs a broker"]
fn a_crash_of_the_broker_is_waited_out() {
    let (fleet, sink) = (Fleet::new(), Topic::new(3));
    let line = format!("{} --output {} --checkpoint state", fleet.line, sink.url);
    fleet.publish(0, 3);
    let run = fleet.folder.start(&line);
    wait_until(|| !sink.read().is_empty());
    fleet.publish(1, 3);
    broker("kill");
    run.await_note("waiting for the broker");
    broker("start");
    let written = sink.read().len();
    fleet.publish(2, 3);
    wait_until(|| sink.read().len() > written);
    run.signal("TERM");
    run.wait().succeeded();
    fleet.folder.run(&format!("{line} --until-end"));
    fleet.assert_delivered(&sink);
}

#[test]
#[ignore = "needs a broker"]
fn keys_stamps_and_tombstones_stand_in() {
    let (folder, topic) = (Folder::with(&[ORIGIN]), Topic::new(2));
    let messages = [
        (1, "a", r#"{"x":3,"y":0}"#, 1_000),
        (0, "a", "{\n\"x\":2,\n\"y\":0}", 1_000),
        (0, "a", r#"{"id":"b","x":1,"y":0}"#, 2_000),
        (0, "c", "spoilt", 2_000),
        (1, "a", "", 3_000),
    ];
    topic.transact(messages, true);
    let output = folder.run(&format!("watch --points {} --queries q.csv --until-end --rejects bad.jsonl", topic.url));
    let rows = ["01Z,0,a,3.0,1", "02Z,0,b,1.0,1", "03Z,0,a,3.0,-1"].map(|row| format!("1970-01-01T00:00:{row}\n"));
    assert_eq!(output, format!("{HEADER}\n{}", rows.concat()));
    assert!(folder.read("bad.jsonl").contains(r#""partition":0,"offset":2"#));
}

#[test]
#[ignore = "needs a broker"]
fn quiet_and_new_partitions() {
    let (folder, mut topic) = (Folder::with(&[ORIGIN]), Topic::new(2));
    topic.publish([(0, "a", r#"{"time":1,"x":1,"y":0}"#), (0, "b", r#"{"time":2,"x":2,"y":0}"#)]);
    let line = format!("watch --points {} --queries q.csv", topic.url);
    folder.start(&line).await_note("waiting for partition 1");
    let run = folder.start(&format!("{line} --idle 300ms"));
    assert_eq!([run.next_row(), run.next_row()], [HEADER, "1,0,a,1.0,1"]);
    topic.add_partition();
    topic.publish([(2, "c", r#"{"time":3,"x":3,"y":0}"#), (2, "", r#"{"time":4,"op":"tick"}"#)]);
    assert_eq!([run.next_row(), run.next_row()], ["2,0,b,2.0,1", "3,0,c,3.0,1"]);
}

#[test]
#[ignore = "needs a broker"]
fn queries_may_come_from_a_topic_that_starts_empty() {
    let (folder, topic) = (Folder::new(), Topic::new(2));
    let mut run =
        folder.start(&format!("watch --points - --queries {} --query-clock arrival -k 1 --mark-ticks", topic.url));
    run.send("time,x,y\n1,3,4\n2,6,8\n");
    assert_eq!([run.next_row(), run.next_row()], [HEADER, "1,,,,"]);
    topic.publish([(1, "home", r#"{"x":0,"y":0}"#)]);
    let mut stamps = 3..;
    wait_until(|| {
        run.send(&format!("{},9,9\n", stamps.next().unwrap()));
        run.next_row().ends_with(",home,0,5.0,1")
    });
}

#[test]
#[ignore = "needs a broker"]
fn only_records_that_were_not_read_are_missed_when_they_expire() {
    let (folder, topic) = (Folder::with(&[ORIGIN]), Topic::new(1));
    let line = format!("watch --points {} --queries q.csv --until-end --output out.csv --checkpoint state", topic.url);
    for time in [1, 2] {
        topic.publish([(0, "a", &*format!(r#"{{"time":{time},"x":{time},"y":0}}"#))]);
        folder.run(&line);
        topic.delete_records();
    }
    // No message that is left tells the columns.
    topic.transact([(0, "a", "", 3)], true);
    folder.run(&line);
    assert_eq!(folder.read("out.csv"), format!("{HEADER}\n1,0,a,1.0,1\n2,0,a,1.0,-1\n2,0,a,2.0,1\n3,0,a,2.0,-1\n"));
    topic.publish([(0, "a", r#"{"time":3,"x":3,"y":0}"#)]);
    topic.delete_records();
    folder.refuses(&line, &["partition 0, offset 6", "retention"]);
    folder.refuses(&line.replace(&topic.name, "other"), &["checkpoint", &topic.name]);
    folder.refuses(&format!("watch --points {}-absent --self", topic.url), &["has no topic"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_login_works_and_its_password_is_kept_nowhere() {
    let (folder, topic, data) = (Folder::with(&[ORIGIN]), Topic::new(1), broker("data"));
    topic.publish([(0, "a", r#"{"time":1,"x":1,"y":0}"#)]);
    let port: u16 = broker("start").rsplit_once(':').unwrap().1.parse().unwrap();
    let options =
        format!("security.protocol=SASL_SSL sasl.mechanism=PLAIN sasl.username=fleet ssl.ca.location={data}/ca.pem");
    let line = format!(
        "watch --points kafka://localhost:{}/{} --queries q.csv --until-end --output out.csv --checkpoint state \
         --kafka-option {} --kafka-option sasl.password=",
        port + 2,
        topic.name,
        options.replace(' ', " --kafka-option "),
    );
    let refused = folder.start(&format!("{line}a-wrong-guess")).finish();
    assert!(!refused.stderr.contains("a-wrong-guess"));
    refused.failed(&["refuses the login"]);
    let password = fs::read_to_string(format!("{data}/password")).unwrap().trim().to_owned();
    let notes = folder.notes(&format!("{line}{password}"));
    assert_eq!(folder.read("out.csv"), format!("{HEADER}\n1,0,a,1.0,1\n"));
    let saved = String::from_utf8_lossy(&fs::read(folder.path("state/current")).unwrap()).into_owned();
    assert!(saved.contains(&topic.name) && !saved.contains(&password) && !notes.contains(&password));
}

#[test]
fn an_absent_broker_and_bad_options_are_named() {
    let (folder, silent) = (Folder::with(&[ORIGIN]), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = silent.local_addr().unwrap().to_string();
    let line = format!("watch --points kafka://{address}/fixes --self --peer-timeout 300ms");
    folder.refuses(&line, &["broker", &address]);
    folder.refuses(&format!("{line} --kafka-option sasl.pasword=x"), &["--kafka-option sasl.pasword"]);
    folder.refuses(&format!("{line} --kafka-option auto.offset.reset=latest"), &["cannot change"]);
    folder.refuses(&line.replace("/fixes", ""), &["kafka://HOST:PORT/TOPIC"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_tombstone_deletes_whatever_the_form_of_its_key() {
    let (folder, topic) = (Folder::with(&[ORIGIN]), Topic::new(1));
    let values: Vec<_> = (1..=6).map(|id| format!(r#"{{"id":{id},"x":{id},"y":0}}"#)).collect();
    let keys = ["1", r#""2""#, r#"{"id":3}"#, r#"{"schema":{},"payload":{"van":4}}"#, r#"{"a":5,"b":6}"#];
    topic.publish(values.iter().map(|value| (0, "any", &**value)).chain(keys.map(|key| (0, key, ""))));
    let found = folder.run(&format!("search --points {} --queries q.csv --until-end --rejects bad.jsonl", topic.url));
    assert!(found.lines().skip(1).map(|row| row.split(',').nth(3).unwrap()).eq(["5", "6"]), "{found}");
    assert!(folder.read("bad.jsonl").contains("which id it deletes"));
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_that_was_made_anew_is_refused() {
    let (folder, topic) = (Folder::with(&[ORIGIN]), Topic::new(1));
    let line = format!("watch --points {} --queries q.csv --until-end --output out.csv --checkpoint state", topic.url);
    topic.publish([(0, "a", r#"{"x":1,"y":0,"time":1}"#)]);
    folder.run(&line);
    folder.run(&line);
    let topic = topic.made_anew();
    topic.publish([(0, "b", r#"{"x":2,"y":0,"time":2}"#), (0, "c", r#"{"x":3,"y":0,"time":3}"#)]);
    folder.refuses(&line, &[&topic.name, "made again"]);
}

#[test]
#[ignore = "needs a broker"]
fn rows_fit_a_topic_that_takes_only_small_batches() {
    let (fleet, sink) = (Fleet::new(), Topic::with_small_batches());
    fleet.publish(0, 1);
    fleet.folder.run(&format!("{} --until-end --output {}", fleet.line, sink.url));
    fleet.assert_delivered(&sink);
}

#[test]
#[ignore = "needs a broker"]
fn a_run_that_was_replaced_while_it_was_frozen_stops() {
    let (fleet, sink) = (Fleet::new(), Topic::new(2));
    let line = format!("{} --output {} --checkpoint-every 500 --checkpoint", fleet.line, sink.url);
    fleet.publish(0, 3);
    let first = fleet.folder.start(&format!("{line} first"));
    wait_until(|| !sink.read().is_empty());
    first.signal("STOP");
    crate::harness::copy_folder(&fleet.folder.path("first"), &fleet.folder.path("second"));
    (1..3).for_each(|part| fleet.publish(part, 3));
    fleet.folder.run(&format!("{line} second --until-end"));
    first.signal("CONT");
    first.wait().failed(&["a later run"]);
    fleet.assert_delivered(&sink);
}

//! The log of events, behind streams that resume and the webhook.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::client::{Server, column};
use crate::harness::{Folder, wait_until};

const SERVE: &str = "serve --metric euclidean --emit events --checkpoint state --checkpoint-every 300";
const SECRET: &str = "whsec_dGhpcyBpcyBvbmx5IGEgdGVzdA==";

fn start(folder: &Folder, flags: &str) -> Server {
    let server = Server::start(folder, &format!("TIMELY_KNN_WEBHOOK_SECRET={SECRET} {SERVE} {flags}"));
    server.call("PUT /queries/all", r#"{"x":0,"y":0,"radius":1e9}"#);
    server
}

/// Each enters, in the order of their numbers.
fn post(server: &Server, points: std::ops::Range<u64>) {
    server.post(&points.map(|id| json!({ "id": id, "x": id, "y": 0 }).to_string() + "\n").collect::<String>());
}

fn numbers(rows: &[Value]) -> Vec<u64> {
    rows.iter().map(|row| row["point"].as_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn a_stream_goes_on_through_kills_and_a_log_that_lost_its_end() {
    let (folder, mut rng, mut seen) = (Folder::new(), fastrand::Rng::with_seed(0), Vec::new());
    let (mut server, mut posted) = (start(&folder, ""), 0);
    let mut last = server.send("GET /stream", "").event().id;
    for round in 0..6 {
        for count in [1, 700, 2] {
            post(&server, posted..posted + count);
            posted += count;
        }
        drop(server);
        // As a power cut may. A checkpoint waits for the log, so this takes only rows that came after the latest.
        let segments = std::fs::read_dir(folder.path("state/events")).unwrap().map(|file| file.unwrap().path());
        let newest = std::fs::File::options().write(true).open(segments.max().unwrap()).unwrap();
        newest.set_len(newest.metadata().unwrap().len() - if round == 0 { 40 } else { 0 }).unwrap();
        server = start(&folder, "");
        let mut stream = server.send(&format!("GET /stream\nLast-Event-ID: {last}"), "");
        while seen.len() < posted as usize && (round == 5 || rng.u8(..4) > 0) {
            let event = stream.event();
            assert_eq!(event.name, "tick");
            seen.extend(numbers(&event.rows));
            last = event.id;
        }
    }
    assert!(seen.into_iter().eq(0..posted));
    for foreign in [format!("1{last}"), format!("{last}0"), "0-17".to_owned()] {
        assert_eq!(server.send(&format!("GET /stream\nLast-Event-ID: {foreign}"), "").event().name, "snapshot");
    }
}

#[test]
fn a_stream_opens_while_the_server_waits_for_its_input() {
    let folder = Folder::new();
    let mut server = Server::start(&folder, "serve --points -");
    let mut stream = server.send("GET /stream", "");
    assert_eq!(stream.status, 200);
    server.process.send("id,time,x,y\na,1,0,0\n");
    assert_eq!(stream.event().name, "snapshot");
}

#[derive(Default)]
struct Inbox {
    /// The body of each attempt, by its id.
    attempts: BTreeMap<String, Vec<u8>>,
    /// The ids of those that were acknowledged, each once.
    taken: Vec<String>,
    is_down: bool,
}

impl Inbox {
    fn rows(&self) -> Vec<Value> {
        self.taken.iter().flat_map(|id| serde_json::from_slice::<Vec<Value>>(&self.attempts[id]).unwrap()).collect()
    }
}

/// `None` if the sender goes away.
fn receive(stream: &TcpStream, inbox: &Mutex<Inbox>, rng: &mut fastrand::Rng) -> Option<()> {
    let (mut reader, mut headers) = (BufReader::new(stream), hyper::HeaderMap::new());
    let mut lines = (&mut reader).lines().map_while(Result::ok);
    assert_eq!(lines.next()?, "POST /hook?key=hush HTTP/1.1", "no redirect is followed");
    for line in lines.take_while(|line| !line.is_empty()) {
        let (name, value) = line.split_once(": ")?;
        headers.insert(name.parse::<hyper::header::HeaderName>().ok()?, value.parse().ok()?);
    }
    let mut body = vec![0; headers.get("content-length")?.to_str().ok()?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    standardwebhooks::Webhook::new(SECRET).unwrap().verify(&body, &headers).unwrap();
    let (id, inbox) = (headers["webhook-id"].to_str().unwrap().to_owned(), &mut *inbox.lock().unwrap());
    assert!(body.len() < 100_000 && *inbox.attempts.entry(id.clone()).or_insert_with(|| body.clone()) == body);
    let status = if inbox.is_down { 503 } else { [200, 204, 204, 204, 307, 0][rng.usize(..6)] };
    if status < 300 && !inbox.taken.contains(&id) {
        inbox.taken.push(id);
    }
    let reply = format!("HTTP/1.1 {status} -\r\nlocation: /other\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
    // With 0, the receiver dies between its work and its reply.
    { stream }.write_all(reply.as_bytes().get(..if status == 0 { 0 } else { reply.len() })?).ok()
}

/// Gives the flag that names it.
fn receiver() -> (String, Arc<Mutex<Inbox>>) {
    let (listener, inbox) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::default()));
    let flag = format!("--webhook http://{}/hook?key=hush", listener.local_addr().unwrap());
    let (own, mut rng) = (Arc::clone(&inbox), fastrand::Rng::with_seed(1));
    std::thread::spawn(move || listener.incoming().for_each(|stream| _ = receive(&stream.unwrap(), &own, &mut rng)));
    (flag, inbox)
}

#[test]
fn a_webhook_gets_every_row_in_order_whichever_side_fails() {
    let (folder, (flag, inbox), mut rng, mut posted) = (Folder::new(), receiver(), fastrand::Rng::with_seed(2), 0);
    for _ in 0..10 {
        let server = start(&folder, &flag);
        for _ in 0..rng.u8(1..5) {
            let count = [1, 3, 400][rng.usize(..3)];
            inbox.lock().unwrap().is_down = rng.u8(..3) == 0;
            post(&server, posted..posted + count);
            posted += count;
            std::thread::sleep(std::time::Duration::from_millis(rng.u64(..40)));
        }
    }
    inbox.lock().unwrap().is_down = false;
    let server = start(&folder, &flag);
    wait_until(|| server.metric("webhook_lag_rows") == 0.0);
    assert!(numbers(&inbox.lock().unwrap().rows()).into_iter().eq(0..posted));
}

#[test]
fn rows_that_outlast_the_log_are_counted_and_no_message_has_a_secret() {
    let (folder, (flag, inbox)) = (Folder::new(), receiver());
    inbox.lock().unwrap().is_down = true;
    let server = start(&folder, &format!("{flag} --retain 3s"));
    let first = server.send("GET /stream", "").event().id;
    post(&server, 0..7);
    let failure = server.process.await_note("the webhook fails");
    assert!(failure.contains("503") && !failure.contains("hush"), "{failure}");
    server.process.await_note("7 rows have left the log");
    assert_eq!(["lost_rows_total", "lag_rows"].map(|name| server.metric(&format!("webhook_{name}"))), [7.0, 0.0]);
    assert_eq!(server.send(&format!("GET /stream\nLast-Event-ID: {first}"), "").event().name, "snapshot");
    drop(server);

    inbox.lock().unwrap().is_down = false;
    let server = start(&folder, &flag);
    post(&server, 7..9);
    wait_until(|| server.metric("webhook_lag_rows") == 0.0);
    assert_eq!(column(&inbox.lock().unwrap().rows(), &["point"]), "7 8");
    let ended = folder.start(&format!("TIMELY_KNN_WEBHOOK_SECRET=hush! {SERVE} {flag}")).finish();
    assert!(!ended.stderr.contains("hush"));
    ended.failed(&["base64"]);
}

#[test]
fn a_copy_of_a_stopped_state_is_a_backup() {
    let folder = Folder::new();
    post(&start(&folder, ""), 0..3);
    crate::harness::copy_folder(&folder.path("state"), &folder.path("backup"));
    let server = start(&folder, "");
    post(&server, 3..5);
    let later = server.send("GET /stream", "").event().id;
    drop(server);
    std::fs::remove_dir_all(folder.path("state")).unwrap();
    std::fs::rename(folder.path("backup"), folder.path("state")).unwrap();
    let server = start(&folder, "");
    post(&server, 5..7);
    let first = server.send(&format!("GET /stream\nLast-Event-ID: {later}"), "").event();
    assert_eq!((&*first.name, numbers(&first.rows)), ("snapshot", vec![0, 1, 2, 5, 6]));
}

#[test]
fn new_flags_apply_after_the_rows_that_were_published() {
    let folder = Folder::new();
    let server = start(&folder, "--output out.jsonl --exit-margin 1e9");
    for x in [0.0, 1.5e9] {
        server.post(&json!({ "id": 1, "x": x, "y": 0 }).to_string());
    }
    post(&server, 2..3);
    let last = server.send("GET /stream", "").event().id;
    drop(server);
    folder.write("out.jsonl", "");
    let server = start(&folder, "--output out.jsonl");
    post(&server, 3..4);
    let rows = server.send(&format!("GET /stream\nLast-Event-ID: {last}"), "").event().rows;
    assert_eq!(column(&rows, &["point", "event"]), "1:exit");
}

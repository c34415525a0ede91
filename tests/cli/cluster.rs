//! Real processes on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crate::harness::{Folder, Running, wait_until};
use crate::history::{Model, Window, csv, records};
use crate::pieces::fleet;

/// The first connection of a pair is for heartbeats, and the second for data. With process 0, this one is for reading.
pub const READING_LINK: usize = 2;

pub struct Cluster {
    pub folder: Folder,
    addresses: Vec<String>,
}

impl Cluster {
    pub fn new(processes: usize) -> Self {
        let addresses: Vec<_> = (0..processes).map(|_| crate::ports::free_address()).collect();
        Self { folder: Folder::with(&[("hosts", &addresses.join("\r\n")), ("p.csv", "x,y\n0,0\n3,4\n")]), addresses }
    }

    pub fn start(&self, process: usize, line: &str) -> Running {
        self.folder.start(&format!("{line} -n {} --hostfile hosts -p {process}", self.addresses.len()))
    }

    /// Starts the first few of its processes, as a cluster of their own.
    pub fn start_some(&self, processes: usize, line: &str) -> Vec<Running> {
        (0..processes)
            .map(|process| self.folder.start(&format!("{line} -n {processes} --hostfile hosts -p {process}")))
            .collect()
    }

    /// Starts process 1 of two, whose connections go through a [`relay`].
    pub fn start_relayed(
        &self,
        line: &str,
        passes: impl Fn(usize, &mut [u8]) -> bool + Clone + Send + 'static,
    ) -> Running {
        self.folder.write("relayed", [relay(self.addresses[0].clone(), passes), self.addresses[1].clone()].join("\n"));
        self.folder.start(&format!("{line} -n 2 --hostfile relayed -p 1"))
    }

    /// Gives what process 0 has printed.
    #[track_caller]
    pub fn run(&self, processes: usize, line: &str) -> String {
        self.start_some(processes, line).into_iter().map(|process| process.finish().succeeded()).collect()
    }

    /// Starts every process on a pipe, and waits until the first tick is out.
    #[cfg(unix)]
    fn running<const N: usize>(&self, flags: &str) -> [Running; N] {
        let mut all = std::array::from_fn(|process| self.start(process, &format!("watch --points - --self {flags}")));
        let first: &mut Running = &mut all[0];
        first.send("time,x,y\n1,0,0\n1,3,4\n2,9,9\n");
        assert_eq!([first.next_row(), first.next_row(), first.next_row()][2], "1,1,0,5.0,1");
        all
    }
}

#[test]
fn three_processes_match_brute_force_and_resume_as_one() {
    let (cluster, points, window) = (Cluster::new(3), records(5, 700, 150), Window::Time(20));
    cluster.folder.write("p.csv", csv(&points, ""));
    let line = format!("watch --points p.csv --self {} --output out.csv --checkpoint state", window.flags());
    let clustered = format!("TIMELY_KNN_SECRET=hush {line} --checkpoint-every 300 -w 2");
    for process in [2, 1, 0].map(|process| cluster.start(process, &clustered)) {
        assert_eq!(process.finish().succeeded(), "");
    }
    let expected = Model { points: &points, queries: None, window }.changes();
    assert!(cluster.folder.read("out.csv") == expected);
    assert!(cluster.folder.start(&line).finish().stderr.contains("resumed"));
    assert!(cluster.folder.read("out.csv") == expected);
}

#[test]
fn conditions_reach_the_other_processes() {
    let (cluster, points, window) = (Cluster::new(2), records(6, 400, 90), Window::Last(70));
    let rules = csv(&points, "").replace('\n', ",kind >= query.kind\n").replacen("kind >= query.kind", "rule", 1);
    cluster.folder.write("p.csv", rules);
    let flags = window.flags().replace("--group kind", "--where `kind <= query.kind` --query-where rule");
    let [second, first] = [1, 0].map(|process| cluster.start(process, &format!("watch --points p.csv --self {flags}")));
    assert!(first.finish().succeeded() == Model { points: &points, queries: None, window }.changes());
    assert_eq!(second.finish().succeeded(), "");
}

#[test]
fn a_tree_spread_over_processes_keeps_groups_apart() {
    let cluster = Cluster::new(2);
    let points: String = (0..900).map(|x| format!("{x},0,{}\n", x % 3)).collect();
    let queries: String = (1..100).map(|step| format!("{},0,0\n", 9 * step + 1)).collect();
    cluster.folder.write("p.csv", format!("x,y,kind\n{points}"));
    cluster.folder.write("q.csv", format!("x,y,kind\n{queries}"));
    let mut expected = "time,query,rank,point,distance\n".to_owned();
    for (query, x) in (9..900).step_by(9).enumerate() {
        expected += &format!("900,{query},1,{x},1.0\n900,{query},2,{},2.0\n", x + 3);
    }
    let line = "search --points p.csv --queries q.csv -k 2 --group kind --index sat -w 2";
    let [second, first] = [1, 0].map(|process| cluster.start(process, line));
    assert_eq!(first.finish().succeeded(), expected);
    assert_eq!(second.finish().succeeded(), "");
}

#[test]
fn strays_at_start_up_are_ignored() {
    let (cluster, line) = (Cluster::new(2), "TIMELY_KNN_SECRET=hush search --points p.csv --self");
    let first = cluster.start(0, line);
    let connect = || {
        let attempt = |_| {
            TcpStream::connect(&cluster.addresses[0])
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(10)))
                .ok()
        };
        (0..10_000).find_map(attempt).unwrap()
    };
    let _silent = connect();
    drop(connect());
    connect().write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    cluster.start(1, &line.replace("hush", "guess")).finish().failed(&["TIMELY_KNN_SECRET"]);
    first.await_note("another secret");
    let second = cluster.start(1, line);
    assert_eq!(first.finish().succeeded(), "time,query,rank,point,distance\n2,1,1,0,5.0\n");
    assert_eq!(second.finish().succeeded(), "");
}

#[test]
fn an_absent_peer_is_named() {
    let cluster = Cluster::new(2);
    for process in [0, 1] {
        let run = cluster.start(process, "watch --points p.csv --self --peer-timeout 300ms");
        assert_eq!(run.finish().failed(&[&cluster.addresses[1 - process], "--peer-timeout"]), "");
    }
}

#[test]
fn other_flags_are_named_on_both_sides() {
    let cluster = Cluster::new(2);
    for run in [0, 1].map(|process| cluster.start(process, &format!("watch --points p.csv --self -k {}", 5 + process)))
    {
        run.finish().failed(&["other flags", "-k is"]);
    }
}

#[test]
fn every_process_gives_the_first_cause() {
    let cluster = Cluster::new(3);
    cluster.folder.write("bad.csv", "x,y\n0,0\n3,north\n");
    for run in [0, 1, 2].map(|process| cluster.start(process, "watch --points bad.csv --self")) {
        run.finish().failed(&["bad.csv, line 3"]);
    }
    let panics = "TIMELY_KNN_CRASH_AT=last-worker:1 watch --points p.csv --self -w 2";
    cluster.folder.start(panics).finish().crashed(&["internal error", "last-worker"]);
    for run in [0, 1, 2].map(|process| cluster.start(process, panics)) {
        run.finish().crashed(&["internal error", "last-worker"]);
    }
}

#[cfg(unix)]
#[test]
fn a_killed_peer_ends_the_others() {
    let cluster = Cluster::new(3);
    let [first, second, third] = cluster.running("");
    second.signal("KILL");
    for run in [first, third] {
        run.wait().failed(&["process 1"]);
    }
}

#[cfg(unix)]
#[test]
fn a_frozen_peer_ends_the_run_and_a_pause_in_the_input_does_not() {
    let cluster = Cluster::new(2);
    let [mut first, second] = cluster.running("--peer-timeout 5s");
    std::thread::sleep(Duration::from_millis(5_500));
    first.send("3,1,1\n");
    assert!(first.next_row().starts_with("2,"));
    second.signal("STOP");
    first.wait().failed(&[&cluster.addresses[1], "silent"]);
}

/// Passes connections on to `target`. `passes` sees a connection's number and some of its bytes, and may change or lose them.
fn relay(target: String, passes: impl Fn(usize, &mut [u8]) -> bool + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for (number, near) in listener.incoming().flatten().take(3).enumerate() {
            let mut far = None;
            wait_until(|| TcpStream::connect(&target).map(|socket| far = Some(socket)).is_ok());
            let far = far.unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                let (passes, mut buffer) = (passes.clone(), [0; 4096]);
                thread::spawn(move || {
                    while let Ok(count @ 1..) = from.read(&mut buffer) {
                        if passes(number, &mut buffer[..count]) {
                            drop(to.write_all(&buffer[..count]));
                        }
                    }
                    // Timely hands on a peer's last messages only once it has seen the end.
                    if passes(number, &mut []) {
                        drop(to.shutdown(Shutdown::Write));
                    }
                });
            }
        }
    });
    address
}

#[test]
fn a_stalled_link_between_two_other_processes_ends_all() {
    for first_to_stall in [0, 1] {
        let (cluster, is_stalled) = (Cluster::new(3), Arc::new(AtomicBool::new(false)));
        let stalls = Arc::clone(&is_stalled);
        let mut addresses = cluster.addresses.clone();
        addresses[1] = relay(addresses[1].clone(), move |number, _| number < first_to_stall || !stalls.load(SeqCst));
        cluster.folder.write("relayed", addresses.join("\n"));
        let line = "watch --points - --self --peer-timeout 5s";
        let third = cluster.folder.start(&format!("{line} -n 3 --hostfile relayed -p 2"));
        let [mut first, second] = [0, 1].map(|process| cluster.start(process, line));
        first.send("time,x,y\n1,0,0\n1,3,4\n2,9,9\n");
        assert_eq!([first.next_row(), first.next_row(), first.next_row()][2], "1,1,0,5.0,1");
        is_stalled.store(true, SeqCst);
        first.send("3,1,1\n");
        first.wait().failed(&["silent"]);
        [second, third].into_iter().for_each(|run| drop(run.wait().failed(&[])));
    }
}

#[test]
fn a_secret_hides_the_traffic_and_a_changed_byte_is_an_error() {
    let points: String = (0..3_000).map(|id| format!("van {id},{id},1234.5678\n")).collect();
    let line = "search --points p.csv --queries q.csv -k 1 --routing key --peer-timeout 20s";
    for (secret, changes) in [("", false), ("TIMELY_KNN_SECRET=hush", false), ("TIMELY_KNN_SECRET=hush", true)] {
        let (cluster, heard) = (Cluster::new(2), Arc::new(std::sync::Mutex::new(Vec::new())));
        cluster.folder.write("p.csv", format!("id,x,y\n{points}"));
        cluster.folder.write("q.csv", "x,y\n7,1234.5678\n");
        let own = Arc::clone(&heard);
        let passes = move |_, bytes: &mut [u8]| {
            bytes.iter_mut().skip(3_000).take(changes.into()).for_each(|byte| *byte ^= 1);
            own.lock().unwrap().extend_from_slice(bytes);
            true
        };
        let _second = cluster.start_relayed(&format!("{secret} {line}"), passes);
        let first = cluster.start(0, &format!("{secret} {line}"));
        if changes {
            first.finish().failed(&["process 1", "changed on their way"]);
            continue;
        }
        assert!(first.next_row().starts_with("time") && first.next_row().contains("van 7,"));
        let is_readable = heard.lock().unwrap().windows(8).any(|bytes| bytes == 1234.5678_f64.to_le_bytes());
        assert_eq!(is_readable, secret.is_empty());
    }
}

#[test]
fn a_changed_byte_on_the_link_for_reading_is_an_error() {
    let (cluster, line) = (Cluster::new(2), "TIMELY_KNN_SECRET=hush search --points p.csv --self -k 1");
    cluster
        .folder
        .write("p.csv", format!("id,time,x,y\n{}", fleet(|_, [id, time, x, y]| format!("{id},{time},{x},{y}\n"))));
    let second = cluster.start_relayed(line, |number, bytes| {
        // Only a parsed piece is this long.
        bytes.iter_mut().skip(3_000).take((number == READING_LINK).into()).for_each(|byte| *byte ^= 1);
        true
    });
    cluster.start(0, line).finish().failed(&["process 1", "changed on their way"]);
    second.finish().failed(&[]);
}

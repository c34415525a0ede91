//! Subscriptions, and servers that follow a source.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::client::{Server, column};
use crate::harness::{Folder, wait_until};

#[test]
fn subscribers_who_come_during_writes_all_add_up_to_brute_force() {
    const QUERIES: [[i32; 2]; 3] = [[10, 10], [50, 50], [90, 20]];
    let folder = Folder::new();
    let server = Server::start(&folder, "serve --metric manhattan -k 5 -w 2 --output rows.jsonl --format jsonl");
    for (id, [x, y]) in QUERIES.iter().enumerate() {
        server.call(&format!("PUT /queries/{id}"), &json!({ "x": x, "y": y }).to_string());
    }
    let mut random = fastrand::Rng::with_seed(1);
    let moves: Vec<_> = (0..600).map(|_| (random.usize(..40), [random.i32(0..100), random.i32(0..100)])).collect();
    let bodies = moves.chunks(10).map(|moves| {
        moves.iter().map(|(id, [x, y])| json!({ "id": id, "x": x, "y": y }).to_string() + "\n").collect::<String>()
    });
    let bodies: Vec<_> = bodies.collect();
    let mut streams = Vec::new();
    for bodies in bodies.chunks(10) {
        std::thread::scope(|scope| {
            let address = &server.address;
            let subscriber = scope.spawn(move || super::client::send(address, "GET /stream", ""));
            bodies.iter().for_each(|body| drop(server.post(body)));
            streams.push(subscriber.join().unwrap());
        });
    }
    server.call("PUT /queries/last", r#"{"x":0,"y":0}"#);

    let latest: std::collections::BTreeMap<_, _> = moves.into_iter().collect();
    let mut expected = BTreeSet::new();
    for (query, [x, y]) in QUERIES.iter().enumerate() {
        let mut all: Vec<_> = latest.iter().map(|(id, [a, b])| ((a - x).abs() + (b - y).abs(), id)).collect();
        all.sort_unstable();
        expected.extend(all[..5].iter().map(|(distance, id)| format!("{query}:{id}:{distance}.0")));
    }
    let add_up = |rows: &mut dyn Iterator<Item = Value>| {
        let mut held = BTreeSet::new();
        for row in rows.take_while(|row| row["query"] != "last") {
            let (leaves, pair) = (row["diff"] == -1, column(&[row], &["query", "point", "distance"]));
            assert!(if leaves { held.remove(&pair) } else { held.insert(pair) }, "a gap or an overlap");
        }
        held
    };
    assert_eq!(server.metric("subscribers"), 6.0);
    for mut stream in streams {
        assert_eq!(add_up(&mut std::iter::repeat_with(|| stream.event().rows).flatten()), expected);
    }
    assert_eq!(add_up(&mut folder.read("rows.jsonl").lines().map(|row| serde_json::from_str(row).unwrap())), expected);
    wait_until(|| server.metric("subscribers") == 0.0);
}

#[test]
fn a_stream_resumes_and_its_snapshot_has_those_in_the_margin() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve --metric euclidean --emit events --radius 10 --exit-margin 5");
    let go = |id: &str, x: u32| server.post(&json!({ "id": id, "x": x, "y": 0 }).to_string());
    let follow =
        |last: &str| server.send(&format!("GET /stream?query=a+fence+with+a+long+id\nLast-Event-ID: {last}"), "");
    for id in ["a%20fence%20with%20a%20long%20id", "other"] {
        server.call(&format!("PUT /queries/{id}"), r#"{"x":0,"y":0}"#);
    }
    for (id, x) in [("in", 1), ("leaving", 2), ("leaving", 12), ("coming", 11)] {
        go(id, x);
    }
    assert_eq!(server.ids("GET /queries/other", ""), "in");
    assert_eq!(server.ids("POST /search", r#"{"x":11,"y":0,"k":1}"#), "coming");

    let snapshot = follow("from-another-run").event();
    assert_eq!(
        (&*snapshot.name, &*column(&snapshot.rows, &["point", "distance"])),
        ("snapshot", "in:1.0 leaving:12.0")
    );
    go("leaving", 16);
    go("coming", 9);
    let mut stream = follow(&snapshot.id);
    let ticks = [stream.event(), stream.event()];
    assert_eq!(ticks.each_ref().map(|tick| column(&tick.rows, &["point", "event"])), ["leaving:exit", "coming:enter"]);
    assert_eq!(follow(&ticks[0].id).event().id, ticks[1].id);
}

#[test]
fn queries_do_not_wait_for_a_quiet_source() {
    let (folder, line) = (Folder::new(), "serve --points - --checkpoint state");
    let mut server = Server::start(&folder, line);
    assert_eq!(server.send("GET /healthz", "").status, 200);
    server.process.send("id,time,x,y,seats\n");
    let answer = server.call("PUT /queries/early", r#"{"x":0,"y":0,"k":1}"#);
    assert_eq!(answer, json!({ "time": null, "neighbors": [] }));
    server.process.send("a,1,3,4,2\nb,1,6,8,7\nc,2,0,1,7\n");
    wait_until(|| server.call("GET /queries/early", "")["time"] == 1);
    assert_eq!(server.ids("PUT /queries/big", r#"{"x":0,"y":0,"where":"seats > 4 AND absent IS NULL"}"#), "b");
    server.call("DELETE /queries/early", "");
    server.refuses("POST /points\nContent-Type: text/csv", "x,y\n1,1", 409, "--points");

    drop(server);
    let mut server = Server::start(&folder, line);
    assert_eq!(server.ids("GET /queries/big", ""), "b");
    server.refuses("GET /queries/early", "", 404, "no query");
    let mut stream = server.send("GET /stream", "");
    assert_eq!(column(&stream.event().rows, &["query", "point"]), "early:a");
    server.process.send("id,time,x,y,seats\nd,3,9,9,1\n");
    let tick = stream.event().rows;
    assert_eq!(column(&tick, &["time", "query", "point", "diff"]), "2:big:c:1 2:big:b:1 2:early:a:-1");
}

#[test]
fn queries_put_after_a_pipe_ended_are_there_when_a_new_one_is_quiet() {
    let (folder, line) = (Folder::new(), "serve --points - --checkpoint state");
    let mut server = Server::start(&folder, line);
    server.process.send("id,time,x,y\na,1,1,1\n");
    server.process.close_input();
    for (tick, id) in (2..).zip(["first", "second"]) {
        wait_until(|| server.call("POST /search", r#"{"x":0,"y":0}"#)["time"] == tick - 1);
        server.call(&format!("PUT /queries/{id}"), r#"{"x":0,"y":0}"#);
    }
    drop(server);
    assert_eq!(Server::start(&folder, line).ids("GET /queries/second", ""), "a");
}

#[test]
fn files_are_served_after_their_end() {
    let folder = Folder::with(&[("points.csv", "id,lat,lon\na,1,1\nb,2,2\n"), ("queries.csv", "id,lat,lon\nq,3,3\n")]);
    let server = Server::start(&folder, "serve --points points.csv --queries queries.csv");
    wait_until(|| server.metric("points") == 2.0);
    assert_eq!(server.ids("GET /queries/q", ""), "b a");
    let mut stream = server.send("GET /stream?query=new", "");
    assert_eq!(server.ids("PUT /queries/new", r#"{"lat":0,"lon":0}"#), "a b");
    assert_eq!([stream.event(), stream.event()].map(|event| column(&event.rows, &["point"])), ["", "a b"]);
    #[cfg(unix)]
    {
        server.process.signal("TERM");
        assert_eq!(server.process.wait().succeeded(), "");
    }
}

#[test]
fn queries_do_not_age_the_points_of_a_file_that_has_ended() {
    let folder = Folder::with(&[("points.csv", "id,time,x,y\na,1,1,1\nb,2,2,2\nc,3,3,3\n")]);
    let server = Server::start(&folder, "serve --points points.csv --window 3");
    wait_until(|| server.metric("points") == 3.0);
    for query in 0..4 {
        assert_eq!(server.ids(&format!("PUT /queries/{query}"), r#"{"x":0,"y":0}"#), "a b c");
    }
}

//! What a server keeps from one run to the next, whatever changes in between.

use std::fs;

use super::client::{Server, column};
use crate::harness::Folder;

const PLANE: &str = "serve --metric euclidean --checkpoint state";
const YARD: &str = r#"{"x":0,"y":0,"radius":5}"#;

fn at(id: &str, x: u32) -> String {
    format!("{{\"id\":\"{id}\",\"x\":{x},\"y\":0,\"seats\":{x}}}\n")
}

/// A file's rows without their times.
fn rows(folder: &Folder, name: &str) -> String {
    folder.read(name).lines().skip(1).map(|row| row.split_once(',').unwrap().1).collect::<Vec<_>>().join(" ")
}

/// Each way of ending leaves the state in another place: a checkpoint, or the journal.
fn both_ways(test: impl Fn(&Folder, &dyn Fn(Server))) {
    test(&Folder::new(), &drop);
    test(&Folder::new(), &|server| {
        server.process.signal("TERM");
        server.process.wait().succeeded();
    });
}

#[test]
fn a_plain_server_keeps_its_state() {
    let (folder, port) = (Folder::new(), crate::ports::free_address().split_off("127.0.0.1:".len()));
    let line = format!("serve --metric euclidean --listen 127.0.0.1:{port} --output /dev/stdout");
    let first = Server::start(&folder, &line);
    first.call("PUT /queries/yard", YARD);
    first.post(&at("a", 1));
    drop(first);
    let second = Server::start(&folder, &line);
    second.post(&at("b", 2));
    assert_eq!(second.ids("GET /queries/yard", ""), "a b");
    assert!(second.process.next_row().starts_with("time") && second.process.next_row().contains(",yard,b,"));
    drop(second);
    assert!(folder.path(&format!("timely-knn-{port}/current")).exists());
    Server::start(&folder, &format!("{line} --in-memory")).refuses("GET /queries/yard", "", 404, "no query");
}

#[test]
fn a_new_window_reports_the_answers_that_change() {
    both_ways(|folder, end| {
        let start = |flags: &str| Server::start(folder, &format!("{PLANE} --output out.csv {flags}"));
        let server = start("--last 3");
        server.call("PUT /queries/near", r#"{"x":0,"y":0,"k":1}"#);
        [("a", 1), ("b", 2), ("c", 3), ("d", 4)].into_iter().for_each(|(id, x)| drop(server.post(&at(id, x))));
        end(server);
        let before = "near,a,1.0,1 near,a,1.0,-1 near,b,2.0,1";
        for (flags, answer, more) in [
            ("--window 1h", "b", ""),
            ("--last 1 -w 2", "d", " near,b,2.0,-1 near,d,4.0,1"),
            ("", "d", " near,b,2.0,-1 near,d,4.0,1"),
        ] {
            let server = start(flags);
            assert_eq!(server.ids("GET /queries/near", ""), answer, "{flags}");
            assert_eq!(rows(folder, "out.csv"), format!("{before}{more}"), "{flags}");
            end(server);
        }
    });
}

#[test]
fn a_narrower_margin_lets_go_of_the_points_in_it() {
    both_ways(|folder, end| {
        let start = |flags: &str| Server::start(folder, &format!("{PLANE} --emit events --output out.csv {flags}"));
        let server = start("--exit-margin 3");
        server.call("PUT /queries/yard", YARD);
        server.post(&[at("a", 1), at("b", 2), at("a", 6), at("b", 8)].concat());
        end(server);
        let server = start("--exit-margin 2 --dwell 1ms");
        crate::harness::wait_until(|| folder.read("out.csv").contains("dwell"));
        let expected = "yard,a,1.0,enter,new yard,b,2.0,enter,new yard,b,8.0,exit,query yard,a,6.0,dwell,";
        assert_eq!(rows(folder, "out.csv"), expected);
        end(server);
    });
}

#[test]
fn outputs_are_rotated_and_reformed_without_losing_or_repeating_a_row() {
    both_ways(|folder, end| {
        let add = |flags: &str, id: &str, x| {
            let server = Server::start(folder, &format!("{PLANE} {flags}"));
            server.post(&at(id, x));
            let answer = server.call("PUT /queries/yard", YARD);
            end(server);
            answer["neighbors"].as_array().unwrap().clone()
        };
        add("--output out.csv --window 30m", "a", 1);
        fs::rename(folder.path("out.csv"), folder.path("rotated.csv")).unwrap();
        add("--output out.csv --window 1800s", "b", 2);
        let answer = add("--output out.csv --keep seats", "c", 3);
        assert_eq!(column(&answer, &["point", "point.seats"]), "a:1 b:2 c:3");
        let files = ["rotated.csv", "out.csv.1", "out.csv"].map(|name| rows(folder, name));
        assert_eq!(files, ["yard,a,1.0,1", "yard,b,2.0,1", "yard,c,3.0,1,3"]);
        folder.write("out.csv", "");
        add("--output out.csv --keep seats", "d", 4);
        assert_eq!(add("", "e", 5).len(), 5);
        assert_eq!(rows(folder, "out.csv"), "yard,d,4.0,1,4");
        let server = Server::start(folder, &format!("{PLANE} --output running.csv"));
        server.post(&at("f", 1));
        folder.write("running.csv", "");
        server.post(&at("g", 2));
        assert!(folder.read("running.csv").starts_with("time,") && rows(folder, "running.csv") == "yard,g,2.0,1");
    });
}

#[test]
fn what_cannot_change_is_refused_with_its_value() {
    let folder = Folder::new();
    Server::start(&folder, "serve --checkpoint state").call("PUT /queries/yard", YARD);
    let refused = folder.start("serve --checkpoint state --listen 127.0.0.1:0 --metric euclidean").finish();
    assert!(!refused.stderr.contains("delete"));
    refused.failed(&["--metric was haversine"]);
    Server::start(&folder, "serve --checkpoint state --metric haversine -k 3").call("GET /queries/yard", "");
}

#[test]
fn an_edited_file_of_queries_changes_only_what_was_edited() {
    both_ways(|folder, end| {
        let start = |queries: &str| {
            folder.write("q.csv", format!("id,x,y,radius\n{queries}"));
            Server::start(folder, &format!("{PLANE} --queries q.csv"))
        };
        let server = start("same,0,0,1\nwider,0,0,1\ngone,0,0,1\nreplaced,0,0,1\nput,0,0,1\n");
        server.post(&[at("a", 1), at("b", 2)].concat());
        ["replaced", "put"].into_iter().for_each(|id| drop(server.call(&format!("PUT /queries/{id}"), YARD)));
        end(server);
        for _ in 0..2 {
            let server = start("new,2,0,0\nsame,0,0,1\nwider,0,0,2\nreplaced,0,0,1\n");
            let answers =
                ["same", "wider", "new", "replaced", "put"].map(|id| server.ids(&format!("GET /queries/{id}"), ""));
            assert_eq!(answers, ["a", "a b", "b", "a b", "a b"]);
            server.refuses("GET /queries/gone", "", 404, "no query");
            end(server);
        }
        assert_eq!(Server::start(folder, PLANE).ids("GET /queries/new", ""), "b");
    });
}

#[test]
fn one_bodys_fixes_take_effect_in_the_order_of_their_stamps() {
    both_ways(|folder, end| {
        let line = format!("{PLANE} --emit events --keep time --output out.csv --slide 50ms");
        let server = Server::start(folder, &line);
        server.call("PUT /queries/yard", YARD);
        let table = "id,time,x,y\nvan,10,9,0\nvan,40,2,0\nbus,20,3,0\nvan,30,8,0\nvan,20,1,0\n";
        assert_eq!(server.call("POST /points\nContent-Type: text/csv", table)["accepted"], 5);
        end(server);
        assert_eq!(Server::start(folder, &line).ids("GET /queries/yard", ""), "van bus");
        let expected = "yard,bus,3.0,enter,new,20 yard,van,1.0,enter,moved,20 yard,van,1.0,exit,moved,30 yard,van,2.0,enter,moved,40";
        assert_eq!(rows(folder, "out.csv"), expected);
    });
}

#[test]
fn a_stamp_from_the_future_freezes_nothing() {
    let (folder, now) = (Folder::new(), || jiff::Timestamp::now().to_string());
    let fix = |x: u32, time: &str| format!(r#"{{"id":"van","x":{x},"y":0,"time":"{time}"}}"#);
    Server::start(&folder, PLANE).post(&fix(1, "2999-01-01T00:00:00Z"));
    let server = Server::start(&folder, PLANE);
    assert_eq!(server.post(&fix(9, &now()))["outdated"], serde_json::Value::Null);
    assert_eq!(server.ids("POST /search", YARD), "");
    let millis = || jiff::Timestamp::now().as_millisecond();
    server.post(&fix(1, &(millis() + 31_000_000_000).to_string()));
    assert_eq!(server.post(&fix(9, &millis().to_string()))["outdated"], serde_json::Value::Null);
}

#[test]
fn damage_inside_a_journal_is_refused_and_a_torn_end_is_dropped() {
    let (folder, name) = (Folder::new(), "state/journals/0/00000000000000000000");
    let server = Server::start(&folder, PLANE);
    (1..4).for_each(|x| drop(server.post(&at(&format!("p{x}"), x))));
    drop(server);
    let good = fs::read(folder.path(name)).unwrap();
    // A length, a checksum, and bodies.
    for place in [0, 2, 5, 9, good.len() / 2] {
        let mut damaged = good.clone();
        damaged[place] ^= 0x10;
        folder.write(name, &damaged);
        folder.refuses(&format!("{PLANE} --listen 127.0.0.1:0"), &["is damaged at byte"]);
        assert!(fs::read(folder.path(name)).unwrap() == damaged);
    }
    folder.write(name, [&good[..], &good[..11], &[0; 40]].concat());
    assert_eq!(Server::start(&folder, PLANE).ids("POST /search", YARD), "p1 p2 p3");
}

#[test]
fn the_directories_of_version_2_open() {
    for (name, queries) in [("server-v2", ""), ("server-v2-queries", "--queries queries.csv")] {
        let (folder, long) = (Folder::of_fixture(name), "a van with a long id");
        let (line, before) = (format!("{PLANE} --emit events {queries}"), rows(&folder, "out.csv"));
        let server = Server::start(&folder, &format!("{line} --exit-margin 2 --keep name --output out.csv"));
        assert_eq!(server.ids("GET /queries/large", ""), format!("{long} c"));
        let definition = server.call("GET /queries/large", "")["query"].to_string();
        assert_eq!(server.ids("POST /search", &definition), format!("{long} c"), "{definition}");
        server.refuses("GET /queries/dropped", "", 404, "no query");
        let asked = server.call("POST /search", r#"{"x":0,"y":0,"where":"seats > 0 or colour = 1"}"#);
        assert_eq!(asked["unknown_names"], serde_json::json!(["colour"]));
        assert_eq!(server.post(r#"{"id":"b","x":1,"y":0,"time":55}"#)["outdated"], 1);
        server.post(r#"{"id":"b","x":8,"y":0,"name":"Bo"}"#);
        assert_eq!(rows(&folder, "out.csv"), format!("{before} yard,b,6.0,exit,moved,Bo"));
        assert_eq!(server.metric("queries"), if queries.is_empty() { 2.0 } else { 3.0 });

        let folder = Folder::of_fixture(name);
        let answer = Server::start(&folder, &format!("{line} --keep seats --window 1h")).call("GET /queries/yard", "");
        assert_eq!(column(answer["neighbors"].as_array().unwrap(), &["point", "point.seats"]), format!("{long}:7 c:9"));
    }
}

//! Writes, answers and refusals.

use serde_json::json;

use super::client::{Server, column};
use crate::harness::{Folder, wait_until};

const YARD: &str = r#"{"type":"Polygon","coordinates":[[[16,48],[17,48],[17,49],[16,49],[16,48]]]}"#;
const LONG_ID: &str = "a van whose id is too long for a key";

#[test]
fn points_come_in_every_format_and_queries_in_every_form() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve --keep driver -w 2");
    let post = |kind: &str, body: &str| server.call(&format!("POST /points\nContent-Type: {kind}"), body);
    let reply = server
        .post("{\"id\":\"a\",\"lat\":48.1,\"lon\":16.5,\"seats\":7}\n\n{\"id\":\"x\",\"lat\":91,\"lon\":0}\nno\n");
    assert_eq!(reply["accepted"], 1);
    assert_eq!(column(reply["rejected"].as_array().unwrap(), &["line", "number"]), "3:2 4:3");
    post("text/csv; charset=utf-8", "\u{feff}Longitude;Latitude;ID;Driver\r\n16,5;48,2;b;Zoë\r\n");
    post("application/json", &json!([{ "id": 7, "lat": 48.3, "lng": 16.5, "car": { "seats": 2 } }]).to_string());
    let feature =
        json!({ "type": "Feature", "id": LONG_ID, "geometry": { "type": "Point", "coordinates": [16.5, 49.5] } });
    post("application/geo+json", &format!(r#"{{"type":"FeatureCollection","features":[{feature}]}}"#));
    assert_eq!(server.post(""), json!({ "accepted": 0, "rejected": [] }));
    assert_eq!(["points", "rejected_total", "records_total"].map(|name| server.metric(name)), [4.0, 2.0, 4.0]);

    let search = |body: &str| server.ids("POST /search", body);
    assert_eq!(search(r#"{"lat":50,"lon":16.5}"#), format!("{LONG_ID} 7 b a"));
    assert_eq!(search("{\n\"lat\": 48.21,\n\"lon\": 16.5,\n\"radius\": \"11km\"\n}"), "b 7");
    assert_eq!(search(r#"{"lat":50,"lon":16.5,"where":"seats >= query.need OR car.seats = 2","need":5}"#), "7 a");
    assert_eq!(search(r#"{"lat":50,"lon":16.5,"where":"unheard_of IS NOT NULL"}"#), "");
    assert_eq!(search(YARD), "7 a b");
    assert_eq!(server.call("POST /search", r#"{"lat":48.2,"lon":16.5}"#)["neighbors"][0]["point.driver"], "Zoë");

    let feature = format!(r#"{{"type":"Feature","id":"other","geometry":{YARD},"properties":{{"id":null,"k":4}}}}"#);
    let path = "/queries/the%20yard%2F%C3%A9,%20with%20a%20long%20id";
    assert_eq!(server.ids(&format!("PUT {path}"), &feature), format!("7 a b {LONG_ID}"));
    server.post(&format!("{{\"id\":\"a\",\"op\":\"delete\"}}\n{{\"id\":\"{LONG_ID}\",\"op\":\"delete\"}}"));
    assert_eq!(server.ids(&format!("GET {path}"), ""), "7 b");
    assert_eq!(["points", "queries"].map(|name| server.metric(name)), [2.0, 1.0]);
    assert_eq!(server.call(&format!("DELETE {path}"), ""), json!({}));
    for request in [format!("GET {path}"), format!("DELETE {path}"), "GET /queries/other".to_owned()] {
        server.refuses(&request, "", 404, "no query");
    }
    server.process.signal("TERM");
    assert!(server.process.await_note(" records, ").contains(", 2 rejects, "));
}

#[test]
fn a_bad_request_changes_nothing() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve --rejects bad.jsonl");
    for (body, words) in [
        ("", "one JSON object"),
        ("[]", "one JSON object"),
        (r#"{"lat":1}"#, "no position"),
        (r#"{"lat":1,"lon":1,"k":0}"#, "k"),
        (r#"{"lat":1,"lon":1,"k":2000000}"#, "limit"),
        (r#"{"lat":1,"lon":1,"where":"n >"}"#, "cannot be parsed"),
        (r#"{"lat":1,"lon":1,"op":"delete"}"#, "DELETE"),
        (r#"{"type":"FeatureCollection","features":[]}"#, "collection"),
    ] {
        server.refuses("PUT /queries/q", body, 400, words);
    }
    let (json, good) = ("POST /points\nContent-Type: application/json", r#"{"id":"a","lat":1,"lon":1}"#);
    server.refuses(json, &format!("[{good},"), 400, "truncated");
    server.refuses(json, &format!("{good}\n{}", "{}\n".repeat(10_001)), 400, "none is taken");
    server.refuses(&format!("{json}\nContent-Length: 67108865"), "", 413, "64 MiB");
    server.refuses(&format!("{json}\nContent-Encoding: gzip"), good, 415, "plain");
    server.refuses("POST /points", good, 415, "application/x-ndjson");
    server.refuses("GET /queries/%FF", "", 400, "UTF-8");
    server.refuses("GET /point", "", 404, "/points");
    assert!(server.send("GET /points", "").head.contains("allow: post"));
    for foreign in ["Origin: https://example.org", "Origin: null", "Host: localhost.example.org"] {
        server.refuses(&format!("{json}\n{foreign}"), good, 403, "TIMELY_KNN_TOKEN");
    }
    assert_eq!(["points", "queries", "rejected_total"].map(|name| server.metric(name)), [0.0; 3]);

    server.call(&format!("{json}\nHost: localhost:1\nOrigin: http://[::1]:1"), r#"{"id":"a","lat":"north","lon":1}"#);
    assert_eq!((folder.rejects().len(), server.metric("rejected_total")), (1, 1.0));
}

#[test]
fn a_token_guards_all_but_the_health_check_and_the_page() {
    let folder = Folder::new();
    folder.refuses("serve --listen 0.0.0.0:0", &["TIMELY_KNN_TOKEN"]);
    folder.refuses("TIMELY_KNN_TOKEN= serve --listen 127.0.0.1:0", &["not empty"]);
    let server = Server::start(&folder, "TIMELY_KNN_TOKEN=sesame serve");
    for request in ["POST /points", "PUT /queries/q", "POST /search", "GET /stream", "GET /metrics", "GET /map/state"] {
        server.refuses(request, "", 401, "Bearer");
        server.refuses(&format!("{request}\nAuthorization: Bearer sesam"), "", 401, "wrong");
    }
    server.call("POST /search\nHost: example.org\nAuthorization: bearer sesame", r#"{"lat":1,"lon":1}"#);
    assert_eq!(["/healthz", "/", "/map/main.js"].map(|path| server.send(&format!("GET {path}"), "").status), [200; 3]);
    assert!(server.send("GET /", "").head.contains("default-src 'self'"));
}

#[test]
fn flags_that_do_not_fit_are_refused() {
    let folder = Folder::new();
    for (flags, words) in [
        ("--metric cosine", "--dimensions"),
        ("--metric haversine --dimensions 3", "--dimensions"),
        ("--emit final", "last tick"),
        ("--lateness 5s", "wall"),
        ("--tiles https://tiles.test/map.png", "{z}"),
    ] {
        folder.refuses(&format!("serve --listen 127.0.0.1:0 {flags}"), &[words]);
    }
    folder.refuses("serve --listen 7700", &["HOST:PORT"]);
    folder.refuses("watch --self", &["--points"]);
    let server = Server::start(&folder, "serve");
    folder.refuses(&format!("serve --listen {}", server.address), &["cannot listen"]);
}

#[test]
fn vectors_and_texts_are_served_with_the_flags_conditions() {
    let folder = Folder::new();
    let server =
        Server::start(&folder, "serve --metric cosine --dimensions 4 --group shop --where `price < 9` --skip old");
    let reply = server.post(
        r#"{"id":"short","shop":1,"vector":[1,0]}
        {"id":"huge","shop":1,"vector":[1e39,0,0,0]}
        {"id":"old","shop":1,"price":1,"vector":[1,0,0,0],"old":true}
        {"id":"near","shop":1,"price":1,"vector":[1,1,0,0]}
        {"id":"elsewhere","shop":2,"price":1,"vector":[1,0,0,0]}"#,
    );
    assert_eq!([&reply["accepted"], &reply["skipped"]], [2, 1], "{reply}");
    server.post(r#"{"id":"priceless","shop":1,"embedding":[1,0,0,0]}"#);
    assert_eq!(server.ids("PUT /queries/q", r#"{"vector":[1,0,0,0],"shop":1}"#), "near");
    server.refuses("POST /search", r#"{"vector":[1,0,0,0]}"#, 400, "shop");
    server.refuses("POST /search", r#"{"vector":[1,0,0],"shop":1}"#, 400, "4");

    let server = Server::start(&folder, "serve --metric levenshtein --self -k 1 --emit counts");
    server.call("POST /points\nContent-Type: text/csv", &format!("id,text\n1,kitten\n2,sitting\n{LONG_ID},mitten\n"));
    assert_eq!(server.ids("POST /search", r#"{"text":"sittin","radius":1}"#), "2");
    assert_eq!(server.ids("GET /queries/1", ""), LONG_ID);
    server.refuses("PUT /queries/q", r#"{"text":"a"}"#, 409, "--self");
    server.refuses("GET /stream?query=1", "", 409, "counts");
}

#[test]
fn acknowledged_writes_and_the_times_of_fixes_survive_a_kill() {
    let folder = Folder::new();
    let fix = |id: u32, time: u32, x: u32| format!("{{\"id\":{id},\"time\":{time},\"x\":{x},\"y\":0}}\n");
    let line = "serve --metric euclidean --checkpoint state --checkpoint-every 5";
    for run in 1..=4 {
        let server = Server::start(&folder, &format!("{line} -w {run}"));
        if run > 1 {
            let live: Vec<_> = (1..run).map(|id| id.to_string()).collect();
            let delayed: String = (1..run).map(|id| fix(id, 9, 100)).collect();
            assert_eq!(server.post(&delayed)["outdated"], run - 1);
            assert_eq!(server.ids("GET /queries/kept", ""), live.join(" "));
            assert_eq!([server.metric("points"), server.metric("queries")], [f64::from(run - 1), 1.0]);
            server.refuses("GET /queries/gone", "", 404, "no query");
        }
        for id in ["kept", "gone"] {
            server.call(&format!("PUT /queries/{id}"), r#"{"x":0,"y":0,"radius":50,"where":"x > 0"}"#);
        }
        server.call("DELETE /queries/gone", "");
        server.post(&(fix(run, 10, run) + &fix(run, 9, 100)));
    }
    folder.write("points.csv", "x,y\n");
    folder.refuses(&format!("{line} --points points.csv --listen 127.0.0.1:0"), &["an input of points"]);
}

#[test]
fn a_point_that_has_expired_takes_any_fix() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve --window 50ms");
    server.post(r#"{"id":"a","time":"2024-03-01T10:00:30Z","lat":1,"lon":1}"#);
    wait_until(|| server.metric("points") == 0.0);
    assert_eq!(server.post(r#"{"id":"a","time":"2024-03-01T10:00:10Z","lat":1,"lon":1}"#).get("outdated"), None);
}

#[test]
fn the_demo_drives_through_its_fences() {
    let folder = Folder::new();
    let server = Server::start(&folder, "demo --serve --vehicles 500");
    wait_until(|| server.metric("queries") == 16.0);
    assert_eq!(server.ids("GET /queries/rider%201", "").matches("van").count(), 3);
    let mut stream = server.send("GET /stream", "");
    assert!(stream.event().rows.iter().any(|row| row["query"] == "old town"));
    assert!(stream.event().rows[0]["event"].is_string());
}

#[test]
fn a_table_that_only_deletes_needs_no_position() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve");
    let post = |table: &str| server.call("POST /points\nContent-Type: text/csv", table);
    post("id,lat,lon\na,1,1\nb,2,2\nc,3,3\n");
    assert_eq!(post("id,op\na,delete\nc,delete\n"), json!({ "accepted": 2, "rejected": [] }));
    assert_eq!(server.ids("POST /search", r#"{"lat":0,"lon":0}"#), "b");
}

//! Queries in bulk, their definitions, and single points.

use serde_json::{Value, json};

use super::client::{Server, column};
use crate::harness::Folder;

const POST: &str = "POST /queries\nContent-Type: application/x-ndjson";

fn listed(server: &Server) -> Vec<Value> {
    server.send("GET /queries", "").text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn fleet(server: &Server) {
    let vans = (0..9).map(|n| json!({ "id": n, "lat": 0.001 * f64::from(n), "lon": 0, "seats": n }).to_string() + "\n");
    server.post(&vans.collect::<String>());
}

#[test]
fn a_list_of_queries_loads_again_as_it_was_put() {
    let (folder, line) = (
        Folder::with(&[("q.csv", "id,lat,lon,k\n10,0,0,2\n")]),
        "serve --emit events --checkpoint state --queries q.csv",
    );
    let ring = json!([[[-1, 0.0025], [1, 0.0025], [0, 1], [-1, 0.0025]]]);
    let put = [
        json!({ "id": "9", "lat": 0, "lon": 0, "radius": "250m", "dwell": "1h", "note": { "by": "Ada" } }),
        json!({ "id": "a fence with a long id", "type": "Polygon", "coordinates": ring }),
        json!({ "id": "b", "type": "Feature", "geometry": { "type": "Polygon", "coordinates": ring }, "properties": { "where": "seats > 6" } }),
        json!({ "id": "c", "follow": "4", "k": 2, "where": "seats > query.least", "least": 4 }),
        json!({ "id": "d", "lat": 0, "lon": 0 }),
    ];
    let server = Server::start(&folder, line);
    fleet(&server);
    for query in put.iter().rev() {
        server.call(&format!("PUT /queries/{}", query["id"].as_str().unwrap().replace(' ', "%20")), &query.to_string());
    }
    server.refuses("PUT /queries/d\nIf-None-Match: *", r#"{"lat":5,"lon":5}"#, 412, "already");
    drop(server);

    let (server, mut expected) = (Server::start(&folder, line), put.to_vec());
    expected[4]["k"] = 10.into();
    expected.insert(1, json!({ "id": "10", "lat": 0, "lon": 0, "k": 2 }));
    assert_eq!(listed(&server), expected);
    assert_eq!(server.call("GET /queries/c", "")["query"], put[3]);
    let other = Server::start(&folder, "serve --emit events");
    fleet(&other);
    assert_eq!(other.call(POST, &server.send("GET /queries", "").text()), json!({ "accepted": 6, "rejected": [] }));
    assert_eq!(listed(&other), expected);
    let pairs = |server: &Server| column(&server.send("GET /stream", "").event().rows, &["query", "point"]);
    assert_eq!(pairs(&other), pairs(&server));
    assert_eq!(["9", "b", "c"].map(|id| other.ids(&format!("GET /queries/{id}"), "")), ["0 1 2", "7 8", "5 6"]);
}

#[test]
fn bad_queries_of_a_body_are_listed_and_the_others_stand() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve");
    let table = "id,lat,lon,radius,follow\na,0,0,5,\nlost,0,0,,\na,1,1,5,\n,0,0,5,\nescort,,,5,van\nfar,91,0,5,\n";
    let reply = server.call("POST /queries\nContent-Type: text/csv", table);
    assert_eq!(column(reply["rejected"].as_array().unwrap(), &["line", "number"]), "3:2 4:3 5:4 7:6", "{reply}");
    assert_eq!(column(&listed(&server), &["id"]), "a escort");
    for (table, words) in [("id,outline\na,1\nb,2\n", "--query-coords"), ("id,lat,lon,lat\na,1,1,2\n", "two columns")] {
        server.refuses("POST /queries\nContent-Type: text/csv", table, 400, words);
    }
    server.call(POST, r#"{"id":"a","op":"delete"}"#);
    assert_eq!(column(&listed(&server), &["id"]), "escort");
}

#[test]
fn a_list_keeps_the_ids_that_queries_were_put_under() {
    let folder = Folder::new();
    let [server, other] = [(); 2].map(|()| Server::start(&folder, "serve --query-id name"));
    let point = json!({ "type": "Point", "coordinates": [1, 1] });
    let feature =
        json!({ "type": "Feature", "geometry": point, "properties": { "name": "North", "k": null, "id": null } });
    server.call("PUT /queries/a", &feature.to_string());
    server.call("PUT /queries/b", r#"{"name":"North","lat":1,"lon":1,"radius":5,"k":null}"#);
    assert_eq!(other.call(POST, &server.send("GET /queries", "").text())["accepted"], 2);
    assert_eq!(listed(&other), listed(&server));
}

#[test]
fn none_sets_aside_a_default_limit() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve -k 2 --radius 350m");
    fleet(&server);
    let ids = |limit: &str| server.ids("POST /search", &format!(r#"{{"lat":0,"lon":0{limit}}}"#));
    assert_eq!(["", r#","k":"none""#, r#","k":5,"radius":"none""#].map(ids), ["0 1", "0 1 2 3", "0 1 2 3 4"]);
}

#[test]
fn a_point_is_read_followed_and_deleted() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve --metric euclidean --emit events");
    for (id, x) in [("near", 0), ("far", 50), ("other", 1)] {
        server.call(&format!("PUT /queries/{id}"), &json!({ "x": x, "y": 0, "radius": 5 }).to_string());
    }
    let record = json!({ "id": "a/b", "x": 3, "y": 4, "MMSI": "007", "free": true, "driver": { "name": "Ada" } });
    server.post(&format!("{record}\n{}", json!({ "id": "c", "x": 0, "y": 0 })));
    let reply = server.call("GET /points/a%2Fb", "");
    assert_eq!(
        (&reply["point"], column(reply["queries"].as_array().unwrap(), &["query"])),
        (&record, "near other".into())
    );
    assert_eq!(reply["queries"][0]["distance"], 5.0);

    let mut streams = ["point=a/b", "query=far&query=near", "query=near&point=c"]
        .map(|it| server.send(&format!("GET /stream?{it}"), ""));
    let mut next = |at: usize| column(&streams[at].event().rows, &["query", "point"]);
    assert_eq!([0, 1, 2].map(&mut next), ["near:a/b other:a/b", "near:c near:a/b", "near:c"]);
    assert_eq!(server.call("DELETE /points/a%2Fb", ""), json!({}));
    server.call("DELETE /points/c", "");
    assert_eq!([0, 1, 2].map(&mut next), ["near:a/b other:a/b", "near:a/b", "near:c"]);
    ["GET", "DELETE"]
        .iter()
        .for_each(|method| server.refuses(&format!("{method} /points/c"), "", 404, "no live point"));
}

#[test]
fn a_posted_velocity_goes_along_the_columns_of_its_position() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve --metric euclidean --ahead 10s --velocity north,east");
    server.post(&json!({ "id": "van", "lat": 0, "lon": 0, "north": 1, "east": 0 }).to_string());
    let reply = server.call("POST /search", &json!({ "lat": 5, "lon": 0, "k": 1 }).to_string());
    assert!(reply["neighbors"][0]["distance"].as_f64().unwrap() < 1e-6, "{reply}");
}

#[test]
fn a_search_that_the_job_cannot_take_is_a_bad_request() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve --self -k 1 --emit events");
    server.refuses("POST /search", r#"{"follow":"van","k":1}"#, 400, "cannot follow points");
    server.refuses("POST /search", r#"{"lat":0,"lon":0,"k":1,"dwell":"1s"}"#, 400, "a radius and no k");
}

//! With no flag to save it, an input gives the right result, or a refusal that names the cause.

use crate::harness::{Folder, npy};

const BOX: &str = "\"POLYGON ((16 48, 17 48, 17 49, 16 49, 16 48))\"";
const VANS: &str = "id,lat,lon\nin,48.9,16.9\nout,50,20\n";
/// A degree east is nearer here than 0.8 degrees north, but only on the globe and with the right axes.
const NORTH: &str = "lat,lon\n60,10\n";

/// An input is JSON Lines if it starts with a brace.
fn search(points: &str, queries: &str, flags: &str) -> (Folder, String) {
    let [p, q] = [("p", points), ("q", queries)]
        .map(|(name, text)| format!("{name}.{}", if text.starts_with('{') { "jsonl" } else { "csv" }));
    (Folder::with(&[(&p, points), (&q, queries)]), format!("search --points {p} --queries {q} {flags}"))
}

pub fn points_in(output: &str) -> String {
    output.lines().skip(1).map(|row| row.split(',').nth(3).unwrap()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn finds(points: &str, queries: &str, flags: &str, expected: &str) {
    let (folder, line) = search(points, queries, flags);
    assert_eq!(points_in(&folder.run(&line)), expected, "{points:.200} {queries:.200} {flags}");
}

#[track_caller]
fn refuses(points: &str, queries: &str, flags: &str, words: &[&str]) {
    let (folder, line) = search(points, queries, flags);
    folder.refuses(&line, words);
}

#[test]
fn a_shape_comes_before_its_centre() {
    finds(VANS, &format!("lat,lon,geom\n48.5,16.5,{BOX}\n"), "", "in");
    finds(VANS, &format!("c_lat,c_lon,radius,wkt\n48.5,16.5,,{BOX}\n50,20,9,\n,,9,POINT (20 50)\n"), "", "in out out");
    finds(VANS, &format!("lat,lon,wkt\n50,20,{BOX}\n"), "--query-coords lat,lon", "out in");
    finds(VANS, "lat,lon,shape\n50,20,point\n", "", "out in");
    finds(VANS, &format!("lat,lon,shape_area,zoneOutline\n48.5,16.5,7,{BOX}\n"), "", "in");
    refuses(VANS, "lat,lon,boundary\n48.5,16.5,\"[[16,48],[17,48],[17,49]]\"\n", "", &["boundary", "WKT"]);
}

#[test]
fn a_named_system_is_believed() {
    let ewkb = |x: f64, y: f64| format!("0101000020e6100000{}", hex::encode([x, y].map(f64::to_le_bytes).concat()));
    let points = format!("id,wkt\nnorth,{}\neast,{}\n", ewkb(10.0, 60.8), ewkb(11.0, 60.0));
    finds(&points, "wkt\nSRID=4326;POINT(10 60)\n", "", "east north");
    refuses(&points, "wkt\nSRID=4269;POINT(10 60)\n", "", &["4326", "4269"]);
    let utm = "wkt\nSRID=32632;POINT(5 5)\n";
    refuses(&format!("{utm}SRID=32633;POINT(5 5)\n"), utm, "--metric euclidean", &["line 3", "32632", "32633"]);
    refuses(utm, utm, "--metric haversine", &["32632"]);
    refuses("wkt\nPOINT(5 5)\nSRID=4326;POINT(5 5)\n", "x,y\n0,0\n", "", &["line 3", "--metric haversine"]);
    let old = r#"{"type":"FeatureCollection","crs":{"type":"name","properties":{"name":"urn:ogc:def:crs:EPSG::27700"}},
        "features":[{"type":"Feature","geometry":{"type":"Point","coordinates":[5,5]}}]}"#;
    refuses(old, utm, "--input-format json", &["27700", "32632"]);
    let late = r#"{"type":"FeatureCollection","features":[{"type":"Feature","geometry":{"type":"Point","coordinates":[5,5]}}],
        "crs":{"type":"name","properties":{"name":"EPSG:27700"}}}"#;
    refuses(late, NORTH, "--input-format json", &["27700", "crs"]);
}

#[test]
fn degrees_go_by_their_names_and_hemispheres() {
    for names in ["gpsLon,gpsLat", "GPSLongitude,GPSLatitude", "lon1,lat1"] {
        let points = format!("id,{names}\nnorth,10,60.8\neast,11,60\n");
        [String::new(), format!("--coords {names}")]
            .iter()
            .for_each(|flags| finds(&points, NORTH, flags, "east north"));
    }
    finds("id,at\nnorth,\"60.8,10\"\neast,\"60, 11\"\n", NORTH, "--coords at", "east north");
    refuses("at\n\"1,234.5\"\n", "at\n\"1,234.5\"\n", "--coords at", &["haversine", "thousands"]);
    refuses("gpslon,gpslat\n1,2\n", NORTH, "--coords gpslon,gpslat", &["latitude first"]);
    for header in ["id,lat,N/S,lon,E/W", "id,GPSLatitude,GPSLatitudeRef,GPSLongitude,GPSLongitudeRef"] {
        finds(&format!("{header}\nhere,33,S,70,W\nthere,33,N,70,E\n"), "lat,lon\n-33,-70\n", "--radius 1", "here");
    }
    finds("id,lat,lon,direction\nhere,60,10,S\n", NORTH, "--radius 1", "here");
}

#[test]
fn a_limit_is_not_guessed_among_fences() {
    let late = "{\"lat\":48,\"lon\":16}\n".repeat(1_001) + r#"{"lat":48,"lon":16,"radius":5}"#;
    for (queries, line) in [
        (&*format!("wkt\nPOINT (16 48)\n{BOX}\n"), "line 2:"),
        ("lat,lon,radius\n48,16,5\n48,16,\n", "line 3:"),
        ("lat,lon,radius_m\n48,16,5\n", "line 2:"),
        ("wkt\n\"LINESTRING (16 48, 17 48)\"\n", "line 2:"),
        (&late, "line 1:"),
    ] {
        refuses(VANS, queries, "", &[line, "--radius"]);
    }
    finds(VANS, "lat,lon,n,reach\n50,20,1,\n48.9,16.9,,5\n", "--query-k n --query-radius reach", "out in");
}

#[test]
fn an_id_comes_twice_only_among_updates() {
    refuses(VANS, "id,lat,lon\nyard,48,16\nyard,50,20\n", "", &["line 3", "yard"]);
    for column in ["op", "time"] {
        let queries = format!("id,lat,lon,{column}\nyard,48,16,@\nyard,50,20,@\n")
            .replace('@', if column == "op" { "I" } else { "9" });
        finds(VANS, &queries, "-k 1", "out");
    }
    finds("kind,id,x\ni,a,1\ni,b,2\nd,a,\n", "x\n0\n", "--op kind --coords x", "b");
}

#[test]
fn conditions_and_groups_read_what_cells_mean() {
    let points = "id,time,x,y,free,height,seen,zone\na,1709287200000,1,0,t,ground,25/02/2024,7.0\nb,1709287245000,2,0,N,30000,01/03/2024,07\n";
    for (flags, expected) in [
        ("--where free", "a"),
        ("--where `free = query.wanted`", "a"),
        ("--where `height > query.floor`", "b"),
        ("--where `seen > '2024-02-28'`", "b"),
        ("--where `time - '2024-03-01 10:00' = 45 AND time > 1709287200000`", "b"),
        ("--group zone", "a"),
    ] {
        finds(points, "x,y,floor,zone,wanted\n0,0,10000,7,true\n", &format!("--time-unit ms {flags}"), expected);
    }
    refuses(
        "x,y,seen\n0,0,01/03/2024\n",
        "x,y\n0,0\n",
        "--where `seen > '2024-02-28'`",
        &["two ways", "--time-format"],
    );
}

#[test]
fn a_name_that_no_point_has_is_an_error() {
    let (points, asks) = ("{\"x\":0,\"y\":0,\"seats\":4}\n".repeat(1_001), |rule| format!("x,y,rule\n0,0,{rule}\n"));
    for (name, words) in [("seets", "write \"seats\""), ("colour", "seats")] {
        refuses(&points, &asks(""), &format!("--where {name}"), &[name, words]);
        refuses(&points, &asks(name), "--query-where rule", &[name, words]);
    }
    finds(&(points + r#"{"x":0,"y":0,"seets":1}"#), &asks(""), "--where \"seets\"", "1001");
}

#[test]
fn a_refusal_names_its_cause() {
    let long_hash = format!("hash\n{}\n", "a".repeat(70_000));
    let titles = "A title\n".repeat(101) + "x,y\n0,0\n";
    for (name, contents, flags, words) in [
        ("p.csv", "text,embedding\na,[1]\n", "", "--metric"),
        ("p.txt", "id,lat,lon\na,1,2\n", "", "like a table"),
        ("p.txt", "1234\n9876\n", "--metric hamming", "decimal"),
        ("p.csv", &long_hash, "--metric hamming", "280000 bits"),
        ("p.csv", "time,x,y\n1e30,0,0\n", "", "10^30"),
        ("p.csv", &titles, "", "100 lines"),
        ("p.csv", "geometry\nAQEAAAAAAAAAAPA/AAAAAAAAAEA=\n", "", "base64"),
        ("p.jsonl", "", "", "empty"),
        ("p.jsonl", r#"{"speed":NaN,"x":0,"y":0}"#, "", "NaN"),
        ("p.jsonl", r#"[{"x":0,"y":0}]"#, "", "JSON array"),
        ("p.json", r#"{"id":7,"x":"#, "", "not a whole JSON object"),
        ("p.json", r#"{"data":{"bikes":[{"x":0,"y":0}]}}"#, "", "data.bikes"),
    ] {
        Folder::with(&[(name, contents)]).refuses(&format!("search --self --points {name} {flags}"), &[name, words]);
    }
    let folder = Folder::with(&[("hosts", "0.0.0.0:1\n127.0.0.1:2\n"), ("p.txt", "1234\n98ab\n")]);
    folder.write("p.npy", npy("<u8", false, "2,", [0; 16]));
    // A frame's header, with a window of 1 GiB.
    folder.write("p.csv.zst", [0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3, 1, 0, 0]);
    folder.refuses("search --self --points p.npy --metric hamming", &["reshape(-1, 1)"]);
    folder.refuses("search --self --points p.csv.zst", &["128 MiB"]);
    folder.refuses("search --self --points p.txt -n 2 --hostfile hosts", &["0.0.0.0", "TIMELY_KNN_SECRET"]);
    assert_eq!(points_in(&folder.run("search --self --points p.txt --metric hamming")), "0");
}

#[cfg(feature = "serve")]
#[test]
fn a_server_does_not_pass_over_a_slip_even_after_a_restart() {
    use crate::serve::client::Server;

    let (folder, line) = (Folder::new(), "serve --checkpoint state");
    Server::start(&folder, line).post(r#"{"id":"a","lat":48,"lon":16,"kind":"van","crew":{"size":2}}"#);
    let (server, query) = (Server::start(&folder, line), |members| format!(r#"{{"lat":48,"lon":16,{members}}}"#));
    for (slip, meant) in [(r#""raduis":5"#, "radius"), (r#""where":"crew.sise > 1""#, "crew.size")] {
        server.refuses("PUT /queries/q", &query(slip), 400, meant);
    }
    let reply = server.call("POST /search", &query(r#""where":"kind = van OR query.here","here":true"#));
    assert_eq!(
        (reply["unknown_names"].to_string(), reply["neighbors"].as_array().unwrap().len()),
        (r#"["van"]"#.into(), 1)
    );
    assert_eq!(server.post(r#"{"idd":"a","lat":48,"lon":16}"#)["accepted"], 0);
    server.refuses("POST /search", r#"{"wkt":"SRID=3857;POINT(5 5)"}"#, 400, "3857");
    server.refuses("GET /stream?qurey=q", "", 400, "qurey");
}

#[test]
fn kafka_options_come_from_a_file_and_the_environment() {
    let folder =
        Folder::with(&[("p.csv", "x,y\n0,0\n"), ("kafka", "\u{feff}# Ours.\r\n\r\nenable.auto.commit = true\r\n")]);
    folder.refuses("search --self --points p.csv --kafka-config kafka", &["cannot change enable.auto.commit"]);
    folder.refuses("TIMELY_KNN_KAFKA_AUTO_OFFSET_RESET=latest search --self --points p.csv", &["auto.offset.reset"]);
}

#[test]
fn only_dates_have_an_order_among_dates() {
    let (points, origin) = ("id,x,y,seen\na,1,0,never\nb,2,0,20250301T120000Z\nc,3,0,2024-06-01\n", "x,y\n0,0\n");
    finds(points, origin, "--where seen>'2025-01-01'", "b");
    finds(points, origin, "--where seen<'2025'", "c");
    refuses(points, origin, "--where seen>2025-01-01", &["'2025-01-01'"]);
    let two_ways = "id,x,y,seen\na,1,0,03/04/2025\nb,2,0,never\n";
    finds(two_ways, origin, "--where seen<>'never'", "a");
    refuses(two_ways, origin, "--where seen>'2025-01-01'", &["03/04/2025"]);
}

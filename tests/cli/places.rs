//! Two places in many layouts. If degrees are swapped or taken as a plane, their order and distances change.

use crate::harness::{Folder, gzip, zip};

pub const PLACES: [(&str, f64, f64); 2] = [("quay", 70.0, 20.004), ("hill", 70.002, 20.0)];
const FEATURE: &str =
    r#"{"type":"Feature","geometry":{"type":"Point","coordinates":[LON,LAT,7]},"properties":{"id":"ID"}}"#;

/// The pattern once for each place, with `between` after all but the last.
fn rows(pattern: &str, between: &str) -> String {
    let row = |(id, lat, lon): (&str, f64, f64)| {
        pattern.replace("ID", id).replace("LAT", &lat.to_string()).replace("LON", &lon.to_string())
    };
    PLACES.map(row).join(between)
}

fn table(header: &str, row: &str) -> String {
    format!("{header}\n{}\n", rows(row, "\n"))
}

pub fn folder() -> Folder {
    Folder::with(&[
        ("q.csv", "lat,lon\n70,20\n"),
        ("xy.csv", "X,Y\n20,70\n"),
        ("stop.csv", "x,y,stop_lon,stop_lat\n1,1,20,70\n"),
        ("stop.txt", "stop_lat,stop_lon\n70,20\n"),
        ("wkt.csv", "wkt\nPOINT(20 70)\n"),
    ])
}

/// Each neighbour of the one query, with its distance in whole units.
#[track_caller]
pub fn neighbours(folder: &Folder, flags: &str) -> Vec<String> {
    let queries = if flags.contains("--queries") { "" } else { "--queries q.csv" };
    let neighbour = |row: &str| {
        let cells: Vec<_> = row.split(',').collect();
        format!("{} {:.0}", cells[3], cells[4].parse::<f64>().unwrap())
    };
    folder.run(&format!("search --points {flags} {queries}")).lines().skip(1).map(neighbour).collect()
}

/// `flags` start with the file's name.
#[track_caller]
pub fn check(flags: &str, contents: impl AsRef<[u8]>) {
    let folder = folder();
    folder.write(flags.split(' ').next().unwrap(), &contents);
    assert_eq!(neighbours(&folder, flags), ["quay 152", "hill 222"], "{flags}: {}", contents.as_ref().escape_ascii());
}

#[test]
fn degrees_go_by_their_names() {
    let trips = table("id,Start_Longitude,Start_Latitude,End_Longitude,End_Latitude", "ID,LON,LAT,0,0");
    check("p.csv --coords start_longitude,start_latitude", &trips);
    check("p.csv --coords start_longitude,north --metric haversine", trips.replace("Start_Latitude", "north"));
    let stops = table("stop_id,route_long_name,stop_lon,stop_lat", "ID,Line 1,LON,LAT");
    check("p.csv --id stop_id", &stops);
    check("p.txt --id stop_id", &stops);
    check("p.txt --id stop_id --coords stop_lat,stop_lon --queries stop.csv", &stops);
    check("p.csv --id stop_id --coords stop_lat,stop_lon --queries stop.txt", &stops);
    check("p.csv", table("id;Lat (deg);Long (deg)", "ID;LAT;LON"));
    let plane = table("X,Y,Z,id", "LON,LAT,9,ID");
    check("p.csv --metric haversine", &plane);
    check("p.csv --metric haversine --queries xy.csv", &plane);
    check("p.csv --metric haversine --coords Y,X --queries xy.csv", &plane);

    let folder = folder();
    folder.write("p.csv", trips);
    folder.refuses("search --self --points p.csv", &["several", "Start_Latitude", "End_Longitude", "--coords"]);
}

#[test]
fn flags_give_the_order_that_they_list() {
    let folder = folder();
    folder.write("p.csv", table("id,x,y", "ID,LON,LAT"));
    assert_eq!(neighbours(&folder, "p.csv --metric haversine --coords x,y --queries xy.csv"), ["hill 209", "quay 445"]);
    folder.write("p.csv", "id,stop_lat,stop_lon\na,73,24\n");
    assert_eq!(neighbours(&folder, "p.csv --coords stop_lat,stop_lon --metric euclidean"), ["a 5"]);
}

#[test]
fn a_title_is_not_taken_for_the_header() {
    for title in ["Geometry", "Embedding\nof the harbour", "Lat from 60,Long from 10"] {
        check("p.csv", format!("{title}\n{}", table("id,lat,lon", "ID,LAT,LON")));
    }
}

#[test]
fn a_longitude_beyond_360_is_bad() {
    let folder = folder();
    folder.write("p.csv", "id,lat,lon\nwrapped,70,-340\nscaled,70,200040000\n");
    folder.refuses("search --points p.csv --queries q.csv", &["line 3", "longitude"]);
    assert_eq!(neighbours(&folder, "p.csv --rejects bad.jsonl"), ["wrapped 0"]);
}

#[test]
fn geojson_in_every_layout() {
    let (lines, list) = (rows(FEATURE, "\n"), rows(FEATURE, ","));
    let pretty = |text: &str| text.replace(",\"", ",\r\n  \"").replace('{', "{\r\n  ");
    let collection = format!(r#"{{"type":"FeatureCollection","bbox":[0,0,1,1],"features":[{list}],"name":"]"}}"#);
    check("p.geojson", &collection);
    check("p.json", format!("\u{feff}{}", pretty(&collection)));
    check("p.geojson", format!(r#"{{"features": [ {list} ], "type": "FeatureCollection"}}"#));
    check("p.geojsonl", rows(&format!(r#"{{"type":"FeatureCollection","features":[{FEATURE}]}}"#), "\n"));
    check("p.geojson", format!("[{list}]"));
    check("p.geojsonl", &lines);
    check("p.geojsonl", rows(&FEATURE.replace("LON,LAT", "\"LON\",\"LAT\"").replace("Feature", "feature"), "\n"));
    check("p.jsonl", &lines);
    check("p.geojsons", rows(&format!("\x1e{FEATURE}\n"), ""));
    check("p.geojsons", rows(&format!("\x1e{}\n", pretty(FEATURE)), ""));
    check(
        "p.geojson",
        lines
            .replace(r#""properties":{"id":"#, r#""properties":{"x":1,"y":2,"text":"a"},"id":"#)
            .replace("\"}}", "\"}"),
    );
    check("p.geojson", lines.replace(r#"{"type":"Feature""#, r#"{"id":5,"type":"Feature""#));
    check("p.geojson --id properties.name --queries wkt.csv", lines.replace("\"id\"", "\"name\""));

    let folder = folder();
    folder.write("p.geojson", r#"{"features":[],"type":"FeatureCollection"}"#);
    assert!(neighbours(&folder, "p.geojson").is_empty());
    folder.write("p.geojson", &collection[..collection.find("}}").unwrap() + 2]);
    folder.refuses("search --self --points p.geojson --rejects bad.jsonl", &["truncated"]);
}

#[test]
fn json_arrays_and_nested_fields() {
    let object = r#"{"id":"ID","features":[{"a":"\"]}"}],"lat":LAT,"lon":LON}"#;
    check("p.json", format!("[\n{}\n]", rows(object, ",\n")));
    check("p.json", rows(object, "\n"));
    check("p.json", rows(object, ""));
    let nested = rows(r#"{"Ship":{"name":"ID","fix":{"lng":LON,"lat":LAT}},"at":[LON,LAT]}"#, "\n");
    check("p.jsonl --id ship.name --coords ship.fix.lng,ship.fix.lat", &nested);
    check("p.jsonl --id ship.name --coords ship.fix", &nested);
    check("p.jsonl --id ship.name --coords at.1,at.0 --metric haversine", &nested);
    check("p.jsonl --id a.b", rows(r#"{"a":{"b":"other"},"a.b":"ID","lat":LAT,"lon":LON}"#, "\n"));
    check("p.jsonl --coords place", rows(r#"{"id":"ID","place":{"type":"Point","coordinates":[LON,LAT]}}"#, "\n"));
}

#[test]
fn a_bad_object_spoils_no_other() {
    let (folder, good) = (folder(), r#"{"id":"ID","lat":LAT,"lon":LON}"#);
    for (contents, line) in [
        (rows(good, "\n{\"id\":\"cut\",\"lat\":\n"), 2),
        (format!("{{\"id\":\"cu\n{}", rows(good, "\n")), 1),
        (format!("[{{\"type\":\"Feature\",\"properties\":{{\"a\":NaN}}}},\n{}]", rows(FEATURE, ",")), 1),
        (format!("[\n{}]", rows(good, ",\nnull,\n")), 3),
    ] {
        folder.write("p.json", &contents);
        assert_eq!(neighbours(&folder, "p.json --rejects bad.jsonl"), ["quay 152", "hill 222"], "{contents}");
        assert_eq!(folder.rejects().iter().map(|(line, _)| *line).collect::<Vec<_>>(), [line], "{contents}");
    }
}

pub fn wkb(x: f64, y: f64) -> Vec<u8> {
    [&[1, 1, 0, 0, 0][..], &x.to_le_bytes(), &y.to_le_bytes()].concat()
}

#[test]
fn points_in_wkt_and_wkb() {
    for point in ["POINT (LON LAT)", "point(LON LAT 3)", "POINT Z (LON LAT 3)", "srs=4326;POINT(LON LAT)"] {
        check("p.csv", table("id,geometry", &format!("ID,{point}")).replace("srs", "SRID"));
    }
    check("p.csv --coords the_geom --metric haversine --queries wkt.csv", table("the_geom,id", "POINT (LON LAT),ID"));
    check(
        "p.csv",
        format!("id,wkt\n{}", PLACES.map(|(id, lat, lon)| format!("{id},{}\n", hex::encode(wkb(lon, lat)))).concat()),
    );

    let folder = folder();
    folder.write("p.csv", "id,wkt\na,POINT (23 74)\n");
    for queries in ["wkt.csv", "xy.csv", "q.csv --metric euclidean"] {
        assert_eq!(neighbours(&folder, &format!("p.csv --queries {queries}")), ["a 5"], "{queries}");
    }
}

#[test]
fn other_geometries_are_refused_by_name() {
    let cases = [
        ("p.csv", "wkt\n\"POLYGON ((0 0, 1 0, 1 1, 0 0))\"", "Polygon"),
        ("p.csv", "wkt\n0102000000ffffffff", "not valid WKB"),
        ("p.csv", "wkt\nPOINT EMPTY", "empty"),
        ("p.csv", "wkt\nPOINT (1 2) (3 4)", "not a point"),
        ("p.geojson", r#"{"type":"Feature","geometry":{"type":"MultiPoint","coordinates":[[1,2]]}}"#, "MultiPoint"),
        ("p.geojson", r#"{"type":"Feature","geometry":null}"#, "empty"),
    ];
    for (name, contents, word) in cases {
        Folder::with(&[(name, contents)]).refuses(&format!("search --self --points {name}"), &[name, word]);
    }
}

#[test]
fn packed_files_are_what_they_hold() {
    let plain = table("id,lat,lon", "ID,LAT,LON").into_bytes();
    let packed = zstd::encode_all(&plain[..], 1).unwrap();
    check("p.csv.zst", &packed);
    check("p.csv.gz", [gzip(&plain), vec![0; 100_000]].concat());
    check("p.zip", zip(&[("__MACOSX/._p.geojsonl", b"?"), ("day/p.geojsonl", rows(FEATURE, "\n").as_bytes())]));
    check("p.csv", [&plain[..], b"\x1a"].concat());
    check("p.csv", [plain.trim_ascii_end(), b"\x1a"].concat());

    let mut damaged = zip(&[("p.csv", &plain)]);
    let crc = damaged.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap() + 16;
    damaged[crc] ^= 1;
    let cases = [
        ("p.zip", zip(&[("a.csv", &plain), ("b.csv", &plain)]), "\"b.csv\""),
        ("p.zip", damaged, "damaged"),
        ("p.csv.zst", packed[..packed.len() - 3].to_vec(), "truncated"),
    ];
    let folder = Folder::new();
    for (name, bytes, word) in cases {
        folder.write(name, bytes);
        folder.refuses(&format!("search --self --points {name} --rejects bad.jsonl"), &[name, word]);
    }
}

#[test]
fn a_format_that_is_not_read_is_named_in_plain_text() {
    let noise: Vec<_> =
        (0..2_000_u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 13) as u8 | 0x80 >> (index % 8)).collect();
    let cases = [
        ("book.xlsx", zip(&[("sheet.xml", b"x,y\n1,2\n")]), "spreadsheet"),
        ("p.csv", gzip(b"x,y\n1,2\n"), "gzip"),
        ("p.dat", [b"SQLite format 3\0", &noise[..]].concat(), "sqlite"),
        ("track.gpx", b"<?xml version=\"1.0\"?>\n<gpx></gpx>".to_vec(), "GPX"),
        ("p.bin", noise, "binary data"),
    ];
    let folder = Folder::new();
    for (name, bytes, word) in cases {
        folder.write(name, bytes);
        let ended = folder.start(&format!("search --self --points {name}")).finish();
        let message = ended.stderr.trim_end().to_owned();
        ended.failed(&[name, word]);
        assert!(
            !message.contains(|c: char| c.is_control() || c == '\u{fffd}') && !message.contains("\\u{"),
            "{message}"
        );
    }
}

#[test]
fn between_tabs_a_quote_is_ordinary_unless_it_ends_the_cell() {
    let names = [
        ["\"Old", "12\" Gun"],
        ["\"Big\" Rock", "\""],
        ["\"Old", "Fort"],
        ["\"two\nlines\tand \"\"more\"\"\"", "\"\""],
    ];
    for [first, second] in names {
        let contents = format!("id\tname\tlat\tlon\nquay\t{first}\t70\t20.004\nhill\t{second}\t70.002\t20\n");
        check("p.tsv", contents);
    }
    let folder = Folder::with(&[("p.tsv", "x\ty\tname\n0\t0\t\"Big\" Rock\n"), ("q.csv", "x,y\n0,0\n")]);
    assert!(folder.run("search --points p.tsv --queries q.csv --keep name").ends_with(",\"\"\"Big\"\" Rock\"\n"));
}

#[test]
fn a_radius_may_be_in_miles() {
    let folder = folder();
    folder.write("p.csv", table("id,lat,lon", "ID,LAT,LON"));
    assert_eq!(neighbours(&folder, "p.csv --radius 0.13mi"), ["quay 152"]);
    assert_eq!(neighbours(&folder, "p.csv --radius 0.13nmi"), ["quay 152", "hill 222"]);
}

//! Shapes as queries, exit margins and dwell times.

use crate::harness::Folder;

const YARD: &str = "POLYGON ((0 0, 8 0, 8 8, 0 8, 0 0), (2 2, 6 2, 6 6, 2 6, 2 2))";
const YARD_RINGS: [[(f64, f64); 5]; 2] =
    [[(0., 0.), (8., 0.), (8., 8.), (0., 8.), (0., 0.)], [(2., 2.), (6., 2.), (6., 6.), (2., 6.), (2., 2.)]];
const POINTS: &str = "id,x,y\nin,1,1\nedge,8,3\nhole,4,3\nout,11,12\n";

/// The point and distance of each row.
#[track_caller]
fn found(folder: &Folder, flags: &str) -> Vec<String> {
    let output = folder.run(&format!("search --points p.csv {flags}"));
    output.lines().skip(1).map(|row| row.split(',').skip(3).collect::<Vec<_>>().join(" ")).collect()
}

fn with_shape(cell: &str) -> Folder {
    Folder::with(&[("p.csv", POINTS), ("q.csv", &format!("geometry\n\"{}\"\n", cell.replace('"', "\"\"")))])
}

/// With a third coordinate and a reference system, as PostGIS writes it.
fn yard_in_big_endian_wkb() -> Vec<u8> {
    let mut bytes = [&[0, 0xa0, 0, 0, 3][..], &4326_u32.to_be_bytes(), &2_u32.to_be_bytes()].concat();
    for ring in YARD_RINGS {
        bytes.extend(5_u32.to_be_bytes());
        bytes.extend(ring.iter().flat_map(|&(x, y)| [x, y, 7.0]).flat_map(f64::to_be_bytes));
    }
    bytes
}

pub fn yard_as_multipolygon_wkb() -> Vec<u8> {
    let mut bytes = vec![1, 6, 0, 0, 0, 1, 0, 0, 0, 1, 3, 0, 0, 0, 2, 0, 0, 0];
    for ring in YARD_RINGS {
        bytes.extend(5_u32.to_le_bytes());
        bytes.extend(ring.iter().flat_map(|&(x, y)| [x, y]).flat_map(f64::to_le_bytes));
    }
    bytes
}

#[test]
fn a_polygon_is_the_same_in_every_spelling() {
    let json = serde_json::to_string(&YARD_RINGS).unwrap();
    let spellings = [
        YARD.to_owned(),
        format!("SRID=3857;multipolygon({})", &YARD[8..]),
        YARD.replace(",", " 5,").replace(") 5,", " 5),").replace("))", " 5))"),
        hex::encode(yard_in_big_endian_wkb()),
        hex::encode(yard_as_multipolygon_wkb()),
        format!(r#"{{"type":"Polygon","coordinates":{json}}}"#),
        format!(r#"{{"coordinates":[{json}],"type":"MultiPolygon"}}"#),
    ];
    for spelling in spellings {
        let (folder, flags) = (with_shape(&spelling), "--queries q.csv --metric euclidean");
        assert_eq!(found(&folder, flags), ["edge 0.0", "in 0.0"], "{spelling}");
        let all = ["edge 0.0", "in 0.0", "hole 1.0", "out 5.0"];
        assert_eq!(found(&folder, &format!("{flags} -k 9 -w 2")), all, "{spelling}");
    }
}

#[test]
fn lines_and_points_have_their_nearest() {
    let cases = [
        ("LINESTRING (1 0, 1 12)", "in 0.0", "out 10.0"),
        (r#"{"type":"MultiLineString","coordinates":[[[1,0],[1,2]],[[1,5],[1,12]]]}"#, "in 0.0", "out 10.0"),
        ("MULTIPOINT (1 1, 5 4)", "in 0.0", "out 10.0"),
        ("POINT (5 4)", "hole 1.4142135623730951", "out 10.0"),
    ];
    for (shape, nearest, farthest) in cases {
        let rows = found(&with_shape(shape), "--queries q.csv --metric euclidean -k 9");
        assert_eq!([&rows[0], &rows[3]], [nearest, farthest], "{shape}");
    }
}

#[test]
fn on_the_globe_a_shape_starts_with_the_longitude() {
    let feature = |ring| {
        format!(r#"{{"type":"Feature","properties":{{}},"geometry":{{"type":"Polygon","coordinates":[{ring}]}}}}"#)
    };
    let folder = Folder::with(&[
        ("p.csv", "id,lat,lon\nin,10.5,100.5\nnorth,11.001,100.5\nwrapped,10.5,-179.5\n"),
        ("q.geojson", &feature("[[100,10],[101,10],[101,11],[100,11],[100,10]]")),
        ("across.geojson", &feature("[[179,10],[181,10],[181,11],[179,11],[179,10]]")),
        ("long.geojson", &feature("[[179,10],[-179,10],[-179,11],[179,11],[179,10]]")),
    ]);
    assert_eq!(found(&folder, "--queries q.geojson"), ["in 0.0"]);
    assert_eq!(found(&folder, "--queries q.geojson --metric euclidean"), ["in 0.0"]);
    assert!(found(&folder, "--queries q.geojson --radius 0.2km")[1].starts_with("north 111.19"));
    assert_eq!(found(&folder, "--queries across.geojson"), ["wrapped 0.0"]);
    folder.refuses("search --points p.csv --queries long.geojson", &["antimeridian", "190", "add a corner"]);
}

#[test]
fn a_fence_takes_groups_and_conditions() {
    let folder = Folder::with(&[
        ("p.csv", "id,time,x,y,kind,load\na,1,1,1,van,3\nb,1,1,2,van,9\nc,1,1,3,bus,1\nd,1,4,4,van,1\na,2,1,1,van,7\n"),
        ("q.csv", &format!("id,kind,most,wkt\nyard,van,5,\"{YARD}\"\n")),
    ]);
    let line =
        "watch --points p.csv --queries q.csv --group kind --where load<query.most --emit events --exit-margin 9";
    for workers in [1, 2] {
        let output = folder.run(&format!("{line} -w {workers}"));
        assert_eq!(Vec::from_iter(output.lines().skip(1)), ["1,yard,a,0.0,enter,new", "2,yard,a,0.0,exit,moved"]);
    }
}

#[test]
fn bad_shapes_are_named() {
    let nested = format!("{}POINT (1 1){}", "GEOMETRYCOLLECTION (".repeat(50_000), ")".repeat(50_000));
    let cases = [
        ("POLYGON ((0 0, 1 1, 0 0))", "three corners"),
        ("POLYGON ((0 0, 9 0, 9 9", "WKT"),
        ("LINESTRING (0 0, 1 1) (2 2)", "WKT"),
        ("POLYGON EMPTY", "empty"),
        ("LINESTRING (0 0, 1 91)", "latitude"),
        ("0102000000ffffffff", "WKB"),
        ("0106000000ffffffff", "WKB"),
        (r#"{"type":"Polygon","coordinates":[[0,0],[1,1]]}"#, "GeoJSON"),
        (&nested, "GeometryCollection"),
    ];
    for (shape, word) in cases {
        with_shape(shape).refuses("search --points p.csv --queries q.csv --metric haversine", &["q.csv, line 2", word]);
    }
    with_shape(YARD).refuses("search --points p.csv --queries q.csv --metric manhattan", &["line 2", "euclidean"]);
}

#[test]
fn a_fence_may_come_down_a_pipe_after_the_start() {
    let folder = Folder::with(&[("p.csv", POINTS)]);
    let mut run = folder.start("watch --points p.csv --queries - --clock arrival --emit events");
    run.send(&format!("id,wkt\nyard,\"{YARD}\"\n"));
    let output = run.finish().succeeded();
    assert_eq!(output.matches(",enter,").count(), 2, "{output}");
    assert!(output.contains(",yard,edge,0.0,enter,") && output.contains(",yard,in,0.0,enter,"), "{output}");
}

/// A van jitters on the edge of a fence, which is at x = 100.
fn jitter() -> Folder {
    let fixes = (0..).zip([105, 99, 101, 99, 110, 99, 111, 105, 100, 104, 103, 102]);
    let rows: String = fixes.map(|(time, x)| format!("a-van-with-a-long-id,{time},{x},0,n{time}\n")).collect();
    Folder::with(&[
        ("p.csv", &format!("id,time,x,y,note\n{rows}")),
        ("q.csv", "id,wkt\nyard,\"POLYGON ((0 -5, 100 -5, 100 5, 0 5, 0 -5))\"\n"),
        ("circle.csv", "id,x,y\nyard,0,0\n"),
    ])
}

const WATCH: &str = "watch --points p.csv --emit events --keep note";

#[test]
fn a_margin_quiets_an_edge_and_a_stay_is_reported_once() {
    let folder = jitter();
    let rows = |flags: &str| {
        let output = folder.run(&format!("{WATCH} {flags}")).replace("yard,a-van-with-a-long-id,", "");
        output.lines().skip(1).map(str::to_owned).collect::<Vec<_>>()
    };
    let expected = [
        "1,0.0,enter,moved,n1",
        "4,10.0,dwell,,n4",
        "6,0.0,exit,moved,n6",
        "8,0.0,enter,moved,n8",
        "11,2.0,dwell,,n11",
    ];
    assert_eq!(rows("--queries q.csv --exit-margin 10 --dwell 3"), expected);
    assert_eq!(rows("--queries q.csv --exit-margin 0"), rows("--queries q.csv"));
    assert_eq!(rows("--queries q.csv").len(), 8);
    // The dwell time is rounded up to a tick.
    let slid = rows("--queries circle.csv --radius 100 --exit-margin 10 --dwell 3 --slide 2");
    assert_eq!(slid, ["8,100.0,enter,moved,n8", "12,102.0,dwell,,n11"]);
}

#[test]
fn a_restart_neither_repeats_an_entry_nor_forgets_a_stay() {
    let (folder, line) = (jitter(), format!("{WATCH} --queries q.csv --exit-margin 10 --dwell 3"));
    let saving = format!("{line} --output out.csv --checkpoint state --checkpoint-every 1");
    for workers in [1, 2, 3, 1, 2] {
        let crashing = format!("TIMELY_KNN_CRASH_AT=commit-done:2 {saving} -w {workers}");
        folder.start(&crashing).finish().crashed(&["asked for a crash"]);
    }
    assert!(folder.notes(&saving).contains("resumed from the checkpoint after tick 9"));
    assert_eq!(folder.read("out.csv"), folder.run(&line));
}

#[test]
fn points_can_dwell_near_each_other() {
    let folder = Folder::with(&[("p.csv", "id,time,x,y\na,0,0,0\nb,1,1,0\nb,2,3,0\nb,9,4,0\n")]);
    let output = folder.run("watch --points p.csv --self --radius 1 --exit-margin 2 --dwell 5 --emit events");
    let of_a: Vec<_> = output.lines().filter(|row| row.contains(",a,b,")).collect();
    assert_eq!(of_a, ["1,a,b,1.0,enter,new", "6,a,b,3.0,dwell,", "9,a,b,3.0,exit,moved"]);
}

#[test]
fn margins_and_dwell_times_need_events_and_ranges() {
    let folder = jitter();
    let cases: [(&str, &[&str]); 8] = [
        ("watch --queries q.csv --dwell 3", &["--dwell", "--emit events"]),
        ("search --queries q.csv --exit-margin 3", &["--exit-margin", "--emit events"]),
        ("watch --emit events --queries q.csv --exit-margin 3 -k 2", &["--exit-margin", "-k"]),
        ("watch --emit events --self --dwell 3", &["--dwell", "--radius"]),
        ("watch --emit events --queries circle.csv --dwell 3", &["circle.csv, line 2", "--dwell", "radius"]),
        ("watch --emit events --queries q.csv --exit-margin -1", &["--exit-margin", "negative"]),
        ("watch --emit events --queries q.csv --exit-margin 5m", &["--exit-margin", "haversine"]),
        ("watch --emit events --queries q.csv --dwell 5m", &["--dwell", "dates"]),
    ];
    for (flags, words) in cases {
        folder.refuses(&format!("{flags} --points p.csv"), words);
    }
}

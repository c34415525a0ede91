//! The output is what brute force gives, byte for byte.

use crate::harness::Folder;
use crate::history::{Model, Window, csv, records};

const WINDOWS: [Window; 3] = [Window::Time(20), Window::Last(90), Window::All];

#[test]
fn every_command_matches_brute_force() {
    for (seed, window) in (0..).zip(WINDOWS) {
        let (points, queries) = (records(seed, 700, 150), records(100 + seed, 120, 25));
        let folder = Folder::with(&[("p.csv", &csv(&points, "")), ("q.csv", &csv(&queries, ""))]);
        for (asking, queries) in [("--queries q.csv", Some(&queries[..])), ("--self", None)] {
            let (model, flags) = (Model { points: &points, queries, window }, window.flags());
            let expected = [
                ("watch", model.changes()),
                ("watch --emit final", model.ranked(false)),
                ("search", model.ranked(true)),
            ];
            for (command, expected) in expected {
                assert!(expected.lines().count() > 20);
                for engine in ["-w 1", "-w 3", "-w 2 --index sat"] {
                    let line = format!("{command} --points p.csv {asking} {flags} {engine}");
                    assert!(folder.run(&line) == expected, "{line}");
                }
            }
        }
    }
}

/// More than k points share each place, so a query's own point need not be among its k + 1 least.
#[test]
fn a_self_join_on_crowded_places_matches_brute_force() {
    let (points, window) = (records(11, 5_000, 500), Window::Time(10));
    let folder = Folder::with(&[("p.csv", &csv(&points, ""))]);
    let expected = Model { points: &points, queries: None, window }.changes();
    assert!(folder.run(&format!("watch --points p.csv --self {}", window.flags())) == expected);
}

#[test]
fn counts_count_the_changes() {
    let points = records(7, 700, 150);
    let changes = Model { points: &points, queries: None, window: WINDOWS[0] }.changes();
    let rows: Vec<_> =
        changes.lines().skip(1).map(|row| (row.split(',').next().unwrap(), row.ends_with(",1"))).collect();
    let mut expected = "time,added,removed\n".to_owned();
    for tick in rows.chunk_by(|a, b| a.0 == b.0) {
        let added = tick.iter().filter(|(_, added)| *added).count();
        expected += &format!("{},{added},{}\n", tick[0].0, tick.len() - added);
    }
    let folder = Folder::with(&[("p.csv", &csv(&points, ""))]);
    assert_eq!(folder.run(&format!("watch --points p.csv --self --emit counts -w 2 {}", WINDOWS[0].flags())), expected);
}

#[test]
fn events_have_causes_and_the_latest_attributes() {
    let points =
        "id,time,x,y,op,name\na,1,3,4,,Ada\na,2,3,4,,Bea\nb,3,0,1,,Cy\nb,4,0,9,,Di\nb,5,,,delete,\n,30,,,tick,\n";
    let folder = Folder::with(&[("p.csv", points), ("q.csv", "id,x,y,name\nhome,0,0,Pier\n")]);
    assert_eq!(
        folder.run("watch --points p.csv --queries q.csv -k 1 --window 10 --emit events --keep name --query-keep name"),
        "time,query,point,distance,event,cause,point.name,query.name\n\
         1,home,a,5.0,enter,new,Ada,Pier\n\
         3,home,a,5.0,exit,others,Bea,Pier\n\
         3,home,b,1.0,enter,new,Cy,Pier\n\
         4,home,b,1.0,exit,moved,Di,Pier\n\
         4,home,a,5.0,enter,others,Bea,Pier\n\
         12,home,a,5.0,exit,expired,Bea,Pier\n"
    );
}

/// Enough rows for several batches, whose ticks are merged since nothing is asked before the last.
#[test]
fn untimed_queries_are_asked_at_the_last_tick() {
    let points: String = (0..20_000).map(|x| format!("{x},0,n{x}\n")).collect();
    let folder =
        Folder::with(&[("p.csv", &format!("x,y,note\n{points}")), ("q.csv", "x,y,k,radius\n0,0,1,\n19999,0,,1\n")]);
    for (flags, oldest) in [("", 0), ("--last 100", 19_900), ("--window 10", 19_990), ("--index sat -w 3", 0)] {
        let expected = format!(
            "time,query,rank,point,distance,point.note\n20000,0,1,{oldest},{oldest}.0,n{oldest}\n\
             20000,1,1,19999,0.0,n19999\n20000,1,2,19998,1.0,n19998\n"
        );
        for command in ["search", "watch --emit final"] {
            assert_eq!(folder.run(&format!("{command} --points p.csv --queries q.csv --keep note {flags}")), expected);
        }
    }
}

#[test]
fn a_radius_may_have_a_unit_on_the_sphere() {
    // One minute of arc is 1,853.25 m.
    let folder =
        Folder::with(&[("p.csv", "lon,lat\n0,0\n"), ("q.csv", "lat,lon\n0.016666667,0\n"), ("xy.csv", "x,y\n0,0\n")]);
    for (radius, rows) in [("1nmi", 0), ("1.001nmi", 1), ("1.853km", 0), ("1.854km", 1), ("1854m", 1), ("1853", 0)] {
        let output = folder.run(&format!("search --points p.csv --queries q.csv --radius {radius}"));
        assert_eq!(output.lines().count() - 1, rows, "{radius}");
    }
    folder.refuses("search --points xy.csv --self --radius 2km", &["--radius", "haversine"]);
    folder.refuses("search --points xy.csv --self --radius -1", &["--radius", "negative"]);
    folder.refuses("search --points p.csv --queries xy.csv", &["latitude", "--query-coords"]);
}

#[test]
fn words_are_compared_by_edits() {
    let folder = Folder::with(&[("p.txt", "año\r\n\r\nnada\r\nanos")]);
    folder.write("q.dic", b"a\xf1os\n");
    folder.refuses("search --points p.txt --queries q.dic", &["q.dic, line 1", "--encoding"]);
    folder.write("p.txt", b"a\xf1o\r\n\r\nnada\r\nanos");
    assert_eq!(
        folder.run("search --points p.txt --queries q.dic --encoding latin1 --radius 1"),
        "time,query,rank,point,distance\n3,0,1,0,1.0\n3,0,2,2,1.0\n"
    );
}

#[test]
fn the_demo_checks_itself() {
    let output = Folder::new().run("demo --vehicles 3000 --riders 150 --ticks 20 -w 2");
    assert!(output.contains("gains vehicle") && output.contains("all 150 riders"), "{output}");
}

//! Ids and attributes come back intact, and an output that fails is handled.

use std::io::Read;

use serde_json::{Value, json};

use crate::harness::Folder;
use crate::history::{Window, csv, records};

const SEARCH: &str = "search --points p.jsonl --queries q.csv -k 99";

/// Points that are all at the query's place, so that they rank by id.
fn tied(ids: &[&str]) -> Folder {
    let points: String = ids.iter().map(|id| format!("{}\n", json!({"id": id, "x": 0, "y": 0, "note": id}))).collect();
    Folder::with(&[("p.jsonl", &points), ("q.csv", "x,y\n0,0\n")])
}

fn ranked_ids(folder: &Folder) -> Vec<String> {
    let output = folder.run(&format!("{SEARCH} --format jsonl --keep note"));
    let rows = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let id = |row: Value| {
        assert!(
            row["time"].is_u64() && row["rank"].is_u64() && row["distance"] == 0.0 && row["point.note"] == row["point"]
        );
        row["point"].as_str().unwrap().to_owned()
    };
    rows.map(id).collect()
}

#[test]
fn ids_have_one_order_whatever_their_arrival() {
    let short = ["0", "9", "10", "18446744073709551616", " 7", "-1", "007", "a", "a\"b,\r\nc", "fifteen-letters", "é"];
    let mut ids = [&short[..], &["sixteen-letters!", "a\0", "6ba7b810-9dad-11d1-80b4-00c04fd430c8"]].concat();
    let ranked = ranked_ids(&tied(&ids));
    assert_eq!(ranked[..short.len()], short);
    assert!(ranked.len() == ids.len() && ids.iter().all(|id| ranked.contains(&id.to_string())));
    ids.reverse();
    assert_eq!(ranked_ids(&tied(&ids)), ranked);
}

#[test]
fn an_output_is_what_its_name_says() {
    let folder = tied(&["a"]);
    for (flags, start) in
        [("rows.jsonl", "{"), ("rows.NDJSON", "{"), ("rows.jsonl --format csv", "time,"), ("rows", "time,")]
    {
        folder.run(&format!("{SEARCH} --output {flags}"));
        assert!(folder.read(flags.split(' ').next().unwrap()).starts_with(start), "{flags}");
    }
    for name in ["rows.json", "rows.tsv", "rows.csv.gz"] {
        folder.refuses(&format!("{SEARCH} --output {name}"), &[name, "--format"]);
    }
}

#[test]
fn csv_is_quoted_and_runs_no_formula() {
    let cases = [
        ("a\"b,\r\nc", "\"a\"\"b,\r\nc\""),
        (" a", "\" a\""),
        ("a;=1", "\"a;=1\""),
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("'=1", "''=1"),
        ("-12.5", "-12.5"),
        ("+4670123", "+4670123"),
        ("bus-7", "bus-7"),
    ];
    for (text, cell) in cases {
        let expected = format!("time,query,rank,point,distance,point.note\n1,0,1,{cell},0.0,{cell}\n");
        assert_eq!(tied(&[text]).run(&format!("{SEARCH} --keep note")), expected);
    }
    let folder =
        Folder::with(&[("p.csv", "id,x,y,note\r\n\"a\"\"b,\r\nc\",0,0,\"a\"\"b,\r\nc\"\r\n"), ("q.csv", "x,y\n0,0\n")]);
    assert!(folder.run("search --points p.csv --queries q.csv").ends_with("1,0,1,\"a\"\"b,\r\nc\",0.0\n"));
}

/// Each note is the index of its row, so it shows which upsert a label came from.
#[test]
fn long_ids_and_attributes_last_as_long_as_they_are_needed() {
    let (points, prefix) = (records(3, 1_500, 200), "an-id-too-long-to-be-inline-");
    let folder = Folder::with(&[("p.csv", &csv(&points, prefix))]);
    for command in ["watch", "watch --emit final", "search"] {
        let flags = Window::Last(40).flags();
        let output = folder.run(&format!("{command} --points p.csv --self --keep note --query-keep note -w 2 {flags}"));
        let named = |note: &str| format!("{prefix}{}", points[note[1..].parse::<usize>().unwrap()].id);
        assert!(output.lines().count() > 20);
        for row in output.lines().skip(1) {
            let cells: Vec<_> = row.split(',').collect();
            assert!(cells[2..4].contains(&named(cells[5]).as_str()) && cells[1] == named(cells[6]), "{row}");
        }
    }
}

#[test]
fn the_summary_and_stats_go_to_standard_error() {
    let folder = Folder::with(&[("p.csv", "x,y\n0,0\nx,0\n3,4\n")]);
    let ended = folder.start("watch --points p.csv --self --rejects bad.jsonl --stats -w 2").finish();
    for words in ["2 records, 1 rejects, 2 ticks, 2 changes", "Answers", "worker 1", "busiest worker", "p99"] {
        assert!(ended.stderr.contains(words), "{words}: {}", ended.stderr);
    }
    assert_eq!(ended.succeeded(), "time,query,point,distance,diff\n2,0,1,5.0,1\n2,1,0,5.0,1\n");
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let folder = Folder::with(&[("p.csv", &csv(&records(1, 30_000, 5_000), ""))]);
    let mut child =
        folder.command(&format!("watch --points p.csv --self -w 2 {}", Window::All.flags())).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let ended = child.wait_with_output().unwrap();
    let notes = String::from_utf8(ended.stderr).unwrap();
    assert_eq!(ended.status.code(), Some(0));
    assert!(notes.starts_with("timely-knn: metric manhattan") && notes.lines().count() == 1, "{notes}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    tied(&["a"]).refuses(&format!("{SEARCH} --output /dev/full"), &["/dev/full", "space"]);
}

#[cfg(not(feature = "kafka"))]
#[test]
fn a_topic_needs_its_feature() {
    let folder = Folder::with(&[("p.csv", "x,y\n0,0\n")]);
    folder.refuses("watch --points p.csv --self --output kafka://127.0.0.1:1/rows", &["`kafka` feature"]);
}

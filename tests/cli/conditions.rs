//! `--where`, `--query-where` and `--skip`. The language itself is tested beside it, in the library.

use crate::harness::{Folder, fvecs};
use crate::history::{Model, Record, Window, csv, records};

const VANS: &str = "id,x,y,seats,Free,price\na,1,0,2,true,9.5\nb,2,0,4,false,20\nc,3,0,8,1,\nd,4,0,,TRUE,100\n";
const FILES: &str = "--points p.csv --queries q.csv";

/// Each row's query and point, as `0a 0b 1c`.
fn pairs(output: &str) -> String {
    let pair = |row: &str| row.split(',').skip(1).step_by(2).take(2).collect::<String>();
    output.lines().skip(1).map(pair).collect::<Vec<_>>().join(" ")
}

/// The model's groups, said as a condition in each way that there is.
const AS_GROUPS: [&str; 2] = ["--where `kind = query.kind`", "--query-where rule --where `x IS NOT NULL`"];

fn with_rules(records: &[Record]) -> String {
    let rule = |(line, row): (usize, &str)| match (line, line % 2, row.split(',').nth(5).unwrap()) {
        (0, ..) => format!("{row},rule\n"),
        (_, 0, kind) => format!("{row},kind = '{kind}'\n"),
        _ => format!("{row},NOT query.kind <> point.kind\n"),
    };
    csv(records, "").lines().enumerate().map(rule).collect()
}

#[test]
fn every_kind_of_job_matches_brute_force() {
    let (points, queries) = (records(11, 500, 90), records(12, 90, 20));
    let folder = Folder::with(&[("p.csv", &with_rules(&points)), ("q.csv", &with_rules(&queries))]);
    let mut engines = ["-w 1", "-w 3 --index scan", "-w 2 --index sat", "-w 2", "-w 3 --routing key"].iter().cycle();
    for (asking, queries) in [("--queries q.csv", Some(&queries[..])), ("--self", None)] {
        for (condition, window) in AS_GROUPS.into_iter().zip([Window::Time(20), Window::Last(60)]) {
            let (model, flags) = (Model { points: &points, queries, window }, window.flags());
            let flags = flags.replace("--group kind", condition);
            for (command, expected) in [
                ("watch", model.changes()),
                ("watch --emit final", model.ranked(false)),
                ("search", model.ranked(true)),
            ] {
                let line = format!("{command} --points p.csv {asking} {flags} {}", engines.next().unwrap());
                assert!(expected.lines().count() > 10 && folder.run(&line) == expected, "{line}");
            }
        }
    }
}

#[test]
fn a_checkpoint_keeps_attributes_and_refuses_another_condition() {
    let (points, queries, window) = (records(13, 900, 150), records(14, 150, 30), Window::Time(20));
    for condition in AS_GROUPS {
        let folder = Folder::with(&[("p.csv", &with_rules(&points)), ("q.csv", &with_rules(&queries))]);
        let flags = window.flags().replace("--group kind", condition);
        let line = format!("watch {FILES} {flags} --output out.csv --checkpoint state --checkpoint-every 150");
        folder.start(&format!("TIMELY_KNN_CRASH_AT=commit-done:3 {line}")).finish().crashed(&["asked for a crash"]);
        for (flag, value) in [("--where", "x>1"), ("--skip", "x>1"), ("--query-where", "note")] {
            folder.refuses(&format!("{line} {flag} {value}"), &["another question", flag]);
        }
        assert!(folder.notes(&format!("{line} -w 3")).contains("resumed"));
        assert!(folder.read("out.csv") == Model { points: &points, queries: Some(&queries), window }.changes());
    }
}

#[test]
fn the_nearest_are_taken_among_those_that_fit() {
    let folder = Folder::with(&[("p.csv", VANS), ("q.csv", "x,y,Riders\n0,0,1\n0,0,3\n0,0,9\n")]);
    for (flags, expected) in [
        ("-k 1 --where `free AND seats >= query.riders`", "0a 1c"),
        ("-k 1 --where free --where `seats >= query.riders` --index sat -w 2", "0a 1c"),
        ("--where `-price < -10 AND query.id = 2`", "2b 2d"),
        ("--where `id > 'b' AND x + query.riders = 5`", "0d"),
        ("--id seats --skip `seats IS NULL` --where `id = 'b' AND query.id = 0`", "04"),
        ("--where FALSE", ""),
    ] {
        assert_eq!(pairs(&folder.run(&format!("search {FILES} {flags}"))), expected, "{flags}");
    }
}

#[test]
fn a_change_of_attributes_alone_is_a_move() {
    let points = "id,time,x,y,free\na,1,1,0,1\nb,1,5,0,1\na,2,1,0,0\n";
    let folder = Folder::with(&[("p.csv", points), ("q.csv", "x,y\n0,0\n")]);
    let output = folder.run(&format!("watch {FILES} -k 1 --where free --emit events"));
    assert!(output.ends_with("\n1,0,a,1.0,enter,new\n2,0,a,1.0,exit,moved\n2,0,b,5.0,enter,others\n"), "{output}");
}

#[test]
fn ordered_ids_give_each_pair_once_with_or_without_an_id_column() {
    let folder =
        Folder::with(&[("named.csv", "mmsi,x,y\n10,0,0\n9,1,0\n200,2,0\n"), ("p.csv", "x,y\n0,0\n1,0\n2,0\n")]);
    folder.write("p.fvecs", fvecs(&[&[0.0], &[1.0], &[2.0]]));
    folder.write("p.txt", "a\nab\nabc\n");
    let run = |points| {
        pairs(&folder.run(&format!("watch --points {points} --self --emit final --where `query.id < point.id`")))
    };
    assert_eq!(run("named.csv --id mmsi"), "910 9200 10200");
    for points in ["p.csv", "p.fvecs", "p.txt"] {
        assert_eq!(run(points), "01 02 12", "{points}");
    }
}

#[test]
fn a_flag_that_cannot_work_is_refused_by_name() {
    let folder = Folder::with(&[("p.csv", VANS), ("q.csv", "x,y,n,N\n0,0,1,2\n"), ("p.txt", "word\n")]);
    let deep = format!("--where {}free{}", "(".repeat(129), ")".repeat(129));
    for (flags, words) in [
        ("--where `seats >`", &["--where", "character 8", "seats ><HERE>"][..]),
        ("--skip `seats = 'two`", &["--skip", "never closed"]),
        (&deep, &["--where", "128"]),
        ("--where `colour = 1`", &["p.csv", "--where", "colour", "\"price\""]),
        ("--where `seats > query.seats`", &["q.csv", "--where", "seats", "\"n\""]),
        ("--where `seats > query.n`", &["two columns", "--where"]),
        ("--skip `colour = 1`", &["--skip", "colour", "\"price\""]),
        ("--skip `query.n = 1`", &["--skip", "query.n"]),
        ("--query-where rule", &["q.csv", "--query-where", "rule"]),
    ] {
        folder.refuses(&format!("search {FILES} {flags}"), words);
    }
    for flag in ["--where", "--skip", "--query-where"] {
        folder.refuses(&format!("search --points p.txt --self {flag} long"), &["no columns", flag]);
    }
}

#[test]
fn a_bad_condition_of_its_own_makes_a_query_a_bad_record() {
    let rules =
        ["price < query.most", "price <", " ", "colour = 1", "query.colour = 1", &"NOT ".repeat(50_000), "x = 2"];
    let queries: String = rules.iter().map(|rule| format!("0,0,50,{rule}\n")).collect();
    let folder = Folder::with(&[("p.csv", VANS), ("q.csv", &format!("x,y,most,rule\n{queries}"))]);
    let line = format!("search {FILES} --query-where rule --where `id <> 'a'`");
    folder.refuses(&line, &["q.csv, line 3", "\"rule\"", "price <<HERE>"]);
    assert_eq!(pairs(&folder.run(&format!("{line} --rejects bad.jsonl"))), "0b 1b 1c 1d 2b");
    let rejects = folder.rejects();
    assert_eq!(rejects.iter().map(|(line, _)| *line).collect::<Vec<_>>(), [3, 5, 6, 7]);
    for ((_, reason), word) in rejects.iter().zip(["character 8", "seats", "most", "128"]) {
        assert!(reason.contains(word), "{reason}");
    }
}

#[test]
fn nested_fields_are_columns() {
    let points = r#"{"id":"a","doc":{"vector":[1,0],"Lang":"en"},"tags":["x","y"]}
                    {"id":"b","doc":{"vector":[2,0],"lang":"de","stars":4},"tags":null}
                    {"id":"c","doc":{"vector":[3,0]},"tags":["y"]}"#;
    let query = |rule: &&str| format!("{{\"vector\":[0,0],\"wants\":{{\"lang\":\"en\"}},\"rule\":\"{rule}\"}}\n");
    let rules = ["doc.lang = query.wants.lang", "doc.stars > 3", "tags.0 = 'y'", "tags IS NULL", "tags.1 IS NOT NULL"];
    let folder = Folder::with(&[("p.jsonl", points), ("q.jsonl", &rules.iter().map(query).collect::<String>())]);
    let line = "search --points p.jsonl --coords doc.vector --queries q.jsonl";
    assert_eq!(pairs(&folder.run(&format!("{line} --query-where rule"))), "0a 1b 2c 3b 4a");
    for (rule, point) in rules.into_iter().chain(["doc.vector.0 = 3"]).zip("abcbac".chars()) {
        assert_eq!(pairs(&folder.run(&format!("{line} --where `query.id = 0 AND {rule}`"))), format!("0{point}"));
    }
    folder.refuses(&format!("{line} --where `doc.colour = 1`"), &["doc.colour", "tags"]);

    folder.write("q.jsonl", query(&"doc.vector.0 = 3"));
    folder.refuses(&format!("{line} --query-where rule"), &["line 1", "part of the position"]);
    assert_eq!(pairs(&folder.run(&format!("{line} --query-where rule --where `doc.vector.0 > 0`"))), "0c");
}

#[test]
fn a_key_may_first_appear_late_in_json() {
    let points = "{\"x\":1,\"y\":0}\n".repeat(1_200) + r#"{"x":2,"y":0,"sos":true,"crew":{"size":3}}"#;
    let folder = Folder::with(&[("p.jsonl", &points), ("q.csv", "x,y,rule\n0,0,sos AND crew.size = 3\n")]);
    for flags in ["--where `sos AND crew.size = 3`", "--query-where rule"] {
        let ended = folder.start(&format!("search --points p.jsonl --queries q.csv {flags}")).finish();
        assert_eq!(pairs(&ended.succeeded()), "01200", "{flags}");
    }
}

#[test]
fn cells_follow_the_tables_decimal_mark() {
    let folder = Folder::with(&[("p.csv", "x;y;price\n1,5;0;9,5\n2;0;10,25\n3;0;2,0\n"), ("q.csv", "x,y\n0,0\n")]);
    assert_eq!(pairs(&folder.run(&format!("search {FILES} --skip `price < 3` --where `price < 10`"))), "00");
}

#[test]
fn skipped_records_are_counted_and_leave_no_other_trace() {
    let (good, more) = ("1,,1 0,1\n", "5,,2 0,\n");
    let junk = "99,,1 2 3,0\nnever,nonsense,,0\n";
    let folder = Folder::with(&[("q.csv", "vector\n0 0\n"), ("p.csv", &format!("time,op,vector,valid\n{good}{more}"))]);
    for command in ["watch --last 1", "watch --sort --window 2", "search"] {
        let expected = folder.run(&format!("{command} {FILES}"));
        folder.write("junk.csv", format!("time,op,vector,valid\n{junk}{good}{junk}{more}{junk}"));
        let line = format!("{command} --points junk.csv --queries q.csv --skip `time = 99` --skip `NOT valid`");
        let ended = folder.start(&line).finish();
        assert!(ended.stderr.contains("3 records, 0 rejects, 6 skipped"), "{}", ended.stderr);
        assert_eq!(ended.succeeded(), expected, "{command}");
    }
}

//! What columns mean, and what a run says about them.

use crate::harness::Folder;
use crate::places::neighbours;

const ORIGIN: (&str, &str) = ("q.csv", "x,y\n0,0\n");

#[test]
fn vectors_as_databases_and_notebooks_write_them() {
    let folder = Folder::with(&[("q.csv", "vector\n0 0 0\n")]);
    for (contents, flags) in [
        ("text,embedding\nnote,\"[2, 3, 6]\"\n", "--metric euclidean"),
        ("embedding\n\"[2.\n 3. 6.]\"\n", ""),
        ("vector\n\"{2,3,6}\"\n", ""),
        ("f9,f11,other,f10\n2,6,99,3\n", "--coords f9-f11"),
        ("skip,a-1,b,c\n99,2,3,6\n", "--coords a-1-c"),
        ("a,b,a-b,c,d\n9,9,2,3,6\n", "--coords a-b,c-d"),
        ("a,b,\"a,b\"\n9,9,\"[2,3,6]\"\n", "--coords a,b"),
    ] {
        folder.write("p.csv", contents);
        assert_eq!(neighbours(&folder, &format!("p.csv {flags}")), ["0 7"], "{contents}");
    }
}

#[test]
fn the_queries_own_position_comes_before_the_points_names() {
    let folder = Folder::with(&[("p.csv", "a,b\n3,4\n"), ("q.csv", "b,a\n0,3\n"), ("own.csv", "a,b,x,y\n3,0,0,0\n")]);
    assert_eq!(neighbours(&folder, "p.csv --coords a,b"), ["0 4"]);
    assert_eq!(neighbours(&folder, "p.csv --coords a,b --queries own.csv"), ["0 5"]);
}

#[test]
fn a_group_may_have_several_columns() {
    let folder = Folder::with(&[
        ("p.csv", "id,tenant,lang,x,y\nours,a,bc,1,0\ntheirs,z,bc,2,0\nfrench,a,fr,3,0\nshifted,ab,c,4,0\n"),
        ("q.csv", "lang,tenant,x,y\nbc,a,0,0\n"),
        ("other.csv", "\"who,what\",who,what,x,y\nbc,a,bc,0,0\n"),
    ]);
    for flags in [
        "--group tenant --group lang",
        "--group tenant,lang",
        "--group tenant,lang --queries other.csv --query-group who --query-group what",
    ] {
        assert_eq!(neighbours(&folder, &format!("p.csv {flags}")), ["ours 1"], "{flags}");
    }
    assert_eq!(
        neighbours(&folder, "p.csv --group lang --queries other.csv --query-group who,what"),
        ["ours 1", "theirs 2"]
    );
    folder.refuses("search --points p.csv --queries q.csv --group tenant,lang --query-group lang", &["2 columns"]);
}

#[test]
fn captured_changes_delete() {
    let folder = Folder::with(&[ORIGIN]);
    for (name, contents) in [
        ("p.csv", "id,x,y,__deleted\n1,1,0,false\n2,5,0,\n1,1,0,True\n"),
        ("p.csv", "id,x,y,op\n1,1,0,r\n2,9,0,c\n2,5,0,u\n1,,,d\n"),
        ("p.jsonl", "{\"id\":1,\"x\":1,\"y\":0}\n{\"id\":2,\"x\":5,\"y\":0}\n{\"id\":1,\"__deleted\":true}\n"),
    ] {
        folder.write(name, contents);
        assert_eq!(neighbours(&folder, name), ["2 5"], "{contents}");
    }
}

#[test]
fn a_date_and_a_time_of_day_are_joined() {
    let folder = Folder::with(&[ORIGIN, ("p.csv", "Day,Hour,x,y\n2023/12/31,23:59:58,1,0\n2024/01/01,,2,0\n")]);
    let output = folder.run("watch --points p.csv --queries q.csv --time day,hour --rejects bad.jsonl");
    assert_eq!(output, "time,query,point,distance,diff\n2023-12-31T23:59:58Z,0,0,1.0,1\n");
    assert!(matches!(&folder.rejects()[..], [(3, reason)] if reason.contains("Hour")));
}

#[test]
fn a_run_starts_by_saying_what_it_took() {
    let folder = Folder::with(&[("p.csv", "MMSI,LON,LAT,Timestamp\n7,1,2,3\n"), ("q.csv", "wkt,k\nPOINT(0 0),1\n")]);
    let notes = folder.notes("search --points p.csv --queries q.csv --id mmsi");
    let expected = r#"timely-knn: metric haversine; p.csv: latitude "LAT", longitude "LON", id "MMSI", time "Timestamp"; q.csv: geometry "wkt" with the longitude first, k "k""#;
    assert_eq!(notes.lines().next(), Some(expected));
    assert!(!notes.contains("warning"), "{notes}");
}

#[test]
fn likely_mistakes_get_one_warning() {
    let cases = [
        ("g,x,y\nen,0,0\n2,0,0\n", "g,x,y\nEN,0,0\n2,0,0\n", "--group g", Some("\"EN\" does not match")),
        ("g,x,y\nvan,0,0\n", "g,x,y\nbus,0,0\n", "--group g", Some("no query is in a group")),
        ("g,x,y\n1,0,0\n", "g,x,y\n1,0,0\n3,0,0\n", "--group g", None),
        ("time,x,y\n3,0,0\n2,0,0\n1,0,0\n", ORIGIN.1, "--rejects bad.jsonl", Some("2 of 3 records")),
        ("time,x,y\n2,0,0\n1,0,0\n3,0,0\n", ORIGIN.1, "--rejects bad.jsonl", None),
    ];
    for (points, queries, flags, expected) in cases {
        let notes = Folder::with(&[("p.csv", points), ("q.csv", queries)])
            .notes(&format!("search --points p.csv --queries q.csv {flags}"));
        let warnings: Vec<_> = notes.lines().filter(|line| line.contains("warning")).collect();
        assert_eq!(warnings.len(), expected.iter().len(), "{notes}");
        assert!(expected.is_none_or(|words| warnings[0].contains(words)), "{notes}");
    }
}

#[test]
fn text_under_a_metric_for_vectors_points_to_the_columns() {
    let folder = Folder::with(&[("p.txt", "a,b\n1,2\n"), ("p.csv", "text,emb\na,[1]\n")]);
    for name in ["p.txt", "p.csv"] {
        folder.refuses(&format!("search --self --metric cosine --points {name}"), &[name, "--coords"]);
    }
}

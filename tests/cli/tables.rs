//! CSV, TSV and JSON Lines, as people save them and as they spoil them.

use crate::harness::{Folder, gzip};

const CLEAN: &str = "id,time,lat,lon\nÅsa,1,59.5,18.25\n007,2,-59.25,18.5\n7,3,59.75,18.125\n";
const WATCH: &str = "watch --queries q.csv -k 2 --points";

fn clean() -> (Folder, String) {
    let folder = Folder::with(&[("p.csv", CLEAN), ("q.csv", "lat,lon\n59.75,18.125\n")]);
    let output = folder.run(&format!("{WATCH} p.csv"));
    assert!(output.contains("\n1,0,Åsa,28") && output.contains("\n2,0,007,") && output.ends_with("\n3,0,7,0.0,1\n"));
    (folder, output)
}

#[test]
fn other_ways_of_saving_give_the_same_output() {
    let (folder, expected) = clean();
    let each_line = |edit: fn(&str) -> String| CLEAN.lines().map(|line| edit(line) + "\n").collect::<String>();
    let ways = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "\t").replace('.', ","),
        format!("sep=;\n{}", CLEAN.replace(',', ";").replace('.', ",")),
        CLEAN.replace("id,time,lat,lon", " ID ,Timestamp, LATITUDE,Lng"),
        CLEAN.replace("\n007", "\n\n,,,\n   \n007") + ",,,\n\n",
        format!("Fleet report,,,\nExported,2024\n\n{CLEAN}"),
        CLEAN.replace('-', "\u{2212}").replace("18.5", "1.85E+01").replace(",2,", ",2.0,"),
        each_line(|line| format!("\"{}\" ", line.replace(',', "\", \""))),
        each_line(|line| format!("{line},")),
        each_line(|line| format!("\"a \"\"b\"\",\r\nc\",{line}")),
    ];
    for way in ways {
        folder.write("p.csv", &way);
        assert_eq!(folder.run(&format!("{WATCH} p.csv")), expected, "{way:?}");
    }
    let utf16: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().collect();
    let json = r#"{"op": "tick", "time": 0}
        {"ID": "\u00c5sa", "time": 1, "lat": 59.5, "lon": 18.25, "extra": {"id": [1]}}

        {"lon": "18.5", "lat": -5.925e1, "time": "2", "id": "007"}
        {"id": 7, "time": 3, "lat": 59.75, "lon": 18.125, "op": null}"#;
    let files = [
        ("le.tsv", utf16.iter().flat_map(|unit| unit.to_le_bytes()).collect()),
        ("be.CSV", utf16.iter().flat_map(|unit| unit.to_be_bytes()).collect()),
        ("two.csv.gz", [gzip(&CLEAN.as_bytes()[..30]), gzip(&CLEAN.as_bytes()[30..])].concat()),
        ("p.ndjson", json.into()),
    ];
    for (name, bytes) in files {
        folder.write(name, bytes);
        assert_eq!(folder.run(&format!("{WATCH} {name}")), expected, "{name}");
    }
    folder.write("bare.csv", CLEAN.split_once('\n').unwrap().1);
    assert_eq!(folder.run(&format!("{WATCH} bare.csv --no-header --id 1 --time 2 --coords 3-4")), expected);
    folder.refuses(&format!("{WATCH} bare.csv"), &["--no-header"]);
}

#[test]
fn a_bad_record_stops_the_run_or_is_set_aside() {
    let (folder, expected) = clean();
    let rows = [
        ("x,9,NaN,18", "not finite"),
        ("x,9,91,18", "latitude"),
        ("x,9,,18", "empty"),
        ("x,9,#DIV/0!,18", "not a number"),
        ("x,9,59", "3 cells"),
        ("x,9,59,5,18,5", "6 cells"),
        ("x,9,\"59,5\",18", "--decimal"),
        (",9,59,18", "id is empty"),
        ("x,soon,59,18", "time"),
        ("x,2024-01-01,59,18", "dates"),
        ("x,1,59,18", "--lateness"),
        ("Total,9,0.25,36.75", "totals"),
    ];
    for (row, cause) in rows {
        // The blank line and the CRLFs must not upset the count.
        folder.write("p.csv", CLEAN.replace("\n7,", &format!("\n\n{row}\n7,")).replace('\n', "\r\n"));
        let printed = folder.start(&format!("{WATCH} p.csv")).finish().failed(&["p.csv, line 5", cause, "--rejects"]);
        assert!(printed.lines().eq(expected.lines().take(2)), "the complete tick is printed: {printed}");
        assert_eq!(folder.run(&format!("{WATCH} p.csv --rejects bad.jsonl")), expected, "{row}");
        let reject: serde_json::Value = serde_json::from_str(&folder.read("bad.jsonl")).unwrap();
        assert_eq!((&reject["file"], &reject["line"], &reject["record"]), (&"p.csv".into(), &5.into(), &row.into()));
    }
}

#[test]
fn record_numbers_skip_rejects() {
    let points = r#"{"vector": [1]}
        {"vector": [1, 0]}
        {"vector": [0, 0]}
        [
        {"op": "delete"}
        {"vector": [0, "2"]}"#;
    let folder = Folder::with(&[("p.jsonl", points), ("q.csv", "vector,k\n0 1,\n0 1,0\n")]);
    let output = folder.run("search --points p.jsonl --queries q.csv --metric cosine --rejects bad.jsonl");
    assert_eq!(output, "time,query,rank,point,distance\n2,0,1,1,0.0\n2,0,2,0,1.0\n");
    let expected = [(3, "k is 0"), (1, "1 dimensions"), (3, "zero vector"), (4, "JSON"), (5, "needs an id")];
    assert_eq!(folder.rejects().len(), expected.len());
    for ((line, reason), (expected_line, cause)) in folder.rejects().into_iter().zip(expected) {
        assert!(line == expected_line && reason.contains(cause), "{line}: {reason}");
    }
}

#[test]
fn what_could_be_misread_is_refused() {
    let cases: [(&str, &[u8], &[&str]); 9] = [
        ("p.csv", b"x,y,name\n1,2,\"Ada\n3,4,Bo\n", &["line 2", "quote"]),
        ("p.tsv", b"x\ty\n1,234\t2\n", &["thousands", "--decimal comma"]),
        ("p.csv", b"x;y\n1,5;2\n1.234;2\n", &["line 3", "--decimal"]),
        ("p.csv", b"x;y;time\n1;2;1.000\n", &["line 2", "1.000"]),
        ("p.csv", b"x,y,X\n1,2,3\n", &["two columns"]),
        ("p.csv", b"id,kind,east\n1,text,3\n2,road,4\n", &["\"east\"", "--coords"]),
        ("p.csv", b"id,x,y\n\xc5sa,1,2\n", &["line 2", "--encoding"]),
        ("p.csv", b"", &["empty"]),
        ("p.jsonl", b"{\"x\": 1, \"y\": 2, \"x\": 3}", &["twice"]),
    ];
    let folder = Folder::new();
    for (name, bytes, words) in cases {
        folder.write(name, bytes);
        folder.refuses(&format!("watch --self --points {name}"), &[&[name], words].concat());
    }
    let mut piped = folder.start("watch --self --points - --input-format jsonl");
    piped.send("{\"x\": 1, \"y\": 2}\n{\"x\": 1, \"y\": 2, \"id\": 4}\n");
    piped.finish().failed(&["line 2", "\"id\""]);
}

#[test]
fn mistakes_in_the_flags_are_named() {
    let (folder, _) = clean();
    folder.refuses(&format!("{WATCH} p.csv --id vessel"), &["p.csv", "vessel", "\"lat\"", "--id"]);
    folder.refuses(&format!("{WATCH} p.csv --group id"), &["q.csv", "--query-group"]);
    folder.refuses(&format!("{WATCH} absent.csv"), &["absent.csv"]);
    folder.refuses(&format!("{WATCH} p.csv --metric dot --index sat"), &["--index"]);
    folder.refuses(&format!("{WATCH} p.csv --output ./p.csv"), &["overwrite"]);
    assert_eq!(folder.read("p.csv"), CLEAN);
}

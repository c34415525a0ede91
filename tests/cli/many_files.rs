//! A folder or a pattern as the points.

use crate::harness::{Folder, gzip};

const WATCH: &str = "watch --queries q.csv -k 3 --window 9";

/// `all.csv`, and the same records in `in`: in 300 files that overlap in time, with three layouts.
fn fleet() -> Folder {
    let (folder, mut rng) = (Folder::with(&[("q.csv", "x,y\n5,5\n50,50\n")]), fastrand::Rng::with_seed(0));
    let records: Vec<_> = (0..3_000).map(|row| [row % 300, row / 20, rng.u32(..99), rng.u32(..99)]).collect();
    let table = |id: Option<u32>, line: fn(&[u32; 4]) -> String| -> String {
        records.iter().filter(|record| id.is_none_or(|id| id == record[0])).map(|record| line(record) + "\n").collect()
    };
    let plain = |id| "id,time,x,y\n".to_owned() + &table(id, |[id, time, x, y]| format!("{id},{time},{x},{y}"));
    folder.write("all.csv", plain(None));
    std::fs::create_dir_all(folder.path("in/more")).unwrap();
    ["_SUCCESS", ".part.crc"].iter().for_each(|name| folder.write(&format!("in/{name}"), ""));
    for id in 0..300 {
        let json = table(Some(id), |[id, time, x, y]| format!(r#"{{"y":{y},"x":{x},"id":{id},"time":{time}}}"#));
        match id % 3 {
            0 => folder.write(&format!("in/{id}.csv"), plain(Some(id))),
            1 => folder.write(&format!("in/{id}.csv.gz"), gzip(plain(Some(id)).as_bytes())),
            _ => folder.write(&format!("in/more/{id}.jsonl"), json),
        }
    }
    folder
}

#[cfg(unix)]
#[test]
fn many_files_are_one_input_and_need_few_descriptors() {
    let folder = fleet();
    let expected = folder.run(&format!("{WATCH} --points all.csv"));
    assert_eq!(folder.run(&format!("{WATCH} --points i?/* -w 2")), expected);
    let line = format!("ulimit -n 40; exec {} {WATCH} --points in", env!("CARGO_BIN_EXE_timely-knn"));
    let limited = std::process::Command::new("sh").args(["-c", &line]).current_dir(folder.path("")).output().unwrap();
    assert_eq!(String::from_utf8(limited.stdout).unwrap(), expected);
}

#[test]
fn a_checkpoint_resumes_only_on_the_same_files() {
    let (folder, line) =
        (fleet(), format!("{WATCH} --points in --output out.csv --checkpoint state --checkpoint-every 700"));
    folder.start(&format!("TIMELY_KNN_CRASH_AT=commit-done:2 {line}")).finish().crashed(&["asked for a crash"]);
    folder.write("in/new.csv", "id,time,x,y\n7,1,1,1\n");
    folder.refuses(&line, &["in has changed"]);
    std::fs::remove_file(folder.path("in/new.csv")).unwrap();
    assert!(folder.notes(&line).contains("resumed"));
    assert_eq!(folder.read("out.csv"), folder.run(&format!("{WATCH} --points all.csv")));
}

#[test]
fn a_record_is_judged_and_named_by_its_own_file() {
    let files = [("a.tsv", "time\tx\ty\n5\t0\t0\n4\t1\t0\n9\tzero\t0\n"), ("b.tsv", "time\tx\ty\n1\t2\t0\n7\t3\t0\n")];
    let folder = Folder::with(&files);
    let rows = folder.run("search --points *.tsv --self -k 1 --rejects bad.jsonl");
    assert_eq!(rows, "time,query,rank,point,distance\n5,1,1,0,2.0\n7,2,1,0,1.0\n");
    assert!(matches!(&folder.rejects()[..], [(3, late), (4, _)] if late.contains("late")));
    assert_eq!(folder.read("bad.jsonl").matches(r#""file":"a.tsv""#).count(), 2);
    folder.refuses("search --points *.tsv --self --lateness 1", &["a.tsv, line 4"]);
    folder.refuses("search --points *.csv --self", &["*.csv", "no file"]);
    folder.refuses("search --points *.tsv --self --format csv --output c.tsv", &["--output", "--points"]);
    folder.write("c.tsv", "x\ty\n1\t1\n");
    folder.refuses("search --points *.tsv --self", &["c.tsv", "a.tsv"]);
}

#[test]
fn files_without_times_follow_each_other_by_name() {
    let folder = Folder::with(&[("p2.csv", "y,x\n0,2\n"), ("p1.csv", "x,y\n0,0\n1,0\n"), ("q.csv", "x,y\n0,0\n")]);
    let rows = folder.run("search --points p?.csv --queries q.csv --last 2");
    assert_eq!(rows, "time,query,rank,point,distance\n3,0,1,1,1.0\n3,0,2,2,2.0\n");
}

//! A file that many threads or processes read gives what one reader gives.

use crate::cluster::Cluster;
use crate::harness::Folder;

pub const ROWS: usize = 6_000;
pub const QUERIES: &str = "id,x,y,kind\na,5,5,0\nb,50,50,1\nc,70,20,0\nd,20,70,1\ne,90,90,0\nf,40,10,1\n";

/// Each has its number, and an id, a time, an x and a y. An id often comes twice in a tick.
pub fn fleet(row: impl Fn(usize, [usize; 4]) -> String) -> String {
    let mut rng = fastrand::Rng::with_seed(7);
    (0..ROWS).map(|number| row(number, [rng.usize(..150), number / 100, rng.usize(..99), rng.usize(..99)])).collect()
}

/// The output, the rejects and the error, if there is one.
fn outcome(folder: &Folder, line: &str) -> (String, String, String) {
    let ended = folder.start(&format!("{line} --rejects bad.jsonl")).finish();
    let error = ended.stderr.lines().filter(|line| line.contains("error") || line.contains("warning")).collect();
    (ended.stdout, folder.read("bad.jsonl"), error)
}

/// Gives the number of rejects.
#[track_caller]
fn check(name: &str, bytes: impl AsRef<[u8]>, flags: &str) -> usize {
    let (folder, line) =
        (Folder::with(&[("q.csv", QUERIES)]), format!("watch --points {name} --queries q.csv -k 3 {flags}"));
    folder.write(name, bytes);
    let alone = outcome(&folder, &line);
    assert!(alone.0.lines().count() > 100, "{}", alone.2);
    assert!(outcome(&folder, &format!("{line} -w 3")) == alone);
    alone.1.lines().count()
}

#[test]
fn lines_inside_quotes_are_no_rows_and_rejects_keep_their_lines() {
    let decoy = format!("\"\n{}\"", "1,1,1,1,\n".repeat(400));
    let rows = fleet(|number, [id, time, x, y]| match number {
        _ if number % 1_009 == 500 => format!("{id},{time},{x},north,\n"),
        _ if number % 2_003 == 2_000 => format!("{id},0,{x},{y},\n"),
        _ if number % 701 == 0 => format!("{id},{time},{x},{y},{decoy}\n\n,,,,\n"),
        _ => format!("{id},{time},{x},{y},plain\n"),
    });
    let text = format!("id,time,x,y,note\n{rows}");
    assert_eq!(check("p.csv", &text, ""), 8);
    assert_eq!(check("p.csv", format!("\u{feff}{}", text.replace('\n', "\r\n")), "--window 9 --keep note"), 8);
    assert_eq!(check("p.csv", text.replace('\n', "\r").trim_end(), "--lateness 25"), 7);
    let wide: Vec<_> = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    assert_eq!(check("p.csv", wide, "--last 50"), 8);
}

#[test]
fn what_a_row_teaches_holds_for_the_rows_after_it() {
    let marks = fleet(|number, [id, time, x, y]| match number {
        3_000 => format!("{id};{time};{x},5;{y}\n"),
        2_000.. if number % 1_100 == 99 => format!("{id};{time};{x}.25;{y}\n"),
        _ => format!("{id};{time};{x};{y}\n"),
    });
    assert_eq!(check("p.csv", format!("id;time;x;y\n{marks}"), ""), 1);

    let sum = std::cell::Cell::new(0);
    let totals = fleet(|number, [_, _, x, y]| match number {
        5_000 => format!("{},0,Total\n", sum.get()),
        _ => (sum.update(|sum| sum + x), format!("{x},{y},some van\n")).1,
    });
    assert_eq!(check("p.csv", format!("x,y,name\n{totals}"), "--slide 50 --window 200"), 1);

    let systems = fleet(|number, [id, time, x, y]| {
        let system = match number {
            2_000..4_000 => "SRID=32631;",
            4_000.. if number % 2 == 0 => "SRID=32632;",
            _ => "",
        };
        format!("{id},{time},{system}POINT({x} {y})\n")
    });
    assert_eq!(check("p.csv", format!("id,time,geometry\n{systems}"), ""), 1_000);
}

#[test]
fn json_lines_keep_their_ops_labels_and_attributes() {
    let rows = fleet(|number, [id, time, x, y]| match number % 97 {
        0 => format!("{{\"op\":\"delete\",\"id\":\"a rather long name, number {id}\",\"time\":{time}}}\n"),
        1 => format!("{{\"op\":\"tick\",\"time\":{}}}\n", time.saturating_sub(usize::from(number == 4_851))),
        _ => format!(
            "{{\"id\":\"a rather long name, number {id}\",\"time\":{time},\"x\":{x},\"y\":{y},\"kind\":{}}}\n",
            id % 2
        ),
    });
    assert_eq!(check("p.jsonl", &rows, "--group kind --keep kind --skip `x = 7`"), 1);
    assert_eq!(check("p.json", rows + "{\"id\":", "--where `kind != query.kind` --emit events"), 2);
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_is_cut_within_and_between_row_groups() {
    use arrow_array::{ArrayRef, Int64Array};
    let mut rng = fastrand::Rng::with_seed(3);
    let mut column = |value: fn(i64, i64) -> Option<i64>| -> ArrayRef {
        std::sync::Arc::new((0..30_000).map(|row| value(row, rng.i64(..99) % 99)).collect::<Int64Array>())
    };
    let batch = crate::columnar::batch([
        ("id", column(|_, any| Some(any))),
        ("time", column(|row, _| Some(if row == 25_000 { 0 } else { row / 300 }))),
        ("x", column(|row, any| (row % 7_001 != 7_000).then_some(any))),
        ("y", column(|_, any| Some(any))),
    ]);
    let file = crate::columnar::parquet_with(&batch, parquet::basic::Compression::SNAPPY, 13_000);
    assert_eq!(check("p.parquet", file, ""), 5);
}

#[cfg(feature = "parquet")]
#[test]
fn a_row_group_without_rows_is_passed_over() {
    use parquet::data_type::Int64Type;
    use parquet::file::writer::SerializedFileWriter;
    let columns = ["id", "time", "x", "y"].map(|name| format!("required int64 {name};")).concat();
    let schema = parquet::schema::parser::parse_message_type(&format!("message fleet {{ {columns} }}")).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let text = fleet(|_, [id, time, x, y]| format!("{id},{time},{x},{y}\n"));
    let cells: Vec<i64> = text.split_terminator([',', '\n']).map(|cell| cell.parse().unwrap()).collect();
    for rows in [0..0, 0..2_000, 0..0, 2_000..4_000, 0..0, 0..0, 4_000..ROWS, 0..0] {
        let mut group = file.next_row_group().unwrap();
        for place in 0..4 {
            let values: Vec<_> = rows.clone().map(|row| cells[4 * row + place]).collect();
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<Int64Type>().write_batch(&values, None, None).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    let folder = Folder::with(&[("q.csv", QUERIES), ("p.csv", &format!("id,time,x,y\n{text}"))]);
    folder.write("p.parquet", file.into_inner().unwrap());
    let run = |points| folder.run(&format!("watch --points {points} --queries q.csv -k 3"));
    assert!([run("p.parquet"), run("p.parquet -w 3")].iter().all(|rows| *rows == run("p.csv")));
}

#[test]
fn other_processes_feed_their_rows_in_the_order_of_the_file() {
    let cluster = Cluster::new(4);
    let rows = fleet(|number, [id, time, x, y]| {
        let time = if number == 4_444 { 3 } else { time };
        format!("{id},{time},{x},{},{}\n", if number == 3_333 { "?".to_owned() } else { y.to_string() }, id % 2)
    });
    cluster.folder.write("p.csv", format!("id,time,x,y,kind\n{rows}"));
    cluster.folder.write("q.csv", QUERIES);
    for (processes, flags) in
        [(4, "--last 120 --slide 3"), (2, "--window 4 --ahead 2 --keep kind -w 2"), (3, "--group kind --emit final")]
    {
        let line = format!("watch --points p.csv --queries q.csv -k 3 {flags}");
        let (rows, rejects, _) = outcome(&cluster.folder, &line.replace(" -w 2", ""));
        assert!(cluster.run(processes, &format!("{line} --rejects bad.jsonl")) == rows);
        assert_eq!((cluster.folder.read("bad.jsonl"), rejects.lines().count()), (rejects.clone(), 2));
    }
}

#[test]
fn rows_in_other_processes_wait_for_their_turn_under_lateness() {
    let cluster = Cluster::new(3);
    let rows = fleet(|number, [id, time, x, y]| format!("{id},{},{x},{y},{}\n", time + number / 40 % 3, x % 2));
    cluster.folder.write("p.csv", format!("id,time,x,y,kind\n{rows}"));
    cluster.folder.write("q.csv", QUERIES);
    let line = "watch --points p.csv --queries q.csv -k 3 --lateness 2 --keep kind --last 90";
    assert!(cluster.run(3, line) == cluster.folder.run(line));
}

#[test]
fn a_process_with_other_bytes_or_none_is_left_out() {
    let (cluster, line) = (Cluster::new(2), "watch --points p.csv --queries q.csv -k 3");
    let text = "id,time,x,y\n".to_owned() + &fleet(|_, [id, time, x, y]| format!("{id},{time},{x},{y}\n"));
    cluster.folder.write("p.csv", &text);
    cluster.folder.write("q.csv", QUERIES);
    for copy in [Some(text.replace("5\n", "6\n")), None] {
        let other = Folder::with(&[("hosts", &cluster.folder.read("hosts"))]);
        copy.iter().for_each(|copy| other.write("p.csv", copy));
        let second = other.start(&format!("{line} -n 2 --hostfile hosts -p 1"));
        let first = cluster.folder.start(&format!("{line} -n 2 --hostfile hosts -p 0")).finish();
        second.finish().succeeded();
        assert!(first.stderr.contains("process 1 does not see the same p.csv"), "{}", first.stderr);
        assert!(first.succeeded() == cluster.folder.run(line));
    }
}

#[test]
fn rows_of_many_threads_keep_their_order() {
    let rows = fleet(|number, [_, _, x, y]| {
        format!("{x}.{number},{y},{}\n", "n".repeat(if number == 9 { 900_000 } else { 1 }))
    });
    let folder = Folder::with(&[("p.csv", &format!("x,y,note\n{rows}"))]);
    for flags in ["--format jsonl", "--keep note"] {
        let line = format!("watch --points p.csv --self -k 8 --slide 6000 {flags}");
        assert!(folder.run(&format!("{line} -w 3")) == folder.run(&line));
    }
}

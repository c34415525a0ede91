//! An output that is a folder.

use crate::cluster::Cluster;
use crate::harness::Folder;
use crate::pieces::{QUERIES, fleet};

const WATCH: &str = "watch --points in --queries q.csv -k 3 --window 5 --keep kind --query-keep kind";

/// Two files that overlap in time. The ids are too long to be their own keys.
fn cluster() -> Cluster {
    let cluster = Cluster::new(4);
    std::fs::create_dir(cluster.folder.path("in")).unwrap();
    for file in 0..2 {
        let row = |_, [id, time, x, y]: [usize; 4]| match id % 2 == file {
            true => format!("a rather long name for van {id},{time},{x},{y},{}\n", x % 3),
            false => String::new(),
        };
        cluster.folder.write(&format!("in/{file}.csv"), format!("id,time,x,y,kind\n{}", fleet(row)));
    }
    cluster.folder.write("q.csv", QUERIES);
    cluster
}

/// Checks that the parts have the rows of one file between them, and gives how many have any.
#[track_caller]
fn check_parts(folder: &Folder, line: &str) -> usize {
    let parts = std::fs::read_dir(folder.path("out")).unwrap();
    let parts: Vec<_> = parts.map(|part| std::fs::read_to_string(part.unwrap().path()).unwrap()).collect();
    let (whole, mut rows) = (folder.run(line), Vec::new());
    for part in &parts {
        assert_eq!(part.lines().next(), whole.lines().next());
        assert!(part.lines().skip(1).is_sorted_by_key(|row| row.split(',').next().unwrap().parse::<u32>().unwrap()));
        rows.extend(part.lines().skip(1));
    }
    let mut expected: Vec<_> = whole.lines().skip(1).collect();
    expected.sort_unstable();
    rows.sort_unstable();
    assert!(rows == expected && rows.len() > 5);
    parts.iter().filter(|part| part.lines().count() > 1).count()
}

#[test]
fn each_process_writes_a_part_and_a_new_run_leaves_no_old_one() {
    let cluster = cluster();
    for (processes, flags, least) in
        [(4, "", 2), (2, "--emit events -w 2", 2), (3, "--emit final", 1), (2, "--mark-ticks", 1)]
    {
        cluster.run(processes, &format!("{WATCH} {flags} --output out/"));
        assert!(check_parts(&cluster.folder, &format!("{WATCH} {flags}")) >= least);
    }
}

#[test]
fn parts_survive_crashes_and_other_numbers_of_processes() {
    let (cluster, line) = (cluster(), format!("{WATCH} --output out/ --checkpoint state --checkpoint-every 900"));
    for (processes, step) in
        [(3, "commit-begun:2"), (4, "commit-written:1"), (2, "commit-begun:3"), (1, "commit-begun:2")]
    {
        let ends = cluster.start_some(processes, &format!("TIMELY_KNN_CRASH_AT={step} {line}"));
        ends.into_iter().for_each(|process| _ = process.finish().crashed(&["asked for a crash"]));
    }
    let part = cluster.folder.read("out/part-00001.csv");
    cluster.folder.write("out/part-00001.csv", part.replacen("time", "tick", 1));
    cluster.folder.refuses(&line, &["part-00001.csv has changed"]);
    cluster.folder.write("out/part-00001.csv", part);
    cluster.folder.refuses(&line.replace("out/", "out/part-00000.csv"), &["folder of parts"]);
    cluster.run(2, &line);
    assert!(check_parts(&cluster.folder, WATCH) > 1);
}

#[test]
fn an_input_is_never_taken_for_an_old_part() {
    let folder = Folder::with(&[("part-00003.csv", "x,y\n0,0\n3,4\n")]);
    folder.refuses("watch --points part-00003.csv --self --output ./", &["would overwrite", "part-00003.csv"]);
    folder.run("watch --points part-00003.csv --self --output ./ --format jsonl");
    assert_eq!(folder.read("part-00000.jsonl").lines().count(), 2);
}

#[test]
fn a_resumed_run_keeps_its_labels_and_outlives_a_lost_share() {
    let (cluster, line) = (Cluster::new(2), "watch --points p.csv --queries q.csv -k 40 --window 5 --keep kind");
    let rows = fleet(|number, [_, time, x, y]| format!("{number},{time},{x},{y},{}\n", x % 3));
    cluster.folder.write("p.csv", format!("id,time,x,y,kind\n{rows}"));
    cluster.folder.write("q.csv", QUERIES);
    let saving = format!("{line} --output out/ --checkpoint state --checkpoint-every 700");
    for _ in 0..6 {
        let ends = cluster.start_some(2, &format!("TIMELY_KNN_CRASH_AT=commit-done:1 {saving}"));
        ends.into_iter().for_each(|process| _ = process.finish().crashed(&["asked for a crash"]));
    }
    let shares: Vec<_> = std::fs::read_dir(cluster.folder.path("state/shares")).unwrap().flatten().collect();
    let newest = shares.iter().max_by_key(|folder| folder.metadata().unwrap().modified().unwrap()).unwrap();
    std::fs::remove_file(newest.path().join("1")).unwrap();
    let notes: String = cluster.start_some(2, &saving).into_iter().map(|process| process.finish().stderr).collect();
    assert!(shares.len() == 2 && notes.contains("going back to the previous one"), "{notes}");
    assert_eq!(check_parts(&cluster.folder, line), 2);
}

#[cfg(target_os = "linux")]
#[test]
fn an_output_that_cannot_be_written_ends_every_process() {
    let cluster = cluster();
    // Without a header, the first write is of rows.
    let ends = cluster.start_some(2, &format!("{WATCH} --format jsonl --output /dev/full"));
    ends.into_iter().for_each(|process| _ = process.finish().failed(&["/dev/full"]));
    std::fs::create_dir_all(cluster.folder.path("out/part-00001.csv")).unwrap();
    let ends = cluster.start_some(2, &format!("{WATCH} --output out/"));
    ends.into_iter().for_each(|process| _ = process.finish().failed(&["part-00001.csv"]));
}

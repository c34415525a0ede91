//! Pipes that stay open.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use crate::harness::Folder;

const HEADER: &str = "time,query,point,distance,diff";
const ORIGIN: (&str, &str) = ("origin.csv", "x,y\n0,0\n");

fn with_pipe(name: &str) -> Folder {
    let folder = Folder::new();
    assert!(Command::new("mkfifo").arg(folder.path(name)).status().unwrap().success());
    folder
}

fn open_pipe(folder: &Folder, name: &str) -> File {
    File::options().write(true).open(folder.path(name)).unwrap()
}

#[test]
fn a_tick_waits_for_both_pipes_and_says_so() {
    let folder = with_pipe("queries");
    let mut run = folder.start("watch --points - --queries queries");
    let mut queries = open_pipe(&folder, "queries");
    queries.write_all(b"time,x,y,op\n1,0,0,\n").unwrap();
    run.send("time,x,y\n1,3,4\n2,6,8\n3,0,1\n4,0,");
    assert_eq!(run.next_row(), HEADER);
    run.await_note("waiting for queries, which holds back standard input");
    queries.write_all(b"9,,,tick\n").unwrap();
    assert_eq!([run.next_row(), run.next_row()], ["1,0,0,5.0,1", "2,0,1,10.0,1"]);
    run.send("2\n");
    drop(queries);
    assert_eq!(run.finish().succeeded(), "3,0,2,1.0,1\n4,0,3,2.0,1\n");
}

#[test]
fn one_writer_may_send_all_the_queries_first() {
    let folder = with_pipe("queries");
    let mut run = folder.start("watch --points - --queries queries --emit counts");
    open_pipe(&folder, "queries")
        .write_all(format!("x,y\n{}", "1.000000000000,2.000000000000\n".repeat(20_000)).as_bytes())
        .unwrap();
    run.send("x,y\n0,0\n");
    assert_eq!(run.finish().succeeded(), "time,added,removed\n1,20000,0\n");
}

#[test]
fn under_the_wall_clock_points_expire_while_the_input_is_quiet() {
    let folder = Folder::with(&[ORIGIN]);
    let mut run = folder.start("watch --points - --queries origin.csv --clock arrival --window 2s --slide 100ms");
    run.send("x,y\n");
    assert_eq!(run.next_row(), HEADER);
    run.send("3,4\n");
    let (joined, left) = (run.next_row(), run.next_row());
    assert!(joined.ends_with("Z,0,0,5.0,1") && left.ends_with("Z,0,0,5.0,-1"), "{joined} {left}");
    assert_eq!(run.finish().succeeded(), "");
}

#[test]
fn ctrl_c_finishes_the_current_tick() {
    let folder = Folder::with(&[ORIGIN]);
    let mut run = folder.start("watch --points - --queries origin.csv -w 2");
    run.send("time,x,y\n1,3,4\n2,6,8\n2,0,1\n2,0,2");
    assert_eq!([run.next_row(), run.next_row()], [HEADER, "1,0,0,5.0,1"]);
    run.signal("INT");
    let ended = run.wait();
    assert!(ended.stderr.contains("interrupted after tick 2"), "{}", ended.stderr);
    assert_eq!(ended.succeeded(), "2,0,2,1.0,1\n2,0,1,10.0,1\n", "the line that was cut short is no record");
}

#[test]
fn ctrl_c_ends_a_wait_for_a_writer() {
    let folder = with_pipe("points");
    let run = folder.start("watch --points points --self");
    run.await_note("waiting for points");
    run.signal("INT");
    assert_eq!(run.wait().succeeded(), "");
}

#[test]
fn sigterm_releases_the_records_that_lateness_holds() {
    let folder = Folder::with(&[ORIGIN]);
    let mut run = folder.start("watch --points - --queries origin.csv --lateness 5");
    run.send("time,x,y\n1,3,4\n9,6,8\n8,0,1\n");
    assert_eq!([run.next_row(), run.next_row()], [HEADER, "1,0,0,5.0,1"]);
    run.signal("TERM");
    assert_eq!(run.wait().succeeded(), "8,0,2,1.0,1\n9,0,1,10.0,1\n");
}

#[test]
fn a_late_record_on_a_pipe_does_not_suggest_sorting() {
    let folder = Folder::new();
    let mut run = folder.start("watch --points - --self");
    run.send("time,x,y\n9,3,4\n1,6,8\n");
    let ended = run.finish();
    assert!(!ended.stderr.contains("--sort"));
    ended.failed(&["line 3", "--lateness 8"]);
}

#[test]
fn every_multiple_of_the_slide_is_marked() {
    let folder = Folder::with(&[ORIGIN, ("p.csv", "time,x,y\n4,3,4\n16,6,8\n")]);
    let line = "watch --points p.csv --queries origin.csv -k 1 --mark-ticks";
    assert_eq!(folder.run(line), format!("{HEADER}\n4,0,0,5.0,1\n4,,,,\n16,,,,\n"));
    let rows = folder.run(&format!("{line} --slide 5 --format jsonl"));
    let marks = [5, 10, 15, 20].map(|tick| format!(r#"{{"time":{tick},"tick":true}}"#));
    assert_eq!(rows.lines().skip(1).collect::<Vec<_>>(), marks);
}

#[test]
fn an_idle_input_holds_nothing_back_until_it_speaks() {
    let folder = with_pipe("queries");
    let mut run = folder.start("watch --points - --queries queries --idle 3s --rejects bad.jsonl");
    let mut queries = open_pipe(&folder, "queries");
    queries.write_all(b"time,x,y\n1,0,0\n").unwrap();
    run.send("time,x,y\n1,3,4\n2,6,8\n3,0,1\n");
    assert_eq!([run.next_row(), run.next_row(), run.next_row()], [HEADER, "1,0,0,5.0,1", "2,0,1,10.0,1"]);
    queries.write_all(b"2,5,5\n").unwrap();
    drop(queries);
    assert_eq!(run.finish().succeeded(), "3,0,2,1.0,1\n");
    assert!(matches!(&folder.rejects()[..], [(3, reason)] if reason.contains("late")));
}

#[test]
fn queries_on_the_arrival_clock_hold_nothing_back() {
    let folder = with_pipe("queries");
    let mut run = folder.start("watch --points - --queries queries --query-clock arrival --mark-ticks -k 1");
    let mut queries = open_pipe(&folder, "queries");
    run.send("time,x,y\n1,3,4\n2,6,8\n");
    assert_eq!([run.next_row(), run.next_row()], [HEADER, "1,,,,"]);
    queries.write_all(b"x,y\n0,0\n").unwrap();
    drop(queries);
    assert_eq!(run.finish().succeeded(), "2,0,0,5.0,1\n2,,,,\n");
}

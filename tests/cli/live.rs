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

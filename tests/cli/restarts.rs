//! Pipes that outlive the runs which read them.

use std::time::Duration;
use std::{fs, thread};

use crate::harness::{Folder, Running, wait_until};
use crate::history::{Model, Window, csv, records};

const SAVING: &str = "--points - --output out.csv --checkpoint state";

fn output(folder: &Folder) -> String {
    fs::read_to_string(folder.path("out.csv")).unwrap_or_default()
}

/// How many records the earlier runs have kept.
fn kept(run: &Running) -> usize {
    run.await_note("goes on after").split(' ').find_map(|word| word.parse().ok()).unwrap()
}

/// `KILLS` in the environment asks for more of them.
#[test]
fn kills_at_random_moments_lose_and_repeat_nothing() {
    let kills: usize = std::env::var("KILLS").map_or(12, |kills| kills.parse().unwrap());
    let (points, queries, window) = (records(8, 6_000, 200), records(9, 200, 30), Window::Time(20));
    let (text, expected) = (csv(&points, ""), Model { points: &points, queries: Some(&queries), window }.changes());
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let (header, rows) = lines.split_first().unwrap();
    let folder = Folder::with(&[("q.csv", &csv(&queries, ""))]);
    let line = format!("watch --queries q.csv {} {SAVING} --checkpoint-every 400", window.flags());
    let (mut random, mut written) = (fastrand::Rng::with_seed(1), 0);
    for kill in 0..kills {
        let mut run = folder.start(&format!("{line} -w {}", 1 + kill % 3));
        let (from, to) = (if kill == 0 { 0 } else { kept(&run) }, rows.len() * (kill + 1) / (kills + 1));
        run.send(header);
        wait_until(|| folder.path("state/current").exists() || folder.path("state/previous").exists());
        run.send(&rows[from..to].concat());
        wait_until(|| kill != kills / 2 || output(&folder).lines().count() > 1);
        thread::sleep(Duration::from_millis(random.u64(..250)));
        drop(run);
        let found = output(&folder);
        assert!(found.len() >= written && expected.starts_with(&found), "rows were taken back at kill {kill}");
        written = found.len();
    }
    let mut run = folder.start(&line);
    run.send(&[*header, &rows[kept(&run)..].concat()].concat());
    run.finish().succeeded();
    assert!(output(&folder) == expected);
}

#[test]
fn a_signal_keeps_the_open_tick_for_the_next_run() {
    let folder = Folder::with(&[("q.csv", "x,y\n0,0\n")]);
    let line = format!("watch --queries q.csv -k 1 --lateness 2 {SAVING} --checkpoint-every 1h");
    let mut run = folder.start(&line);
    run.send("time,x,y\n1,9,0\n5,8,0\n4,7,0\n");
    wait_until(|| output(&folder).ends_with("1,0,0,9.0,1\n"));
    run.signal("TERM");
    run.wait().succeeded();
    assert!(output(&folder).ends_with("1,0,0,9.0,1\n"));
    let mut run = folder.start(&line);
    assert_eq!(kept(&run), 3);
    run.send("time,x,y\n4,6,0\n");
    run.finish().succeeded();
    assert!(output(&folder).ends_with("1,0,0,9.0,1\n4,0,0,9.0,-1\n4,0,3,6.0,1\n"), "{}", output(&folder));
}

#[test]
fn arrival_stamps_survive_a_kill() {
    let folder = Folder::with(&[("q.csv", "x,y\n0,0\n")]);
    let line = format!("watch --queries q.csv -k 1 --clock arrival --slide 10ms {SAVING}");
    let mut run = folder.start(&line);
    run.send("x,y\n9,0\n");
    wait_until(|| output(&folder).ends_with(",0,0,9.0,1\n"));
    drop(run);
    let (before, mut run) = (output(&folder), folder.start(&line));
    run.send("x,y\n8,0\n");
    run.finish().succeeded();
    let after = output(&folder);
    let added: Vec<_> =
        after.strip_prefix(&before).unwrap().lines().map(|row| row.split_once(',').unwrap().1).collect();
    assert_eq!(added, ["0,0,9.0,-1", "0,1,8.0,1"]);
}

#[test]
fn checkpoints_go_by_time_and_cut_the_journal() {
    let folder = Folder::with(&[("q.csv", "x,y\n0,0\n")]);
    let mut run = folder.start(&format!("watch --queries q.csv {SAVING} --checkpoint-every 100ms"));
    run.send("time,x,y\n");
    let first_segment = folder.path("state/journals/0/00000000000000000000");
    wait_until(|| first_segment.exists());
    let mut stamps = 1..;
    wait_until(|| {
        run.send(&format!("{},1,1\n", stamps.next().unwrap()));
        !first_segment.exists()
    });
    run.finish().succeeded();
}

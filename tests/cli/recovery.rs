//! A run that is stopped and resumed leaves the files of an unbroken run.

use std::fs;

use crate::harness::Folder;
use crate::history::{Window, csv, records};

const SAVING: &str = "--output out.csv --rejects bad.jsonl --checkpoint state --checkpoint-every 150";
const COMMIT_STEPS: [&str; 5] =
    ["commit-begun", "commit-half-written", "commit-written", "commit-rotated", "commit-done"];

/// A job on disordered inputs with long ids, attributes and bad records, and what an unbroken run writes.
struct Job {
    folder: Folder,
    line: String,
    output: String,
    rejects: String,
}

impl Job {
    fn new(command: &str, window: Window, count: usize) -> Self {
        let spoil = |text: String| text.replace("0\n", "0\nspoilt,0\n");
        let points = spoil(csv(&records(1, count, 200), "a-vehicle-with-a-long-id-"));
        let queries = spoil(csv(&records(2, 200, 30), "a-rider-with-a-long-id-"));
        let untimed = queries.replacen("time", "when", 1);
        let folder = Folder::with(&[("p.csv", &points), ("q.csv", &queries), ("untimed.csv", &untimed)]);
        let line = format!("{command} --points p.csv --keep note --query-keep note {}", window.flags());
        let output = folder.run(&format!("{line} --rejects bad.jsonl"));
        let rejects = folder.read("bad.jsonl");
        assert!(output.lines().count() > 20 && rejects.lines().count() > 100);
        Self { folder, line: format!("{line} {SAVING}"), output, rejects }
    }

    fn usual() -> Self {
        Self::new("watch --queries q.csv --emit events", Window::Time(20), 1_500)
    }

    #[track_caller]
    fn crash(&self, step: &str, workers: usize) {
        let line = format!("TIMELY_KNN_CRASH_AT={step} {} -w {workers}", self.line);
        self.folder.start(&line).finish().crashed(&["asked for a crash"]);
    }

    /// Returns standard error.
    #[track_caller]
    fn finish(&self, workers: usize) -> String {
        let ended = self.folder.start(&format!("{} -w {workers}", self.line)).finish();
        assert_eq!(ended.status, Some(0), "{}", ended.stderr);
        assert!(self.folder.read("out.csv") == self.output, "the output differs: {}", self.line);
        assert!(self.folder.read("bad.jsonl") == self.rejects, "the rejects differ: {}", self.line);
        ended.stderr
    }

    fn damage(&self, name: &str) {
        let mut bytes = fs::read(self.folder.path(name)).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        self.folder.write(name, bytes);
    }
}

#[test]
fn a_stop_at_any_step_of_a_commit_or_a_restore_loses_nothing() {
    for step in COMMIT_STEPS {
        let job = Job::usual();
        job.crash(&format!("{step}:1"), 2);
        job.crash(&format!("{step}:2"), 1);
        job.crash("restoring:1", 2);
        job.crash(&format!("{step}:2"), 3);
        assert!(job.finish(2).contains("resumed"), "{step}");
    }
}

#[test]
fn every_kind_of_job_resumes() {
    for command in ["watch", "watch --emit final", "search"] {
        for asking in ["--queries q.csv", "--queries untimed.csv", "--self"] {
            for window in [Window::Time(20), Window::Last(90)] {
                // Where ticks are merged, there is one to save only for every few thousand records.
                let merged = command != "watch" && asking != "--queries q.csv" && matches!(window, Window::Last(_));
                let count = if merged { 8_000 } else { 1_500 };
                let job = Job::new(&format!("{command} {asking}"), window, count);
                job.crash(if merged { "commit-done:1" } else { "commit-done:3" }, 3);
                let notes = job.finish(2);
                let fed = notes.split(" records, ").next().and_then(|start| start.rsplit(' ').next()?.parse().ok());
                assert!(
                    notes.contains("resumed") && fed.is_some_and(|fed: usize| fed < count),
                    "{}: {notes}",
                    job.line
                );
            }
        }
    }
}

#[test]
fn merged_ticks_resume() {
    let points: String = (0..40_000).map(|x| format!("{},{x},0\n", x / 7)).collect();
    let folder = Folder::with(&[("p.csv", &format!("time,x,y\n{points}")), ("q.csv", "x,y\n0,0\n")]);
    let line = "search --points p.csv --queries q.csv --last 35000 -k 35000";
    let output = folder.run(line);
    assert!(output.lines().count() == 35_001 && output.contains("\n5714,0,1,5000,5000.0\n"));
    let job = Job { folder, line: format!("{line} {SAVING}"), output, rejects: String::new() };
    job.crash("commit-done:1", 1);
    job.crash("commit-done:1", 2);
    assert!(job.finish(1).contains("resumed"));
}

#[test]
fn a_finished_file_is_read_on_where_it_has_grown() {
    let folder = Folder::with(&[("p.csv", "time,x,y\n1,1,0\n2,2,0\n"), ("q.csv", "x,y\n0,0\n")]);
    let line = format!("watch --points p.csv --queries q.csv {SAVING}");
    folder.run(&line);
    folder.write("p.csv", folder.read("p.csv") + "2,3,0\n5,4,0\n");
    assert!(folder.notes(&line).contains("1 records, 1 rejects"));
    assert_eq!(folder.read("out.csv"), "time,query,point,distance,diff\n1,0,0,1.0,1\n2,0,1,2.0,1\n5,0,2,4.0,1\n");
    assert!(matches!(&folder.rejects()[..], [(4, reason)] if reason.contains("late")));
}

#[test]
fn a_damaged_checkpoint_is_never_a_fresh_start() {
    let job = Job::usual();
    job.crash("commit-done:3", 1);
    job.damage("state/current");
    let notes = job.finish(1);
    assert!(notes.contains("damaged") && notes.contains("resumed"), "{notes}");
    job.damage("state/current");
    job.damage("state/previous");
    job.folder.refuses(&job.line, &["checkpoint", "damaged"]);
    assert!(job.folder.read("out.csv") == job.output);
}

#[test]
fn other_questions_and_changed_files_are_refused() {
    let job = Job::usual();
    job.crash("commit-done:3", 1);
    job.folder.refuses(&format!("{} -k 4", job.line), &["checkpoint", "-k was 3 and is now 4"]);
    for name in ["p.csv", "q.csv", "out.csv", "bad.jsonl"] {
        let text = job.folder.read(name);
        job.folder.write(name, text.replacen('0', "1", 1));
        job.folder.refuses(&job.line, &["checkpoint", name, "changed"]);
        job.folder.write(name, text);
    }
    let lock = fs::File::open(job.folder.path("state/lock")).unwrap();
    lock.lock().unwrap();
    job.folder.refuses(&job.line, &["checkpoint", "locked"]);
    lock.unlock().unwrap();
    job.folder.refuses(&job.line.replace("p.csv", "-"), &["checkpoint", "a live input, and was a file"]);
    job.folder.refuses(&job.line.replace("--output out.csv", ""), &["--checkpoint", "--output"]);
    job.finish(1);
}

#[track_caller]
fn resume_fixture(name: &str, flags: &str) {
    let folder = Folder::of_fixture(name);
    let line = format!("watch --points points.csv --queries queries.csv {flags}");
    let saving = format!("{line} --output out.csv --checkpoint state --checkpoint-every 1");
    let resumed = folder.start(&format!("{saving} -w 2")).finish();
    assert!(resumed.stderr.contains("resumed from the checkpoint after tick 4"), "{}", resumed.stderr);
    assert_eq!(folder.read("out.csv"), folder.run(&line));
    // That run has left a checkpoint of today's format.
    let again = folder.start(&saving).finish();
    assert!(again.stderr.contains("resumed") && !again.stderr.contains("after tick 4"), "{}", again.stderr);
    assert_eq!(folder.read("out.csv"), folder.run(&line));
}

#[test]
fn every_format_still_opens() {
    resume_fixture("checkpoint-v1", "-k 2 --window 10 --group kind --keep name");
    resume_fixture("checkpoint-v1-numbered", "-k 2 --last 3");
    resume_fixture("checkpoint-v2", "-k 2 --window 10 --group kind --keep name");
}

#[test]
fn a_journal_of_version_2_still_opens() {
    let folder = Folder::of_fixture("checkpoint-v2-journal");
    let flags = "--queries queries.csv -k 2 --window 10 --group kind --keep name --lateness 7";
    let mut run = folder.start(&format!("watch --points - {flags} --output out.csv --checkpoint state"));
    let points = folder.read("points.csv");
    let lines: Vec<_> = points.split_inclusive('\n').collect();
    run.send(&[lines[0], lines[7]].concat());
    assert!(run.await_note("goes on after").contains("the 6 records"));
    run.finish().succeeded();
    assert_eq!(folder.read("out.csv"), folder.run(&format!("watch --points points.csv {flags}")));
}

#[test]
fn alerts_and_conditions_of_version_2_go_on() {
    let folder = Folder::of_fixture("checkpoint-v2-alerts");
    let flags = "--queries queries.csv --emit events --exit-margin 2 --dwell 4 --where seats>=query.need";
    let mut run = folder.start(&format!("watch --points - {flags} --output out.csv --checkpoint state"));
    run.send("id,time,x,y,seats\na,9,8,0,7\nd,15,1,1,9\n");
    run.finish().succeeded();
    assert_eq!(folder.read("out.csv"), folder.run(&format!("watch --points points.csv {flags}")));
}

#[test]
fn version_1_is_refused_where_its_rows_would_now_be_others() {
    let folder = Folder::of_fixture("checkpoint-v1-numbered");
    // Other rows, and a checkpoint that vouches for them, stand in for a release that read the inputs in another way.
    let (rows, state) = (folder.read("out.csv"), fs::read(folder.path("state/current")).unwrap());
    let other = rows.replacen(",1\n", ",7\n", 1);
    let mark =
        |text: &str| [&(text.len() as u64).to_le_bytes()[..], &crc32fast::hash(text.as_bytes()).to_le_bytes()].concat();
    let vouched = (1..=rows.len())
        .rev()
        .find_map(|end| Some((end, state.windows(12).position(|bytes| bytes == mark(&rows[..end]))?)));
    let ((end, place), mut state) = (vouched.unwrap(), state.clone());
    state[place..place + 12].copy_from_slice(&mark(&other[..end]));
    let sealed = state.len() - 12;
    let crc = crc32fast::hash(&state[..sealed]).to_le_bytes();
    state[sealed + 8..].copy_from_slice(&crc);
    folder.write("state/current", &state);
    folder.write("out.csv", &other);

    let line = "watch --points points.csv --queries queries.csv -k 2 --last 3 --output out.csv --checkpoint state";
    folder.refuses(&format!("{line} --checkpoint-every 1"), &["read these inputs in another way", "changelog"]);
    assert_eq!((folder.read("out.csv"), fs::read(folder.path("state/current")).unwrap()), (other, state));
}

#[test]
fn a_mistyped_drill_is_refused() {
    let folder = Folder::with(&[("p.csv", "x,y\n0,0\n")]);
    for drill in ["commit-done", "comit-done:1", "commit-done:0"] {
        folder.refuses(&format!("TIMELY_KNN_CRASH_AT={drill} watch --points p.csv --self"), &["STEP:N", "commit-done"]);
    }
}

//! Memory follows what is live. Each job here would take much more if it followed what has happened.

use crate::harness::Folder;

const MEGABYTES: u64 = 200;

fn table(header: &str, rows: impl Iterator<Item = String>) -> String {
    [header.to_owned()].into_iter().chain(rows).map(|row| row + "\n").collect()
}

/// `busy` is the flag of the input that stays open, so that the run can be measured once it has reached `last`.
fn peak_of_watch(still: &str, flags: &str, busy: &str, last: u32) -> u64 {
    let folder = Folder::with(&[("still.csv", still)]);
    let mut run = folder.start(&format!("watch {flags} --radius 2 --emit counts"));
    run.send(busy);
    while !run.next_row().starts_with(&format!("{last},")) {}
    run.peak_megabytes()
}

#[test]
fn a_record_that_turns_costly_and_moves_at_every_tick_takes_the_memory_of_one() {
    let still = table("x,y,time", (0..10_000).map(|n| format!("0.{n:04},0,0")));
    // Far away at first, so that spans have grown long by the time that it meets all the others.
    let moves = table("id,x,y,time", (0..3_300).map(|n| format!("one,{}.{n:04},1,{n}", if n < 3_100 { 9 } else { 0 })));
    for flags in ["--points still.csv --queries -", "--points - --queries still.csv -w 2"] {
        let peak = peak_of_watch(&still, flags, &moves, 3_298);
        assert!(peak < 2 * MEGABYTES, "{flags}: {peak}");
    }
}

#[test]
fn an_overlong_line_in_a_piece_is_passed_over_and_never_held() {
    use std::io::{Seek, SeekFrom, Write};
    let folder = Folder::with(&[("p.csv", &table("x,y,time", (0..3_000).map(|_| format!("{:100},9,0", 9))))]);
    // A hole in the file reads as one line of zeros, and takes no room on the disk.
    let mut file = std::fs::File::options().write(true).open(folder.path("p.csv")).unwrap();
    file.seek(SeekFrom::End(2 * (MEGABYTES << 20) as i64)).unwrap();
    file.write_all(table("", (1..100).map(|time| format!("{},0,{time}", time % 7))).as_bytes()).unwrap();
    let mut run = folder.start("watch --points p.csv --queries - --radius 1 --emit counts --rejects bad.jsonl -w 2");
    run.send("x,y,time\n0,0,0\n50,50,200\n");
    while !run.next_row().starts_with("99,") {}
    assert!(run.peak_megabytes() < MEGABYTES, "{}", run.peak_megabytes());
    run.finish().succeeded();
    assert!(matches!(&folder.rejects()[..], [(3_002, reason)] if reason.contains("longer than the limit")));
}

#[cfg(feature = "serve")]
#[test]
fn a_body_is_counted_before_it_is_unfolded() {
    let folder = Folder::new();
    let server = crate::serve::client::Server::start(&folder, "serve --metric levenshtein");
    // Each cell takes 2 bytes in the body, and 24 in a point. The last record makes the whole body bad.
    let header: Vec<_> = (0..500).map(|column| format!("c{column}")).collect();
    let rows = (0..20_000).map(|_| "1,".repeat(500) + "a").chain((0..10_001).map(|_| "bad".to_owned()));
    let body = table(&(header.join(",") + ",text"), rows);
    server.refuses("POST /points\nContent-Type: text/csv", &body, 400, "none is taken");
    assert!(server.process.peak_megabytes() < MEGABYTES, "{}", server.process.peak_megabytes());
}

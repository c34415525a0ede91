//! Stamps, ticks and disorder.

use crate::harness::{Ended, Folder};

/// Watches one point that moves at each of these stamps.
fn watch(stamps: &[&str], flags: &str) -> (Folder, Ended) {
    let rows: String = stamps.iter().enumerate().map(|(x, stamp)| format!("p\t{stamp}\t{x}\t0\n")).collect();
    let folder = Folder::with(&[("p.tsv", &format!("id\ttime\tx\ty\n{rows}")), ("q.csv", "x,y\n0,0\n")]);
    let ended = folder.start(&format!("watch --points p.tsv --queries q.csv --emit counts {flags}")).finish();
    (folder, ended)
}

#[track_caller]
fn ticks(stamps: &[&str], flags: &str) -> Vec<String> {
    let output = watch(stamps, flags).1.succeeded();
    output.lines().skip(1).map(|row| row.split(',').next().unwrap().to_owned()).collect()
}

#[test]
fn every_spelling_of_a_moment_is_that_moment() {
    let spellings = [
        ("1965-03-25T14:30:00Z", ""),
        ("1965-03-25t14:30:00z", ""),
        ("1965-03-25 14:30:00.000000000999-00:00", ""),
        ("1965-03-26T14:29:00+23:59", ""),
        ("1965-03-25 14:30", ""),
        ("1965-03-25T20:00:00.000+05:30", ""),
        ("1965-03-25 09:30:00 -0500", ""),
        ("1965-03-25 14:30:00 UTC", ""),
        ("1965/3/25 14:30:00", ""),
        ("25.03.1965 14:30", ""),
        ("25/03/1965 14:30", ""),
        ("3/25/1965 2:30 PM", ""),
        ("25-Mar-1965 14:30:00", ""),
        ("March 25, 1965 2:30:00 pm", ""),
        ("Thu, 25 Mar 1965 14:30:00 GMT", ""),
        ("-150543000", "--time-unit s"),
        ("-1.50543e11", "--time-unit ms"),
        ("196503251430", "--time-format %Y%m%d%H%M"),
        ("1965-03-25T14:30:00Z", "--time-format %m/%d/%Y"),
    ];
    for (spelling, flags) in spellings {
        assert_eq!(ticks(&[spelling], flags), ["1965-03-25T14:30:00Z"], "{spelling}");
    }
    assert_eq!(ticks(&["1990-12-31T15:59:60-08:00"], ""), ["1990-12-31T23:59:59Z"]);
    assert_eq!(ticks(&["1700000000.000000001"], "--time-unit s"), ["2023-11-14T22:13:20.000000001Z"]);
}

#[test]
fn a_date_that_could_be_read_two_ways_stops_the_run() {
    watch(&["01/02/1965"], "--rejects bad.jsonl").1.failed(&["line 2", "01/02/1965", "--time-format"]);
    watch(&["01/02/03"], "").1.failed(&["--time-format"]);
    assert_eq!(ticks(&["01/02/1965"], "--time-format %d/%m/%Y"), ["1965-02-01T00:00:00Z"]);
    assert_eq!(ticks(&["01/13/1965", "02/01/1965"], ""), ["1965-01-13T00:00:00Z", "1965-02-01T00:00:00Z"]);
}

#[test]
fn ticks_round_up_and_the_window_is_not_drained() {
    assert_eq!(ticks(&["-11", "-10", "1", "45"], "--slide 10 --window 20"), ["-10", "10", "30", "50"]);
    assert_eq!(ticks(&["1969-12-30T01:00:00"], "--slide 1d"), ["1969-12-31T00:00:00Z"]);
    assert_eq!(ticks(&["1", "18446744073709551616"], "--window 3"), ["1", "4", "18446744073709551616"]);
}

#[test]
fn disorder_needs_leave() {
    let stamps = ["5", "9", "6", "12"];
    watch(&stamps, "").1.failed(&["line 4", "--lateness 3", "--sort"]);
    watch(&stamps, "--lateness 2").1.failed(&["line 4"]);
    for flags in ["--lateness 3", "--sort"] {
        assert_eq!(ticks(&stamps, flags), ["5", "6", "9", "12"]);
    }
    let (folder, ended) = watch(&["5", "900", "6", "16"], "--max-jump 10 --rejects bad.jsonl");
    assert_eq!(ended.succeeded(), "time,added,removed\n5,1,0\n6,1,1\n16,1,1\n");
    assert!(matches!(&folder.rejects()[..], [(3, reason)] if reason.contains("--max-jump")));
}

#[test]
fn a_jump_that_later_stamps_bear_out_is_an_outage() {
    let rejected = |stamps: Vec<u32>| {
        let stamps: Vec<_> = stamps.iter().map(u32::to_string).collect();
        let stamps: Vec<_> = stamps.iter().map(String::as_str).collect();
        let (folder, ended) = watch(&stamps, "--max-jump 300 --rejects bad.jsonl");
        ended.succeeded();
        folder.rejects().iter().map(|(line, _)| stamps[*line as usize - 2].parse().unwrap()).collect::<Vec<u32>>()
    };
    assert_eq!(rejected(vec![1, 900, 901]), [0_u32; 0]);
    assert_eq!(rejected(vec![1, 900]), [900]);
    assert_eq!(rejected(vec![1, 900, 99_000, 901]), [99_000]);
    assert_eq!(rejected([1].into_iter().chain(900..916).chain([3]).collect()), Vec::from_iter(900..916));
    assert_eq!(rejected([1].into_iter().chain(900..917).chain([3]).collect()), [3]);
}

#[test]
fn dates_and_integers_do_not_mix() {
    watch(&["5"], "--window 10s").1.failed(&["p.tsv", "--window", "--time-unit"]);
    watch(&["2024-01-01"], "--slide 10 --rejects bad.jsonl").1.failed(&["p.tsv", "--slide"]);
    watch(&["5.5"], "").1.failed(&["--time-unit"]);
    watch(&["2024-01-01"], "--window 90s --slide 1m").1.failed(&["multiple", "--slide"]);
    let folder = Folder::with(&[("p.csv", "x,y\n0,0\n"), ("q.csv", "time,x,y\n2024-01-01,0,0\n")]);
    folder.refuses("watch --points p.csv --queries q.csv", &["p.csv", "q.csv", "dates"]);
}

#[test]
fn rows_without_ids_and_stamps_go_by_their_numbers() {
    let (mut rng, mut number) = (fastrand::Rng::with_seed(1), 0);
    let (mut bare, mut numbered) = ("x,y\n".to_owned(), "id,time,x,y\n".to_owned());
    for _ in 0..200 {
        let x = if rng.u8(..8) == 0 { ["inf", "far"][rng.usize(..2)].to_owned() } else { rng.u8(..).to_string() };
        bare += &format!("{x},1\n");
        numbered += &format!("{number},{},{x},1\n", number + 1);
        number += u32::from(x.parse::<u8>().is_ok());
    }
    let folder = Folder::with(&[("bare.csv", &bare), ("numbered.csv", &numbered), ("q.csv", "x,y\n0,0\n99,0\n")]);
    for flags in ["--last 20 --slide 7", "--window 30 --slide 10", "--last 20 --slide 2 --lateness 1"] {
        let [bare, numbered] = ["bare", "numbered"].map(|name| {
            let rows =
                folder.run(&format!("watch --points {name}.csv --queries q.csv -k 3 --rejects bad.jsonl {flags}"));
            (rows, folder.rejects())
        });
        assert!(bare.0.lines().count() > 50 && bare.1.len() > 10);
        assert_eq!(bare, numbered, "{flags}");
    }
}

//! Hashes, sets of tokens, typing errors, folding and scores.

use crate::harness::{Folder, npy};

/// The point and distance of each row, as `search` prints them.
fn found(folder: &Folder, flags: &str) -> Vec<String> {
    let output = folder.run(&format!("search {flags}"));
    output.lines().skip(1).map(|row| row.split(',').skip(3).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn every_form_of_a_hash_gives_the_same_answer() {
    let hashes = [0xff00_0000_0000_00a1_u64, 0x0100_0000_0000_0000, 0x0f00_0000_0000_0001];
    let (bytes, each) = (hashes.map(u64::to_be_bytes).concat(), |row: fn(u64) -> String| hashes.map(row).concat());
    let bits = bytes.iter().flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1));
    let files = [
        ("bytes.npy", npy("|u1", false, "3, 8", bytes.clone())),
        ("words.npy", npy("<u8", false, "3, 1", bytes.clone())),
        ("columns.npy", npy("|u1", true, "3, 8", (0..24).map(|at| bytes[at % 3 * 8 + at / 3]))),
        ("bits.npy", npy("|b1", false, "3, 64", bits)),
        ("p.bvecs", bytes.chunks(8).flat_map(|row| [&[8, 0, 0, 0], row].concat()).collect()),
        ("p.txt", each(|hash| format!(" {hash:016X}\r\n")).into()),
        ("p.csv", format!("name,Hash\n{}", each(|hash| format!("a,0x{hash:016x}\n"))).into()),
        ("texts.jsonl", each(|hash| format!("{{\"hash\":\"{hash:016x}\"}}\n")).into()),
        ("lists.jsonl", each(|hash| format!("{{\"vector\":{:?}}}\n", hash.to_be_bytes())).into()),
        ("numbers.jsonl", each(|hash| format!("{{\"hash\":{}}}\n", hash as i64)).into()),
    ];
    let folder = Folder::with(&[("q.txt", "0100000000000001\n")]);
    for (name, bytes) in files {
        folder.write(name, bytes);
        let flags = format!("--metric hamming --points {name} --queries q.txt");
        assert_eq!(found(&folder, &flags), ["1 1.0", "2 3.0", "0 9.0"], "{name}");
    }
}

#[test]
fn a_bad_hash_is_a_bad_record_even_if_it_is_the_first() {
    let lines = "n/a\n00ff\n00f\n0x\n00fg\n01ff\n";
    let folder = Folder::with(&[("p.txt", lines), ("p.csv", &format!("hash\n{lines}"))]);
    for (name, header) in [("p.txt", 0), ("p.csv", 1)] {
        assert_eq!(found(&folder, &format!("--metric hamming --points {name} --self --rejects bad.jsonl")), ["0 1.0"]);
        let (lines, reasons): (Vec<_>, Vec<_>) = folder.rejects().into_iter().unzip();
        assert_eq!(lines, [1, 3, 4, 5].map(|line| line + header));
        assert!(reasons[0].contains("hexadecimal") && reasons[1].contains("12 bits, not 16"), "{reasons:?}");
    }
}

#[test]
fn inputs_that_do_not_fit_the_metric_are_named() {
    let folder = Folder::with(&[("p.txt", "00ff\n"), ("q.txt", "00\n"), ("p.csv", "x,y\n1,2\n")]);
    folder.write("floats.npy", npy("<f4", false, "1, 1", [0; 4]));
    folder.write("decimal.csv", "hash\n12345678901234567890\n");
    folder.refuses("search --metric hamming --points p.txt --queries q.txt", &["16 bits", "q.txt of 8"]);
    folder.refuses("search --metric hamming --points floats.npy --self", &["<f4", "integers"]);
    folder.refuses("search --metric jaccard --points floats.npy --self", &["jaccard", "text"]);
    folder.refuses("search --metric osa --points p.txt --self --index sat", &["--index auto"]);
    folder.refuses("search --points p.csv --self --fold case", &["--fold", "euclidean"]);
    folder.refuses("search --points p.txt --self --fold upper", &["--fold", "case,accents"]);
    folder.refuses("search --points p.txt --self --keep name", &["--keep", "text"]);
    folder.refuses("search --metric hamming --points decimal.csv --self", &["decimal number", "0x"]);
}

#[test]
fn texts_are_compared_by_tokens_or_by_edits() {
    let folder = Folder::with(&[("p.txt", "red hat\nerd hat\nhat  red red\n"), ("q.txt", "red hat\n")]);
    let by = |metric: &str| found(&folder, &format!("--points p.txt --queries q.txt --radius 2 --metric {metric}"));
    assert_eq!(by("levenshtein"), ["0 0.0", "1 2.0"]);
    assert_eq!(by("osa"), ["0 0.0", "1 1.0"]);
    assert_eq!(by("jaccard"), ["0 0.0", "2 0.0", "1 0.6666666666666666"]);
}

#[test]
fn folded_texts_are_printed_as_they_were_typed() {
    let folder =
        Folder::with(&[("p.txt", "INÉS STRAẞE\nines strasse\nInes Strasse\n"), ("q.txt", "Ine\u{301}s Strasse")]);
    let with = |flags: &str| found(&folder, &format!("--points p.txt --queries q.txt --radius 0 {flags}"));
    assert_eq!(with(""), [""; 0]);
    assert_eq!(with("--fold case --keep text --query-keep text"), ["0 0.0 INÉS STRAẞE Ine\u{301}s Strasse"]);
    assert_eq!(with("--fold accents"), ["2 0.0"]);
    assert_eq!(with("--fold case,accents --metric jaccard"), ["0 0.0", "1 0.0", "2 0.0"]);
}

#[test]
fn every_query_gets_a_score() {
    let folder = Folder::with(&[
        ("p.csv", "id,x,y,kind\na,0,0,u\nb,3,4,v\nc,90,90,w\n"),
        ("q.csv", "id,x,y,name\nnear,0,0,n\nfar,-70,0,f\n"),
    ]);
    let scores = |flags: &str| folder.run(&format!("search --emit scores -k 2 --radius 50 {flags}"));
    assert_eq!(
        scores("--points p.csv --self --keep kind"),
        "time,query,found,distance,point.kind\n1,a,0,,u\n2,b,1,5.0,v\n3,c,0,,w\n"
    );
    for flags in ["", "-w 2", "--index sat", "--index sat -w 2"] {
        assert_eq!(
            scores(&format!("--points p.csv --queries q.csv --query-keep name {flags}")),
            "time,query,found,distance,query.name\n3,far,0,,f\n3,near,2,5.0,n\n"
        );
    }
    folder.write("none.csv", "x,y\n");
    for flags in ["", "--index sat"] {
        let of_nothing = scores(&format!("--points none.csv --queries q.csv {flags}"));
        assert_eq!(of_nothing, "time,query,found,distance\n0,far,0,\n0,near,0,\n");
    }
    let json = scores("--points p.csv --self --format jsonl");
    assert_eq!(json.lines().next(), Some(r#"{"time":1,"query":"a","found":0,"distance":null}"#));
    folder.refuses("search --points p.csv --queries q.csv --emit scores --keep kind", &["--query-keep"]);
}

/// Each query ties with most of the window, so keys decide its answer. They rise with age, fall with it, or are shuffled.
#[test]
fn thousands_of_ties_match_brute_force() {
    let (count, window, slide, mut random) = (6_000, 2_000, 25, fastrand::Rng::with_seed(7));
    // No letter is shared but by a rare first one, and a word's distance is then 5 and otherwise 6.
    let mut word = |_| {
        let first = if random.u32(..900) == 0 { random.char('0'..='2') } else { 'z' };
        [first].into_iter().chain((0..random.usize(3..6)).map(|_| random.char('a'..='m'))).collect::<String>()
    };
    let words: Vec<_> = (0..count).map(&mut word).collect();
    let folder = Folder::with(&[("q.csv", "text,k\n0-----,1\n1-----,3\n2-----,20\n")]);
    let mut shuffled: Vec<_> = (0..count).collect();
    random.shuffle(&mut shuffled);
    for (ids, workers) in
        [((0..count).collect(), 1), ((0..count).collect(), 2), ((0..count).rev().collect(), 1), (shuffled, 2)]
    {
        let ids: Vec<usize> = ids;
        let rows: String = (0..count).map(|row| format!("{},{},{}\n", ids[row], row / slide, words[row])).collect();
        folder.write("p.csv", format!("id,time,text\n{rows}"));
        let (mut expected, mut answers) = ("time,query,point,distance,diff\n".to_owned(), [const { Vec::new() }; 3]);
        for (tick, end) in (slide..=count).step_by(slide).enumerate() {
            for (query, (k, first)) in [(1, '0'), (3, '1'), (20, '2')].into_iter().enumerate() {
                let pair = |row: usize| (6 - usize::from(words[row].starts_with(first)), ids[row]);
                let mut new: Vec<_> = (end.saturating_sub(window)..end).map(pair).collect();
                new.select_nth_unstable(k);
                new.truncate(k);
                new.sort_unstable();
                let old = std::mem::replace(&mut answers[query], new.clone());
                for (these, those, diff) in [(&old, &new, -1), (&new, &old, 1)] {
                    let changed = these.iter().filter(|pair| !those.contains(pair));
                    expected.extend(changed.map(|(distance, id)| format!("{tick},{query},{id},{distance}.0,{diff}\n")));
                }
            }
        }
        let line = format!("watch --points p.csv --queries q.csv --metric levenshtein --last {window} -w {workers}");
        assert!(folder.run(&line) == expected, "ids from {}, on {workers} workers", ids[0]);
    }
}

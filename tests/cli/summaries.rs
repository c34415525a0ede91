//! Scores of standing queries, followers, and windows that adapt.

use crate::harness::Folder;

const POINTS: &str = "id,time,x,price,kind\n7,1,0,10,car\nb,1,1,,van\nc,2,2,30,van\n7,3,9,10,car\n";

#[test]
fn scores_have_a_row_for_each_change_of_a_cell() {
    let queries = "id,x,radius,ship\nempty,50,1,\nescort,,2,7.0\nzone,0,2,\n";
    let folder = Folder::with(&[("p.csv", POINTS), ("q.csv", queries)]);
    let rows = folder.run(
        "watch --points p.csv --queries q.csv --coords x --query-follow ship --emit scores --mean price --vote kind",
    );
    let expected = "time,query,found,distance,mean.price,vote.kind 1,empty,0,,, 1,escort,1,1.0,,van 1,zone,2,1.0,10.0,car \
        2,escort,2,2.0,30.0,van 2,zone,3,2.0,20.0,van 3,escort,0,,, 3,zone,2,2.0,30.0,van";
    assert_eq!(rows.lines().collect::<Vec<_>>().join(" "), expected);
}

#[test]
fn flags_that_cannot_work_together_are_refused() {
    let folder = Folder::with(&[("p.csv", POINTS)]);
    for (flags, words) in [
        ("--vote kind", "--emit scores"),
        ("--emit scores --mean cost", "cost"),
        ("--emit scores --mean price --mean price", "twice"),
        ("--adapt price", "--last"),
        ("--adapt kind --last 5", "needs a number"),
    ] {
        folder.refuses(&format!("watch --points p.csv --coords x --self {flags}"), &[words]);
    }
}

#[test]
fn only_a_count_window_adapts() {
    let folder = Folder::with(&[("p.csv", "x,y\n0,0\n")]);
    folder.refuses("watch --points p.csv --self --window 5 --adapt x", &["--adapt needs --last"]);
}

//! `--ahead` and `--crossings`.

use crate::harness::Folder;

#[test]
fn a_zone_gets_the_time_of_arrival_and_a_bad_velocity_names_its_column() {
    let points = "id,time,x,y,vx,vy\nbad,0,0,0,fast,0\nvan,0,-10,1,,\nvan,2,-8,1,,\nvan,3,-7,1,0,1\n";
    let folder = Folder::with(&[("p.csv", points), ("q.csv", "id,wkt\nyard,\"POLYGON((0 0,2 0,2 2,0 2,0 0))\"\n")]);
    let line = "watch --points p.csv --queries q.csv --ahead 20 --velocity vx,vy --emit events";
    assert_eq!(
        folder.run(&format!("{line} --rejects bad.jsonl")),
        "time,query,point,distance,event,cause,closest_at\n2,yard,van,0.0,enter,moved,10\n3,yard,van,0.0,exit,moved,\n"
    );
    assert!(matches!(&folder.rejects()[..], [(2, reason)] if reason.contains("vx")));
}

#[test]
fn a_gate_tells_the_side_that_a_path_comes_out_on() {
    let points = "id,time,x,y\na,0,-1,1\na,1,1,1\na,2,-1,1\na,3,-1,5\na,4,1,5\n";
    let folder = Folder::with(&[("p.csv", points), ("q.csv", "id,wkt\ngate,\"LINESTRING(0 0,0 2)\"\n")]);
    for workers in [1, 3] {
        assert_eq!(
            folder.run(&format!("watch --points p.csv --queries q.csv --emit events --crossings -w {workers}")),
            "time,query,point,distance,event,cause,side\n1,gate,a,0.0,cross,moved,right\n2,gate,a,0.0,cross,moved,left\n"
        );
    }
}

#[test]
fn flags_that_cannot_work_together_are_refused() {
    let folder = Folder::with(&[("p.csv", "id,time,lat,lon,sog,cog\na,0,1,1,3,90\n"), ("q.csv", "lat,lon\n1,1\n")]);
    for (flags, words) in [
        ("--self --ahead 5", "--window"),
        ("--queries q.csv --ahead 5 --speed sog --course cog", "--speed-unit"),
        ("--queries q.csv --ahead 5s --time-unit s --speed knots --course cog --speed-unit kn", "knots"),
        ("--queries q.csv --speed sog --course cog --speed-unit kn", "--ahead"),
        ("--queries q.csv --radius 5 --crossings", "--emit events"),
        ("--self --radius 5 --crossings --emit events", "--self"),
    ] {
        folder.refuses(&format!("watch --points p.csv {flags}"), &[words]);
    }
    folder.write("p.jsonl", "{\"id\":1,\"time\":0,\"x\":0,\"y\":0,\"vx\":1,\"vy\":0}\n".repeat(1_500));
    folder.refuses("watch --points p.jsonl --self --window 9 --ahead 5 --velocity vz,vy", &["vz", "--velocity"]);
}

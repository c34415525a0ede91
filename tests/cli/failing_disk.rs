//! Fails each write, sync and rename of a run in turn, once and for good. The next run must then have lost nothing.

use std::process::Command;

use crate::harness::Folder;

/// Calls `run` with a new folder and the words that make a call fail there, until no call is left to fail.
fn at_every_call(files: &[(&str, &str)], run: impl Fn(&Folder, &str) + Sync) {
    let tools = Folder::with(&[("disk.c", include_str!("failing_disk.c"))]);
    let built =
        Command::new("cc").args("-shared -fPIC -o disk.so disk.c -ldl".split(' ')).current_dir(tools.path("")).status();
    assert!(built.unwrap().success());
    let fails = |call: u32, lasting: &str| {
        let folder = Folder::with(files);
        run(&folder, &format!("LD_PRELOAD={} FAIL_AT={call}{lasting}", tools.path("disk.so").display()));
        folder.path("failed").exists()
    };
    std::thread::scope(|scope| {
        for lasting in ["", "+"] {
            scope.spawn(move || assert!((1..).take_while(|&call| fails(call, lasting)).count() > 20));
        }
    });
}

#[test]
fn watch_goes_on_as_if_nothing_had_failed() {
    let points = "id,time,x,y\na,1,3,0\nb,2,2,0\nbad,2,,\na,3,1,0\nb,4,0,0\n";
    let files = [("p.csv", points), ("q.csv", "x,y\n0,0\n")];
    let flags = "--queries q.csv -k 1 --rejects bad.jsonl";
    let expected = Folder::with(&files).run(&format!("watch --points p.csv {flags}"));
    let line = format!("watch --points - {flags} --output out.csv --checkpoint state --checkpoint-every 3");
    at_every_call(&files, |folder, failing| {
        let mut run = folder.start(&format!("{failing} {line}"));
        drop(run.try_send(points));
        let first = run.finish();
        if first.status != Some(0) {
            first.failed(&["os error"]);
            let mut run = folder.start(&line);
            let (header, rows) = points.split_once('\n').unwrap();
            run.send(&format!("{header}\n"));
            let note = folder.path("state/current").exists() || folder.path("state/previous").exists();
            let note = note.then(|| run.await_note("goes on after the "));
            let kept = note.map_or(0, |note| note.split(' ').find_map(|word| word.parse().ok()).unwrap());
            run.send(&rows.split_inclusive('\n').skip(kept).collect::<String>());
            run.finish().succeeded();
        }
        assert_eq!((folder.read("out.csv"), folder.rejects().len()), (expected.clone(), 1), "{failing}");
    });
}

#[cfg(feature = "serve")]
#[test]
fn a_server_keeps_all_that_it_acknowledged() {
    use crate::serve::client::{Server, try_send};

    let line = "serve --metric euclidean --queries q.csv --output out.csv --checkpoint state --checkpoint-every 3";
    at_every_call(&[("q.csv", "id,x,y,radius\nfiled,0,0,9\n")], |folder, failing| {
        let first = Server::try_start(folder, &format!("{failing} {line}"));
        let is_acknowledged = |request: &str, body: &str| {
            first
                .as_ref()
                .and_then(|server| try_send(&server.address, request, body))
                .is_some_and(|reply| reply.status == 200)
        };
        let has_query = is_acknowledged("PUT /queries/put", r#"{"x":0,"y":0,"radius":9}"#);
        let post = |x: &u32| is_acknowledged("POST /points\nContent-Type: text/csv", &format!("id,x,y\np{x},{x},0"));
        let points: Vec<_> = (1..4).filter(post).map(|x| format!("p{x}")).collect();
        drop(first);

        let server = Server::start(folder, line);
        for query in ["filed", "put"].into_iter().take(1 + usize::from(has_query)) {
            let answer = server.ids(&format!("GET /queries/{query}"), "");
            assert!(points.iter().all(|point| answer.contains(point)), "{failing}: {answer} lacks one of {points:?}");
            let rows = folder.read("out.csv");
            let reported = rows.lines().filter_map(|row| row.split_once(&format!(",{query},"))?.1.split(',').next());
            assert_eq!(reported.collect::<Vec<_>>().join(" "), answer, "{failing}");
        }
    });
}

//! Two real processes on loopback, where every message is serialised.

use std::process::{Command, Stdio};

use timely_knn::timely::{CommunicationConfig, Config};
use timely_knn::{Euclidean, Plan, Routing};

use crate::histories::{PLANE, euclidean};
use crate::oracle::{Oracle, Row};
use crate::run::{Job, Mode};
use crate::script::Script;

/// Tells a copy of this test program its process number, seed, output file and the two addresses.
const ROLE: &str = "TIMELY_KNN_TEST_PROCESS";

fn play(role: &str) {
    let [process, seed, path, first, second] = role.lines().collect::<Vec<_>>()[..] else { panic!("bad role") };
    let (process, seed, addresses) =
        (process.parse().unwrap(), seed.parse().unwrap(), vec![first.into(), second.into()]);
    let communication = CommunicationConfig::Cluster { threads: 2, process, addresses, report: false, zerocopy: false };
    let routing = if seed % 2 == 0 { Routing::Cell } else { Routing::Key };
    let plan = Plan::builder(Euclidean::new(2)).routing(routing).build().unwrap();
    let job = Job::new(&Script::random(seed, &PLANE), &plan, Mode::Knn);
    let rows = job.run(Config { communication, worker: Default::default() }).rows;
    std::fs::write(path, bincode::serialize(&rows).unwrap()).unwrap();
}

#[test]
fn two_processes_agree_with_brute_force() {
    if let Ok(role) = std::env::var(ROLE) {
        return play(&role);
    }
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..4 {
        let addresses = [(); 2].map(|()| crate::ports::free_address());
        let children = [0, 1].map(|process| {
            let path = folder.path().join(format!("{seed}-{process}"));
            let role = format!("{process}\n{seed}\n{}\n{}\n{}", path.display(), addresses[0], addresses[1]);
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.arg("two_processes_agree_with_brute_force").env(ROLE, role).stdout(Stdio::null());
            (command.spawn().unwrap(), path)
        });
        let mut rows = Vec::<Row>::new();
        for (mut child, path) in children {
            assert!(child.wait().unwrap().success());
            let share: Vec<Row> = bincode::deserialize(&std::fs::read(path).unwrap()).unwrap();
            assert!(!share.is_empty(), "each process owns some queries");
            rows.extend(share);
        }
        rows.sort_unstable();
        let script = Script::random(seed, &PLANE);
        assert!(rows == Oracle { script: &script, distance: euclidean, own: false }.changes().0, "seed {seed}");
    }
}

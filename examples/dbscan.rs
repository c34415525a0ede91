//! DBSCAN over a window: a self-join gives the neighbours, and differential dataflow keeps the clusters.

use std::collections::BTreeMap;
use std::sync::mpsc;

use timely_knn::differential_dataflow::AsCollection;
use timely_knn::differential_dataflow::algorithms::graphs::propagate::propagate;
use timely_knn::timely::dataflow::operators::Input;
use timely_knn::{ConfigError, Euclidean, Limit, Plan, Points, Update, Window, timely};

const RADIUS: f64 = 1.5;
/// A point with this many others within the radius is a core.
const NEIGHBORS: isize = 2;

fn main() -> Result<(), ConfigError> {
    let (plan, window) = (Plan::builder(Euclidean::new(2)).build()?, Window::time(10)?);
    let (sender, changes) = mpsc::channel();

    timely::execute_directly(move |worker| {
        let mut input = worker.dataflow::<u64, _, _>(|scope| {
            let (input, points) = scope.new_input::<Vec<Update<u32, [f64; 2]>>>();
            let answers = points.window(window, &plan).knn_self(Limit::within(RADIUS))?;
            let edges = answers.changes.as_collection().map(|pair| (pair.query, pair.point));
            let cores = edges.clone().map(|(point, _)| point).threshold(|_, &count| isize::from(count >= NEIGHBORS));
            let to_cores = edges.map(|(from, to)| (to, from)).semijoin(cores.clone());
            let between_cores = to_cores.clone().map(|(core, other)| (other, core)).semijoin(cores.clone());

            // A cluster is named by its least core. A point at its border takes the least name beside it.
            let of_cores = propagate(between_cores, cores.map(|core| (core, core)));
            let beside = to_cores.join_map(of_cores.clone(), |_, &point, &cluster| (point, cluster));
            let clusters = beside.concat(of_cores).reduce(|_, names, least| least.push((*names[0].0, 1)));
            clusters.inspect(move |&(member, time, diff)| sender.send((time, diff, member)).unwrap());
            Ok::<_, ConfigError>(input)
        })?;

        // Two groups and a stray. Then a point joins the groups, until the first has expired.
        for (time, places) in [(0, &[0, 1, 2][..]), (3, &[4, 5, 6, 20]), (5, &[3])] {
            input.advance_to(time);
            places.iter().for_each(|&x| input.send(Update::upsert(x, [f64::from(x), 0.0])));
        }
        Ok::<_, ConfigError>(())
    })?;

    let changes: Vec<_> = changes.into_iter().collect();
    let clusters_at = |now: u64| {
        let (mut counts, mut clusters) = (BTreeMap::new(), BTreeMap::<u32, Vec<u32>>::new());
        changes
            .iter()
            .filter(|change| change.0 <= now)
            .for_each(|&(_, diff, it)| *counts.entry(it).or_insert(0) += diff);
        counts
            .into_iter()
            .filter(|&(_, count)| count > 0)
            .for_each(|((point, name), _)| clusters.entry(name).or_default().push(point));
        let clusters: Vec<_> = clusters.into_values().collect();
        println!("time {now}: {clusters:?}");
        clusters
    };
    assert_eq!(clusters_at(3), [[0, 1, 2], [4, 5, 6]]);
    assert_eq!(clusters_at(5), [[0, 1, 2, 3, 4, 5, 6]]);
    assert_eq!(clusters_at(10), [[3, 4, 5, 6]]);
    Ok(())
}

//! Sends the nearest free van to each rider, in a loop: a van that is taken stops being free, so none goes to two.
//!
//! Time is a tick and a round. Such pairs are totally ordered, which the times of `iterate` are not.

use std::sync::mpsc;

use timely_knn::differential_dataflow::AsCollection;
use timely_knn::differential_dataflow::input::Input;
use timely_knn::differential_dataflow::operators::iterate::VecVariable;
use timely_knn::{Collections, ConfigError, Haversine, Limit, Plan, Points, Query, Tagged, Update, Window, timely};

/// Latitude and longitude in millionths of a degree, since the records of a collection must be `Ord`.
type Place = [i32; 2];

const STATION: Place = [52_379_100, 4_900_300];
const PALACE: Place = [52_373_100, 4_891_300];
const MUSEUM: Place = [52_360_000, 4_885_200];
const ZOO: Place = [52_366_000, 4_916_500];

fn degrees(place: &Place) -> [f64; 2] {
    place.map(|millionths| f64::from(millionths) / 1e6)
}

fn main() -> Result<(), ConfigError> {
    let plan = Plan::builder(Haversine::new()).condition(|party: &u8, seats: &u8| seats >= party).build()?;
    let (sender, log) = mpsc::channel();

    timely::execute_directly(move |worker| {
        let mut requests = worker.dataflow::<u64, _, _>(|scope| {
            // Each van has its seats, and each rider the size of their party.
            let (_, vans) = scope.new_collection_from([(1, (PALACE, 7)), (2, (MUSEUM, 7)), (3, (STATION, 4))]);
            let (requests, riders) = scope.new_collection::<(char, (Place, u8)), isize>();

            scope.scoped::<(u64, u64), _, _>("rounds", |scope| {
                let (vans, riders) = (vans.enter(scope), riders.enter(scope));
                // Each rider with their van, as of the round before.
                let (next_trips, trips) = VecVariable::<_, (char, u32), isize>::new(scope, (0, 1));
                let free = vans.antijoin(trips.clone().map(|(_, van)| van));
                let waiting = riders.clone().antijoin(trips.clone().map(|(rider, _)| rider));

                let free = free.points(|van, (at, seats)| Update::upsert(van, Tagged::point(degrees(at), *seats)));
                let waiting = waiting.queries(|rider, (at, party)| {
                    Query::upsert(rider, Tagged::query(degrees(at), *party), Limit::nearest(1))
                });
                let claims = free.window(Window::all(), &plan).knn(waiting).changes.as_collection();
                // The nearest of a van's claimants gets it. The others try again in the next round.
                let won = claims
                    .map(|claim| (claim.point, (claim.distance as u32, claim.query)))
                    .reduce(|_, claimants, winner| winner.push((claimants[0].0.1, 1)))
                    .map(|(van, rider)| (rider, van));
                // A trip lasts until its rider leaves.
                next_trips.set(trips.clone().concat(won).semijoin(riders.map(|(rider, _)| rider)).consolidate());

                trips.inspect(move |&(trip, time, diff)| sender.send((time, diff, trip)).unwrap());
            });
            requests
        });

        // Neither party fits in the van at the station, and both are nearest to that at the palace.
        requests.insert(('a', (STATION, 5)));
        requests.insert(('b', (PALACE, 6)));
        // The third has to wait until one of them has arrived.
        requests.advance_to(1);
        requests.insert(('c', (ZOO, 5)));
        requests.advance_to(2);
        requests.remove(('b', (PALACE, 6)));
    });

    let mut log: Vec<_> = log.into_iter().collect();
    log.sort_unstable();
    for ((tick, round), diff, (rider, van)) in &log {
        println!("tick {tick}, round {round}: rider {rider} {} van {van}", if *diff > 0 { "takes" } else { "leaves" });
    }
    let trips = log.iter().map(|&((tick, _), diff, trip)| (tick, diff, trip));
    assert!(trips.eq([(0, 1, ('b', 1)), (0, 1, ('a', 2)), (2, -1, ('b', 1)), (2, 1, ('c', 1))]));
    Ok(())
}

//! Offers each waiting rider the two nearest free vehicles, with their drivers joined back in differential dataflow.

use std::sync::mpsc;

use timely_knn::differential_dataflow::AsCollection;
use timely_knn::differential_dataflow::input::Input;
use timely_knn::{Collections, ConfigError, Haversine, Limit, Plan, Points, Query, Update, Window, timely};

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
    let plan = Plan::builder(Haversine::new()).build()?;
    let (sender, offers) = mpsc::channel();

    timely::execute_directly(move |worker| {
        let (mut places, mut busy) = worker.dataflow::<u64, _, _>(|scope| {
            let (place_input, places) = scope.new_collection_from([(1, PALACE), (2, MUSEUM), (3, ZOO)]);
            let (busy_input, busy) = scope.new_collection::<u32, isize>();
            let names = [(1, "Ada"), (2, "Bo"), (3, "Cy")].map(|(vehicle, name)| (vehicle, name.to_owned()));
            let (_, drivers) = scope.new_collection_from(names);
            let (_, riders) = scope.new_collection_from([("Rae".to_owned(), STATION)]);

            let free = places.antijoin(busy).points(|vehicle, place| Update::upsert(vehicle, degrees(place)));
            let waiting = riders.queries(|rider, place| Query::upsert(rider, degrees(place), Limit::nearest(2)));
            let nearest = free.window(Window::all(), &plan).knn(waiting).changes.as_collection();
            nearest
                .map(|neighbor| (neighbor.point, (neighbor.query, neighbor.distance.round() as u32)))
                .join_map(drivers, |_, (rider, metres), driver| (rider.clone(), *metres, driver.clone()))
                .consolidate()
                .inspect(move |(offer, time, diff)| sender.send((*time, *diff, offer.clone())).unwrap());
            (place_input, busy_input)
        });

        // Ada takes a fare, and then Bo drives from the museum to the palace.
        busy.advance_to(1);
        busy.insert(1);
        places.advance_to(2);
        places.remove((2, MUSEUM));
        places.insert((2, PALACE));
    });

    let mut offers: Vec<_> = offers.into_iter().collect();
    offers.sort();
    for (time, diff, (rider, metres, driver)) in &offers {
        println!("time {time}: {rider} {} {driver}, {metres} m away", if *diff > 0 { "is offered" } else { "loses" });
    }
    let made = offers.iter().filter(|(_, diff, _)| *diff > 0).map(|(time, _, (.., driver))| (*time, driver.as_str()));
    assert!(made.eq([(0, "Ada"), (0, "Cy"), (1, "Bo"), (2, "Bo")]));
    Ok(())
}

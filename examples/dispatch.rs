//! Offers each waiting rider the two nearest vehicles that are free and have enough seats, with their drivers joined
//! back in differential dataflow.

use std::sync::mpsc;

use serde::{Deserialize, Serialize};
use timely_knn::differential_dataflow::AsCollection;
use timely_knn::differential_dataflow::input::Input;
use timely_knn::{Collections, ConfigError, Haversine, Limit, Plan, Points, Query, Tagged, Update, Window, timely};

/// Latitude and longitude in millionths of a degree, since the records of a collection must be `Ord`.
type Place = [i32; 2];

const STATION: Place = [52_379_100, 4_900_300];
const PALACE: Place = [52_373_100, 4_891_300];
const MUSEUM: Place = [52_360_000, 4_885_200];
const ZOO: Place = [52_366_000, 4_916_500];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Vehicle {
    seats: u8,
    free: bool,
}

const CAR: Vehicle = Vehicle { seats: 4, free: true };
const VAN: Vehicle = Vehicle { seats: 7, free: true };

fn degrees(place: &Place) -> [f64; 2] {
    place.map(|millionths| f64::from(millionths) / 1e6)
}

fn main() -> Result<(), ConfigError> {
    let fits = |party: &u8, vehicle: &Vehicle| vehicle.free && vehicle.seats >= *party;
    let plan = Plan::builder(Haversine::new()).condition(fits).build()?;
    let (sender, offers) = mpsc::channel();

    timely::execute_directly(move |worker| {
        let mut fleet = worker.dataflow::<u64, _, _>(|scope| {
            let (fleet, vehicles) = scope.new_collection_from([
                (1, (PALACE, VAN)),
                (2, (MUSEUM, VAN)),
                (3, (ZOO, VAN)),
                (4, (STATION, CAR)),
            ]);
            let names = [(1, "Ada"), (2, "Bo"), (3, "Cy"), (4, "Di")].map(|(key, name)| (key, name.to_owned()));
            let (_, drivers) = scope.new_collection_from(names);
            // Rae's party of five does not fit in the car that stands next to them.
            let (_, riders) = scope.new_collection_from([("Rae".to_owned(), (STATION, 5))]);

            let vehicles =
                vehicles.points(|key, (at, vehicle)| Update::upsert(key, Tagged::point(degrees(at), *vehicle)));
            let waiting = riders
                .queries(|key, (at, party)| Query::upsert(key, Tagged::query(degrees(at), *party), Limit::nearest(2)));
            let nearest = vehicles.window(Window::all(), &plan).knn(waiting).changes.as_collection();
            nearest
                .map(|neighbor| (neighbor.point, (neighbor.query, neighbor.distance.round() as u32)))
                .join_map(drivers, |_, (rider, metres), driver| (rider.clone(), *metres, driver.clone()))
                .consolidate()
                .inspect(move |(offer, time, diff)| sender.send((*time, *diff, offer.clone())).unwrap());
            fleet
        });

        // Ada takes a fare, and then Bo drives from the museum to the palace.
        fleet.advance_to(1);
        fleet.remove((1, (PALACE, VAN)));
        fleet.insert((1, (PALACE, Vehicle { free: false, ..VAN })));
        fleet.advance_to(2);
        fleet.remove((2, (MUSEUM, VAN)));
        fleet.insert((2, (PALACE, VAN)));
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

//! The fleet behind a server: it drives through a city of straight streets, and posts its positions as a client would.

use std::fmt::Write;
use std::pin::Pin;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{CITY_METRES, K, Metres};
use crate::args::DemoArgs;
use crate::console::Console;
use crate::serve::{Body, Client, Refusal};
use crate::source::Format;
use crate::terminal::Terminal;

/// The latitude and the longitude of the city's south-west corner.
const CORNER: [f64; 2] = [48.12, 16.24];
const METRES_PER_DEGREE: f64 = 111_195.0;
const BLOCK_METRES: f64 = 400.0;
/// How far a vehicle goes between two of its reports.
const STEP_METRES: f64 = 25.0;
const PAUSE: Duration = Duration::from_millis(400);
/// A larger fleet takes turns.
const MOVES_AT_ONCE: usize = 10_000;

struct Vehicle {
    /// In steps, so that a crossing is met exactly.
    at: [i32; 2],
    heading: [i32; 2],
}

/// The command line of the server.
pub fn command(args: &DemoArgs) -> Vec<String> {
    let workers = args.workers.to_string();
    let flags = "timely-knn serve --in-memory --emit events --crossings --ahead 3s --window 1h --keep seats".split(' ');
    flags.chain(["--listen", &args.listen, "-w", &workers]).map(str::to_owned).collect()
}

pub fn drive(args: &DemoArgs, client: Client) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    let (vehicles, riders, random) = (args.vehicles, args.riders, Rng::with_seed(args.seed));
    Box::pin(async move {
        if let Err(refusal) = drive_for_ever(&client, vehicles, riders, random).await
            && !Terminal.interrupted()
        {
            Terminal.warn(&format!("the fleet has stopped: {}", refusal.message));
        }
    })
}

async fn drive_for_ever(client: &Client, vehicles: usize, riders: usize, mut random: Rng) -> Result<(), Refusal> {
    let mut queries = fences();
    for rider in 1..=riders {
        let [lon, lat] = degrees(super::place(&mut random));
        let condition = (rider % 3 == 0).then_some("seats >= 6");
        queries.push((format!("rider {rider}"), json!({ "lat": lat, "lon": lon, "k": K, "where": condition })));
    }
    let mut fleet: Vec<_> = (0..vehicles).map(|_| Vehicle::new(&mut random)).collect();
    loop {
        for (part, vehicles) in fleet.chunks_mut(MOVES_AT_ONCE).enumerate() {
            let mut table = "id,lon,lat,seats\n".to_owned();
            for (number, vehicle) in (1 + part * MOVES_AT_ONCE..).zip(vehicles) {
                let ([lon, lat], seats) = (degrees(vehicle.step(&mut random)), 2 + number % 7);
                writeln!(table, "van {number},{lon:.6},{lat:.6},{seats}").expect("a string takes any text");
            }
            client.post_points(Body::from(table.into_bytes()), Format::Csv).await?;
        }
        for (id, query) in queries.drain(..) {
            client.put_query(id, Body::from(query.to_string().into_bytes()), false).await?;
        }
        tokio::time::sleep(PAUSE * vehicles.div_ceil(MOVES_AT_ONCE).min(5) as u32).await;
    }
}

fn fences() -> Vec<(String, Value)> {
    let path = |corners: &[Metres]| corners.iter().map(|corner| degrees(corner.map(|km| 1e3 * km))).collect::<Vec<_>>();
    let old_town = [[9.0, 9.4], [10.3, 8.9], [11.3, 9.7], [11.1, 11.0], [9.9, 11.5], [8.9, 10.7], [9.0, 9.4]];
    let airport = [[13.9, 3.9], [17.3, 5.1], [16.7, 6.9], [14.9, 6.5], [13.4, 5.4], [13.9, 3.9]];
    let canal = [[3.5, 12.3], [5.8, 13.9], [8.6, 14.3], [11.4, 15.7], [14.6, 15.3]];
    let gate = [[11.8, 10.1], [11.8, 12.3]];
    let fences = [
        ("old town", json!({ "type": "Polygon", "coordinates": [path(&old_town)] })),
        ("airport", json!({ "type": "Polygon", "coordinates": [path(&airport)] })),
        ("canal", json!({ "type": "LineString", "coordinates": path(&canal), "radius": "250m" })),
        ("toll gate", json!({ "type": "LineString", "coordinates": path(&gate) })),
        ("near miss", json!({ "follow": "van 1", "radius": "150m" })),
        ("depot", json!({ "type": "Point", "coordinates": degrees([5_400.0, 6_600.0]), "radius": "1.1km" })),
    ];
    fences.map(|(id, fence)| (id.to_owned(), fence)).into()
}

/// The longitude and the latitude.
fn degrees([east, north]: Metres) -> [f64; 2] {
    [CORNER[1] + east / (METRES_PER_DEGREE * CORNER[0].to_radians().cos()), CORNER[0] + north / METRES_PER_DEGREE]
}

impl Vehicle {
    const BLOCK: i32 = (BLOCK_METRES / STEP_METRES) as i32;
    const CITY: i32 = (CITY_METRES / STEP_METRES) as i32;

    fn new(random: &mut Rng) -> Self {
        let (mut at, along) = (super::place(random).map(|metres| (metres / STEP_METRES) as i32), random.usize(..2));
        at[1 - along] -= at[1 - along] % Self::BLOCK;
        let mut heading = [0, 0];
        heading[along] = if random.bool() { 1 } else { -1 };
        Self { at, heading }
    }

    fn step(&mut self, random: &mut Rng) -> Metres {
        if self.at.iter().all(|steps| steps % Self::BLOCK == 0) {
            // Heading for a place drawn as the first ones were keeps the centre crowded.
            let (goal, along) = (super::place(random), random.usize(..2));
            let is_homing = random.u8(..4) == 0 || !(1..Self::CITY).contains(&self.at[along]);
            let is_onward =
                if is_homing { goal[along] / STEP_METRES > f64::from(self.at[along]) } else { random.bool() };
            self.heading = [0, 0];
            self.heading[along] = if is_onward { 1 } else { -1 };
        }
        self.at = [0, 1].map(|axis| self.at[axis] + self.heading[axis]);
        self.at.map(|steps| f64::from(steps) * STEP_METRES)
    }
}

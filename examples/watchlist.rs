//! Flags the names registered in the last 30 days that are within two edits of a name on a watchlist.
//!
//! A name that joins the list is also checked against the registrations that are still in the window.

use std::sync::mpsc;

use timely_knn::timely::dataflow::InputHandleVec;
use timely_knn::timely::dataflow::operators::Inspect;
use timely_knn::{ConfigError, Levenshtein, Limit, Plan, Points, Query, Update, Window, timely};

const REGISTERED: [(u64, &str); 6] =
    [(1, "northwlnd"), (2, "b1uebird"), (9, "southgate"), (20, "bluebirds"), (25, "nörthwínd"), (45, "bluebeard")];
const WATCHED: [(u64, &str); 2] = [(0, "northwind"), (40, "bluebird")];

fn main() -> Result<(), ConfigError> {
    let plan = Plan::builder(Levenshtein::new()).build()?;
    let window = Window::time(30)?;
    let (sender, changes) = mpsc::channel();

    timely::execute_directly(move |worker| {
        let (mut registered, mut watched) = (InputHandleVec::new(), InputHandleVec::new());
        worker.dataflow::<u64, _, _>(|scope| {
            let answers = registered.to_stream(scope).window(window, &plan).knn(watched.to_stream(scope));
            answers.changes.inspect(move |change| sender.send(change.clone()).unwrap());
        });
        // Each name is both the key and the position.
        for (day, name) in REGISTERED {
            registered.advance_to(day);
            registered.send(Update::upsert(name.to_owned(), name.to_owned()));
        }
        for (day, name) in WATCHED {
            watched.advance_to(day);
            watched.send(Query::upsert(name.to_owned(), name.to_owned(), Limit::within(2.0)));
        }
    });

    let mut flagged = Vec::new();
    for (neighbor, day, diff) in changes {
        if diff > 0 {
            println!("day {day}: {} looks like {} (distance {})", neighbor.point, neighbor.query, neighbor.distance);
            flagged.push(neighbor.point);
        } else {
            println!("day {day}: {} is no longer recent", neighbor.point);
        }
    }
    // "b1uebird" had left the window before anyone watched for it.
    assert_eq!(flagged, ["northwlnd", "nörthwínd", "bluebirds", "bluebeard"]);
    Ok(())
}

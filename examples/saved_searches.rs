//! Tells each reader when an article enters or leaves the two best matches for their saved search, and why.
//!
//! Articles and searches are embeddings under cosine distance. A search sees only its own language, which is a group, and
//! only what its reader will pay for, which is a condition. An article stays for 24 hours.

use std::sync::mpsc;

use timely_knn::timely::dataflow::InputHandleVec;
use timely_knn::timely::dataflow::operators::{Inspect, Probe};
use timely_knn::{Cause, ConfigError, Cosine, Limit, Plan, Points, Query, Tagged, Update, Window, timely};

/// The hour, title, language, price and embedding. These axes are space, food and sport; a model would give hundreds.
const ARTICLES: [(u64, &str, &str, u32, [f32; 3]); 6] = [
    (1, "Growing lettuce in orbit", "en", 0, [0.8, 0.5, 0.0]),
    (2, "Golf on the Moon", "en", 50, [0.8, 0.0, 0.4]),
    (3, "La paella perfecta", "es", 0, [0.0, 1.0, 0.1]),
    (4, "A better sourdough", "en", 0, [0.0, 1.0, 0.0]),
    (4, "The complete atlas of Mars", "en", 900, [1.0, 0.0, 0.0]),
    (5, "Water found on a comet", "en", 99, [1.0, 0.1, 0.0]),
];

fn main() -> Result<(), ConfigError> {
    let plan = Plan::builder(Cosine::new(3)).condition(|budget: &u32, price: &u32| price <= budget).build()?;
    let window = Window::time(24)?.until(26);
    let (sender, events) = mpsc::channel();

    timely::execute_directly(move |worker| {
        let (mut articles, mut searches) = (InputHandleVec::new(), InputHandleVec::new());
        let probe = worker.dataflow::<u64, _, _>(|scope| {
            let answers = articles.to_stream(scope).window(window, &plan).knn(searches.to_stream(scope));
            answers.events().inspect(move |event| sender.send(event.clone()).unwrap()).probe().0
        });

        let limit = Limit::nearest_within(2, 0.25);
        searches.send(Query::upsert_in("Ines".to_owned(), Tagged::query([0.0, 1.0, 0.0], 0), limit, "es".to_owned()));
        searches.send(Query::upsert_in("Sam".to_owned(), Tagged::query([1.0, 0.0, 0.0], 100), limit, "en".to_owned()));
        searches.close();
        for (hour, title, language, price, embedding) in ARTICLES {
            articles.advance_to(hour);
            worker.step_while(|| probe.less_than(&hour));
            articles.send(Update::upsert_in(title.to_owned(), Tagged::point(embedding, price), language.to_owned()));
        }
    });

    let mut exits = Vec::new();
    for event in events {
        let (reader, title) = (event.neighbor.query, event.neighbor.point);
        println!("{reader}: {} {title} ({})", if event.entered { '+' } else { '-' }, event.cause);
        exits.extend((!event.entered).then_some((title, event.cause)));
    }
    assert_eq!(exits, [(ARTICLES[0].1.to_owned(), Cause::Others), (ARTICLES[1].1.to_owned(), Cause::Expired)]);
    Ok(())
}

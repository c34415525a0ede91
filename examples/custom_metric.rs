//! Finds the recipes most like what is in the kitchen, under a metric of our own: Jaccard distance between sets.

use std::collections::BTreeSet;
use std::sync::mpsc;

use timely_knn::timely::dataflow::operators::{Inspect, ToStream};
use timely_knn::{ConfigError, Limit, Metric, Plan, Points, Query, Reason, Supersteps, Update, Window, timely};

struct Jaccard;

impl Metric for Jaccard {
    type Point = BTreeSet<String>;

    fn distance(&self, a: &Self::Point, b: &Self::Point) -> f64 {
        let shared = a.intersection(b).count();
        1.0 - shared as f64 / (a.len() + b.len() - shared) as f64
    }

    // This lets a tree skip most comparisons. Without it every pair is compared.
    fn obeys_triangle_inequality(&self) -> bool {
        true
    }

    fn check(&self, set: &Self::Point) -> Result<(), Reason> {
        if set.is_empty() { Err(Reason::Custom("the set is empty".into())) } else { Ok(()) }
    }
}

const RECIPES: [(&str, &str); 5] = [
    ("pancakes", "flour egg milk butter"),
    ("omelette", "egg butter salt"),
    ("bread", "flour water salt yeast"),
    ("salad", "tomato onion oil salt"),
    ("mystery", ""),
];

fn set(words: &str) -> BTreeSet<String> {
    words.split_whitespace().map(str::to_owned).collect()
}

fn main() -> Result<(), ConfigError> {
    let plan = Plan::builder(Jaccard).build()?;
    let (sender, answers) = mpsc::channel();

    timely::example(move |scope| {
        let recipes = RECIPES.map(|(name, ingredients)| Update::upsert(name.to_owned(), set(ingredients)));
        let kitchens = [Query::upsert(0, set("egg butter salt milk"), Limit::nearest(2))].to_stream(scope);
        // The recipes never change. If they did, `search` or `knn` would take the same plan.
        let live = recipes.to_stream(scope).window(Window::all(), &plan);
        let searches = live.search_fixed(kitchens, Supersteps::default())?;
        searches.rejected.inspect(|rejected| println!("rejected: {rejected:?}"));
        searches.answers.inspect(move |answer| sender.send(answer.neighbors.clone()).unwrap());
        Ok(())
    })?;

    let nearest: Vec<_> = answers.into_iter().flatten().collect();
    nearest.iter().for_each(|(recipe, distance)| println!("{recipe} at distance {distance}"));
    assert_eq!(nearest, [("omelette".to_owned(), 0.25), ("pancakes".to_owned(), 0.4)]);
    Ok(())
}

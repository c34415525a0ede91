//! Draws the README's picture: points, the query index's cells and leaves, queries with their neighbours, and a
//! polygon with the points in it.
//!
//! `cargo run --example picture --features internals > docs/picture.svg`

use std::sync::mpsc::channel;

use timely_knn::geo_types::{Geometry, Point, Polygon};
use timely_knn::internals::QueryIndex;
use timely_knn::timely::dataflow::operators::{Inspect, ToStream};
use timely_knn::{ConfigError, Euclidean, Limit, Metric, Plan, Points, Query, Shapes, Update, Window};

const VIEW: [[f64; 2]; 2] = [[0.0, 900.0], [0.0, 400.0]];
const TOWNS: [([f64; 2], f64); 3] = [([210.0, 190.0], 110.0), ([660.0, 240.0], 190.0), ([450.0, 200.0], 520.0)];
const BORDER: [[f64; 2]; 7] =
    [[355.0, 75.0], [450.0, 35.0], [530.0, 90.0], [480.0, 150.0], [505.0, 235.0], [410.0, 260.0], [385.0, 165.0]];
const HOLE: [[f64; 2]; 4] = [[420.0, 95.0], [465.0, 85.0], [455.0, 135.0], [425.0, 140.0]];

fn places(rng: &mut fastrand::Rng, count: usize) -> Vec<[f64; 2]> {
    let place = || {
        let (centre, spread) = TOWNS[rng.usize(..TOWNS.len())];
        centre.map(|x| (x + spread * (rng.f64() + rng.f64() + rng.f64() - 1.5)).round())
    };
    let in_view = |at: &[f64; 2]| at.iter().zip(VIEW).all(|(x, [low, high])| (low..high).contains(x));
    std::iter::repeat_with(place).filter(in_view).take(count).collect()
}

fn rectangle([[left, right], [top, bottom]]: [[f64; 2]; 2]) -> String {
    format!("M{left:.0} {top:.0}H{right:.0}V{bottom:.0}H{left:.0}z")
}

fn dots<'a>(places: impl IntoIterator<Item = &'a [f64; 2]>, colour: &str, size: f64) {
    let path: String = places.into_iter().map(|[x, y]| format!("M{x} {y}h0")).collect();
    println!(r#"<path d="{path}" stroke="{colour}" stroke-width="{size}"/>"#);
}

/// Draws the polygon, and the points that it holds.
fn fence(points: &[[f64; 2]]) {
    let ring = |corners: &[[f64; 2]]| corners.iter().map(|[x, y]| format!(" {x} {y}")).collect::<String>();
    let path = format!("M{}zM{}z", ring(&BORDER), ring(&HOLE));
    println!(
        r##"<path d="{path}" stroke="#188038" stroke-width="2" fill="#188038" fill-opacity=".14" fill-rule="evenodd"/>"##
    );
    let polygon = Geometry::from(Polygon::new(BORDER.to_vec().into(), vec![HOLE.to_vec().into()]));
    let is_inside = |at: &&[f64; 2]| Shapes::plane().distance(&polygon, &Point::from(**at).into()) == 0.0;
    dots(points.iter().filter(is_inside), "#0d652d", 3.5);
}

fn main() -> Result<(), ConfigError> {
    let mut rng = fastrand::Rng::with_seed(4);
    let (points, queries) = (places(&mut rng, 4000), places(&mut rng, 3000));
    let updates: Vec<_> = points.iter().enumerate().map(|(key, &at)| Update::upsert(key, at)).collect();
    let asked: Vec<_> =
        queries.iter().enumerate().map(|(key, &at)| Query::upsert(key, at, Limit::nearest(5))).collect();
    let (plan, (sender, receiver)) = (Plan::builder(Euclidean::new(2)).build()?, channel());
    timely_knn::timely::example(move |scope| {
        let answers = updates.to_stream(scope).window(Window::all(), &plan).knn(asked.to_stream(scope));
        answers.changes.inspect(move |(neighbor, ..)| sender.send(neighbor.clone()).expect("the receiver waits"));
    });
    let mut neighbors: Vec<_> = receiver.iter().collect();
    neighbors.sort();
    let (answers, mut index) = (neighbors.as_chunks::<5>().0, QueryIndex::new(None));
    answers.iter().for_each(|[.., last]| index.set(last.query as u32, queries[last.query], last.distance));

    println!(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 400" fill="none" stroke-linecap="round">"#);
    println!(r#"<path d="{}" fill="white"/>"#, rectangle(VIEW));
    let outlines = index.outlines(VIEW);
    let leaves: String = outlines.iter().flat_map(|(_, leaves)| leaves).copied().map(rectangle).collect();
    let cells: String = outlines.iter().map(|&(cell, _)| rectangle(cell)).collect();
    println!(r##"<path d="{leaves}" stroke="#a9c6e8"/><path d="{cells}" stroke="#2b5d9b" stroke-width="1.5"/>"##);
    dots(&points, "#9a9a9a", 2.0);
    fence(&points);
    for answer @ [.., last] in answers.iter().filter(|[.., last]| last.distance > 17.0).take(28) {
        let [x, y] = queries[last.query];
        let spokes: String =
            answer.iter().map(|pair| points[pair.point]).map(|[u, v]| format!("M{x} {y}L{u} {v}")).collect();
        println!(r##"<circle cx="{x}" cy="{y}" r="{:.1}" fill="#e8710a" fill-opacity=".14"/>"##, last.distance);
        println!(r##"<path d="{spokes}" stroke="#e8710a"/>"##);
        dots(answer.iter().map(|pair| &points[pair.point]), "#222", 3.5);
        dots([&[x, y]], "#c5221f", 6.0);
    }
    println!("</svg>");
    Ok(())
}

//! The Rust side of `overhead.py`, which runs it: the library's `Engine` on that script's data, with its cheapest types.
//!
//! It does one tick for each line that it reads, and prints the nanoseconds and the number of changes.

use std::error::Error;
use std::time::Instant;

use timely_knn::{Coordinates, Cosine, Engine, Euclidean, Limit, Plan, Query, Update, Window};

/// The file has the queries, a full window, and then the ticks.
fn run<P: Coordinates>(
    plan: Plan<P>,
    mut rows: impl Iterator<Item = P>,
    sizes: &[usize],
) -> Result<(), Box<dyn Error>> {
    let &[queries, window, tick] = sizes else { return Err("give the queries, the window and the tick".into()) };
    let mut engine = Engine::<u64, u64, P>::builder(&plan, Window::last(window as u64)?).start()?;
    let asked: Vec<_> = rows.by_ref().take(queries).collect();
    let mut points = (0..).zip(rows).map(|(key, at)| Update::upsert(key, at));
    engine.push(0, points.by_ref().take(window))?;
    engine.watch(0, (0..).zip(asked).map(|(key, at)| Query::upsert(key, at, Limit::nearest(10))))?;
    for (time, _) in (1..).zip(std::io::stdin().lines()) {
        let start = Instant::now();
        let changes = engine.push(time, points.by_ref().take(tick))?.changes.len();
        println!("{} {changes}", start.elapsed().as_nanos());
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [file, sizes @ ..] = &arguments[..] else { return Err("run overhead.py instead".into()) };
    let sizes = sizes.iter().map(|size| size.parse()).collect::<Result<Vec<usize>, _>>()?;
    let bytes = std::fs::read(file)?;
    match sizes[..] {
        [2, ref sizes @ ..] => {
            let numbers: Vec<_> = bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect();
            run(Plan::builder(Euclidean::new(2)).build()?, numbers.as_chunks::<2>().0.iter().copied(), sizes)
        }
        [dimensions, ref sizes @ ..] => {
            let numbers: Vec<_> = bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
            run(Plan::builder(Cosine::new(dimensions)).build()?, numbers.chunks(dimensions).map(<[f32]>::to_vec), sizes)
        }
        [] => Err("give the dimensions".into()),
    }
}

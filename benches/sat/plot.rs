//! Draws Ef by workers, and V by superstep, as SVG: one column for each collection.

use crate::measure::Run;
use crate::{STRATEGIES, Study};

const COLOURS: [&str; 5] = ["#c1440e", "#777777", "#0b62a4", "#2e8540", "#8a3ffc"];
const COLUMN: f64 = 290.0;
const ROW: f64 = 245.0;
const WIDTH: f64 = 220.0;
const HEIGHT: f64 = 150.0;

/// Places along an axis run from 0 to 1.
struct Axis {
    name: &'static str,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    fn linear(name: &'static str, most: f64) -> Self {
        Self { name, ticks: [0.0, 0.5, 1.0].map(|at| (at, format!("{}", at * most))).into() }
    }
}

fn text(x: f64, y: f64, anchor: &str, colour: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x:.0}' y='{y:.0}' text-anchor='{anchor}' fill='{colour}'>{words}</text>\n")
}

fn line(colour: &str, width: f64, points: &[(f64, f64)]) -> String {
    let points: String = points.iter().map(|(x, y)| format!("{:.1},{:.1} ", x * WIDTH, (1.0 - y) * HEIGHT)).collect();
    format!("<polyline fill='none' stroke='{colour}' stroke-width='{width}' points='{points}'/>\n")
}

fn panel(
    column: usize,
    row: f64,
    title: &str,
    x: Axis,
    y: Axis,
    lines: impl Iterator<Item = Vec<(f64, f64)>>,
) -> String {
    let mut svg = format!("<g transform='translate({},{})'>\n", 55.0 + column as f64 * COLUMN, 50.0 + row * ROW);
    svg += &text(0.0, -10.0, "start", "black", &format!("{}: {title}", y.name));
    svg += &text(WIDTH / 2.0, HEIGHT + 32.0, "middle", "black", x.name);
    for (at, label) in &x.ticks {
        svg += &text(at * WIDTH, HEIGHT + 16.0, "middle", "black", label);
    }
    for (at, label) in &y.ticks {
        svg += &line("#dddddd", 1.0, &[(0.0, *at), (1.0, *at)]);
        svg += &text(-6.0, (1.0 - at) * HEIGHT + 4.0, "end", "black", label);
    }
    svg.extend(lines.zip(COLOURS.iter().cycle()).map(|(points, colour)| line(colour, 2.0, &points)));
    svg + "</g>\n"
}

fn legend(row: f64, names: impl Iterator<Item = String>) -> String {
    let entry = |(index, name): (usize, String)| {
        text(
            55.0 + 130.0 * index as f64,
            18.0 + row * ROW,
            "start",
            COLOURS[index % COLOURS.len()],
            &format!("— {name}"),
        )
    };
    names.enumerate().map(entry).collect()
}

/// The next number up with one significant digit.
fn round_up(value: f64) -> f64 {
    let unit = 10f64.powi(value.max(1.0).log10() as i32);
    (value.max(1.0) / unit).ceil() * unit
}

pub fn plot(studies: &[Study], workers: &[usize]) -> String {
    let (width, height) = (COLUMN * studies.len() as f64 + 10.0, 2.0 * ROW);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n"
    );
    svg += &legend(0.0, STRATEGIES.iter().map(|strategy| strategy.0.to_owned()));
    svg += &legend(1.0, workers.iter().map(|count| format!("{count} workers")));
    let place = |index: usize| index as f64 / (workers.len() - 1).max(1) as f64;
    for (column, Study { name, runs }) in studies.iter().enumerate() {
        let ticks = workers.iter().enumerate().map(|(index, count)| (place(index), count.to_string())).collect();
        let curve = |strategy: usize| {
            runs.iter().enumerate().map(|(index, runs)| (place(index), runs[strategy].efficiency())).collect()
        };
        let curves = (0..STRATEGIES.len()).map(curve);
        svg += &panel(column, 0.0, name, Axis { name: "workers", ticks }, Axis::linear("Ef", 1.0), curves);

        let limited = || runs.iter().map(|[.., limited]| limited);
        let steps = round_up(limited().map(|run| run.steps.len()).max().unwrap_or(0) as f64);
        let thousands = |limit: u64| limit as f64 / 1000.0;
        let most = limited().flat_map(|run| &run.steps).filter_map(|step| step.limit).max();
        let most = round_up(most.map_or(0.0, thousands));
        let curve = |run: &Run| {
            let limits = run.steps.iter().enumerate().filter_map(|(index, step)| Some((index, step.limit?)));
            limits.map(|(index, limit)| (index as f64 / steps, thousands(limit) / most)).collect()
        };
        let (x, y) = (Axis::linear("superstep", steps), Axis::linear("V in thousands", most));
        svg += &panel(column, 1.0, name, x, y, limited().map(curve));
    }
    svg + "</svg>\n"
}

//! The experiment of "Multimedia Web Searches using Static SAT", on word lists and on random vectors.
//!
//! It counts distances and messages on real workers, and times nothing, so its output does not depend on the machine.

mod measure;
mod plot;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use measure::{Run, Split};
use timely_knn::{Construction, Dealing, Euclidean, Levenshtein, Limit, Plan, Supersteps};

const USAGE: &str = "usage: cargo bench --bench sat -- [--workers 2,4,8,16,32] [--vectors 100000] [--batch 64] \
                     [--plot FILE.svg] [WORD_LIST...]\nA word list is UTF-8, with one word on each line.";

const STRATEGIES: [(&str, Dealing, bool); 3] = [
    ("whole subtrees", Dealing::Subtrees, false),
    ("round-robin", Dealing::RoundRobin, false),
    ("round-robin with V", Dealing::RoundRobin, true),
];

/// It finds about nine of 90,000 vectors that are uniform in the unit cube of 10 dimensions.
const VECTOR_RADIUS: f64 = 0.4;

struct Options {
    workers: Vec<usize>,
    vectors: usize,
    supersteps: Supersteps,
    plot: Option<String>,
    lists: Vec<String>,
}

/// One collection's runs, by number of workers and then by strategy.
struct Study {
    name: String,
    runs: Vec<[Run; 3]>,
}

fn options() -> Result<Options, Box<dyn Error>> {
    let (workers, supersteps) = (vec![2, 4, 8, 16, 32], Supersteps::default());
    let mut options = Options { workers, vectors: 100_000, supersteps, plot: None, lists: Vec::new() };
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let positive = |text: &str| text.parse::<std::num::NonZeroU32>().map(u32::from).map_err(|_| USAGE);
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().ok_or(USAGE);
        match argument.as_str() {
            "--workers" => {
                options.workers =
                    value()?.split(',').map(|n| positive(n).map(|n| n as usize)).collect::<Result<_, _>>()?;
            }
            "--vectors" => options.vectors = value()?.parse().map_err(|_| USAGE)?,
            "--batch" => options.supersteps = supersteps.batch(positive(&value()?)?),
            "--plot" => options.plot = Some(value()?),
            flag if flag.starts_with('-') => return Err(USAGE.into()),
            _ => options.lists.push(argument),
        }
    }
    Ok(options)
}

fn study<P: Clone + Send + Sync + 'static>(name: &str, split: &Split<P>, radii: &[f64], options: &Options) -> Study {
    println!("\n## {name}: {} indexed, {} queries\n", split.points.len(), split.queries.len());
    let [paper, distal] = [Construction::Nearest, Construction::Distal].map(|c| options.supersteps.construction(c));
    println!("| radius | compared, paper's tree | compared, distal tree |\n|---|---|---|");
    for &radius in radii {
        let [paper, distal] = [paper, distal].map(|tree| split.compared(&split.run(Limit::within(radius), 1, tree)));
        println!("| {radius} | {paper:.1}% | {distal:.1}% |");
    }

    println!("\nThe paper's tree at radius {}:\n", radii[0]);
    println!("| workers | nodes dealt | Ef | weighted Ef | messages per call | supersteps | median V |");
    println!("|---|---|---|---|---|---|---|");
    let row = |workers: usize, (name, dealing, limited): (&str, Dealing, bool)| {
        let run = split.run(Limit::within(radii[0]), workers, paper.dealing(dealing).limit(limited));
        let mut limits: Vec<_> = run.steps.iter().filter_map(|step| step.limit).collect();
        limits.sort_unstable();
        println!(
            "| {workers} | {name} | {:.3} | {:.3} | {:.3} | {} | {} |",
            run.efficiency(),
            run.weighted_efficiency(),
            run.messages_per_visit(),
            run.steps.len(),
            limits.get(limits.len() / 2).map_or(String::new(), u64::to_string),
        );
        run
    };
    let runs = options.workers.iter().map(|&workers| STRATEGIES.map(|strategy| row(workers, strategy)));
    Study { name: name.to_owned(), runs: runs.collect() }
}

fn run() -> Result<(), Box<dyn Error>> {
    let (options, mut studies) = (options()?, Vec::new());
    for list in &options.lists {
        let text = std::fs::read_to_string(list).map_err(|error| format!("{list}: {error}"))?;
        let words = text.trim_start_matches('\u{feff}').lines().filter(|word| !word.is_empty()).map(str::to_owned);
        let split = Split::new(Plan::builder(Levenshtein::new()).build()?, words.collect());
        if split.points.is_empty() {
            return Err(format!("{list}: there must be at least two words").into());
        }
        let name = Path::new(list).file_name().unwrap_or_default().to_string_lossy();
        studies.push(study(&name, &split, &[1.0, 2.0], &options));
    }
    if options.vectors > 1 {
        let mut rng = fastrand::Rng::with_seed(2);
        let vectors = (0..options.vectors).map(|_| [(); 10].map(|()| rng.f64())).collect();
        let split = Split::new(Plan::builder(Euclidean::new(10)).backend(timely_knn::Backend::Cpu).build()?, vectors);
        studies.push(study("vectors", &split, &[VECTOR_RADIUS], &options));
    }
    if let Some(path) = &options.plot {
        std::fs::write(path, plot::plot(&studies, &options.workers)).map_err(|error| format!("{path}: {error}"))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    // `cargo test --all-targets` starts benchmarks too, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

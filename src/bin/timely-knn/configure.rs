//! Turns the flags into plain settings for each part, once they are known to fit together.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::ArgMatches;
use clap::parser::ValueSource;
use timely_knn::dynamic::expression::{Expression, Owner};

use crate::args::{Args, Clock, EngineArgs};
use crate::clock::{StampFormat, StampKind, TimeSettings, Timing};
use crate::cluster::ClusterSettings;
use crate::console::Console;
use crate::flags::Flags;
use crate::kafka::{KafkaSettings, Topic};
use crate::run::RunSettings;
#[cfg(feature = "serve")]
use crate::serve::{ServeSettings, TOKEN_VARIABLES, WEBHOOK_SECRET_VARIABLE, Webhook};
use crate::sink::{Folder, Mode, OutputFormat, OutputSettings};
use crate::source::{Format, InputSettings};
use crate::table::{ColumnChoice, ConditionChoice, LimitChoice, Side, VelocityChoice, expand_number_ranges, normal};

pub fn run_settings(
    args: Args,
    mode: Mode,
    parser: &clap::Command,
    matches: &ArgMatches,
    console: Arc<dyn Console>,
) -> Result<RunSettings> {
    let Args { input, output, engine, time, question } = &args;
    let EngineArgs { workers, processes, process, peer_timeout, .. } = *engine;
    let (stdin, arrival) = (Path::new("-"), time.clock == Clock::Arrival);
    ensure!(process < processes, "-p {process} is not among the -n {processes} processes, which count from 0");
    ensure!(
        input.points.as_deref() != Some(stdin) || input.queries.as_deref() != Some(stdin),
        "--points and --queries cannot both be standard input: make one a named pipe, or use --self"
    );
    ensure!(
        !mode.is_scores() || input.keep.is_empty() || input.self_join,
        "a row of --emit scores has no point for --keep to show: use --query-keep"
    );
    ensure!(
        mode.is_scores() || output.mean.is_empty() && output.vote.is_empty(),
        "--mean and --vote need --emit scores"
    );
    ensure!(question.adapt.is_none() || question.last.is_some(), "--adapt needs --last, and no --window");
    ensure!(mode == Mode::Events || !question.crossings, "--crossings needs watch --emit events");
    ensure!(!mode.is_search() || input.query_follow.is_none(), "--query-follow is for standing queries: use watch");
    ensure!(
        question.ahead.is_none() || !input.self_join || question.window.is_some(),
        "--ahead under --self needs --window, or else a point that has fallen silent would travel on for ever"
    );
    for (flag, names) in [("--mean", &output.mean), ("--vote", &output.vote)] {
        let distinct: foldhash::HashSet<_> = names.iter().map(|name| normal(name)).collect();
        ensure!(distinct.len() == names.len(), "{flag} names a column twice");
    }
    let timing = Timing::new(&TimeSettings {
        window: question.window,
        slide: time.slide,
        lateness: time.lateness,
        max_jump: time.max_jump,
        dwell: question.dwell,
        ahead: question.ahead,
        sort: time.sort,
        arrival,
    })?;
    if input.speed.is_some() {
        timing.settle(StampKind::Date, "--speed is for dates")?;
    }
    let format_is_given = is_given(matches, "format");
    let format = output.output.as_deref().filter(|_| !format_is_given).map_or(Ok(output.format), format_by_name)?;
    let kafka = KafkaSettings::new(
        (input.kafka_config.as_deref(), &input.kafka_option),
        (peer_timeout, workers),
        input.until_end,
        time.idle,
        &console,
    )?;
    let topic = output.output.as_deref().map_or(Ok(None), |path| Topic::parse(path, &kafka))?;
    let is_json = !format_is_given || format == OutputFormat::JsonLines;
    ensure!(topic.is_none() || is_json, "a topic's messages are JSON: leave out --format");
    let format = if topic.is_some() { OutputFormat::JsonLines } else { format };
    let is_folder = |path: &_| topic.is_none() && Path::to_string_lossy(path).ends_with(std::path::is_separator);
    let folder = output.output.clone().filter(|path| is_folder(path)).map(|path| Folder {
        path,
        extension: match format {
            OutputFormat::Csv => "csv",
            OutputFormat::JsonLines => "jsonl",
            OutputFormat::Parquet => "parquet",
        },
    });
    let (findings, mut flags) = (Arc::default(), given_flags(parser, matches));
    if format == OutputFormat::JsonLines && topic.is_none() {
        // A checkpoint knows its output by its contents, and not by its name.
        flags.0.entry("--format".to_owned()).or_insert("jsonl".to_owned());
    }
    let input_at = |path, side| {
        let mut input = InputSettings { topic: Topic::parse(path, &kafka)?, ..input_settings(&args, path, side, mode) };
        input.columns.findings = Arc::clone(&findings);
        anyhow::Ok(input)
    };
    ensure!(!output.mark_ticks || format != OutputFormat::Parquet, "--mark-ticks needs CSV or JSON Lines output");
    let printed = |names| if mode == Mode::Counts { Vec::new() } else { kept(&args, names) };
    Ok(RunSettings {
        points: input_at(input.points.as_deref().unwrap_or(Path::new("")), Side::Points)?,
        queries: input.queries.as_deref().map(|path| input_at(path, Side::Queries)).transpose()?,
        input_format: input.input_format,
        query_format: input.query_format,
        metric: question.metric,
        fold: question.fold.unwrap_or_default(),
        limit: LimitChoice { k: question.k, radius: question.radius },
        exit_margin: question.exit_margin,
        conditions: (!question.conditions.is_empty() || question.query_where.is_some())
            .then(|| question.conditions.clone()),
        last: question.last,
        adapt: question.adapt.clone(),
        timing: Arc::new(timing),
        query_arrival: time.query_clock == Clock::Arrival,
        idle: time.idle,
        output: OutputSettings {
            path: folder.as_ref().map(|folder| folder.part(process)).or(output.output.clone()),
            folder,
            threads: workers,
            topic,
            addresses: Default::default(),
            listener: None,
            format,
            mode,
            self_join: input.self_join,
            point_attributes: printed(&input.keep),
            query_attributes: printed(&input.query_keep),
            means: output.mean.clone(),
            votes: output.vote.clone(),
            has_moments: question.ahead.is_some(),
            has_sides: question.crossings,
            marks_ticks: output.mark_ticks,
        },
        rejects: output.rejects.clone(),
        checkpoint: output.checkpoint.clone(),
        checkpoint_every: output.checkpoint_every,
        stats: output.stats,
        is_open: false,
        is_sole_copy: false,
        backend: engine.backend,
        device: engine.device.clone(),
        index: engine.index,
        routing: engine.routing,
        threads: engine.threads,
        cluster: ClusterSettings { workers, processes, process, hostfile: engine.hostfile.clone(), peer_timeout },
        flags,
        console,
    })
}

/// Whether the flag was typed, even with its default value.
fn is_given(matches: &ArgMatches, flag: &str) -> bool {
    matches.subcommand().and_then(|(_, flags)| flags.value_source(flag)) == Some(ValueSource::CommandLine)
}

fn format_by_name(path: &Path) -> Result<OutputFormat> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match Format::of(path) {
        _ if path.starts_with("kafka:") => Ok(OutputFormat::JsonLines),
        Some(Format::Parquet) => Ok(OutputFormat::Parquet),
        Some(Format::JsonLines) => Ok(OutputFormat::JsonLines),
        Some(Format::Csv | Format::Txt) | None
            if !["gz", "zst", "zip", "xlsx"].iter().any(|other| extension == *other) =>
        {
            Ok(OutputFormat::Csv)
        }
        _ => bail!(
            "the format that the name {} stands for is not written: end it in .csv, .jsonl or .parquet, or give --format",
            path.display()
        ),
    }
}

/// As `run_settings`, with what `serve` implies.
#[cfg(feature = "serve")]
pub fn serve_settings(
    server: crate::args::ServerArgs,
    mut args: Args,
    mode: Mode,
    parser: &clap::Command,
    matches: &ArgMatches,
    console: Arc<dyn Console>,
) -> Result<(ServeSettings, RunSettings)> {
    ensure!(mode != Mode::Final, "a server has no last tick for --emit final: read an answer with GET /queries/ID");
    let takes_points = args.input.points.is_none();
    ensure!(
        !(is_given(matches, "query_clock") && args.time.query_clock == Clock::Event),
        "a server's queries always come on the arrival clock: drop --query-clock"
    );
    args.time.query_clock = Clock::Arrival;
    if takes_points {
        let time = &mut args.time;
        let reorders = time.sort || time.lateness.is_some() || time.max_jump.is_some();
        ensure!(
            !(reorders || is_given(matches, "clock") && time.clock == Clock::Event),
            "without --points the clock is the wall's: drop --clock, --sort, --lateness and --max-jump"
        );
        time.clock = Clock::Arrival;
        args.question.metric.get_or_insert(timely_knn::dynamic::Metric::Haversine);
    }
    let port = server.listen.rsplit_once(':').and_then(|(_, port)| port.parse::<std::num::NonZero<u16>>().ok());
    if args.output.checkpoint.is_none() && !server.in_memory {
        args.output.checkpoint = port.map(|port| format!("timely-knn-{port}").into());
    }
    let mut of_queries = input_settings(&args, Path::new(""), Side::Queries, mode).columns;
    let mut run = run_settings(args, mode, parser, matches, console)?;
    of_queries.findings = Arc::clone(&run.points.columns.findings);
    // A later query may bring a condition on any attribute.
    run.conditions.get_or_insert_default();
    run.points.columns.conditions.keeps_all = true;
    // Answers name their points, whatever the rows are.
    run.points.columns.labelled = true;
    run.queries.iter_mut().for_each(|queries| queries.columns.labelled = true);
    (run.is_open, run.is_sole_copy) = (true, true);
    // A checkpoint's journals belong to these inputs.
    let source = |is_read| if is_read { "given" } else { "not given" }.to_owned();
    run.flags.0.insert("an input of points".to_owned(), source(!takes_points));
    let crate::args::ServerArgs { listen, dimensions, tiles, tiles_credit, webhook, retain, allow_origin, .. } = server;
    ensure!(
        webhook.is_none() || run.checkpoint.is_some(),
        "--webhook needs a state to keep its rows in: give --checkpoint"
    );
    let variable = |name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
    let settings = ServeSettings {
        listen,
        tokens: TOKEN_VARIABLES.map(variable),
        origins: allow_origin,
        webhook: webhook.map(|url| Webhook::new(&url, variable(WEBHOOK_SECRET_VARIABLE))).transpose()?,
        retain,
        takes_points,
        is_demo: false,
        dimensions,
        of_queries,
        tiles,
        tiles_credit,
    };
    Ok((settings, run))
}

fn kept(args: &Args, names: &[String]) -> Vec<String> {
    if args.input.no_header { expand_number_ranges(names) } else { names.to_vec() }
}

fn input_settings(args: &Args, path: &Path, side: Side, mode: Mode) -> InputSettings {
    let input = &args.input;
    let shared = ColumnChoice {
        side,
        no_header: input.no_header,
        op: input.op.clone(),
        metric: args.question.metric,
        ignore_time: args.time.clock == Clock::Arrival
            || side == Side::Queries && args.time.query_clock == Clock::Arrival,
        labelled: mode != Mode::Counts,
        decimal: input.decimal,
        stamps: StampFormat { unit: args.time.time_unit, pattern: args.time.time_format.clone() },
        conditions: condition_choice(args, side, mode),
        ..ColumnChoice::default()
    };
    let mut columns = match side {
        Side::Points => ColumnChoice {
            id: input.id.clone(),
            time: input.time.clone(),
            velocity: match (&input.speed, &input.course, input.speed_unit) {
                (Some(speed), Some(course), Some(unit)) => {
                    VelocityChoice { columns: vec![speed.clone(), course.clone()], unit: Some(unit) }
                }
                _ => VelocityChoice { columns: input.velocity.clone(), unit: None },
            },
            coords: input.coords.clone(),
            group: input.group.clone(),
            keep: kept(args, &[&input.keep[..], if input.self_join { &input.query_keep } else { &[] }].concat()),
            ..shared
        },
        Side::Queries => ColumnChoice {
            id: input.query_id.clone(),
            follow: input.query_follow.clone(),
            reads_rules: mode == Mode::Events,
            k: input.query_k.clone(),
            radius: input.query_radius.clone(),
            time: input.query_time.clone(),
            coords: input.query_coords.clone(),
            inherited_coords: if input.no_header { Vec::new() } else { input.coords.clone() },
            group: if input.query_group.is_empty() { &input.group } else { &input.query_group }.clone(),
            keep: kept(args, &input.query_keep),
            ..shared
        },
    };
    columns.group.dedup_by_key(|name| normal(name));
    InputSettings {
        path: path.to_owned(),
        topic: None,
        encoding: input.encoding,
        columns,
        checksummed: args.output.checkpoint.is_some(),
    }
}

fn condition_choice(args: &Args, side: Side, mode: Mode) -> ConditionChoice {
    let (is_points, own) = (side == Side::Points, &args.question.query_where);
    let asks = !is_points || args.input.self_join;
    let mentions = args.question.conditions.iter().flat_map(Expression::mentions);
    let ours = mentions.filter(|mention| if mention.owner == Owner::Query { asks } else { is_points });
    let (adapt, output) = (args.question.adapt.as_ref().filter(|_| is_points), &args.output);
    let values = [("--mean", &output.mean[..]), ("--vote", &output.vote), ("--adapt", args.question.adapt.as_slice())];
    let values = values.into_iter().flat_map(|(flag, names)| names.iter().map(move |name| (name.clone(), flag)));
    let is_voted = |name: &String| {
        mode == Mode::Scores && args.input.self_join && output.vote.iter().any(|vote| normal(vote) == normal(name))
    };
    ConditionChoice {
        values: values.filter(|_| is_points).collect(),
        number: adapt.filter(|name| !is_voted(name)).cloned(),
        names: ours.cloned().collect(),
        skip: if is_points { args.input.skip.clone() } else { Vec::new() },
        own: own.clone().filter(|_| asks),
        keeps_all: is_points && own.is_some(),
        ..ConditionChoice::default()
    }
}

fn given_flags(parser: &clap::Command, matches: &ArgMatches) -> Flags {
    let Some((name, matches)) = matches.subcommand() else { return Flags::default() };
    let mut flags = BTreeMap::from([("the command".to_owned(), name.to_owned())]);
    for flag in parser.find_subcommand(name).into_iter().flat_map(clap::Command::get_arguments) {
        let Ok(Some(values)) = matches.try_get_raw(flag.get_id().as_str()) else { continue };
        if !values.clone().eq(flag.get_default_values().iter().map(|value| value.as_os_str())) {
            let name = flag.get_long().map_or_else(|| format!("-{}", flag.get_id()), |long| format!("--{long}"));
            flags.insert(name, values.map(|value| value.to_string_lossy()).collect::<Vec<_>>().join(","));
        }
    }
    // These may hold secrets or differ between machines, and flags are stored and sent.
    flags.retain(|name, _| !name.starts_with("--kafka-") && name != "--webhook");
    Flags(flags)
}

//! Turns the flags into plain settings for each part, once they are known to fit together.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::ArgMatches;
use clap::parser::ValueSource;
use timely_knn::expression::{Expression, Owner};

use crate::args::{Args, Clock, EngineArgs};
use crate::clock::{StampFormat, TimeSettings, Timing};
use crate::cluster::ClusterSettings;
use crate::flags::Flags;
use crate::host::Host;
use crate::run::RunSettings;
use crate::sink::{Mode, OutputFormat, OutputSettings};
use crate::source::{Format, InputSettings};
use crate::table::{ColumnChoice, ConditionChoice, LimitChoice, Side, expand_number_ranges, normal};

pub fn run_settings(
    args: Args,
    mode: Mode,
    parser: &clap::Command,
    matches: &ArgMatches,
    host: Arc<dyn Host>,
) -> Result<RunSettings> {
    let Args { input, output, engine, time, question } = &args;
    let EngineArgs { workers, processes, process, peer_timeout, .. } = *engine;
    let (stdin, arrival) = (Path::new("-"), time.clock == Clock::Arrival);
    ensure!(process < processes, "-p {process} is not among the -n {processes} processes, which count from 0");
    ensure!(
        input.points != stdin || input.queries.as_deref() != Some(stdin),
        "--points and --queries cannot both be standard input: make one a named pipe, or use --self"
    );
    ensure!(
        mode != Mode::Scores || input.keep.is_empty() || input.self_join,
        "a row of --emit scores has no point for --keep to show: use --query-keep"
    );
    let timing = Timing::new(&TimeSettings {
        window: question.window,
        slide: time.slide,
        lateness: time.lateness,
        max_jump: time.max_jump,
        dwell: question.dwell,
        sort: time.sort,
        arrival,
    })?;
    let format_is_given =
        matches.subcommand().and_then(|(_, flags)| flags.value_source("format")) == Some(ValueSource::CommandLine);
    let named_parquet = output.output.as_deref().and_then(Format::of) == Some(Format::Parquet);
    let format = if named_parquet && !format_is_given { OutputFormat::Parquet } else { output.format };
    ensure!(!output.mark_ticks || format != OutputFormat::Parquet, "--mark-ticks needs CSV or JSON Lines output");
    let printed = |names| if mode == Mode::Counts { Vec::new() } else { kept(&args, names) };
    Ok(RunSettings {
        points: input_settings(&args, &input.points, Side::Points, mode),
        queries: input.queries.as_deref().map(|path| input_settings(&args, path, Side::Queries, mode)),
        input_format: input.input_format,
        query_format: input.query_format,
        metric: question.metric,
        fold: question.fold.unwrap_or_default(),
        limit: LimitChoice { k: question.k, radius: question.radius },
        exit_margin: question.exit_margin,
        conditions: (!question.conditions.is_empty() || question.query_where.is_some())
            .then(|| question.conditions.clone()),
        last: question.last,
        timing: Arc::new(timing),
        query_arrival: time.query_clock == Clock::Arrival,
        idle: time.idle,
        output: OutputSettings {
            path: output.output.clone(),
            format,
            mode,
            self_join: input.self_join,
            point_attributes: printed(&input.keep),
            query_attributes: printed(&input.query_keep),
            marks_ticks: output.mark_ticks,
        },
        rejects: output.rejects.clone(),
        checkpoint: output.checkpoint.clone(),
        checkpoint_every: output.checkpoint_every,
        stats: output.stats,
        backend: engine.backend,
        device: engine.device.clone(),
        index: engine.index,
        routing: engine.routing,
        threads: engine.threads,
        cluster: ClusterSettings { workers, processes, process, hostfile: engine.hostfile.clone(), peer_timeout },
        flags: given_flags(parser, matches),
        host,
    })
}

fn kept(args: &Args, names: &[String]) -> Vec<String> {
    if args.input.no_header { expand_number_ranges(names) } else { names.to_vec() }
}

fn input_settings(args: &Args, path: &Path, side: Side, mode: Mode) -> InputSettings {
    let input = &args.input;
    let shared = ColumnChoice {
        side,
        no_header: input.no_header,
        metric: args.question.metric,
        ignore_time: args.time.clock == Clock::Arrival
            || side == Side::Queries && args.time.query_clock == Clock::Arrival,
        labelled: mode != Mode::Counts,
        decimal: input.decimal,
        stamps: StampFormat { unit: args.time.time_unit, pattern: args.time.time_format.clone() },
        conditions: condition_choice(args, side),
        ..ColumnChoice::default()
    };
    let mut columns = match side {
        Side::Points => ColumnChoice {
            id: input.id.clone(),
            time: input.time.clone(),
            coords: input.coords.clone(),
            group: input.group.clone(),
            keep: kept(args, &[&input.keep[..], if input.self_join { &input.query_keep } else { &[] }].concat()),
            ..shared
        },
        Side::Queries => ColumnChoice {
            id: input.query_id.clone(),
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
        encoding: input.encoding,
        columns,
        checksummed: args.output.checkpoint.is_some(),
    }
}

fn condition_choice(args: &Args, side: Side) -> ConditionChoice {
    let (is_points, own) = (side == Side::Points, &args.question.query_where);
    let asks = !is_points || args.input.self_join;
    let mentions = args.question.conditions.iter().flat_map(Expression::mentions);
    let ours = mentions.filter(|mention| if mention.owner == Owner::Query { asks } else { is_points });
    ConditionChoice {
        names: ours.map(|mention| mention.name.clone()).collect(),
        skip: if is_points { args.input.skip.clone() } else { Vec::new() },
        own: own.clone().filter(|_| asks),
        keeps_all: is_points && own.is_some(),
        of_points: None,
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
    Flags(flags)
}

//! The flags, as they are typed.

mod examples;
mod values;

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Parser, Subcommand, ValueEnum, value_parser};
use encoding_rs::Encoding;
use timely_knn::dynamic::Metric;
use timely_knn::dynamic::expression::Expression;
use timely_knn::dynamic::meaning::speeds::SPEED_UNITS;
use timely_knn::{Backend, Fold, Index, Routing};

use crate::clock::{TimeLength, Unit};
use crate::limits;
use crate::run::Interval;
use crate::sink::{Mode, OutputFormat};
use crate::source::Format;
use crate::table::{DecimalMark, Radius};
#[cfg(feature = "serve")]
use examples::SERVE_EXAMPLES;
use examples::{SEARCH_EXAMPLES, WATCH_EXAMPLES};
use values::{
    BACKENDS, DECIMAL_MARKS, INDEXES, OUTPUT_FORMATS, ROUTINGS, UNITS, about_a_point, condition, count, encoding,
    interval, one_of, search_modes, watch_modes,
};

/// Continuous, exact nearest-neighbour and range queries over streams.
#[derive(Parser)]
#[command(name = "timely-knn", version, args_override_self = true)]
#[command(after_help = format!("{WATCH_EXAMPLES}\n\nSee `timely-knn watch --help` and `timely-knn search --help`."))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Follow a simulated fleet, and check the answers by brute force
    Demo(DemoArgs),
    /// Keep the answers to standing queries current, and print what changes
    #[command(after_help = WATCH_EXAMPLES, mut_arg("checkpoint_every", |flag| flag.requires("checkpoint")))]
    Watch {
        #[command(flatten)]
        args: Args,
        /// What to print
        #[arg(long, default_value = "changes", help_heading = "Output", value_parser = watch_modes())]
        emit: Mode,
    },
    /// Answer each query once
    #[command(after_help = SEARCH_EXAMPLES, mut_arg("checkpoint_every", |flag| flag.requires("checkpoint")))]
    Search {
        #[command(flatten)]
        args: Args,
        /// What to print
        #[arg(long, default_value = "neighbors", help_heading = "Output", value_parser = search_modes())]
        emit: Mode,
    },
    /// As watch, with an HTTP interface: post points, add queries, subscribe, and see a map
    #[cfg(feature = "serve")]
    #[command(after_help = SERVE_EXAMPLES)]
    #[command(mut_arg("points", |flag| flag.required(false)))]
    #[command(mut_arg("queries", |flag| flag.required_unless_present(clap::builder::Resettable::Reset)))]
    #[command(mut_arg("output", |flag| flag.help("Write the rows here too")))]
    #[command(mut_arg("checkpoint", |flag| flag.help("Keep the state in this directory [default: timely-knn-PORT]")))]
    Serve {
        #[command(flatten)]
        server: ServerArgs,
        #[command(flatten)]
        args: Args,
        /// What a stream's rows are
        #[arg(long, default_value = "changes", help_heading = "Output", value_parser = watch_modes())]
        emit: Mode,
    },
    /// List the Vulkan devices
    Devices,
}

#[derive(clap::Args)]
pub struct DemoArgs {
    /// Keep the fleet driving behind a server, with a few fences, and print the map's address [by default with 2000 vehicles and 12 riders]
    #[cfg(feature = "serve")]
    #[arg(long, conflicts_with = "ticks")]
    pub serve: bool,
    /// Where --serve listens
    #[cfg(feature = "serve")]
    #[arg(long, value_name = "HOST:PORT", default_value = LISTEN, requires = "serve")]
    pub listen: String,
    /// Vehicles in the fleet
    #[arg(long, default_value_t = 100_000, value_parser = count(10_000_000))]
    #[cfg_attr(feature = "serve", arg(default_value_if("serve", "true", "2000")))]
    pub vehicles: usize,
    /// Riders, each watching its three nearest vehicles
    #[arg(long, default_value_t = 10_000, value_parser = count(1_000_000))]
    #[cfg_attr(feature = "serve", arg(default_value_if("serve", "true", "12")))]
    pub riders: usize,
    /// Ticks to simulate; 1% of the fleet moves at each
    #[arg(long, default_value_t = 200, value_parser = count(1_000_000))]
    pub ticks: usize,
    /// Seed of the simulation
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Worker threads
    #[arg(short, long, default_value_t = 1, value_parser = count(limits::WORKERS))]
    pub workers: usize,
}

#[cfg(feature = "serve")]
const LISTEN: &str = "127.0.0.1:7700";

#[cfg(feature = "serve")]
#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct ServerArgs {
    /// The address; beyond this machine, it needs a token in TIMELY_KNN_TOKEN
    #[arg(long, value_name = "HOST:PORT", default_value = LISTEN)]
    pub listen: String,
    /// Keep no state on the disk, so that a restart forgets all points and queries
    #[arg(long, conflicts_with_all = ["checkpoint", "checkpoint_every"])]
    pub in_memory: bool,
    /// The length of posted vectors, or the bits of posted hashes [default: 2 under euclidean and manhattan]
    #[arg(long, value_name = "N", conflicts_with = "points", requires = "metric", value_parser = count(limits::DIMENSIONS))]
    pub dimensions: Option<usize>,
    /// Post every row to this address, in order and at least once; TIMELY_KNN_WEBHOOK_SECRET signs them
    #[arg(long, value_name = "URL", conflicts_with = "in_memory")]
    pub webhook: Option<String>,
    /// How long rows are kept for a subscriber or a webhook that is behind, within 1 GiB
    #[arg(long, value_name = "D", default_value = "1d", conflicts_with = "in_memory", value_parser = TimeLength::period)]
    pub retain: Duration,
    /// Let the pages of this origin, such as https://example.org, call the server; may be repeated
    #[arg(long, value_name = "URL")]
    pub allow_origin: Vec<String>,
    /// Background tiles for the map, as an address with {z}, {x} and {y}
    #[arg(long, value_name = "URL")]
    pub tiles: Option<String>,
    /// Whom the map credits for the tiles
    #[arg(long, value_name = "TEXT", requires = "tiles")]
    pub tiles_credit: Option<String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub question: QuestionArgs,
    #[command(flatten)]
    pub time: TimeArgs,
    #[command(flatten)]
    pub engine: EngineArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The points: a table, JSON, GeoJSON, Parquet, Arrow, a matrix or a word list, perhaps .gz, .zst or .zip; a folder or a quoted pattern of such files; - is standard input, and kafka://HOST:PORT/TOPIC a topic
    #[arg(long, value_name = "FILE", required = true)]
    pub points: Option<PathBuf>,
    /// The queries, in any of the same formats; a geometry may be a line or a polygon
    #[arg(long, value_name = "FILE", required_unless_present = "self")]
    pub queries: Option<PathBuf>,
    /// Make every point a query too
    #[arg(long = "self", id = "self", conflicts_with_all = ["queries", "query_id", "query_time", "query_coords", "query_group", "query_k", "query_radius", "query_follow"])]
    pub self_join: bool,
    /// Stop at the ends that the partitions of the input topics have at the start
    #[arg(long)]
    pub until_end: bool,
    /// A setting for the Kafka clients, such as security.protocol=SASL_SSL; may be repeated
    #[arg(long, value_name = "KEY=VALUE", allow_hyphen_values = true)]
    pub kafka_option: Vec<String>,
    /// A file with such a setting on each line, which keeps passwords off the command line. So does a variable such as
    /// TIMELY_KNN_KAFKA_SASL_PASSWORD
    #[arg(long, value_name = "FILE")]
    pub kafka_config: Option<PathBuf>,
    /// The format of an input whose name does not tell it, or else of the points [default: csv]
    #[arg(long, value_name = "FORMAT", value_parser = one_of(&Format::NAMES))]
    pub input_format: Option<Format>,
    /// The format of the queries
    #[arg(long, value_name = "FORMAT", value_parser = one_of(&Format::NAMES), hide_possible_values = true)]
    pub query_format: Option<Format>,
    /// The encoding of text inputs, such as latin1 [default: UTF-8, or as a byte-order mark says]
    #[arg(long, value_name = "LABEL", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// The decimal mark, where 1,234 could be read two ways
    #[arg(long, value_name = "MARK", value_parser = one_of(DECIMAL_MARKS))]
    pub decimal: Option<DecimalMark>,
    /// The tables have no header: name columns by number from 1, or by a range such as 5-41
    #[arg(long)]
    pub no_header: bool,
    /// The points' id [default: id, else the record's number]
    #[arg(long, value_name = "COL")]
    pub id: Option<String>,
    /// The points' time, or a date and a time of day as A,B [default: time or timestamp, else the record's number]
    #[arg(long, value_name = "COL")]
    pub time: Option<String>,
    /// The points' position; f0-f11 is a range, and a.b a nested field [default: lat,lon or x,y[,z] or vector or text or hash or geometry]
    #[arg(long, value_name = "A,B", value_delimiter = ',', action = ArgAction::Set)]
    pub coords: Vec<String>,
    /// For --ahead in the plane: the points' velocity, in coordinates a second, or for each unit of integer stamps [default: from the last fix]
    #[arg(long, value_name = "A,B[,C]", value_delimiter = ',', action = ArgAction::Set, requires = "ahead", conflicts_with = "speed")]
    pub velocity: Vec<String>,
    /// For --ahead on the globe: the points' speed [default: from the last fix]
    #[arg(long, value_name = "COL", requires_all = ["ahead", "course", "speed_unit"])]
    pub speed: Option<String>,
    /// Their course, in degrees clockwise from north
    #[arg(long, value_name = "COL", requires = "speed")]
    pub course: Option<String>,
    /// The unit of --speed
    #[arg(long, value_name = "UNIT", requires = "speed", value_parser = one_of(&SPEED_UNITS))]
    pub speed_unit: Option<f64>,
    /// The column that says whether a record is an upsert, a delete or a heartbeat [default: op]
    #[arg(long, value_name = "COL")]
    pub op: Option<String>,
    /// A query sees only the points that have its values in these columns; may be repeated
    #[arg(long, value_name = "A,B")]
    pub group: Vec<String>,
    /// Columns of the points to print
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub keep: Vec<String>,
    /// As --id, for the queries
    #[arg(long, value_name = "COL")]
    pub query_id: Option<String>,
    /// As --time, for the queries, which may have none
    #[arg(long, value_name = "COL")]
    pub query_time: Option<String>,
    /// As --coords, for the queries [default: their own position, else as --coords]
    #[arg(long, value_name = "A,B", value_delimiter = ',', action = ArgAction::Set)]
    pub query_coords: Vec<String>,
    /// The column with each query's own k [default: k]
    #[arg(long, value_name = "COL")]
    pub query_k: Option<String>,
    /// The column with each query's own radius [default: radius]
    #[arg(long, value_name = "COL")]
    pub query_radius: Option<String>,
    /// The column with the id of a point: the query is wherever that point is, and never holds it
    #[arg(long, value_name = "COL")]
    pub query_follow: Option<String>,
    /// The queries' group [default: as --group]
    #[arg(long, value_name = "A,B", requires = "group")]
    pub query_group: Vec<String>,
    /// Columns of the queries to print
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub query_keep: Vec<String>,
    /// Leave out the points' records for which this is true, such as "valid = 0"; may be repeated
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true, value_parser = about_a_point)]
    pub skip: Vec<Expression>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What is asked")]
pub struct QuestionArgs {
    /// The N nearest points [default: 10, unless there is a radius or the query is a polygon]
    #[arg(short, value_name = "N", value_parser = count(timely_knn::Limit::MAX_K))]
    pub k: Option<usize>,
    /// The points within R, inclusive; under haversine it may end in m, km, mi or nmi
    #[arg(long, value_name = "R", allow_hyphen_values = true)]
    pub radius: Option<Radius>,
    /// The distance [default: haversine for latitude and longitude, levenshtein for text, else euclidean]
    #[arg(long, value_parser = one_of(&Metric::NAMES))]
    pub metric: Option<Metric>,
    /// Compare texts without regard to case, accents, or both, as case,accents
    #[arg(long, value_name = "WHAT")]
    pub fold: Option<Fold>,
    /// A query sees only the points for which this is true, in SQL such as "seats >= query.need"; may be repeated
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true, value_parser = condition)]
    pub conditions: Vec<Expression>,
    /// The column with each query's own condition, which must be true too
    #[arg(long, value_name = "COL")]
    pub query_where: Option<String>,
    /// A point lives this long: a plain integer for integer stamps, or 250ms, 10s, 5m, 2h, 30d for dates
    #[arg(long, value_name = "D", conflicts_with = "last")]
    pub window: Option<TimeLength>,
    /// A point lives while it is among the last N upserts
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub last: Option<u64>,
    /// With --last, also forget the points from before a change in this column's mean, or in how often its --vote is right
    #[arg(long, value_name = "COL", requires = "last")]
    pub adapt: Option<String>,
    /// A distance is the least that it comes to within D, if the points keep their velocities
    #[arg(long, value_name = "D")]
    pub ahead: Option<TimeLength>,
    /// With --emit events, report a point that jumps a query between two fixes
    #[arg(long, conflicts_with_all = ["self", "k"])]
    pub crossings: bool,
    /// With --emit events, a point that has entered leaves only beyond the radius plus D
    #[arg(long, value_name = "D", allow_hyphen_values = true)]
    pub exit_margin: Option<Radius>,
    /// With --emit events, report a point once more when it has been inside for T
    #[arg(long, value_name = "T")]
    pub dwell: Option<TimeLength>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Time")]
pub struct TimeArgs {
    /// Ticks are the multiples of D [default: every stamp and expiry]
    #[arg(long, value_name = "D")]
    pub slide: Option<TimeLength>,
    /// Read numbers as Unix times
    #[arg(long, value_name = "UNIT", value_parser = one_of(UNITS))]
    pub time_unit: Option<Unit>,
    /// A strftime pattern for dates, such as %m/%d/%Y
    #[arg(long, value_name = "PATTERN")]
    pub time_format: Option<String>,
    /// Accept records that are out of order by at most D
    #[arg(long, value_name = "D")]
    pub lateness: Option<TimeLength>,
    /// Read each input whole, and order it by time
    #[arg(long)]
    pub sort: bool,
    /// A stamp more than D past the latest one is a bad record, unless those after it bear it out
    #[arg(long, value_name = "D")]
    pub max_jump: Option<TimeLength>,
    /// Where stamps come from
    #[arg(long, default_value = "event")]
    pub clock: Clock,
    /// With arrival, queries carry no stamps and take effect as they come
    #[arg(long, value_name = "CLOCK", default_value = "event", conflicts_with = "self", hide_possible_values = true)]
    pub query_clock: Clock,
    /// A live input or a partition that has been silent for D holds nothing back until it speaks again
    #[arg(long, value_name = "D", value_parser = TimeLength::timeout, conflicts_with = "sort")]
    pub idle: Option<Duration>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Write to this file, to a part for each process in DIR/, or to kafka://HOST:PORT/TOPIC, instead of standard output
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The format of the output; an --output that ends in .jsonl, .ndjson or .parquet has that format
    #[arg(long, default_value = "csv", value_parser = one_of(OUTPUT_FORMATS))]
    pub format: OutputFormat,
    /// With --emit scores, the mean of the neighbours' numbers in this column; may be repeated
    #[arg(long, value_name = "COL")]
    pub mean: Vec<String>,
    /// With --emit scores, their commonest text in this column; may be repeated
    #[arg(long, value_name = "COL")]
    pub vote: Vec<String>,
    /// End each tick with a row that has only the time
    #[arg(long)]
    pub mark_ticks: bool,
    /// Write bad records here, and go on
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
    /// Save progress in this directory, and resume from it
    #[arg(long, value_name = "DIR")]
    pub checkpoint: Option<PathBuf>,
    /// Records between checkpoints, or a duration such as 30s
    #[arg(long, value_name = "N|D", default_value = "1000000", value_parser = interval)]
    pub checkpoint_every: Interval,
    /// Print the work done by each stage and worker, and the latency of ticks
    #[arg(long)]
    pub stats: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "How it runs (none of these changes the output)")]
pub struct EngineArgs {
    /// Where vectors are filtered
    #[arg(long, default_value = "auto", value_parser = one_of(BACKENDS))]
    pub backend: Backend,
    /// The Vulkan device: its number in `timely-knn devices`, or part of its name
    #[arg(long, value_name = "DEVICE")]
    pub device: Option<String>,
    /// What finds the pairs worth testing
    #[arg(long, default_value = "auto", value_parser = one_of(INDEXES))]
    pub index: Index,
    /// How points and queries are spread over the workers
    #[arg(long, default_value = "auto", value_parser = one_of(ROUTINGS))]
    pub routing: Routing,
    /// Threads that a process's workers share for scans and tree builds
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count(limits::WORKERS))]
    pub threads: usize,
    /// Worker threads in each process
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = count(limits::WORKERS))]
    pub workers: usize,
    /// Processes in the cluster
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = count(limits::PROCESSES))]
    pub processes: usize,
    /// This process's number; process 0 reads the input and writes the output
    #[arg(short, long, value_name = "I", default_value_t = 0)]
    pub process: usize,
    /// A host:port line for each process [default: 127.0.0.1, from port 2101]
    #[arg(long, value_name = "FILE")]
    pub hostfile: Option<PathBuf>,
    /// How long a peer may be absent or silent, and a broker at the start
    #[arg(long, value_name = "D", default_value = "30s", value_parser = TimeLength::timeout)]
    pub peer_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Clock {
    /// The records' own
    Event,
    /// The wall clock, as records arrive
    Arrival,
}

//! Process 0's inputs and checkpoint, from opening them to starting their readers.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::settings::RunSettings;
use super::spec::JobSpec;
use crate::host::Host;
use crate::sink::OutputFormat;
use crate::source::{Feed, Format, Input, Opened, ReaderSettings, start_reader};
use crate::store::{self, Resumed, RunFiles, Store};
use crate::table::{CellType, Checks, GroupCensus, Metric, Side};

pub struct Inputs {
    pub points: Unstarted,
    pub queries: Option<Unstarted>,
    /// The size of the points' file, unless they come down a pipe.
    pub length: Option<u64>,
    /// Of the points' attributes, then of the queries' if their header has come.
    pub kept_types: Vec<CellType>,
    pub census: GroupCensus,
    pub store: Option<Store>,
    pub resumed: Resumed,
}

/// An input whose reader is still to be started.
pub struct Unstarted {
    name: String,
    side: Side,
    live: bool,
    open: Box<dyn FnOnce() -> Result<Opened> + Send>,
}

impl Inputs {
    pub fn open(settings: &RunSettings) -> Result<(Self, JobSpec)> {
        refuse_overwriting(settings)?;
        let (host, census) = (&settings.host, GroupCensus::default());
        let points = Input::new(&settings.points, host)?;
        let mut queries = settings.queries.as_ref().map(|queries| Input::new(queries, host)).transpose()?;
        let inputs: Vec<_> = [&points].into_iter().chain(&queries).collect();
        let found = settings.checkpoint.as_deref().map(|directory| open_store(directory, settings, &inputs));
        let (store, resumed) = found.transpose()?.unzip();
        let resumed = resumed.flatten();

        let (length, (point_format, query_format)) = (points.length(), formats(settings, &points, queries.as_ref()));
        let points = points.open(point_format, &census)?;
        if let Some(queries) = &mut queries {
            queries.settings.columns.conditions.of_points = Some(Arc::clone(&points.schema.catalog));
        }
        let queries_live = queries.as_ref().is_some_and(|input| input.length().is_none());
        // The points have to be stamped as they arrive, however long the first query takes.
        let (awaited, queries) = match queries {
            Some(input) if queries_live && settings.timing.arrival => (Some(input), None),
            input => (None, input.map(|input| input.open(query_format, &census)).transpose()?),
        };
        let of_queries = queries.as_ref().map(|queries| (queries.name.as_str(), &queries.schema));
        let spec = JobSpec::new(settings, (&points.name, &points.schema), of_queries)?;
        let spec = resumed.as_ref().map_or(spec, |(checkpoint, _)| JobSpec {
            resumed_at: Some(checkpoint.tick),
            keys: spec.keys.max(checkpoint.keys),
            ..spec
        });
        let opened: Vec<_> = [&points].into_iter().chain(&queries).collect();
        announce(&opened, spec.metric, &**host);
        let mut kept_types = points.schema.kept_types.clone();
        kept_types.resize(settings.points.columns.keep.len(), CellType::Text);
        kept_types.extend(queries.iter().flat_map(|queries| queries.schema.kept_types.clone()));

        let awaited = awaited.map(|input| {
            let (name, points, host, census) =
                (input.name.clone(), points.name.clone(), Arc::clone(host), census.clone());
            let open = move || {
                let opened = input.open(query_format, &census)?;
                spec.check(&opened.name, &opened.schema, &points)?;
                announce(&[&opened], spec.metric, &*host);
                Ok(opened)
            };
            Unstarted { name, side: Side::Queries, live: true, open: Box::new(open) }
        });
        let queries = awaited.or(queries.map(|opened| Unstarted::new(opened, Side::Queries, queries_live)));
        let points = Unstarted::new(points, Side::Points, length.is_none());
        Ok((Self { points, queries, length, kept_types, census, store, resumed }, spec))
    }
}

impl Unstarted {
    fn new(opened: Opened, side: Side, live: bool) -> Self {
        Self { name: opened.name.clone(), side, live, open: Box::new(|| Ok(opened)) }
    }

    /// Each batch wakes the thread that calls this.
    pub fn start(self, settings: &RunSettings, spec: JobSpec) -> Result<Feed> {
        let at_the_end = spec.asks_at_the_end(settings);
        // Timed queries interleave with the points, in checkpoints and in the rejects file.
        let ticks_matter = settings.timing.window.is_some() || spec.timed_queries;
        let input = settings.queries.as_ref().filter(|_| self.side == Side::Queries).unwrap_or(&settings.points);
        let reader = ReaderSettings {
            name: self.name,
            side: self.side,
            live: self.live,
            timing: Arc::clone(&settings.timing),
            checks: Checks::new(spec.metric, spec.dimensions, spec.shape_metric(), settings.alert_flag())?,
            limit: settings.limit,
            conditions: settings.conditions.is_some().then(|| input.columns.conditions.clone()),
            position_type: spec.position_type(),
            latitude_first: spec.latitude_first,
            shapes: spec.shapes,
            keeps_rejects: settings.rejects.is_some(),
            merge_ticks: at_the_end && !ticks_matter,
            resumed_at: spec.resumed_at,
            replay: at_the_end && self.side == Side::Queries,
            host: Arc::clone(&settings.host),
        };
        start_reader(reader, self.open)
    }
}

/// The points' format and the queries'.
fn formats(settings: &RunSettings, points: &Input, queries: Option<&Input>) -> (Format, Format) {
    let (given, of_queries) = (settings.input_format, settings.query_format.or(queries.and_then(Input::named_format)));
    let is_for_queries = queries.is_some() && of_queries.is_none();
    let of_points = if is_for_queries { points.named_format().or(given) } else { given.or(points.named_format()) };
    (of_points.unwrap_or(Format::Csv), of_queries.or(given).unwrap_or(Format::Csv))
}

fn announce(inputs: &[&Opened], metric: Metric, host: &dyn Host) {
    let each: Vec<_> =
        inputs.iter().map(|input| format!("{}: {}", input.name, input.schema.describe(metric))).collect();
    host.note(&format!("metric {}; {}", metric.name(), each.join("; ")));
    for input in inputs {
        input.schema.doubts.iter().for_each(|doubt| host.warn(&format!("{}: {doubt}", input.name)));
    }
}

fn open_store(directory: &Path, settings: &RunSettings, inputs: &[&Input]) -> Result<(Store, Resumed)> {
    if let Some(pipe) = inputs.iter().find(|input| input.length().is_none()) {
        bail!("--checkpoint needs inputs that can be read again, and {} is a pipe", pipe.name);
    }
    let output = settings.output.path.as_deref();
    let output =
        output.context("--checkpoint needs --output FILE, since rows sent down a pipe cannot be taken back")?;
    ensure!(
        settings.output.format != OutputFormat::Parquet,
        "--checkpoint needs CSV or JSON Lines output, since a Parquet file cannot be cut back and continued"
    );
    let inputs = inputs.iter().map(|input| input.settings.path.as_path()).collect();
    store::open(
        directory,
        &settings.flags,
        &RunFiles { inputs, output, rejects: settings.rejects.as_deref() },
        &*settings.host,
    )
}

fn refuse_overwriting(settings: &RunSettings) -> Result<()> {
    // Only regular files are compared, since opening a pipe to do so would wait for its other end.
    let same = |a: &Path, b: &Path| match a.exists() {
        true => a.is_file() && b.is_file() && same_file::is_same_file(a, b).unwrap_or(false),
        false => std::path::absolute(a).is_ok_and(|a| std::path::absolute(b).is_ok_and(|b| a == b)),
    };
    let read =
        [("--points", Some(&settings.points.path)), ("--queries", settings.queries.as_ref().map(|input| &input.path))];
    let written = [("--output", settings.output.path.as_ref()), ("--rejects", settings.rejects.as_ref())];
    for (flag, path) in written.iter().filter_map(|&(flag, path)| Some((flag, path?))) {
        for (other, other_path) in read.iter().chain(&written).filter(|(other, _)| *other != flag) {
            let clash = other_path.is_some_and(|other_path| same(path, other_path));
            ensure!(!clash, "{flag} would overwrite {}, which is also {other}", path.display());
        }
    }
    Ok(())
}

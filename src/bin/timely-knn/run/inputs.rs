//! Process 0's inputs and checkpoint, from opening them to starting their readers.

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use timely_knn::dynamic::Metric;
use timely_knn::dynamic::expression::Expression;

use super::crew::Crew;
use super::files::{open_store, refuse_overwriting};
use super::settings::RunSettings;
use super::spec::JobSpec;
use super::terms::Terms;
use crate::clock::Time;
use crate::console::Console;
use crate::flags::Flags;
use crate::source::{
    Backlog, Feed, Format, Help, Inlet, Input, InputSettings, Load, Meter, Opened, Parsers, ReaderSettings, Replay,
    Replayed, SavedInput, Site, Sites, start_reader,
};
use crate::store::{Checkpoint, Header, Redo, Resumed, Store, WrittenNote};
use crate::table::{Catalog, CellType, Checks, GroupCensus, KeptColumns, Schema, Side, expand_number_ranges};

const POSTED: &str = "the requests";

/// The sides that other threads hand records to, each with what holds for those. Such points replace `--points`, and
/// such queries come besides `--queries`.
#[derive(Default)]
pub struct Posted {
    pub points: Option<Schema>,
    pub queries: Option<Schema>,
}

pub struct Inputs {
    /// The points, unless they are posted, and then the queries.
    unstarted: Vec<Unstarted>,
    inlets: Vec<Feed>,
    replays: Vec<Replay>,
    is_posted: bool,
    /// In the order of the feeds.
    saved: Vec<SavedInput>,
    /// The size of the points' file, unless they are live.
    pub length: Option<u64>,
    /// Of the points' attributes, then of the queries' if their header has come.
    pub kept_types: Vec<CellType>,
    pub census: GroupCensus,
    pub store: Option<Arc<Store>>,
    pub resumed: Resumed,
    pub redo: Option<Redo>,
    /// A server with state has one.
    pub note: Option<WrittenNote>,
    /// Of the points and of the queries.
    pub kept: [KeptColumns; 2],
    /// A service posts this file's queries itself.
    pub query_file: Option<QueryFile>,
}

pub struct QueryFile {
    pub opened: Opened,
    /// The checkpoint is of version 2, which kept no note of the file's queries, and it has read this very file.
    pub was_read: bool,
}

/// An input whose reader is still to be started.
struct Unstarted {
    name: String,
    files: Vec<String>,
    side: Side,
    live: bool,
    /// Its name, if it is one.
    topic: Option<String>,
    format: Format,
    /// `None` while the job is built without it.
    schema: Option<Schema>,
    meter: Meter,
    backlog: Backlog,
    stage: Stage,
}

enum Stage {
    Opened(Box<Opened>),
    /// Its own thread will wait for its header.
    Awaited(Box<Input>),
}

impl Inputs {
    pub fn open(settings: &RunSettings, posted: Posted) -> Result<(Self, JobSpec)> {
        refuse_overwriting(settings)?;
        let (console, census) = (&settings.console, GroupCensus::default());
        let is_posted = posted.points.is_some() || posted.queries.is_some();
        let mut points = posted.points.is_none().then(|| Input::new(&settings.points, console)).transpose()?;
        ensure!(
            settings.timing.max_jump.is_none() || points.as_ref().is_none_or(|input| input.file_names().is_empty()),
            "--max-jump needs one file of points: among many, leave wrong stamps out with --skip"
        );
        let queries = settings.queries.as_ref().map(|queries| Input::new(queries, console)).transpose()?;
        let found = settings
            .checkpoint
            .as_deref()
            .map(|directory| open_store(directory, settings, [points.as_ref(), queries.as_ref()]));
        let (store, resumed) = found.transpose()?.unzip();
        let (store, mut resumed) = (store.map(Arc::new), resumed.flatten());
        let header = |side: Side| resumed.as_ref()?.0.reading.headers[side as usize].as_ref();

        let (length, formats) = (points.as_ref().and_then(Input::length), formats(settings, &mut points, &queries));
        // A pipe whose journal has to be replayed first is left unread until then.
        queries.iter().filter(|_| header(Side::Queries).is_none()).for_each(|input| input.backlog().start_reading());
        let open = |input, format, awaits| Unstarted::new(input, format, awaits, &header, &census);
        let points = points.map(|input| open(input, formats.0, false)).transpose()?;
        let of_points = match &points {
            Some(points) => (points.name.as_str(), points.schema.as_ref().expect("the points are not awaited")),
            None => (POSTED, posted.points.as_ref().expect("or else there is an input")),
        };
        let queries = queries.map(|mut input| {
            input.settings.columns.conditions.of_points = Some(Arc::clone(&of_points.1.catalog));
            // The points go on, however long the first query takes.
            open(input, formats.1, settings.queries_arrive() || settings.idle.is_some())
        });
        let queries = queries.transpose()?;
        let mut schemas = points.iter().chain(&queries).filter_map(|input| input.schema.as_ref());
        let has_new_reading = schemas.any(|schema| schema.may_have_shapes() || schema.has_hemispheres);
        let redo = resumed.as_mut().and_then(|(saved, _)| saved.start_over(has_new_reading));
        let of_queries = queries.as_ref().and_then(|queries| Some((queries.name.as_str(), queries.schema.as_ref()?)));
        let timed_queries = posted.queries.is_some()
            || queries
                .as_ref()
                .is_some_and(|input| input.arrives(settings) || of_queries.is_none_or(|(_, schema)| schema.timed));
        let spec = JobSpec::new(settings, of_points, of_queries.or(posted.queries.as_ref().map(|any| (POSTED, any))))?;
        let checkpoint = resumed.as_ref().map(|(checkpoint, _)| checkpoint).filter(|saved| saved.tick > Time::MIN);
        let mut spec = JobSpec {
            timed_queries,
            resumed_at: checkpoint.map(|checkpoint| checkpoint.tick),
            keys: checkpoint.map_or(spec.keys, |checkpoint| spec.keys.max(checkpoint.keys)),
            ..spec
        };
        let of_points_catalog = Arc::clone(&of_points.1.catalog);
        let mut kept_types = of_points.1.kept_types.clone();
        kept_types.resize(settings.points.columns.keep.len(), CellType::Text);
        kept_types.extend(of_queries.iter().flat_map(|(_, schema)| schema.kept_types.clone()));

        let mut unstarted: Vec<_> = points.into_iter().chain(queries).collect();
        if let Some(Unstarted { side: Side::Queries, live: false, stage: Stage::Opened(opened), .. }) =
            unstarted.last_mut()
            && let Some(file) = &settings.queries
        {
            preview_queries(file, formats.1, (&mut opened.schema, of_points_catalog), settings, spec)?;
            spec.has_rules = settings.is_open || opened.schema.has_rules;
        }
        let opened = unstarted.iter().filter_map(|input| match &input.stage {
            Stage::Opened(opened) => Some(&**opened),
            Stage::Awaited(_) => None,
        });
        announce(&opened.collect::<Vec<_>>(), spec.metric, &**console);
        let saved = resumed.as_ref().map(|(checkpoint, _)| checkpoint.reading.inputs.clone()).unwrap_or_default();
        let (inlets, earlier) = (Vec::new(), resumed.as_ref().map(|(checkpoint, _)| checkpoint));
        let query_file = match unstarted.pop_if(|input| is_posted && input.side == Side::Queries && !input.live) {
            Some(Unstarted { stage: Stage::Opened(opened), .. }) => {
                let path = &settings.queries.as_ref().expect("the file is an input").path;
                Some(QueryFile {
                    opened: *opened,
                    was_read: earlier.is_some_and(|saved| saved.has_read_queries_of(path)),
                })
            }
            _ => None,
        };
        let kept = [Side::Points, Side::Queries].map(|side| kept_columns(settings, side, earlier));
        let mut note = store.as_ref().filter(|_| is_posted).map(|store| store.written_note()).transpose()?;
        note.iter_mut().filter(|_| earlier.is_none()).for_each(|note| note.earlier = None);
        let inputs = Self {
            unstarted,
            inlets,
            replays: Vec::new(),
            is_posted,
            saved,
            length,
            kept_types,
            census,
            store,
            resumed,
            redo,
            note,
            kept,
            query_file,
        };
        let is_shared = |input: &&Unstarted| input.side == Side::Points && (!input.live || input.topic.is_some());
        let shared = inputs.unstarted.first().filter(is_shared);
        spec.share_out(settings, shared.and_then(|input| input.schema.as_ref()), inputs.is_journalled(settings));
        Ok((inputs, spec))
    }

    /// Those of a server's last run, if they differ from this one's and some tick was completed under them.
    pub(super) fn earlier_terms(&self, settings: &RunSettings) -> Result<Option<Terms>> {
        let has_ticks =
            |saved: &Checkpoint| saved.tick > Time::MIN || self.written_before() > Time::MIN || saved.version == 2;
        let earlier = self.resumed.as_ref().filter(|(saved, _)| self.is_posted && has_ticks(saved));
        let terms = earlier.map(|(saved, _)| Terms::of_earlier_server(&saved.asked)).transpose()?;
        Ok(terms.filter(|terms| *terms != Terms::of(settings)))
    }

    fn written_before(&self) -> Time {
        self.note.as_ref().and_then(|note| note.earlier).map_or(Time::MIN, |written| written.before)
    }

    /// Whether a pipe or a topic brings queries.
    pub fn has_live_queries(&self) -> bool {
        self.unstarted.iter().any(|input| input.side == Side::Queries)
    }

    /// Opens an inlet, the points' first. Its place among the feeds names its journal.
    pub fn inlet(
        &mut self,
        (side, name): (Side, Option<String>),
        settings: &RunSettings,
        spec: JobSpec,
        replayed: Replayed,
        load: Option<Load>,
    ) -> Result<Inlet> {
        let place = if side == Side::Points { 0 } else { self.unstarted.len() + self.inlets.len() };
        let journal = self.store.as_ref().map(|store| store.journal(place));
        let reader = ReaderSettings {
            name: name.unwrap_or(POSTED.to_owned()),
            is_inlet: true,
            is_topic: false,
            arrival: true,
            merge_ticks: false,
            journal,
            written_before: self.written_before(),
            ..self.reader_settings(place, side, settings, spec)?
        };
        let (inlet, feed, replay) = Inlet::open(reader, replayed, load)?;
        self.replays.push(replay);
        self.inlets.push(feed);
        Ok(inlet)
    }

    /// What the service of the run that took the checkpoint had to save.
    pub fn service_state(&self) -> &[u8] {
        self.resumed.as_ref().map_or(&[], |(checkpoint, _)| &checkpoint.service)
    }

    /// Whether there is a checkpoint, and an input that would not give the same if it were read again.
    pub(super) fn is_journalled(&self, settings: &RunSettings) -> bool {
        let is_live = self.is_posted || self.unstarted.iter().any(|input| input.live || input.arrives(settings));
        settings.checkpoint.is_some() && is_live
    }

    /// A checkpoint from before the first tick.
    pub(super) fn blank_checkpoint(&self, settings: &RunSettings, spec: JobSpec) -> Result<Checkpoint> {
        let topic = settings.output.topic.as_ref().map_or("", |topic| &topic.name);
        // The broker knows how far a job has written a topic, so a job that comes back to one takes a new name.
        let earlier = self.resumed.as_ref().map(|(checkpoint, _)| &checkpoint.reading);
        let earlier = earlier.filter(|earlier| earlier.output_topic.as_ref().is_none_or(|was| was == topic));
        let mut blank = Checkpoint::new(&settings.flags, spec.keys, earlier)?;
        blank.reading.has_output = settings.output.path.is_some();
        blank.reading.output_topic = Some(topic.to_owned());
        for input in self.unstarted.iter().filter(|input| input.live) {
            let header = Header { schema: input.schema.clone(), topic: input.topic.clone() };
            blank.reading.headers[input.side as usize] = Some(header);
        }
        Ok(blank)
    }

    /// Gives the points' feed first. Each wakes the thread that calls this.
    pub(super) fn start(mut self, settings: &RunSettings, spec: JobSpec, crew: &Crew) -> Result<Vec<Feed>> {
        self.replays.drain(..).try_for_each(Replay::start)?;
        let merges = !self.is_posted && !self.is_journalled(settings);
        let mut feeds: Vec<_> = self.inlets.extract_if(.., |feed| feed.settings.side == Side::Points).collect();
        let points = feeds.first().map_or_else(|| self.unstarted[0].name.clone(), |_| POSTED.to_owned());
        for input in std::mem::take(&mut self.unstarted) {
            let (arrival, base) =
                (input.arrives(settings), self.reader_settings(feeds.len(), input.side, settings, spec)?);
            let Unstarted { name, files, live, format, schema, meter, backlog, stage, .. } = input;
            let journal = self.store.as_ref().filter(|_| live || arrival).map(|store| store.journal(feeds.len()));
            let has_help = settings.cluster.workers > 1 || !crew.is_empty();
            let is_cut = has_help && base.side == Side::Points && !live && !arrival && !settings.is_open;
            let sites = is_cut.then(|| sites(settings, spec, crew, self.census.clone())).transpose()?;
            let fetchers = crew.only_if(base.side == Side::Points).fetchers();
            let merge_ticks = merges && base.merge_ticks;
            let reader = ReaderSettings { name, files, live, arrival, journal, merge_ticks, meter, backlog, ..base };
            let (points, console, census) = (points.clone(), Arc::clone(&settings.console), self.census.clone());
            let open = move || match stage {
                Stage::Opened(opened) => Ok(Some(*opened)),
                Stage::Awaited(mut input) => {
                    if schema.is_some() && input.is_empty()? {
                        return Ok(None);
                    }
                    input.sample = schema.as_ref().and_then(|earlier| earlier.sample.clone());
                    let opened = input.open(format, &census)?;
                    spec.check(&opened.name, &opened.schema, &points)?;
                    let is_alike = schema.is_none_or(|earlier| earlier.is_like(&opened.schema));
                    ensure!(is_alike, "{} has another id, time or position than the checkpoint says", opened.name);
                    announce(&[&opened], spec.metric, &*console);
                    Ok(Some(opened))
                }
            };
            feeds.push(start_reader(reader, Box::new(open), Help { sites, fetchers })?);
        }
        feeds.append(&mut self.inlets);
        Ok(feeds)
    }

    /// For the feed in this `place`, as far as its side tells.
    fn reader_settings(
        &self,
        place: usize,
        side: Side,
        settings: &RunSettings,
        spec: JobSpec,
    ) -> Result<ReaderSettings> {
        let is_resumed = self.store.as_ref().is_some_and(|store| store.was_begun);
        let saved = self.saved.get(place).cloned().or((is_resumed && spec.resumed_at.is_none()).then(Default::default));
        Ok(ReaderSettings { saved, kept: self.kept[side as usize].clone(), ..reader_settings(side, settings, spec)? })
    }
}

/// Reads a file of queries ahead, for what only all its records together tell.
fn preview_queries(
    file: &InputSettings,
    format: Format,
    (schema, of_points): (&mut Schema, Arc<Catalog>),
    settings: &RunSettings,
    spec: JobSpec,
) -> Result<()> {
    let (mut file, checks) = (file.clone(), reader_settings(Side::Queries, settings, spec)?.checks);
    file.columns.conditions.of_points = Some(of_points);
    let has_no_default = settings.limit.k.is_none() && settings.limit.radius.is_none();
    let seeks_fences = has_no_default && schema.may_have_radii && !schema.has_radii;
    // A checkpoint's points may have to serve queries that the file gains later.
    let seeks_names = file.columns.conditions.own.is_some() && settings.checkpoint.is_none() && !settings.is_open;
    let mut names = HashSet::default();
    let seeks_rules = schema.may_have_rules && !settings.is_open;
    if seeks_fences || seeks_names || seeks_rules && !schema.has_rules {
        Input::preview(&file, format, &settings.console, |record| {
            schema.has_radii |=
                seeks_fences && (record.radius.is_some() || record.shape.is_some() && checks.position(record).is_ok());
            names.extend(record.attributes.condition.iter().flat_map(Expression::mentions).map(|mention| mention.key));
            schema.has_rules |= record.exit_margin.is_some() || record.dwell.is_some();
            seeks_names || seeks_fences && !schema.has_radii || seeks_rules && !schema.has_rules
        })?;
    }
    if seeks_names {
        settings.points.columns.conditions.own_names.get_or_init(|| names);
    }
    Ok(())
}

fn kept_columns(settings: &RunSettings, side: Side, earlier: Option<&Checkpoint>) -> KeptColumns {
    let of = |flags: &Flags| {
        let names: &[_] = match side {
            Side::Points if settings.output.self_join => &["--keep", "--query-keep"],
            Side::Points => &["--keep"],
            Side::Queries => &["--query-keep"],
        };
        let listed = names.iter().filter_map(|name| flags.get(name)).flat_map(|list| list.split(','));
        let listed: Vec<_> = listed.map(str::to_owned).collect();
        if flags.get("--no-header").is_some() { expand_number_ranges(&listed) } else { listed }
    };
    KeptColumns { earlier: of(earlier.map_or(&settings.flags, |saved| &saved.asked)), now: of(&settings.flags) }
}

/// For a side that is posted, and has no checkpoint.
fn reader_settings(side: Side, settings: &RunSettings, spec: JobSpec) -> Result<ReaderSettings> {
    let at_the_end = spec.asks_at_the_end(settings);
    // Timed queries interleave with the points, in checkpoints and in the rejects file.
    let (timing, job) = (&settings.timing, spec.job(settings, Terms::of(settings))?);
    let ticks_matter = timing.window.is_some() || timing.ahead.is_some() || job.adapt.is_some() || spec.timed_queries;
    let has_attributes = job.conditions.is_some()
        || match side {
            Side::Points => !settings.points.columns.conditions.values.is_empty(),
            Side::Queries => job.has_followers || job.has_own_alerts,
        };
    let input = settings.queries.as_ref().filter(|_| side == Side::Queries).unwrap_or(&settings.points);
    Ok(ReaderSettings {
        name: POSTED.to_owned(),
        files: Vec::new(),
        side,
        live: true,
        is_topic: input.topic.is_some(),
        is_inlet: false,
        journals_ticks: settings.is_sole_copy,
        arrival: false,
        timing: Arc::clone(&settings.timing),
        checks: Checks::new(&job, settings.limit, settings.alert_flag())?,
        conditions: has_attributes.then(|| input.columns.conditions.clone()),
        keeps_stamps: side == Side::Points && job.ahead.is_some(),
        position_type: spec.position_type(),
        latitude_first: spec.latitude_first,
        shapes: spec.shapes,
        keeps_rejects: settings.rejects.is_some(),
        merge_ticks: at_the_end && !ticks_matter,
        checkpointed: settings.checkpoint.is_some(),
        journal: None,
        resumed_at: spec.resumed_at,
        saved: None,
        written_before: Time::MIN,
        kept: KeptColumns::default(),
        replay: at_the_end && side == Side::Queries,
        meter: Meter::default(),
        backlog: Backlog::default(),
        console: Arc::clone(&settings.console),
    })
}

/// For the threads that help to read the points, in any process.
pub fn points_reader(settings: &RunSettings, spec: JobSpec) -> Result<ReaderSettings> {
    let name = settings.points.path.display().to_string();
    Ok(ReaderSettings { name, ..reader_settings(Side::Points, settings, spec)? })
}

fn sites(settings: &RunSettings, spec: JobSpec, crew: &Crew, census: GroupCensus) -> Result<Arc<Sites>> {
    let reader = Arc::new(points_reader(settings, spec)?);
    let own: Arc<dyn Site> = Arc::new(Parsers::start(settings.cluster.workers, &settings.points, &reader)?);
    let sites = ([own].into_iter().chain(crew.sites()).collect(), settings.cluster.workers);
    Ok(Arc::new(Sites::new(
        sites,
        Arc::clone(&settings.points.columns.findings),
        census,
        Arc::clone(&settings.console),
    )))
}

impl Unstarted {
    /// A live input keeps the header that the checkpoint has. Without one, it `awaits` its own or reads it now.
    fn new<'a>(
        input: Input,
        format: Format,
        awaits: bool,
        header: &dyn Fn(Side) -> Option<&'a Header>,
        census: &GroupCensus,
    ) -> Result<Self> {
        let (name, side, live) = (input.name.clone(), input.settings.columns.side, input.length().is_none());
        let (meter, backlog, files) = (input.meter().clone(), input.backlog().clone(), input.file_names());
        let topic = input.settings.topic.as_ref().map(|topic| topic.name.clone());
        let (schema, stage) = match header(side).filter(|header| !header.tells_nothing()) {
            Some(header) => (header.schema.clone(), Stage::Awaited(Box::new(input))),
            None if live && awaits => (None, Stage::Awaited(Box::new(input))),
            None => input
                .open(format, census)
                .map(|opened| (Some(opened.schema.clone()), Stage::Opened(Box::new(opened))))?,
        };
        Ok(Self { name, files, side, live, topic, format, schema, meter, backlog, stage })
    }

    /// Under `--query-clock` alone, a file's queries are all there before the first tick.
    fn arrives(&self, settings: &RunSettings) -> bool {
        settings.timing.arrival || self.live && self.side == Side::Queries && settings.queries_arrive()
    }
}

/// The points' format and the queries'.
fn formats(settings: &RunSettings, points: &mut Option<Input>, queries: &Option<Input>) -> (Format, Format) {
    let named = |input: &Option<Input>| input.as_ref().and_then(Input::named_format);
    let (given, of_queries) = (settings.input_format, settings.query_format.or(named(queries)));
    let is_for_queries = queries.is_some() && of_queries.is_none();
    points.iter_mut().for_each(|input| input.format_of_all = given.filter(|_| !is_for_queries));
    let of_points = if is_for_queries { named(points).or(given) } else { given.or(named(points)) };
    (of_points.unwrap_or(Format::Csv), of_queries.or(given).unwrap_or(Format::Csv))
}

fn announce(inputs: &[&Opened], metric: Metric, console: &dyn Console) {
    let each = inputs.iter().map(|input| format!("; {}: {}", input.name, input.schema.describe(metric)));
    console.note(&format!("metric {}{}", metric.name(), each.collect::<String>()));
}

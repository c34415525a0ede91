//! What the flags and the inputs' headers settle between them.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use timely_knn::dynamic::{self, Compares, Keys, Metric};
use timely_knn::{Fold, Index, Reporting};

use super::settings::RunSettings;
use super::terms::Terms;
use crate::clock::{StampKind, Time};
use crate::sink::Mode;
use crate::table::{Axes, Crs, PositionType, Schema};

/// What every process needs to know to build the same engine.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct JobSpec {
    pub metric: Metric,
    pub dimensions: usize,
    /// Positions start with the latitude, where a geometry starts with the longitude.
    pub latitude_first: bool,
    /// Positions are `f32`, since no record can have more digits.
    pub single: bool,
    /// Every input that has a header has `f32`. A checkpoint of version 2 then holds those.
    pub has_single_inputs: bool,
    /// The queries may be lines and polygons, so positions are geometries.
    pub shapes: bool,
    pub group_columns: usize,
    pub append_only: bool,
    pub keys: Keys,
    pub has_followers: bool,
    /// Queries may have their own exit margins and dwell times.
    pub has_rules: bool,
    /// This and the rest are left for the inputs to settle.
    pub timed_queries: bool,
    pub resumed_at: Option<Time>,
    /// Each process feeds the workers the points that it has parsed.
    pub delegates: bool,
    /// Each process writes a part of a folder, or some partitions of a topic.
    pub spreads_rows: bool,
    pub is_journalled: bool,
}

impl JobSpec {
    /// `queries` is `None` under `--self`, and while their header is still to come.
    pub fn new(settings: &RunSettings, points: (&str, &Schema), queries: Option<(&str, &Schema)>) -> Result<Self> {
        let (self_join, timing) = (settings.output.self_join, &settings.timing);
        let schemas = || [Some(points), queries].into_iter().flatten();
        let has = |axes| schemas().any(|(_, schema)| schema.axes == axes);
        let has_degrees =
            has(Axes::LatLon) || has(Axes::Geometry(Crs::GeoJson)) || has(Axes::Geometry(Crs::Geographic));
        let metric = match settings.metric {
            Some(metric) => metric,
            None if has_degrees && has(Axes::Geometry(Crs::Projected)) => {
                bail!(
                    "one input has latitude and longitude, and the other is projected: convert one, or choose a --metric"
                )
            }
            None if has_degrees && has(Axes::Xy) => bail!(
                "one input has latitude and longitude, and the other has x and y: say which is the latitude with \
                 --coords or --query-coords, or choose a --metric"
            ),
            None if has_degrees => Metric::Haversine,
            None if has(Axes::Text) => Metric::Levenshtein,
            None => Metric::Euclidean,
        };
        ensure!(
            settings.fold == Fold::Nothing
                || metric.compares() == Compares::Texts
                || has(Axes::Unknown) && settings.metric.is_none(),
            "--fold is for metrics on text, and the metric is {}",
            metric.name()
        );
        let has_unit = settings.limit.radius.is_some_and(|radius| radius.in_metres);
        ensure!(!has_unit || metric == Metric::Haversine, "--radius has a unit, which only --metric haversine takes");
        let has_unit = settings.exit_margin.is_some_and(|margin| margin.in_metres);
        ensure!(
            !has_unit || metric == Metric::Haversine,
            "--exit-margin has a unit, which only --metric haversine takes"
        );
        if !points.1.timed && points.1.axes != Axes::Unknown && !timing.arrival {
            let because = "has no time column (see --time and --clock), so it is stamped with record numbers";
            timing.settle(StampKind::Integer, &format!("{} {because}", points.0))?;
        }
        let is_whole = queries.is_some() || self_join;
        let dimensions = schemas().find_map(|(_, schema)| schema.dimensions).unwrap_or(2);
        let may_have_shapes = settings.is_open || queries.map_or(!self_join, |(_, schema)| schema.may_have_shapes());
        // A tree of distances cannot hold shapes, but it can serve geometries that are all points.
        let shapes = may_have_shapes && settings.index != Index::Sat && metric.takes_shapes(dimensions);
        let has_followers =
            settings.is_open && !self_join || settings.queries.iter().any(|it| it.columns.follow.is_some());
        let single = metric != Metric::Haversine
            && timing.ahead.is_none()
            && schemas().all(|(_, schema)| schema.single)
            && is_whole
            && !(shapes && settings.is_open);
        // A checkpoint's keys have to fit, so these are also the keys that earlier releases chose.
        let keys = if !settings.points.columns.group.is_empty() || metric.is_on_text() {
            Keys::Grouped
        } else if single
            || !is_whole
            || has_followers
            || settings.is_open
            || schemas().any(|(_, schema)| schema.has_ids)
        {
            Keys::Ids
        } else {
            Keys::Numbers
        };
        let spec = Self {
            metric,
            dimensions,
            shapes,
            latitude_first: metric == Metric::Haversine || has(Axes::LatLon),
            group_columns: points.1.group_columns,
            single: single && !settings.is_open,
            has_single_inputs: single,
            append_only: !points.1.has_ids,
            keys,
            has_followers,
            has_rules: !self_join
                && (settings.is_open || queries.is_none_or(|(_, schema)| schema.has_rules || schema.may_have_rules)),
            timed_queries: false,
            resumed_at: None,
            delegates: false,
            spreads_rows: false,
            is_journalled: false,
        };
        schemas().try_for_each(|(name, schema)| spec.check(name, schema, points.0))?;
        spec.check_motion(settings).map(|()| spec)
    }

    fn check_motion(&self, settings: &RunSettings) -> Result<()> {
        let (velocity, on_globe) = (&settings.points.columns.velocity, self.metric == Metric::Haversine);
        let moves = on_globe || self.metric == Metric::Euclidean && matches!(self.dimensions, 2 | 3);
        for (flag, is_given) in
            [("--ahead", settings.timing.ahead.is_some()), ("--crossings", settings.output.has_sides)]
        {
            ensure!(moves || !is_given, "{flag} needs --metric haversine, or euclidean in two or three dimensions");
        }
        match (velocity.columns.len(), velocity.unit) {
            (0, _) => {}
            (_, Some(_)) => ensure!(on_globe, "--speed and --course are for the globe: in the plane, use --velocity"),
            (_, None) if on_globe => {
                bail!("--velocity is for the plane: on the globe, use --speed, --course and --speed-unit")
            }
            (parts, None) => ensure!(
                parts == self.dimensions,
                "--velocity has {parts} columns, and the points {} dimensions",
                self.dimensions
            ),
        }
        Ok(())
    }

    /// Whether an input fits. `points` is the name of the input that set the dimensions.
    pub fn check(&self, name: &str, schema: &Schema, points: &str) -> Result<()> {
        let (ours, theirs) = (self.group_columns, schema.group_columns);
        ensure!(
            ours == theirs || ours == 0 || theirs == 0,
            "the group has {ours} columns in {points} and {theirs} in {name}: see --query-group"
        );
        let (found, expected) = (schema.dimensions.unwrap_or(self.dimensions), self.dimensions);
        let metric = self.metric.name();
        match (schema.axes, self.metric.compares()) {
            (Axes::Unknown, _) | (Axes::Text, Compares::Texts) => return Ok(()),
            (Axes::Text, Compares::Hashes) => {
                ensure!(found == expected, "{points} has hashes of {} bits, and {name} of {}", 4 * expected, 4 * found);
            }
            (Axes::Text, Compares::Coordinates) => bail!(
                "{name} is read as text, and {metric} needs coordinates: if it is a table, name its columns with \
                 --coords or --query-coords. To compare text, use --metric levenshtein"
            ),
            (_, Compares::Texts) => bail!(
                "{name} holds coordinates, and {metric} needs one column of text: give a --metric for coordinates, \
                 or name the columns with --coords and --query-coords"
            ),
            (_, Compares::Hashes) => {
                bail!("{name} holds coordinates, and {metric} needs one column of hexadecimal digits: see --coords")
            }
            (_, Compares::Coordinates) => {}
        }
        ensure!(
            !schema.is_pair || self.metric == Metric::Haversine,
            "{name} has a comma within its position: for a latitude and a longitude, give --metric haversine. A vector \
             needs brackets, and thousands marks are not read"
        );
        ensure!(found == expected, "{points} has {expected} dimensions, and {name} has {found}");
        ensure!(
            self.metric != Metric::Haversine || found == 2,
            "--metric haversine takes a latitude and a longitude, and {name} has {found} dimensions"
        );
        Ok(())
    }

    /// The library's description of the run, under terms that may be an earlier run's.
    pub fn job(&self, settings: &RunSettings, terms: Terms) -> Result<dynamic::Job> {
        let mut job = dynamic::Job::new(self.metric, self.dimensions);
        (job.fold, job.is_single, job.has_shapes) = (settings.fold, self.single, self.shapes);
        (job.conditions, job.keys, job.is_append_only) = (settings.conditions.clone(), self.keys, self.append_only);
        (job.window, job.last, job.exit_margin, job.dwell) = (terms.window, terms.last, terms.exit_margin, terms.dwell);
        job.report = match terms.mode {
            Mode::Changes => Reporting::Changes,
            Mode::Events => Reporting::Events,
            Mode::Counts => Reporting::Counts,
            Mode::Summaries => Reporting::Summaries,
            Mode::Final | Mode::Search | Mode::Scores => Reporting::Nothing,
        };
        let (output, is_events) = (&settings.output, terms.mode == Mode::Events);
        (job.ahead, job.has_followers) = (settings.timing.ahead, self.has_followers);
        (job.crossings, job.has_own_alerts) = (output.has_sides && is_events, self.has_rules && is_events);
        (job.means, job.votes) = (output.means.clone(), output.votes.clone());
        job.adapt = settings.adapt.clone().filter(|_| terms.last.is_some());
        let limit = settings.limit.limit(&dynamic::Checks::new(&job)?).context("bad -k or --radius")?;
        let own = if terms.mode.is_search() { &mut job.self_search } else { &mut job.self_join };
        *own = settings.output.self_join.then_some(limit);
        Ok(job)
    }

    /// Lets the other processes feed and write, as far as the job allows. The `points` are those of files or a topic.
    pub fn share_out(&mut self, settings: &RunSettings, points: Option<&Schema>, is_journalled: bool) {
        let (timing, output) = (&settings.timing, &settings.output);
        // Whole answers gather in process 0.
        let is_shared = settings.cluster.processes > 1 && !output.mode.ranks() && !settings.is_open;
        let is_in_order = !timing.sort && timing.max_jump.is_none() && !timing.arrival;
        let needs_no_number = points.is_some_and(|points| points.has_ids && points.timed);
        // A journal has to have every record. It also promises that no row is taken back, as those of a part may be.
        self.delegates = is_shared && !is_journalled && is_in_order && needs_no_number && settings.adapt.is_none();
        let has_places = output.is_topic() || output.folder.is_some() && !is_journalled;
        (self.spreads_rows, self.is_journalled) = (is_shared && has_places && output.is_divisible(), is_journalled);
    }

    pub fn has_members(&self) -> bool {
        self.delegates || self.spreads_rows
    }

    pub fn position_type(&self) -> PositionType {
        match self.metric {
            metric if metric.is_on_text() => PositionType::Text,
            _ if self.single => PositionType::Singles,
            _ => PositionType::Doubles,
        }
    }

    /// Whether the points are a fixed collection, to be searched in one tree that is dealt over the workers.
    pub fn is_fixed(&self, settings: &RunSettings) -> bool {
        let plain = settings.timing.window.is_none() && settings.last.is_none() && settings.checkpoint.is_none();
        let wants_tree = settings.index == Index::Sat && settings.conditions.is_none();
        settings.output.mode.is_search() && wants_tree && self.asks_at_the_end(settings) && plain
    }

    /// Whether nothing is asked before the last tick.
    pub fn asks_at_the_end(&self, settings: &RunSettings) -> bool {
        settings.output.mode.ranks()
            && (settings.output.mode == Mode::Final || !self.timed_queries && !settings.output.self_join)
    }
}

//! Finds which column of a table means what.

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::HashMap;

use super::{Axes, Side};
use crate::args::{Emit, Metric};
use crate::limits;
use crate::settings::Settings;

pub const ID: &[&str] = &["id"];
pub const TIME: &[&str] = &["time", "timestamp"];
const LATITUDE: &[&str] = &["lat", "latitude"];
const LONGITUDE: &[&str] = &["lon", "lng", "long", "longitude"];

/// What the flags ask of one input's columns.
pub struct Wanted<'a> {
    pub side: Side,
    pub no_header: bool,
    pub coords: &'a [String],
    id: Option<&'a str>,
    time: Option<&'a str>,
    group: Option<&'a str>,
    keep: Vec<String>,
    settings: &'a Settings,
}

#[derive(Default)]
pub struct Columns {
    pub names: Vec<String>,
    pub id: Option<usize>,
    pub time: Option<usize>,
    pub group: Option<usize>,
    pub op: Option<usize>,
    pub k: Option<usize>,
    pub radius: Option<usize>,
    pub position: Vec<usize>,
    pub axes: Axes,
    pub keep: Vec<usize>,
    /// Whether the output will need attributes and the text of long ids.
    pub labelled: bool,
}

/// Names are compared in this form.
pub fn normal(name: &str) -> String {
    name.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_lowercase()
}

/// Spells out the ranges among column numbers.
pub fn expand_ranges(names: &[String]) -> Vec<String> {
    let range = |name: &str| {
        let (first, last) = name.trim().split_once('-')?;
        let (first, last) = (first.parse::<usize>().ok()?, last.parse::<usize>().ok()?);
        (first <= last && last <= limits::COLUMNS).then(|| (first..=last).map(|number| number.to_string()).collect())
    };
    names.iter().flat_map(|name| range(name).unwrap_or_else(|| vec![name.clone()])).collect()
}

impl<'a> Wanted<'a> {
    pub fn new(side: Side, settings: &'a Settings) -> Self {
        let args = &settings.args.input;
        let (id, time, coords, group) = match side {
            Side::Points => (&args.id, &args.time, &args.coords, args.group.as_deref()),
            Side::Queries => (
                &args.query_id,
                &args.query_time,
                &args.query_coords,
                args.query_group.as_deref().or(args.group.as_deref()),
            ),
        };
        let keep = match side {
            Side::Points if args.self_join => [&args.keep[..], &args.query_keep].concat(),
            Side::Points => args.keep.clone(),
            Side::Queries => args.query_keep.clone(),
        };
        let keep = if args.no_header { expand_ranges(&keep) } else { keep };
        Self {
            side,
            no_header: args.no_header,
            coords,
            id: id.as_deref(),
            time: time.as_deref(),
            group,
            keep,
            settings,
        }
    }

    pub fn flag(&self, name: &str) -> String {
        format!("--{}{name}", if self.side == Side::Queries { "query-" } else { "" })
    }

    /// For the formats that have no columns.
    pub fn refuse_columns(&self) -> Result<()> {
        let named =
            [("id", self.id), ("time", self.time), ("group", self.group)].map(|(flag, name)| (flag, name.is_some()));
        for (flag, given) in
            named.into_iter().chain([("coords", !self.coords.is_empty()), ("keep", !self.keep.is_empty())])
        {
            ensure!(!given, "this format has no columns for {} to name: see --input-format", self.flag(flag));
        }
        Ok(())
    }

    /// Whether these names hold a position, which tells a header from a title.
    pub fn has_position(&self, names: &[String]) -> bool {
        self.position(&Header::new(names)).is_ok()
    }

    pub fn resolve(&self, names: Vec<String>) -> Result<Columns> {
        let header = Header::new(&names);
        let (position, axes) = self.position(&header)?;
        let column = |flag, given: Option<&str>, usual| match given {
            Some(name) => header.named(name, &self.flag(flag)).map(Some),
            None => header.usual(usual),
        };
        // A coordinate that happens to be called k is not a limit.
        let of_queries = |name| match self.side {
            Side::Queries => Ok(header.usual(&[name])?.filter(|column| !position.contains(column))),
            Side::Points => anyhow::Ok(None),
        };
        let columns = Columns {
            id: column("id", self.id, ID)?,
            time: column("time", self.time, TIME)?.filter(|_| !self.settings.timing.arrival),
            group: column("group", self.group, &[])?,
            op: header.usual(&["op"])?,
            k: of_queries("k")?,
            radius: of_queries("radius")?,
            keep: self.keep.iter().map(|name| header.named(name, &self.flag("keep"))).collect::<Result<_>>()?,
            labelled: self.settings.emit != Some(Emit::Counts),
            ..Columns::default()
        };
        for &column in &position {
            header.only(column)?;
        }
        Ok(Columns { names, position, axes, ..columns })
    }

    fn position(&self, header: &Header) -> Result<(Vec<usize>, Axes)> {
        let metric = self.settings.args.question.metric;
        let is = |column: usize, names: &[&str]| names.contains(&header.normal[column].as_str());
        if !self.coords.is_empty() {
            let names = if self.no_header { expand_ranges(self.coords) } else { self.coords.to_vec() };
            ensure!(
                names.len() <= limits::DIMENSIONS,
                "{} is beyond {} dimensions",
                self.flag("coords"),
                limits::DIMENSIONS
            );
            let find =
                |name: &String| header.find(&[&normal(name)]).ok_or_else(|| header.lacks(name, &self.flag("coords")));
            let columns = names.iter().map(find).collect::<Result<Vec<_>>>()?;
            let on_sphere = matches!(metric, None | Some(Metric::Haversine));
            return Ok(match columns[..] {
                [text] if metric == Some(Metric::Levenshtein) || metric.is_none() && is(text, &["text"]) => {
                    (columns, Axes::Text)
                }
                [lat, lon] if is(lat, LATITUDE) && is(lon, LONGITUDE) => (columns, Axes::LatLon),
                [lon, lat] if on_sphere && is(lat, LATITUDE) && is(lon, LONGITUDE) => (vec![lat, lon], Axes::LatLon),
                _ => (columns, Axes::Numbers),
            });
        }
        let all = |axes: &[&[&str]]| axes.iter().map(|names| header.find(names)).collect::<Option<Vec<_>>>();
        let usual: [(&[&[&str]], _); 5] = [
            (&[LATITUDE, LONGITUDE], Axes::LatLon),
            (&[&["x"], &["y"], &["z"]], Axes::Xy),
            (&[&["x"], &["y"]], Axes::Xy),
            (&[&["vector"]], Axes::Numbers),
            (&[&["text"]], Axes::Text),
        ];
        let mut usual =
            usual.into_iter().filter(|(_, axes)| metric != Some(Metric::Levenshtein) || *axes == Axes::Text);
        usual.find_map(|(names, axes)| Some((all(names)?, axes))).with_context(|| {
            let flag = self.flag("coords");
            format!("no position (lat,lon or x,y or vector or text) among the columns {header}: name it with {flag}")
        })
    }
}

struct Header<'a> {
    names: &'a [String],
    normal: Vec<String>,
    /// The first column of each name, and whether there is a second.
    columns: HashMap<String, (usize, bool)>,
}

impl<'a> Header<'a> {
    fn new(names: &'a [String]) -> Self {
        let (normal, mut columns): (Vec<_>, _) = (names.iter().map(|name| normal(name)).collect(), HashMap::default());
        for (column, name) in normal.iter().enumerate() {
            let (first, repeated) = columns.entry(name.clone()).or_insert((column, false));
            *repeated = *first != column;
        }
        Self { names, normal, columns }
    }

    /// The column with the first of these names that is there.
    fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|&name| self.columns.get(name)).map(|&(first, _)| first)
    }

    fn only(&self, column: usize) -> Result<usize> {
        if self.columns[&self.normal[column]].1 {
            bail!("two columns are called {:?}: rename one", self.names[column]);
        }
        Ok(column)
    }

    fn usual(&self, names: &[&str]) -> Result<Option<usize>> {
        self.find(names).map(|column| self.only(column)).transpose()
    }

    fn named(&self, name: &str, flag: &str) -> Result<usize> {
        self.usual(&[&normal(name)])?.ok_or_else(|| self.lacks(name, flag))
    }

    fn lacks(&self, name: &str, flag: &str) -> anyhow::Error {
        anyhow!("no column {name:?} for {flag}, among the columns {self}")
    }
}

impl std::fmt::Display for Header<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 120;
        let names: Vec<_> = self.names.iter().take(SHOWN).map(crate::console::quoted).collect();
        write!(f, "{}{}", names.join(", "), if self.names.len() > SHOWN { ", ..." } else { "" })
    }
}

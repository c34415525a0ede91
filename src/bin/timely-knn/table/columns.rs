//! Finds which column of a table means what.

use anyhow::{Result, ensure};
use timely_knn::dynamic::meaning::{angles, is_one_edit};

use super::cells::Table;
use super::choice::{ColumnChoice, Side};
use super::header::{Header, normal};
use super::position::{self, PositionColumns};
use super::record::Axes;

const ID: &[&str] = &["id"];
const RULES: [&str; 2] = ["exit_margin", "dwell"];
const TIME: &[&str] = &["time", "timestamp"];

#[derive(Default)]
pub struct Columns {
    pub id: Option<usize>,
    /// None, a stamp, or a date and a time of day.
    pub time: Vec<usize>,
    pub group: Vec<usize>,
    pub op: Option<usize>,
    pub deleted: Option<usize>,
    pub k: Option<usize>,
    pub radius: Option<usize>,
    pub follow: Option<usize>,
    /// The exit margin and the dwell time.
    pub rules: [Option<usize>; 2],
    pub velocity: Vec<usize>,
    pub position: Vec<usize>,
    pub axes: Axes,
    pub shape: Option<usize>,
    pub hemispheres: Vec<usize>,
    pub keep: Vec<usize>,
    /// The columns that conditions read.
    pub attributes: Vec<usize>,
    /// There is a column of radii, or one that looks like it.
    pub has_radii: bool,
    /// There are times or operations, so one id may well come twice.
    pub has_updates: bool,
}

impl Columns {
    pub fn find(table: &impl Table, choice: &ColumnChoice) -> Result<Self> {
        let header = Header::new(table.names());
        let follow = choice.follow.as_ref().map(|name| header.named(name, &choice.flag("follow"))).transpose()?;
        let found = match position::find(&header, choice, &table.geometries()) {
            Err(_)
                if position::may_only_delete(&header, choice)
                    || follow.is_some() && !position::is_named(&header, choice) =>
            {
                PositionColumns::default()
            }
            found => found?,
        };
        let only_deletes = found.columns.is_empty() && follow.is_none();
        for &column in &found.columns {
            header.only(column)?;
        }
        let id = match &choice.id {
            Some(name) => Some(header.named(name, &choice.flag("id"))?),
            None => header.usual(ID)?,
        };
        let time = match &choice.time {
            Some(names) if choice.is_fragment => header.listed(names, "").unwrap_or_default(),
            Some(names) => header.listed(names, &choice.flag("time"))?,
            None => header.usual(TIME)?.into_iter().collect(),
        };
        ensure!(time.len() <= 2, "{} takes one column, or a date and a time of day", choice.flag("time"));
        let group =
            choice.group.iter().filter(|_| !only_deletes).map(|names| header.listed(names, &choice.flag("group")));
        // A request may lack the column that a flag names, and the queries may lack that of --op.
        let chosen = |given: &Option<String>, usual: &str, is_needed: bool| match given {
            Some(name) if is_needed || header.find(&[&normal(name)]).is_some() => {
                header.named(name, &choice.flag(usual)).map(Some)
            }
            _ => header.usual(&[usual]),
        };
        let needs_op = choice.side == Side::Points && !choice.is_fragment && table.has_shown_all_names();
        let op = chosen(&choice.op, "op", needs_op)?;
        // A coordinate that happens to be called k is not a limit.
        let of_queries = |given, usual| match choice.side {
            Side::Queries => {
                Ok(chosen(given, usual, !choice.is_fragment)?.filter(|column| !found.columns.contains(column)))
            }
            Side::Points => anyhow::Ok(None),
        };
        let (radius, deleted) = (of_queries(&choice.radius, "radius")?, header.usual(&["__deleted"])?);
        let is_like_radius =
            |name: &String| angles::words(name).iter().any(|word| word == "radius" || is_one_edit(word, "radius"));
        let others = header.names.iter().enumerate().filter(|(column, _)| !found.columns.contains(column));
        let has_radii =
            choice.side == Side::Queries && (radius.is_some() || others.map(|(_, name)| name).any(is_like_radius));
        // A delete still has to free the label, but reads none of its cells.
        let keep =
            choice.keep.iter().map(|name| if only_deletes { Ok(0) } else { header.named(name, &choice.flag("keep")) });
        Ok(Self {
            id,
            has_radii,
            has_updates: !time.is_empty() || op.is_some() || deleted.is_some(),
            time: if choice.ignore_time { Vec::new() } else { time },
            group: group.collect::<Result<Vec<_>>>()?.concat(),
            op,
            deleted,
            k: of_queries(&choice.k, "k")?,
            radius,
            follow,
            rules: if choice.reads_rules {
                [of_queries(&None, RULES[0])?, of_queries(&None, RULES[1])?]
            } else {
                [None; 2]
            },
            keep: keep.collect::<Result<_>>()?,
            shape: found.shape,
            hemispheres: found.hemispheres,
            position: found.columns,
            axes: found.axes,
            ..Self::default()
        })
    }

    /// Tells the table which columns will be read, among them those that may first appear in any row.
    pub fn select_in(&mut self, table: &mut impl Table, choice: &ColumnChoice) -> Result<()> {
        let (side, op) = (choice.side, choice.op.as_deref().unwrap_or("op"));
        let limits = [(&mut self.k, "k"), (&mut self.radius, "radius")].into_iter().filter(|_| side == Side::Queries);
        let limits = limits.chain(self.rules.iter_mut().zip(RULES).filter(|_| choice.reads_rules));
        for (column, name) in [(&mut self.op, op), (&mut self.deleted, "__deleted")].into_iter().chain(limits) {
            *column = column.or_else(|| table.reserve(name));
        }
        let single = [self.id, self.op, self.deleted, self.k, self.radius, self.shape, self.follow];
        let single = single.into_iter().chain(self.rules).flatten().chain(self.velocity.clone()).collect();
        let used = [&single, &self.time, &self.group, &self.position, &self.hemispheres, &self.keep, &self.attributes];
        let used = used.map(Vec::as_slice).concat();
        // These would change the meaning of the rows before them.
        let lacks_shape =
            side == Side::Queries && self.shape.is_none() && self.position.len() == 2 && choice.coords.is_empty();
        let absent = [(ID, self.id.is_none()), (TIME, self.time.is_empty()), (&position::SHAPE[..2], lacks_shape)]
            .into_iter()
            .filter(|(_, absent)| *absent);
        table.select(&used, &absent.flat_map(|(names, _)| names).copied().collect::<Vec<_>>())
    }

    /// The columns other than the position, by their meanings.
    pub fn describe(&self, header: &Header) -> Vec<String> {
        let meanings = [
            ("shape", self.shape.as_slice()),
            ("hemisphere", &self.hemispheres),
            ("id", self.id.as_slice()),
            ("time", &self.time),
            ("group", &self.group),
            ("op", self.op.as_slice()),
            ("deletes", self.deleted.as_slice()),
            ("k", self.k.as_slice()),
            ("radius", self.radius.as_slice()),
            ("follow", self.follow.as_slice()),
            ("exit margin", self.rules[0].as_slice()),
            ("dwell time", self.rules[1].as_slice()),
            ("velocity", &self.velocity),
        ];
        let taken = meanings.into_iter().filter(|(_, columns)| !columns.is_empty());
        taken.map(|(meaning, columns)| format!("{meaning} {}", header.quote(columns))).collect()
    }
}

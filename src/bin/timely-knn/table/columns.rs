//! Finds which column of a table means what.

use anyhow::{Result, ensure};

use super::cells::Table;
use super::choice::{ColumnChoice, Side};
use super::header::Header;
use super::position::{self, PositionColumns};
use super::record::Axes;

const ID: &[&str] = &["id"];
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
    pub position: Vec<usize>,
    pub axes: Axes,
    pub keep: Vec<usize>,
    /// Those that conditions read.
    pub attributes: Vec<usize>,
    pub doubt: Option<String>,
}

impl Columns {
    pub fn find(table: &impl Table, choice: &ColumnChoice) -> Result<Self> {
        let header = Header::new(table.names());
        let found = match position::find(&header, choice, table.geometry()) {
            Err(_) if position::may_only_delete(&header, choice) => PositionColumns::default(),
            found => found?,
        };
        let only_deletes = found.columns.is_empty();
        for &column in &found.columns {
            header.only(column)?;
        }
        let id = match &choice.id {
            Some(name) => Some(header.named(name, &choice.flag("id"))?),
            None => header.usual(ID)?,
        };
        let time = match &choice.time {
            Some(names) if choice.is_posted => header.listed(names, "").unwrap_or_default(),
            Some(names) => header.listed(names, &choice.flag("time"))?,
            None => header.usual(TIME)?.into_iter().collect(),
        };
        ensure!(time.len() <= 2, "{} takes one column, or a date and a time of day", choice.flag("time"));
        let group =
            choice.group.iter().filter(|_| !only_deletes).map(|names| header.listed(names, &choice.flag("group")));
        // A coordinate that happens to be called k is not a limit.
        let of_queries = |name| match choice.side {
            Side::Queries => Ok(header.usual(&[name])?.filter(|column| !found.columns.contains(column))),
            Side::Points => anyhow::Ok(None),
        };
        // A delete still has to free the label, but reads none of its cells.
        let keep =
            choice.keep.iter().map(|name| if only_deletes { Ok(0) } else { header.named(name, &choice.flag("keep")) });
        Ok(Self {
            id,
            time: if choice.ignore_time { Vec::new() } else { time },
            group: group.collect::<Result<Vec<_>>>()?.concat(),
            op: header.usual(&["op"])?,
            deleted: header.usual(&["__deleted"])?,
            k: of_queries("k")?,
            radius: of_queries("radius")?,
            keep: keep.collect::<Result<_>>()?,
            attributes: Vec::new(),
            doubt: position::doubt(&header, choice, &found),
            position: found.columns,
            axes: found.axes,
        })
    }

    /// Tells the table which columns will be read, among them those that may first appear in any row.
    pub fn select_in(&mut self, table: &mut impl Table, side: Side) -> Result<()> {
        let limits = [(&mut self.k, "k"), (&mut self.radius, "radius")].into_iter().filter(|_| side == Side::Queries);
        for (column, name) in [(&mut self.op, "op"), (&mut self.deleted, "__deleted")].into_iter().chain(limits) {
            *column = column.or_else(|| table.reserve(name));
        }
        let single = [self.id, self.op, self.deleted, self.k, self.radius].into_iter().flatten().collect();
        let used = [&single, &self.time, &self.group, &self.position, &self.keep, &self.attributes];
        let used = used.map(Vec::as_slice).concat();
        // These would change the meaning of the rows before them.
        let absent = [(ID, self.id.is_none()), (TIME, self.time.is_empty())].into_iter().filter(|(_, absent)| *absent);
        table.select(&used, &absent.flat_map(|(names, _)| names).copied().collect::<Vec<_>>())
    }

    /// The columns other than the position, by their meanings.
    pub fn describe(&self, header: &Header) -> Vec<String> {
        let meanings = [
            ("id", self.id.as_slice()),
            ("time", &self.time),
            ("group", &self.group),
            ("op", self.op.as_slice()),
            ("deletes", self.deleted.as_slice()),
            ("k", self.k.as_slice()),
            ("radius", self.radius.as_slice()),
        ];
        let taken = meanings.into_iter().filter(|(_, columns)| !columns.is_empty());
        taken.map(|(meaning, columns)| format!("{meaning} {}", header.quote(columns))).collect()
    }
}

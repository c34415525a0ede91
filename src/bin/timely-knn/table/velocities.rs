//! Reads the velocity that a point states.

use anyhow::Result;
use timely_knn::dynamic::Checks;

use super::cells::{Table, Typed};
use super::header::{Header, normal};
use super::numbers::NumberReader;
use crate::fault::{Fault, bad, quoted};

#[derive(Clone, Default)]
pub struct VelocityChoice {
    /// A column for each axis, or a speed and a course. Empty if no velocity is stated.
    pub columns: Vec<String>,
    /// For a speed: the metres a second that 1 stands for.
    pub unit: Option<f64>,
}

#[derive(Default)]
pub struct Velocity {
    /// Coordinates for each second or unit, or metres a second and degrees. Empty if the record states none.
    pub numbers: Vec<f64>,
    pub is_course: bool,
}

impl VelocityChoice {
    pub fn flag(&self, place: usize) -> &'static str {
        if self.unit.is_some() { ["--speed", "--course"][place] } else { "--velocity" }
    }

    /// Finds the velocity's columns. A request may lack them, and so may the first records of JSON.
    pub(super) fn find(&self, table: &mut impl Table, is_fragment: bool) -> Result<Vec<usize>> {
        let mut columns = Vec::new();
        for (place, name) in self.columns.iter().enumerate() {
            let found = Header::new(table.names()).usual(&[&normal(name)])?;
            let is_optional = is_fragment || !table.has_shown_all_names();
            match found.or_else(|| is_optional.then(|| table.reserve(name)).flatten()) {
                Some(column) => columns.push(column),
                None if is_fragment => return Ok(Vec::new()),
                None => return Err(Header::new(table.names()).lacks(name, self.flag(place))),
            }
        }
        Ok(columns)
    }

    #[inline]
    pub(super) fn read(
        &self,
        table: &impl Table,
        columns: &[usize],
        numbers: &mut NumberReader,
        velocity: &mut Velocity,
    ) -> Result<(), Fault> {
        velocity.numbers.clear();
        velocity.is_course = self.unit.is_some();
        for (place, &column) in columns.iter().enumerate() {
            let name = &table.names()[column];
            let number = match table.typed(column) {
                Some(Typed::Float(number)) => number,
                _ => match &*table.cell(column)? {
                    cell if cell.trim_ascii().is_empty() => continue,
                    cell => numbers.read(cell, name)?,
                },
            };
            velocity.numbers.push(match (self.unit, place) {
                _ if !Checks::is_speed(number) => {
                    return Err(bad!("{} is {number:e}, which is no velocity", quoted(name)));
                }
                (Some(_), 0) if number < 0.0 => return Err(bad!("the speed in {} is negative", quoted(name))),
                (Some(unit), 0) => number * unit,
                (Some(_), _) if !Checks::is_course(number) => {
                    return Err(bad!("the course in {} is {number}, and must be from 0 to 360", quoted(name)));
                }
                _ => number,
            });
        }
        if velocity.numbers.len() < columns.len() {
            velocity.numbers.clear();
        }
        Ok(())
    }
}

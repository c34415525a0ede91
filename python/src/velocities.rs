//! The velocities of one call, and the tracks that they make of its places.

use numpy::{PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use timely_knn::Track;
use timely_knn::dynamic::meaning::speeds::{PER_NANOSECOND, SPEED_UNITS};
use timely_knn::dynamic::{Checks, Place};

use crate::columns::bad_row;

/// One for each row, for a second or for a unit of integer times. A row with a NaN states none.
pub struct Velocities {
    numbers: Vec<f64>,
    width: usize,
    /// If a row is a speed and a course: the metres a second that a speed of 1 is.
    unit: Option<f64>,
}

impl FromPyObject<'_, '_> for Velocities {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (matrix, unit): (PyReadonlyArray2<f64>, Option<String>) = given.extract()?;
        let names = SPEED_UNITS.map(|(name, _)| name).join(", ");
        let find = |unit| SPEED_UNITS.into_iter().find(|(name, _)| *name == unit).map(|(_, metres)| metres);
        let unit =
            unit.map(|unit| find(unit).ok_or(PyValueError::new_err(format!("speed_unit must be one of {names}"))));
        let all = Self { numbers: matrix.as_slice()?.to_vec(), width: matrix.shape()[1], unit: unit.transpose()? };
        for (row, numbers) in all.numbers.chunks(all.width).enumerate() {
            let lacks = |is_good: fn(f64) -> bool, number: f64| !number.is_nan() && !is_good(number);
            let fault = match *numbers {
                [speed, _] if all.unit.is_some() && (speed < 0.0 || lacks(Checks::is_speed, speed)) => {
                    "speed must be finite, and not negative"
                }
                [_, course] if all.unit.is_some() && lacks(Checks::is_course, course) => "course must be from 0 to 360",
                _ if numbers.iter().any(|&part| lacks(Checks::is_speed, part)) => "velocities must be finite",
                _ => continue,
            };
            return Err(bad_row(row, fault));
        }
        Ok(all)
    }
}

impl Velocities {
    pub fn state(&self, row: usize, fix: Track<Place>, has_dates: bool) -> Track<Place> {
        let scale = if has_dates { PER_NANOSECOND } else { 1.0 };
        match (&self.numbers[row * self.width..][..self.width], self.unit) {
            (numbers, _) if numbers.iter().any(|number| number.is_nan()) => fix,
            (&[speed, course], Some(unit)) => fix.with_course(speed * unit * scale, course),
            (parts, _) => fix.with_velocity(&parts.iter().map(|part| part * scale).collect::<Vec<_>>()),
        }
    }
}

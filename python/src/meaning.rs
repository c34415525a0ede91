//! The library's rules on names and reference systems, for the Python half. It holds a system as JSON.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use timely_knn::dynamic::meaning::{System, angles};

pub fn stored(system: &System) -> String {
    serde_json::to_string(system).expect("it has only plain fields")
}

/// From a code, WKT or PROJJSON.
#[pyfunction]
pub fn system_of(text: &str) -> Option<String> {
    System::of_text(text).as_ref().map(stored)
}

/// Refuses a system that differs from the `earlier` one, or is not in degrees `on_globe`. Gives whether it is in degrees.
#[pyfunction]
pub fn check_system(system: &str, earlier: Option<&str>, on_globe: bool) -> PyResult<bool> {
    let check = || {
        let read = |text| serde_json::from_str::<System>(text).map_err(|error| error.to_string());
        let system = read(system)?;
        earlier.map_or(Ok(()), |earlier| system.check_beside(&read(earlier)?))?;
        if on_globe { system.check_degrees().map(|()| true) } else { Ok(system.is_degrees) }
    };
    check().map_err(|reason| PyValueError::new_err(format!("the geometry cannot be used: {reason}")))
}

#[pyfunction]
pub fn is_longitude_first(first: &str, second: &str) -> Option<bool> {
    angles::is_longitude_first(first, second)
}

#[pyfunction]
pub fn look_like_degrees(first: &str, second: &str) -> bool {
    angles::hint_at_degrees(first, second) || angles::hint_at_degrees(second, first)
}

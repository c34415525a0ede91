//! The units that speeds come in, and the moments that closest approaches are told at.

/// Each unit's name, and the metres a second that it stands for.
pub const SPEED_UNITS: [(&str, f64); 4] =
    [("kn", 1852.0 / 3600.0), ("km/h", 1.0 / 3.6), ("m/s", 1.0), ("mph", 0.447_04)];

/// Dates count in nanoseconds, and their velocities are given for a second.
pub const PER_NANOSECOND: f64 = 1e-9;

/// A date in nanoseconds, to the nearest millisecond. No velocity is known well enough for more.
pub fn nearest_millisecond(date: i128) -> i128 {
    date.saturating_add(500_000).div_euclid(1_000_000) * 1_000_000
}

//! Degrees, unit vectors and metres on the globe.

use crate::kernel::exact;

pub(super) const EARTH_RADIUS: f64 = 6_371_008.8;
pub(crate) const METRES_PER_DEGREE: f64 = EARTH_RADIUS * (std::f64::consts::PI / 180.0);

/// Reduces in degrees, where it is exact, so that 180 and -180 meet. `libm` gives the same bits on every platform.
pub(super) fn sin_cos(degrees: f64) -> (f64, f64) {
    let turn = degrees % 360.0;
    let quarters = (turn / 90.0).round();
    let (sin, cos) = libm::sincos((turn - quarters * 90.0).to_radians());
    match (quarters as i32).rem_euclid(4) {
        0 => (sin, cos),
        1 => (cos, -sin),
        2 => (-sin, -cos),
        _ => (-cos, sin),
    }
}

pub(super) fn unit_vector(degrees: &[f64]) -> [f64; 3] {
    let ((sin_lat, cos_lat), (sin_lon, cos_lon)) = (sin_cos(degrees[0]), sin_cos(degrees[1]));
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}

/// The canonical distance between unit vectors. Unlike an arcsine, this form stays accurate at the antipodes.
pub(super) fn arc(a: &[f64], b: &[f64]) -> f64 {
    let opposite = [-b[0], -b[1], -b[2]];
    2.0 * EARTH_RADIUS * libm::atan2(exact::euclidean(&a[..3], &b[..3]), exact::euclidean(&a[..3], &opposite))
}

/// The straight line between unit vectors that are `metres` apart.
pub(super) fn chord(metres: f64) -> f64 {
    2.0 * libm::sin((metres / (2.0 * EARTH_RADIUS)).min(std::f64::consts::FRAC_PI_2))
}

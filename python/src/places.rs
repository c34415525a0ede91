//! The positions of one call, read in place from NumPy's memory where they are numbers.

use arrow_array::{Array, LargeStringArray};
use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use timely_knn::dynamic::meaning::{HASHES_JUDGED, is_decimal};
use timely_knn::dynamic::{Checks, Extras, Metric, Place, RecordError};
use timely_knn::geo_types::{Geometry, LineString, MultiLineString, MultiPoint, MultiPolygon, Polygon};

use crate::columns::{Column, Texts};
use crate::plan::Layout;

/// A kind of GeoJSON geometry, and its polygons' paths. Other kinds have all their paths as one polygon's.
type Outline<'py> = (String, Vec<Vec<PyReadonlyArray2<'py, f64>>>);

/// What keeps [`Places`] alive. Matrices are in row order, and have at least one column.
pub enum HeldPlaces<'py> {
    Singles(PyReadonlyArray2<'py, f32>),
    Doubles(PyReadonlyArray2<'py, f64>),
    Bytes(PyReadonlyArray2<'py, u8>),
    Texts(LargeStringArray),
    Shapes(Vec<Geometry>),
    /// The ids of the points that queries follow.
    Followed(Column),
}

impl<'py> FromPyObject<'_, 'py> for HeldPlaces<'py> {
    type Error = PyErr;

    fn extract(places: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(matrix) = places.cast::<PyArray2<f64>>() {
            Ok(Self::Doubles(matrix.try_readonly()?))
        } else if let Ok(matrix) = places.cast::<PyArray2<f32>>() {
            Ok(Self::Singles(matrix.try_readonly()?))
        } else if let Ok(matrix) = places.cast::<PyArray2<u8>>() {
            Ok(Self::Bytes(matrix.try_readonly()?))
        } else if let Ok(texts) = places.cast::<Texts>() {
            Ok(Self::Texts(texts.get().0.clone()))
        } else if places.is_instance_of::<pyo3::types::PyTuple>() {
            Ok(Self::Followed(places.extract::<(Column,)>()?.0))
        } else {
            Ok(Self::Shapes(places.extract::<Vec<Outline>>()?.iter().map(geometry).collect()))
        }
    }
}

fn geometry((kind, polygons): &Outline) -> Geometry {
    let line = |path: &PyReadonlyArray2<f64>| path.as_array().outer_iter().map(|at| (at[0], at[1])).collect();
    let polygon = |paths: &Vec<_>| {
        let mut rings = paths.iter().map(line);
        Polygon::new(rings.next().unwrap_or(LineString(Vec::new())), rings.collect())
    };
    let lines = polygons.iter().flatten().map(line);
    if kind.ends_with("Polygon") {
        return MultiPolygon(polygons.iter().map(polygon).collect()).into();
    }
    if kind.ends_with("LineString") {
        return MultiLineString(lines.collect()).into();
    }
    match lines.flat_map(LineString::into_points).collect::<Vec<_>>() {
        points if points.len() == 1 => points[0].into(),
        points => MultiPoint(points).into(),
    }
}

impl HeldPlaces<'_> {
    pub fn lend(&self) -> PyResult<Places<'_>> {
        Ok(match self {
            Self::Singles(matrix) => Places::Singles(matrix.as_slice()?, matrix.shape()[1]),
            Self::Doubles(matrix) => Places::Doubles(matrix.as_slice()?, matrix.shape()[1]),
            Self::Bytes(matrix) => Places::Bytes(matrix.as_slice()?, matrix.shape()[1]),
            Self::Texts(texts) => Places::Texts(texts),
            Self::Shapes(shapes) => Places::Shapes(shapes),
            Self::Followed(ids) => Places::Followed(ids),
        })
    }
}

/// A matrix comes with its width.
pub enum Places<'a> {
    Singles(&'a [f32], usize),
    Doubles(&'a [f64], usize),
    Bytes(&'a [u8], usize),
    Texts(&'a LargeStringArray),
    Shapes(&'a [Geometry]),
    Followed(&'a Column),
}

impl Places<'_> {
    pub fn len(&self) -> usize {
        match *self {
            Self::Singles(numbers, width) => numbers.len() / width,
            Self::Doubles(numbers, width) => numbers.len() / width,
            Self::Bytes(bytes, width) => bytes.len() / width,
            Self::Texts(texts) => texts.len(),
            Self::Shapes(shapes) => shapes.len(),
            Self::Followed(ids) => ids.len(),
        }
    }

    /// `None` for a single point.
    pub fn shape(&self, row: usize) -> Option<&Geometry> {
        let Self::Shapes(shapes) = self else { return None };
        Some(&shapes[row]).filter(|shape| !matches!(shape, Geometry::Point(_)))
    }

    pub fn extras(&self, row: usize) -> Extras {
        let follow = if let Self::Followed(ids) = self { Some(ids.text(row).into_owned()) } else { None };
        Extras { follow, ..Extras::default() }
    }

    /// Whether the first texts could as well be decimal numbers.
    pub fn are_decimal(&self) -> bool {
        let Self::Texts(texts) = self else { return false };
        !texts.is_empty() && texts.iter().flatten().take(HASHES_JUDGED).all(|hash| is_decimal(hash.as_bytes()))
    }

    /// The least layout from `layout` on that holds these places exactly. There must be some.
    pub fn grow(&self, mut layout: Layout, metric: Metric) -> Layout {
        layout.length = layout.length.or(match *self {
            Self::Singles(_, width) | Self::Doubles(_, width) => Some(width),
            Self::Bytes(_, width) => Some(2 * width),
            Self::Texts(texts) if metric == Metric::Hamming => {
                let hash = texts.value(0);
                Some(hash.strip_prefix("0x").or(hash.strip_prefix("0X")).unwrap_or(hash).len())
            }
            Self::Texts(_) | Self::Followed(_) => None,
            Self::Shapes(_) => Some(2),
        });
        match self {
            Self::Doubles(numbers, _) if !layout.holds_doubles() => {
                layout.doubles = numbers.iter().any(|&number| f64::from(number as f32) != number);
            }
            Self::Shapes(_) => layout.shapes = true,
            Self::Followed(ids) => (layout.followers, layout.named) = (true, layout.named || !ids.is_natural()),
            _ => {}
        }
        layout
    }

    /// `buffer` saves an allocation for each row.
    #[inline]
    pub fn check(&self, row: usize, checks: &Checks, buffer: &mut Vec<f64>) -> Result<(), RecordError> {
        buffer.clear();
        match *self {
            Self::Singles(numbers, width) => buffer.extend(of_row(numbers, width, row).iter().copied().map(f64::from)),
            Self::Doubles(numbers, width) => buffer.extend_from_slice(of_row(numbers, width, row)),
            Self::Bytes(bytes, width) => return checks.text(&hex::encode(of_row(bytes, width, row))),
            Self::Texts(texts) => return checks.text(&texts.value(row).to_owned()),
            Self::Shapes(shapes) => return checks.shape(&shapes[row]),
            Self::Followed(_) => return Ok(()),
        }
        checks.coordinates(buffer)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Place {
        match *self {
            Self::Doubles(numbers, width) => Place::doubles(of_row(numbers, width, row)),
            Self::Singles(numbers, width) => Place::Singles(of_row(numbers, width, row).to_vec()),
            Self::Bytes(bytes, width) => Place::Text(hex::encode(of_row(bytes, width, row))),
            Self::Texts(texts) => Place::Text(texts.value(row).to_owned()),
            Self::Shapes(shapes) => Place::Shape(Box::new(shapes[row].clone())),
            Self::Followed(_) => Place::doubles(&[]),
        }
    }
}

#[inline]
fn of_row<T>(matrix: &[T], width: usize, row: usize) -> &[T] {
    &matrix[row * width..][..width]
}

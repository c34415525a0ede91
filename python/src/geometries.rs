//! A GeoArrow column, in any encoding. It is read only if it is used as positions.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef};
use arrow_cast::cast;
use arrow_schema::DataType;
use numpy::{PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use timely_knn::dynamic::meaning::geometry::{self, Flaw};
use timely_knn::dynamic::meaning::{Declared, paths};
use timely_knn::geo_types::{Geometry, LineString, Point, Polygon};

use crate::columns::bad_row;

#[pyclass(frozen, module = "timely_knn._native")]
pub struct Geometries(pub ArrayRef, pub Declared);

#[pymethods]
impl Geometries {
    #[getter]
    fn system(&self) -> Option<String> {
        self.1.system.as_ref().map(crate::meaning::stored)
    }

    /// A matrix of x and y if all are points, and else each one's GeoJSON type with the paths of its polygons.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (Self(array, declared), mut all) = (self, Vec::new());
        let bytes = declared.native.is_none().then(|| cast(array, &DataType::LargeBinary).ok()).flatten();
        for row in 0..array.len() {
            let read = match (&bytes, declared.native) {
                _ if array.is_null(row) => Err(Flaw::Empty),
                (Some(bytes), _) => geometry::from_bytes(bytes.as_binary::<i64>().value(row)).map(|(read, _)| read),
                (_, Some("Point")) => corner(array, row).map(|[x, y]| Point::new(x, y).into()).ok_or(Flaw::Unreadable),
                (_, Some(kind)) => {
                    json(array, row).map_or(Err(Flaw::Unreadable), |json| geometry::from_coordinates(kind, &json))
                }
                _ => Err(Flaw::Unreadable),
            };
            all.push(read.map_err(|flaw| bad_row(row, format!("the geometry {flaw}")))?);
            declared.check(&all[row]).map_err(|reason| bad_row(row, reason))?;
        }
        let point = |one: &Geometry| if let Geometry::Point(point) = one { Some([point.x(), point.y()]) } else { None };
        match all.iter().map(point).collect::<Option<Vec<_>>>() {
            Some(points) => PyArray1::from_vec(py, points.concat()).reshape([points.len(), 2])?.into_bound_py_any(py),
            None => all.iter().map(outline).collect::<Vec<_>>().into_bound_py_any(py),
        }
    }
}

/// Separated coordinates are a struct, and interleaved ones a list of a fixed size.
fn corner(array: &dyn Array, row: usize) -> Option<[f64; 2]> {
    let number = |numbers: &ArrayRef, at| Some(numbers.as_primitive_opt::<Float64Type>()?.value(at));
    if let Some(axes) = array.as_struct_opt() {
        return Some([number(axes.column_by_name("x")?, row)?, number(axes.column_by_name("y")?, row)?]);
    }
    let list = array.as_fixed_size_list_opt().filter(|list| list.value_length() >= 2)?;
    let start = row * list.value_length() as usize;
    Some([number(list.values(), start)?, number(list.values(), start + 1)?])
}

fn json(array: &dyn Array, row: usize) -> Option<String> {
    let items =
        array.as_list_opt::<i32>().map(|list| list.value(row)).or_else(|| Some(array.as_list_opt::<i64>()?.value(row)));
    let Some(items) = items else { return corner(array, row).map(|corner| format!("{corner:?}")) };
    Some(format!("[{}]", (0..items.len()).map(|item| json(&items, item)).collect::<Option<Vec<_>>>()?.join(",")))
}

fn outline(geometry: &Geometry) -> (&'static str, Vec<Vec<Vec<[f64; 2]>>>) {
    let path = |path: &LineString| path.coords().map(|corner| [corner.x, corner.y]).collect();
    let rings = |polygon: &Polygon| [polygon.exterior()].into_iter().chain(polygon.interiors()).map(path).collect();
    match geometry {
        Geometry::Point(point) => ("Point", vec![vec![vec![[point.x(), point.y()]]]]),
        Geometry::MultiPoint(points) => ("MultiPoint", vec![vec![points.iter().map(|at| [at.x(), at.y()]).collect()]]),
        Geometry::Polygon(polygon) => ("Polygon", vec![rings(polygon)]),
        Geometry::MultiPolygon(polygons) => ("MultiPolygon", polygons.iter().map(rings).collect()),
        lines => ("MultiLineString", vec![paths(lines).into_iter().map(path).collect()]),
    }
}

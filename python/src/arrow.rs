//! Arrow's capsules in and out, so that Polars and others need no PyArrow.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, Float32Type, Float64Type, Int64Type, UInt8Type, UInt64Type};
use arrow_array::{Array, ArrayIterator, ArrayRef, PrimitiveArray, StructArray, new_empty_array};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field, TimeUnit};
use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3_arrow::input::AnyArray;
use timely_knn::dynamic::meaning::Declared;

use crate::columns::{Column, Texts};
use crate::geometries::Geometries;

/// A column's path, its values, and their kind:
///
/// | Kind | Values |
/// |---|---|
/// | `values` | a NumPy array, or [`Texts`] |
/// | `utc` | times that had a zone |
/// | `gaps` | the digits of integers, of which some are missing |
/// | `booleans` | `true` and `false`, of which some are missing |
/// | `bytes` | hexadecimal digits |
/// | `decimals` | their digits |
/// | `geometries` | [`Geometries`] |
/// | `lists` | what [`lists`] gives |
/// | `other` | the name of a type that nothing here takes |
type Imported = (String, Py<PyAny>, &'static str);

fn refused(error: ArrowError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// The columns of a table, with those of its structs as `a.b`. An array is one column with no name.
#[pyfunction]
pub fn from_arrow(py: Python<'_>, source: AnyArray) -> PyResult<Vec<Imported>> {
    let (chunks, field) = source.into_chunked_array()?.into_inner();
    // Joined dictionaries can have more entries than their keys can count.
    let plain = without_dictionaries(field.data_type());
    let chunks = chunks.iter().map(|chunk| cast(chunk, &plain)).collect::<Result<Vec<_>, _>>().map_err(refused)?;
    let array = match &chunks[..] {
        [] => new_empty_array(&plain),
        _ => arrow_select::concat::concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(refused)?,
    };
    let mut columns = Vec::new();
    import(py, String::new(), &field, &array, &mut columns)?;
    Ok(columns)
}

fn without_dictionaries(stored: &DataType) -> DataType {
    let plain = |field: &Arc<Field>| Field::clone(field).with_data_type(without_dictionaries(field.data_type()));
    match stored {
        DataType::Dictionary(_, values) => without_dictionaries(values),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        other => other.clone(),
    }
}

fn import(py: Python<'_>, path: String, field: &Field, array: &ArrayRef, columns: &mut Vec<Imported>) -> PyResult<()> {
    let declared =
        field.extension_type_name().and_then(|name| Declared::of_geoarrow(name, field.extension_type_metadata()));
    if let Some(declared) = declared {
        columns.push((path, Geometries(Arc::clone(array), declared).into_py_any(py)?, "geometries"));
        return Ok(());
    }
    let (values, kind) = match array.data_type() {
        DataType::Struct(_) => {
            let (fields, children) = array.as_struct().flatten();
            return fields.iter().zip(&children).try_for_each(|(field, child)| {
                let path = if path.is_empty() { field.name().clone() } else { format!("{path}.{}", field.name()) };
                import(py, path, field, child, columns)
            });
        }
        DataType::Timestamp(unit, zone) => (times(py, array, *unit)?, if zone.is_some() { "utc" } else { "values" }),
        DataType::Date32 | DataType::Date64 => {
            let stamps = cast(array, &DataType::Timestamp(TimeUnit::Second, None)).map_err(refused)?;
            (times(py, &stamps, TimeUnit::Second)?.call_method1("astype", ("datetime64[D]",))?, "values")
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)
            if item.data_type().is_numeric() || matches!(item.data_type(), DataType::Null | DataType::Boolean) =>
        {
            (lists(py, array, item.data_type())?, "lists")
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            let bytes = cast(array, &DataType::LargeBinary).map_err(refused)?;
            let digits = bytes.as_binary::<i64>().iter().map(|bytes| bytes.map(hex::encode));
            (Texts(digits.collect()).into_bound_py_any(py)?, "bytes")
        }
        other if other.is_nested() => (other.to_string().into_bound_py_any(py)?, "other"),
        other if other.is_decimal() => {
            let texts = cast(array, &DataType::LargeUtf8).map_err(refused)?;
            let fewest = |text| {
                if str::contains(text, '.') { str::trim_end_matches(text, '0').trim_end_matches('.') } else { text }
            };
            (
                Texts(texts.as_string::<i64>().iter().map(|text| text.map(fewest)).collect()).into_bound_py_any(py)?,
                "decimals",
            )
        }
        other if other.is_floating() => (numbers(py, array)?, "values"),
        other if (other.is_integer() || *other == DataType::Boolean) && array.null_count() == 0 => {
            (numbers(py, array)?, "values")
        }
        other => {
            let texts = cast(array, &DataType::LargeUtf8).map_err(refused)?;
            (
                Texts(texts.as_string().clone()).into_bound_py_any(py)?,
                match other {
                    DataType::Boolean => "booleans",
                    _ if other.is_integer() => "gaps",
                    _ => "values",
                },
            )
        }
    };
    columns.push((path, values.unbind(), kind));
    Ok(())
}

fn filled<'py, T: ArrowPrimitiveType<Native: Element>>(
    py: Python<'py>,
    array: &ArrayRef,
    missing: T::Native,
) -> PyResult<Bound<'py, PyAny>> {
    let array = cast(array, &T::DATA_TYPE).map_err(refused)?;
    let array = array.as_primitive::<T>();
    Ok(match array.null_count() {
        0 => PyArray1::from_slice(py, array.values()),
        _ => PyArray1::from_iter(py, array.iter().map(|value| value.unwrap_or(missing))),
    }
    .into_any())
}

/// A missing number is NaN.
fn numbers<'py>(py: Python<'py>, array: &ArrayRef) -> PyResult<Bound<'py, PyAny>> {
    match (array.data_type(), array.null_count()) {
        (DataType::Float16 | DataType::Float32, _) => filled::<Float32Type>(py, array, f32::NAN),
        (DataType::Boolean, 0) => Ok(PyArray1::from_iter(py, array.as_boolean().values()).into_any()),
        (DataType::UInt8, 0) => filled::<UInt8Type>(py, array, 0),
        (DataType::UInt64, 0) => filled::<UInt64Type>(py, array, 0),
        (other, 0) if other.is_integer() => {
            filled::<Int64Type>(py, array, 0)?.call_method1("astype", (other.to_string().to_lowercase(),))
        }
        _ => filled::<Float64Type>(py, array, f64::NAN),
    }
}

fn times<'py>(py: Python<'py>, array: &ArrayRef, unit: TimeUnit) -> PyResult<Bound<'py, PyAny>> {
    let dtype = match unit {
        TimeUnit::Second => "datetime64[s]",
        TimeUnit::Millisecond => "datetime64[ms]",
        TimeUnit::Microsecond => "datetime64[us]",
        TimeUnit::Nanosecond => "datetime64[ns]",
    };
    // The least integer is NumPy's NaT.
    filled::<Int64Type>(py, array, i64::MIN)?.call_method1("view", (dtype,))
}

/// All the lists' numbers, and each list's length, which is -1 for a missing one.
fn lists<'py>(py: Python<'py>, array: &ArrayRef, item: &DataType) -> PyResult<Bound<'py, PyAny>> {
    let lists = cast(array, &DataType::new_large_list(item.clone(), true)).map_err(refused)?;
    let lists = lists.as_list::<i64>();
    let lengths = (0..lists.len()).map(|row| if lists.is_null(row) { -1 } else { lists.value_length(row) });
    let [start, end] = [0, lists.len()].map(|row| lists.offsets()[row] as usize);
    (numbers(py, &lists.values().slice(start, end - start))?, PyArray1::from_iter(py, lengths)).into_bound_py_any(py)
}

/// A stream of one batch. A column's kind is the Arrow type that it is cast to, such as `Boolean`, if it needs one.
#[pyfunction]
pub fn to_arrow<'py>(
    py: Python<'py>,
    columns: Vec<(String, Bound<'py, PyAny>, Option<String>)>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let mut arrays = Vec::new();
    for (name, values, kind) in columns {
        let array: ArrayRef = match values.cast::<PyArray1<f64>>() {
            Ok(floats) => Arc::new(PrimitiveArray::<Float64Type>::from(floats.to_vec()?)),
            Err(_) => match values.extract()? {
                // NumPy's mark for no date is the least integer.
                Column::Signed(dates) if kind.is_some() => Arc::new(PrimitiveArray::<Int64Type>::from_iter(
                    dates.into_iter().map(|date| (date > i64::MIN).then_some(date)),
                )),
                Column::Signed(numbers) => Arc::new(PrimitiveArray::<Int64Type>::from(numbers)),
                Column::Unsigned(numbers) => Arc::new(PrimitiveArray::<UInt64Type>::from(numbers)),
                Column::Texts(texts) => Arc::new(texts),
            },
        };
        let array = kind.map_or(Ok(Arc::clone(&array)), |kind| cast(&array, &kind.parse()?)).map_err(refused)?;
        arrays.push((Arc::new(Field::new(name, array.data_type().clone(), true)), array));
    }
    let table: ArrayRef = Arc::new(StructArray::from(arrays));
    let field = Arc::new(Field::new("", table.data_type().clone(), false));
    Ok(pyo3_arrow::ffi::to_stream_pycapsule(py, Box::new(ArrayIterator::new([Ok(table)], field)), None)?)
}

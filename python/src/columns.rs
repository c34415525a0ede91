//! Columns of ids, groups and attributes. All but integers are held as their text, which is what conditions read.

use std::borrow::Cow;
use std::fmt::{Debug, Display};

use arrow_array::{Array, LargeStringArray};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString};
use timely_knn::dynamic::Id;
use timely_knn::dynamic::expression::Cell;

pub fn bad_row(row: usize, reason: impl Display) -> PyErr {
    PyValueError::new_err(format!("row {row}: {reason}"))
}

/// A column of one value serves every row.
#[inline]
pub fn at<T>(values: &[T], row: usize) -> &T {
    &values[row.min(values.len() - 1)]
}

/// A column of texts, of which some may be missing.
#[pyclass(frozen, module = "timely_knn._native")]
pub struct Texts(pub LargeStringArray);

impl Texts {
    /// A whole number has no point, so that 1.0 is in the group of 1. NaN is missing.
    pub fn of_floats<F: Copy + Debug + Into<f64>>(values: impl Iterator<Item = F>) -> Self {
        let text = |value: F| match value.into() {
            number if number.is_nan() => None,
            number if number.fract() == 0.0 && number.abs() < 1e19 => Some((number as i128).to_string()),
            _ => Some(format!("{value:?}")),
        };
        Self(values.map(text).collect())
    }
}

#[pymethods]
impl Texts {
    /// `spell(row, value)` gives the text of each value that is not one.
    #[staticmethod]
    fn from_objects(values: &Bound<'_, PyAny>, spell: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut texts = arrow_array::builder::LargeStringBuilder::new();
        for (row, value) in values.try_iter()?.enumerate() {
            let value = value?;
            let value = if value.is_instance_of::<PyString>() { value } else { spell.call1((row, value))? };
            let text = value.cast::<PyString>().ok().map(|text| text.to_str()).transpose();
            texts.append_option(text.map_err(|error| bad_row(row, error))?);
        }
        Ok(Self(texts.finish()))
    }

    /// From NumPy's fixed-width texts, which are padded with zeros.
    #[staticmethod]
    fn from_code_points(matrix: &Bound<'_, PyArray2<u32>>) -> PyResult<Self> {
        let matrix = matrix.try_readonly()?;
        let text = |(row, points): (usize, numpy::ndarray::ArrayView1<'_, u32>)| {
            let length = points.iter().rposition(|&point| point != 0).map_or(0, |last| last + 1);
            let text: Option<String> = points.iter().take(length).map(|&point| char::from_u32(point)).collect();
            text.map(Some).ok_or_else(|| bad_row(row, "the text is not valid Unicode"))
        };
        matrix.as_array().outer_iter().enumerate().map(text).collect::<PyResult<_>>().map(Self)
    }

    #[staticmethod]
    fn from_floats(values: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(match values.cast::<PyArray1<f32>>() {
            Ok(singles) => Self::of_floats(singles.to_vec()?.into_iter()),
            Err(_) => Self::of_floats(values.cast::<PyArray1<f64>>()?.to_vec()?.into_iter()),
        })
    }

    fn first_missing(&self) -> Option<usize> {
        self.0.nulls()?.iter().position(|present| !present)
    }

    fn __getitem__(&self, row: usize) -> PyResult<Option<&str>> {
        if row >= self.0.len() {
            return Err(PyIndexError::new_err(row));
        }
        Ok(self.0.is_valid(row).then(|| self.0.value(row)))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }
}

pub enum Column {
    Signed(Vec<i64>),
    Unsigned(Vec<u64>),
    Texts(LargeStringArray),
}

impl Column {
    /// A missing value is the empty text.
    pub fn text(&self, row: usize) -> Cow<'_, str> {
        match self {
            Self::Signed(numbers) => at(numbers, row).to_string().into(),
            Self::Unsigned(numbers) => at(numbers, row).to_string().into(),
            Self::Texts(texts) => {
                let row = row.min(texts.len() - 1);
                if texts.is_null(row) { "" } else { texts.value(row) }.into()
            }
        }
    }

    #[inline]
    pub fn id(&self, row: usize) -> Id {
        match self {
            Self::Signed(numbers) if numbers[row] >= 0 => Id::from_number(numbers[row].cast_unsigned()),
            Self::Unsigned(numbers) => Id::from_number(numbers[row]),
            _ => Id::from_text(&self.text(row)),
        }
    }

    /// Whether all its ids are [numbers](Id::number).
    pub fn is_natural(&self) -> bool {
        match self {
            Self::Signed(numbers) => numbers.iter().all(|&number| number >= 0),
            Self::Unsigned(_) => true,
            Self::Texts(_) => false,
        }
    }

    pub fn cell(&self, row: usize) -> Cell {
        match self {
            Self::Signed(numbers) => Cell::from(*at(numbers, row)),
            _ => Cell::new(&self.text(row)),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Signed(numbers) => numbers.len(),
            Self::Unsigned(numbers) => numbers.len(),
            Self::Texts(texts) => texts.len(),
        }
    }
}

impl FromPyObject<'_, '_> for Column {
    type Error = PyErr;

    fn extract(column: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(texts) = column.cast::<Texts>() {
            Ok(Self::Texts(texts.get().0.clone()))
        } else if let Ok(numbers) = column.cast::<PyArray1<i64>>() {
            Ok(Self::Signed(numbers.to_vec()?))
        } else {
            Ok(Self::Unsigned(column.cast::<PyArray1<u64>>()?.to_vec()?))
        }
    }
}

/// One time, or one for each row. With none, a call happens at the engine's time.
pub struct Times(pub Vec<i64>);

impl Times {
    #[inline]
    pub fn of(&self, row: usize, latest: i128) -> i128 {
        if self.0.is_empty() { latest } else { (*at(&self.0, row)).into() }
    }
}

impl FromPyObject<'_, '_> for Times {
    type Error = PyErr;

    fn extract(times: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(match times {
            _ if times.is_none() => Vec::new(),
            _ if times.is_instance_of::<PyInt>() => vec![times.extract()?],
            _ => times.cast::<PyArray1<i64>>()?.to_vec()?,
        }))
    }
}

//! Reads Parquet's lists of floats, which are most of a file of embeddings.
//!
//! Parquet gives each element two levels: a repetition level of 0 starts a row, and the highest definition level means
//! that nothing is null. Arrow's reader branches on both for every element, which costs more than the rest of the
//! decoding. Where nothing is null, it is enough to find the zeros.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, ListArray, PrimitiveArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use parquet::basic::Type;
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{self, DoubleType, FloatType};
use parquet::schema::types::ColumnDescPtr;

use super::arrow_cells::item_type;

/// Reads so many more rows of one column.
pub type VectorReader = Box<dyn FnMut(usize) -> Result<ArrayRef> + Send>;

pub fn is_vector(stored: &DataType, leaf: &ColumnDescPtr) -> bool {
    let types = (item_type(stored), leaf.physical_type());
    leaf.max_rep_level() == 1
        && matches!(types, (Some(DataType::Float32), Type::FLOAT) | (Some(DataType::Float64), Type::DOUBLE))
}

pub fn reader(leaf: ColumnDescPtr, pages: Box<dyn PageReader>) -> VectorReader {
    match leaf.physical_type() {
        Type::FLOAT => typed_reader::<FloatType, Float32Type>(leaf, pages),
        _ => typed_reader::<DoubleType, Float64Type>(leaf, pages),
    }
}

fn typed_reader<P, A>(leaf: ColumnDescPtr, pages: Box<dyn PageReader>) -> VectorReader
where
    P: data_type::DataType,
    A: ArrowPrimitiveType<Native = P::T>,
    P::T: arrow_buffer::ArrowNativeType,
{
    let present = leaf.max_def_level();
    // The least level at which there is an element, be it null. One less is an empty list, and below that a null one.
    let element = present - i16::from(leaf.self_type().is_optional());
    let mut column = ColumnReaderImpl::<P>::new(leaf, pages);
    let (mut definitions, mut repetitions) = (Vec::new(), Vec::new());
    Box::new(move |rows| {
        let mut values = Vec::with_capacity(definitions.len());
        definitions.clear();
        repetitions.clear();
        column.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
        let starts = row_starts(&repetitions);
        ensure!(starts.len() == rows + 1 && starts[0] == 0, "the columns differ in length");
        let (lengths, field) = (starts.windows(2), Arc::new(Field::new_list_field(A::DATA_TYPE, true)));
        if values.len() == definitions.len() {
            let offsets = OffsetBuffer::from_lengths(lengths.map(|row| row[1] - row[0]));
            let values = Arc::new(PrimitiveArray::<A>::try_new(values.into(), None)?);
            return Ok(Arc::new(ListArray::try_new(field, offsets, values, None)?));
        }
        let mut values = values.into_iter();
        let rows = lengths.map(|row| &definitions[row[0]..row[1]]).map(|levels| {
            let elements = levels.iter().filter(|&&level| level >= element);
            let elements: Vec<_> = elements.map(|&level| (level == present).then(|| values.next())?).collect();
            (levels[0] >= element - 1).then_some(elements)
        });
        Ok(Arc::new(ListArray::from_iter_primitive::<A, _, _>(rows)))
    })
}

/// Where each row starts, and then where the last one ends.
fn row_starts(repetitions: &[i16]) -> Vec<usize> {
    const BLOCK: usize = 32;
    let mut starts = Vec::new();
    for (index, block) in repetitions.chunks(BLOCK).enumerate() {
        // No early exit, so that the test vectorises.
        if block.iter().fold(false, |any, &level| any | (level == 0)) {
            starts.extend((index * BLOCK..).zip(block).filter(|(_, level)| **level == 0).map(|(at, _)| at));
        }
    }
    starts.push(repetitions.len());
    starts
}

//! Gives cells back the type that they had in the input. Attributes are held as text, which loses nothing.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::types::{
    ArrowTimestampType, Date32Type, Decimal128Type, DurationMicrosecondType, DurationMillisecondType,
    DurationNanosecondType, DurationSecondType, Float16Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Time64NanosecondType, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray, PrimitiveArray, StringArray, StructArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use jiff::civil;
use serde_json::value::RawValue;

use crate::clock::{Time, Unit};
use crate::fault::quoted;
use crate::table::CellType;

type Cells<'a> = [Option<&'a str>];

pub fn array(cell_type: &CellType, cells: &Cells) -> Result<ArrayRef> {
    Ok(match *cell_type {
        CellType::Text | CellType::Moment => Arc::new(cells.iter().collect::<StringArray>()),
        CellType::Boolean => Arc::new(each::<_, BooleanArray>(cells, |text| text.parse::<bool>().ok())?),
        CellType::Integer { bits: 8, signed: true } => parsed::<Int8Type>(cells)?,
        CellType::Integer { bits: 16, signed: true } => parsed::<Int16Type>(cells)?,
        CellType::Integer { bits: 32, signed: true } => parsed::<Int32Type>(cells)?,
        CellType::Integer { signed: true, .. } => parsed::<Int64Type>(cells)?,
        CellType::Integer { bits: 8, .. } => parsed::<UInt8Type>(cells)?,
        CellType::Integer { bits: 16, .. } => parsed::<UInt16Type>(cells)?,
        CellType::Integer { bits: 32, .. } => parsed::<UInt32Type>(cells)?,
        CellType::Integer { .. } => parsed::<UInt64Type>(cells)?,
        CellType::Float { bits: 16 } => parsed::<Float16Type>(cells)?,
        CellType::Float { bits: 32 } => parsed::<Float32Type>(cells)?,
        CellType::Float { .. } => {
            let is_exact =
                |text: &str, number: f64| text.parse::<i128>().ok().is_none_or(|integer| integer == number as i128);
            Arc::new(each::<_, PrimitiveArray<Float64Type>>(cells, |text| {
                text.parse().ok().filter(|&number| is_exact(text, number))
            })?)
        }
        CellType::Decimal { precision, scale } => {
            let unscaled: PrimitiveArray<Decimal128Type> =
                each(cells, |text| text.replace('.', "").parse::<i128>().ok())?;
            Arc::new(unscaled.with_precision_and_scale(precision, scale)?)
        }
        CellType::Day => {
            let days = |text: &str| {
                Some((text.parse::<civil::Date>().ok()?.duration_since(civil::date(1970, 1, 1)).as_hours() / 24) as i32)
            };
            Arc::new(each::<_, PrimitiveArray<Date32Type>>(cells, days)?)
        }
        CellType::Timestamp { unit, ref zone } => {
            let dates: Vec<_> = each(cells, timely_knn::dynamic::meaning::dates::iso_8601)?;
            timestamps(&dates, unit, zone.clone())?
        }
        CellType::TimeOfDay => {
            let since_midnight =
                |text: &str| Some(text.parse::<civil::Time>().ok()?.duration_since(civil::Time::MIN).as_nanos() as i64);
            Arc::new(each::<_, PrimitiveArray<Time64NanosecondType>>(cells, since_midnight)?)
        }
        CellType::Duration(unit @ Unit::S) => durations::<DurationSecondType>(cells, unit)?,
        CellType::Duration(unit @ Unit::Ms) => durations::<DurationMillisecondType>(cells, unit)?,
        CellType::Duration(unit @ Unit::Us) => durations::<DurationMicrosecondType>(cells, unit)?,
        CellType::Duration(unit @ Unit::Ns) => durations::<DurationNanosecondType>(cells, unit)?,
        CellType::Struct(ref fields) => structs(fields, cells)?,
        CellType::Binary => Arc::new(each::<_, BinaryArray>(cells, |text| hex::decode(text).ok())?),
        CellType::List(ref item) => list(item, cells)?,
    })
}

/// Parquet has no unit of seconds.
pub fn timestamps(dates: &[Option<Time>], unit: Unit, zone: Option<Arc<str>>) -> Result<ArrayRef> {
    fn counted<T: ArrowTimestampType>(dates: &[Option<Time>], scale: Time, zone: Option<Arc<str>>) -> Result<ArrayRef> {
        let counts = dates.iter().map(|date| date.map(|date| i64::try_from(date / scale)).transpose());
        let counts: PrimitiveArray<T> = counts.collect::<Result<_, _>>().ok().context(
            "Parquet's nanoseconds reach only from the year 1678 to 2261: use --slide 1us or more, or write CSV",
        )?;
        Ok(Arc::new(counts.with_timezone_opt(zone)))
    }

    match unit {
        Unit::S | Unit::Ms => counted::<TimestampMillisecondType>(dates, 1_000_000, zone),
        Unit::Us => counted::<TimestampMicrosecondType>(dates, 1_000, zone),
        Unit::Ns => counted::<TimestampNanosecondType>(dates, 1, zone),
    }
}

fn each<V, A: FromIterator<Option<V>>>(cells: &Cells, parse: impl Fn(&str) -> Option<V>) -> Result<A> {
    let misfit = |text| format!("{} is not of the type of the first records: write CSV or JSON Lines", quoted(text));
    cells.iter().map(|cell| cell.map(|text| parse(text).with_context(|| misfit(text))).transpose()).collect()
}

fn parsed<T: ArrowPrimitiveType<Native: FromStr>>(cells: &Cells) -> Result<ArrayRef> {
    let values: Vec<Option<T::Native>> = each(cells, |text| text.parse().ok())?;
    Ok(Arc::new(values.iter().collect::<PrimitiveArray<T>>()))
}

fn durations<T: ArrowPrimitiveType<Native = i64>>(cells: &Cells, unit: Unit) -> Result<ArrayRef> {
    let count = |text: &str| {
        (text.parse::<jiff::SignedDuration>().ok()?.as_nanos() / 10_i128.pow(unit.digits() as u32)).try_into().ok()
    };
    Ok(Arc::new(each::<i64, PrimitiveArray<T>>(cells, count)?))
}

/// A value within a list or a struct, as it would be in a cell of its own.
fn cell_of(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
}

fn structs(fields: &[(String, CellType)], cells: &Cells) -> Result<ArrayRef> {
    let objects: Vec<Option<HashMap<String, Box<RawValue>>>> = each(cells, |text| serde_json::from_str(text).ok())?;
    let child = |(name, cell_type): &(String, CellType)| {
        let values: Vec<_> = objects.iter().map(|object| cell_of(object.as_ref()?.get(name)?)).collect();
        let values = array(cell_type, &values.iter().map(Option::as_deref).collect::<Vec<_>>())?;
        Ok((Field::new(name, values.data_type().clone(), true), values))
    };
    let (fields, children): (Vec<_>, Vec<_>) = fields.iter().map(child).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields.into(), children, Some(objects.iter().map(Option::is_some).collect()))?))
}

fn list(item: &CellType, cells: &Cells) -> Result<ArrayRef> {
    let lists: Vec<Option<Vec<Box<RawValue>>>> = each(cells, |text| serde_json::from_str(text).ok())?;
    let items: Vec<_> = lists.iter().flatten().flatten().map(|value| cell_of(value)).collect();
    ensure!(i32::try_from(items.len()).is_ok(), "the lists are too long");
    let items = array(item, &items.iter().map(Option::as_deref).collect::<Vec<_>>())?;
    let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)));
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(field, offsets, items, Some(lists.iter().map(Option::is_some).collect()))?))
}

//! Reads one value of an Arrow array: as its own type, or as the text that a CSV export would have.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Date64Type, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DurationMicrosecondType,
    DurationMillisecondType, DurationNanosecondType, DurationSecondType, Float16Type, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, Time32MillisecondType, Time32SecondType, Time64MicrosecondType,
    Time64NanosecondType, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_schema::{DataType, TimeUnit};
use timely_knn::dynamic::meaning::dates;

use crate::clock::{Time, Unit};
use crate::fault::{Fault, bad};
use crate::table::{CellType, Typed};

const DAY: Time = 86_400 * 1_000_000_000;

/// A place in an array that is not null, and not a key into a dictionary.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    array: &'a dyn Array,
    row: usize,
}

impl<'a> Value<'a> {
    #[inline]
    pub fn at(array: &'a dyn Array, row: usize) -> Option<Self> {
        match array.data_type() {
            DataType::Null => None,
            _ if array.is_null(row) => None,
            DataType::Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                Self::at(dictionary.values(), Self { array: dictionary.keys(), row }.integer()?.try_into().ok()?)
            }
            _ => Some(Self { array, row }),
        }
    }

    /// A struct's field or a list's element.
    pub fn child(self, index: usize) -> Option<Self> {
        match self.array.as_struct_opt() {
            Some(fields) => Self::at(fields.columns().get(index)?, self.row),
            None => self.list().and_then(|(items, mut range)| Self::at(items, range.nth(index)?)),
        }
    }

    /// Visits a struct's fields by name, or a list's elements by index, but for those that are null.
    pub fn try_for_each_child(self, mut visit: impl FnMut(&str, Self) -> Result<(), Fault>) -> Result<(), Fault> {
        let mut visit = |name: &str, index| self.child(index).map_or(Ok(()), |child| visit(name, child));
        if let DataType::Struct(fields) = self.array.data_type() {
            return fields.iter().enumerate().try_for_each(|(index, field)| visit(field.name(), index));
        }
        let length = item_type(self.array.data_type()).and(self.list()).map_or(0, |(_, range)| range.len());
        (0..length).try_for_each(|index| visit(&index.to_string(), index))
    }

    fn get<T: ArrowPrimitiveType>(self) -> T::Native {
        self.array.as_primitive::<T>().value(self.row)
    }

    /// The number in any type that is stored as an integer of up to 64 bits.
    fn integer(self) -> Option<i128> {
        use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
        Some(match self.array.data_type() {
            DataType::Int8 => self.get::<Int8Type>().into(),
            DataType::Int16 => self.get::<Int16Type>().into(),
            DataType::Int32 => self.get::<Int32Type>().into(),
            DataType::Int64 => self.get::<Int64Type>().into(),
            DataType::UInt8 => self.get::<UInt8Type>().into(),
            DataType::UInt16 => self.get::<UInt16Type>().into(),
            DataType::UInt32 => self.get::<UInt32Type>().into(),
            DataType::UInt64 => self.get::<UInt64Type>().into(),
            DataType::Date32 => self.get::<Date32Type>().into(),
            DataType::Date64 => self.get::<Date64Type>().into(),
            DataType::Timestamp(Second, _) => self.get::<TimestampSecondType>().into(),
            DataType::Timestamp(Millisecond, _) => self.get::<TimestampMillisecondType>().into(),
            DataType::Timestamp(Microsecond, _) => self.get::<TimestampMicrosecondType>().into(),
            DataType::Timestamp(Nanosecond, _) => self.get::<TimestampNanosecondType>().into(),
            DataType::Time32(Second) => self.get::<Time32SecondType>().into(),
            DataType::Time32(Millisecond) => self.get::<Time32MillisecondType>().into(),
            DataType::Time64(Microsecond) => self.get::<Time64MicrosecondType>().into(),
            DataType::Time64(Nanosecond) => self.get::<Time64NanosecondType>().into(),
            DataType::Duration(Second) => self.get::<DurationSecondType>().into(),
            DataType::Duration(Millisecond) => self.get::<DurationMillisecondType>().into(),
            DataType::Duration(Microsecond) => self.get::<DurationMicrosecondType>().into(),
            DataType::Duration(Nanosecond) => self.get::<DurationNanosecondType>().into(),
            _ => return None,
        })
    }

    fn nanoseconds(self) -> Option<Time> {
        let scale = match self.array.data_type() {
            DataType::Date32 => DAY,
            DataType::Date64 => 1_000_000,
            DataType::Timestamp(stored, _)
            | DataType::Time32(stored)
            | DataType::Time64(stored)
            | DataType::Duration(stored) => 10_i128.pow(unit(*stored).digits() as u32),
            _ => return None,
        };
        Some(self.integer()? * scale)
    }

    fn list(self) -> Option<(&'a dyn Array, Range<usize>)> {
        let (array, row) = (self.array, self.row);
        let (items, start, length): (&dyn Array, _, _) = match array.data_type() {
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                (list.values(), list.value_offsets()[row] as usize, list.value_length(row) as usize)
            }
            DataType::LargeList(_) => {
                let list = array.as_list::<i64>();
                (list.values(), list.value_offsets()[row] as usize, list.value_length(row) as usize)
            }
            DataType::FixedSizeList(_, length) => {
                (array.as_fixed_size_list().values(), row * *length as usize, *length as usize)
            }
            DataType::Map(..) => {
                let map = array.as_map();
                (map.entries(), map.value_offsets()[row] as usize, map.value_length(row) as usize)
            }
            _ => return None,
        };
        Some((items, start..start + length))
    }

    fn string(self) -> Option<&'a str> {
        Some(match self.array.data_type() {
            DataType::Utf8 => self.array.as_string::<i32>().value(self.row),
            DataType::LargeUtf8 => self.array.as_string::<i64>().value(self.row),
            DataType::Utf8View => self.array.as_string_view().value(self.row),
            _ => return None,
        })
    }

    #[inline]
    pub fn typed(self) -> Option<Typed<'a>> {
        Some(match self.array.data_type() {
            DataType::Float64 => Typed::Float(self.get::<Float64Type>()),
            DataType::Float32 => Typed::Float(self.get::<Float32Type>().into()),
            DataType::Float16 => Typed::Float(self.get::<Float16Type>().into()),
            DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => {
                Typed::Date(self.nanoseconds().filter(|&date| dates::civil(date).is_some())?)
            }
            DataType::Binary => Typed::Binary(self.array.as_binary::<i32>().value(self.row)),
            DataType::LargeBinary => Typed::Binary(self.array.as_binary::<i64>().value(self.row)),
            DataType::BinaryView => Typed::Binary(self.array.as_binary_view().value(self.row)),
            DataType::FixedSizeBinary(_) => Typed::Binary(self.array.as_fixed_size_binary().value(self.row)),
            other if other.is_integer() => Typed::Integer(self.integer()?.try_into().ok()?),
            _ => return None,
        })
    }

    /// Appends a list of numbers that has no nulls and is not empty, and says whether this is one.
    pub fn append_list(self, numbers: &mut Vec<f64>) -> bool {
        let Some((items, range)) = self.list().filter(|(_, range)| !range.is_empty()) else { return false };
        if items.null_count() > 0 && range.clone().any(|row| items.is_null(row)) {
            return false;
        }
        match items.data_type() {
            DataType::Float32 => {
                numbers.extend(items.as_primitive::<Float32Type>().values()[range].iter().map(|&x| f64::from(x)))
            }
            DataType::Float64 => numbers.extend(&items.as_primitive::<Float64Type>().values()[range]),
            DataType::Float16 => {
                numbers.extend(items.as_primitive::<Float16Type>().values()[range].iter().map(|&x| f64::from(x)))
            }
            other if other.is_integer() => {
                numbers.extend(range.filter_map(|row| Some(Self { array: items, row }.integer()? as f64)))
            }
            _ => return false,
        }
        true
    }

    /// Lists and structs are JSON, and bytes are hexadecimal digits.
    pub fn text(self) -> Result<Cow<'a, str>, Fault> {
        if let Some(text) = self.string() {
            return Ok(text.into());
        }
        let (array, row) = (self.array, self.row);
        let date = || {
            dates::civil(self.nanoseconds().unwrap_or_default()).ok_or_else(|| bad!("a date is beyond the year 9999"))
        };
        Ok(Cow::Owned(match (array.data_type(), self.typed()) {
            (DataType::Boolean, _) => array.as_boolean().value(row).to_string(),
            (DataType::Float32 | DataType::Float16, Some(Typed::Float(number))) => {
                zmij::Buffer::new().format(number as f32).to_owned()
            }
            (_, Some(Typed::Float(number))) => zmij::Buffer::new().format(number).to_owned(),
            (_, Some(Typed::Binary(bytes))) => hex::encode(bytes),
            (DataType::Timestamp(..), _) => format!("{}Z", date()?),
            (DataType::Date32 | DataType::Date64, _) => date()?.strftime("%Y-%m-%d").to_string(),
            (DataType::Time32(_) | DataType::Time64(_), _) => date()?.strftime("%H:%M:%S%.f").to_string(),
            (DataType::Duration(_), _) => {
                jiff::SignedDuration::from_nanos_i128(self.nanoseconds().unwrap_or_default()).to_string()
            }
            (DataType::Decimal32(..), _) => array.as_primitive::<Decimal32Type>().value_as_string(row),
            (DataType::Decimal64(..), _) => array.as_primitive::<Decimal64Type>().value_as_string(row),
            (DataType::Decimal128(..), _) => array.as_primitive::<Decimal128Type>().value_as_string(row),
            (DataType::Decimal256(..), _) => array.as_primitive::<Decimal256Type>().value_as_string(row),
            (DataType::Struct(fields), _) => {
                let members = fields.iter().enumerate().map(|(index, field)| member(field.name(), self.child(index)));
                format!("{{{}}}", members.collect::<Result<Vec<_>, _>>()?.join(","))
            }
            (other, _) => match (self.integer(), self.list()) {
                (Some(number), _) => number.to_string(),
                (_, Some((items, range))) => {
                    let mut list = String::from("[");
                    for row in range.clone() {
                        list += if row == range.start { "" } else { "," };
                        list += &json(Value::at(items, row))?;
                        if list.len() > crate::limits::RECORD_BYTES {
                            return Err(anyhow::anyhow!("a list is longer than the limit of 16 MiB").into());
                        }
                    }
                    list + "]"
                }
                _ => return Err(anyhow::anyhow!("a column of the type {other} cannot be read").into()),
            },
        }))
    }
}

/// A member of a JSON object.
pub fn member(name: &str, value: Option<Value>) -> Result<String, Fault> {
    Ok(format!("{}:{}", serde_json::Value::from(name), json(value)?))
}

fn json(value: Option<Value>) -> Result<String, Fault> {
    let Some(value) = value else { return Ok("null".to_owned()) };
    let (text, stored) = (value.text()?, value.array.data_type());
    let is_bare = stored.is_nested()
        || *stored == DataType::Boolean
        || stored.is_numeric() && text.parse().is_ok_and(f64::is_finite);
    Ok(if is_bare { text.into_owned() } else { serde_json::Value::from(text).to_string() })
}

fn unit(stored: TimeUnit) -> Unit {
    match stored {
        TimeUnit::Second => Unit::S,
        TimeUnit::Millisecond => Unit::Ms,
        TimeUnit::Microsecond => Unit::Us,
        TimeUnit::Nanosecond => Unit::Ns,
    }
}

/// The type of a list's elements.
pub fn item_type(stored: &DataType) -> Option<&DataType> {
    match stored {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}

pub fn cell_type(stored: &DataType) -> CellType {
    let bits = (stored.primitive_width().unwrap_or(0) * 8) as u8;
    match *stored {
        DataType::Boolean => CellType::Boolean,
        DataType::Date32 | DataType::Date64 => CellType::Day,
        DataType::Timestamp(stored, ref zone) => CellType::Timestamp { unit: unit(stored), zone: zone.clone() },
        DataType::Decimal32(precision, scale @ 0..)
        | DataType::Decimal64(precision, scale @ 0..)
        | DataType::Decimal128(precision, scale @ 0..) => CellType::Decimal { precision, scale },
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            CellType::Binary
        }
        DataType::Time32(_) | DataType::Time64(_) => CellType::TimeOfDay,
        DataType::Duration(stored) => CellType::Duration(unit(stored)),
        DataType::Struct(ref fields) if !fields.is_empty() => {
            CellType::Struct(fields.iter().map(|field| (field.name().clone(), cell_type(field.data_type()))).collect())
        }
        DataType::Dictionary(_, ref values) => cell_type(values),
        _ if stored.is_integer() => CellType::Integer { bits, signed: stored.is_signed_integer() },
        _ if stored.is_floating() => CellType::Float { bits },
        _ => item_type(stored).map_or(CellType::Text, |item| CellType::List(Box::new(cell_type(item)))),
    }
}

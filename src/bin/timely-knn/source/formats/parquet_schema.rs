//! The Arrow types in which Parquet's columns are decoded, where the library's own choice would lose something.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{LogicalType, Type};
use parquet::schema::types::ColumnDescPtr;
use serde_json::json;

/// Texts become views, so that the rows which repeat a dictionary's entry do not each copy it. With `far_dates`, INT96
/// is in microseconds, since nanoseconds wrap outside the years 1678 to 2261.
pub fn decoded(stored: &ArrowReaderMetadata, far_dates: bool) -> Schema {
    let mut leaves = stored.parquet_schema().columns().iter().filter(|_| far_dates);
    let fields = stored.schema().fields().iter().map(|field| match Field::clone(&coarsened(field, &mut leaves)) {
        field if matches!(field.data_type(), DataType::Utf8 | DataType::LargeUtf8) => {
            field.with_data_type(DataType::Utf8View)
        }
        field if matches!(field.data_type(), DataType::Binary | DataType::LargeBinary) => {
            field.with_data_type(DataType::BinaryView)
        }
        field => field,
    });
    Schema::new_with_metadata(fields.collect::<Vec<_>>(), stored.schema().metadata().clone())
}

/// Takes the field's own columns from `leaves`.
fn coarsened(field: &FieldRef, leaves: &mut dyn Iterator<Item = &ColumnDescPtr>) -> FieldRef {
    let coarse = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| coarsened(field, leaves)).collect()),
        DataType::List(item) => DataType::List(coarsened(item, leaves)),
        DataType::LargeList(item) => DataType::LargeList(coarsened(item, leaves)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(coarsened(item, leaves), *length),
        DataType::Map(entries, sorted) => DataType::Map(coarsened(entries, leaves), *sorted),
        other => match (leaves.next().map(|leaf| leaf.physical_type()), other) {
            (Some(Type::INT96), DataType::Timestamp(TimeUnit::Nanosecond, zone)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => other.clone(),
        },
    };
    Arc::new(Field::clone(field).with_data_type(coarse))
}

/// Of one batch in the two decodings, each column in nanoseconds unless it has a date that they cannot hold.
pub fn finest(fine: &RecordBatch, coarse: &RecordBatch) -> Vec<Arc<dyn Array>> {
    fn is_far(array: &dyn Array) -> bool {
        let children =
            || array.to_data().child_data().iter().any(|child| is_far(&arrow_array::make_array(child.clone())));
        let dates = array.as_primitive_opt::<TimestampMicrosecondType>();
        dates.map_or_else(children, |dates| {
            dates.iter().flatten().any(|date| date.unsigned_abs() >= i64::MAX as u64 / 1_000)
        })
    }
    fine.columns()
        .iter()
        .zip(coarse.columns())
        .map(|(fine, coarse)| Arc::clone(if is_far(coarse) { coarse } else { fine }))
        .collect()
}

/// The schema, with Parquet's own geometry types as GeoArrow declares them.
pub fn with_geometries(metadata: &ArrowReaderMetadata) -> Schema {
    let (schema, columns) = (metadata.schema(), metadata.parquet_schema().root_schema().get_fields());
    let declare = |(field, column): (&FieldRef, &parquet::schema::types::TypePtr)| {
        let (crs, edges) = match column.get_basic_info().logical_type_ref() {
            Some(LogicalType::Geometry(geometry)) => (geometry.crs.as_ref(), "planar"),
            Some(LogicalType::Geography(geography)) => (geography.crs.as_ref(), "spherical"),
            _ => return Field::clone(field),
        };
        let crs =
            crs.map(|crs| crs.strip_prefix("projjson:").and_then(|key| schema.metadata().get(key)).unwrap_or(crs));
        let entries =
            [("name", "geoarrow.wkb".to_owned()), ("metadata", json!({ "crs": crs, "edges": edges }).to_string())];
        Field::clone(field).with_metadata(std::collections::HashMap::from(
            entries.map(|(key, value)| (format!("ARROW:extension:{key}"), value)),
        ))
    };
    Schema::new_with_metadata(
        schema.fields().iter().zip(columns).map(declare).collect::<Vec<_>>(),
        schema.metadata().clone(),
    )
}

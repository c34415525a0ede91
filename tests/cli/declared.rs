//! What Parquet and Arrow declare about their columns is believed.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, FixedSizeListArray, ListArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use arrow_ipc::writer::FileWriter;
use arrow_schema::{Field, Schema};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int96, Int96Type};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use crate::doubt::points_in;
use crate::fences::yard_as_multipolygon_wkb;
use crate::harness::Folder;
use crate::places::wkb;

type Group<'a> = SerializedRowGroupWriter<'a, Vec<u8>>;

fn parquet(columns: &str, write: impl FnOnce(&mut Group)) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message table {{ {columns} }}")).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    write(&mut group);
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn column<T: DataType>(group: &mut Group, values: &[T::T]) {
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, None, None).unwrap();
    column.close().unwrap();
}

fn geoarrow(kind: &str, metadata: &str, array: ArrayRef) -> Vec<u8> {
    let entries = [("name", format!("geoarrow.{kind}")), ("metadata", metadata.to_owned())];
    let field = Field::new("place", array.data_type().clone(), true)
        .with_metadata(HashMap::from(entries.map(|(key, value)| (format!("ARROW:extension:{key}"), value))));
    let batch = RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![array]).unwrap();
    let mut writer = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn corners(all: &[[f64; 2]]) -> ArrayRef {
    Arc::new(FixedSizeListArray::from_iter_primitive::<Float64Type, _, _>(all.iter().map(|xy| Some(xy.map(Some))), 2))
}

fn one_list(items: ArrayRef) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Arc::new(ListArray::new(field, OffsetBuffer::from_lengths([items.len()]), items, None))
}

#[test]
fn geometry_types_are_degrees_with_the_longitude_first() {
    let (folder, places) = (Folder::with(&[("q.csv", "wkt\nPOINT (10 60)\n")]), [[10.0, 60.8], [11.0, 60.0]]);
    let shapes = |kind: &str, cells: &[Vec<u8>]| {
        let cells: Vec<ByteArray> = cells.iter().cloned().map(Into::into).collect();
        parquet(&format!("required binary place ({kind});"), |group| column::<ByteArrayType>(group, &cells))
    };
    folder.write("p.arrow", geoarrow("point", "{}", corners(&places)));
    folder.write("p.parquet", shapes("GEOGRAPHY", &places.map(|[x, y]| wkb(x, y))));
    for name in ["p.arrow", "p.parquet"] {
        assert_eq!(points_in(&folder.run(&format!("search --points {name} --queries q.csv"))), "1 0");
    }
    let ring = one_list(one_list(corners(&[[10.5, 59.0], [12.0, 59.0], [11.0, 61.0]])));
    folder.write("q.arrow", geoarrow("polygon", "", Arc::clone(&ring)));
    assert_eq!(points_in(&folder.run("search --points p.parquet --queries q.arrow")), "1");
    folder.write("q.arrow", geoarrow("polygon", r#"{"crs":"EPSG:3857"}"#, ring));
    folder.refuses("search --points p.parquet --queries q.arrow", &["3857", "4326"]);
    folder.write("q.parquet", shapes("GEOGRAPHY", &[yard_as_multipolygon_wkb()]));
    folder.refuses("search --points p.parquet --queries q.parquet", &["spherical"]);
}

#[test]
fn int96_dates_keep_their_years_and_their_nanoseconds() {
    let folder = Folder::with(&[("q.csv", "x\n0\n")]);
    for (julian_day, nanoseconds, text) in
        [(5_373_484, 1_000, "9999-12-31T00:00:00.000001Z"), (2_440_588, 7, "1970-01-01T00:00:00.000000007Z")]
    {
        let write = |group: &mut Group| {
            column::<DoubleType>(group, &[0.0]);
            column::<Int96Type>(group, &[Int96::from(vec![nanoseconds, 0, julian_day])]);
        };
        folder.write("p.parquet", parquet("required double x; required int96 ends;", write));
        let rows = folder.run("search --points p.parquet --queries q.csv --coords x --keep ends");
        assert!(rows.trim_end().ends_with(text), "{rows}");
    }
}

/// The file has one row, with the x 1234.5, and a checksum on each page.
#[test]
fn a_page_is_held_to_its_checksum() {
    let (folder, mut bytes) = (Folder::new(), include_bytes!("checksummed.parquet").to_vec());
    folder.write("good.parquet", &bytes);
    folder.run("search --self --points good.parquet");
    let at = bytes.windows(8).position(|number| number == 1234.5_f64.to_le_bytes()).unwrap();
    bytes[at] ^= 1;
    folder.write("bad.parquet", bytes);
    folder.refuses("search --self --points bad.parquet", &["bad.parquet", "checksum"]);
}

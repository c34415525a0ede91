//! Parquet and Arrow, in and out.

use std::fs::File;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int8Type, Int64Type, TimestampNanosecondType};
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, DictionaryArray, DurationMillisecondArray,
    FixedSizeListArray, Float32Array, Float64Array, Int16Array, Int64Array, ListArray, RecordBatch, StringArray,
    StructArray, Time64NanosecondArray, TimestampMillisecondArray,
};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::fences::yard_as_multipolygon_wkb;
use crate::harness::{Folder, gzip};
use crate::places::{PLACES, check, folder, neighbours, wkb};

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn parquet_with(batch: &RecordBatch, compression: Compression, group_rows: usize) -> Vec<u8> {
    let properties =
        WriterProperties::builder().set_compression(compression).set_max_row_group_row_count(Some(group_rows));
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn parquet(batch: &RecordBatch) -> Vec<u8> {
    parquet_with(batch, Compression::UNCOMPRESSED, 1_000)
}

fn arrow_file(batch: &RecordBatch) -> Vec<u8> {
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD)).unwrap();
    let mut writer = FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn read(folder: &Folder, name: &str) -> Vec<RecordBatch> {
    ParquetRecordBatchReader::try_new(File::open(folder.path(name)).unwrap(), 1 << 20)
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

fn ids() -> (&'static str, ArrayRef) {
    ("id", Arc::new(PLACES.iter().map(|place| place.0).collect::<DictionaryArray<Int8Type>>()))
}

fn places() -> RecordBatch {
    let [lat, lon] = [PLACES.map(|place| place.1), PLACES.map(|place| place.2)].map(Float64Array::from_iter_values);
    batch([("lon", Arc::new(lon)), ids(), ("lat", Arc::new(lat))])
}

#[test]
fn every_container_gives_the_same_answer() {
    let (gz, zstd, brotli) = Default::default();
    for compression in [
        Compression::SNAPPY,
        Compression::LZ4_RAW,
        Compression::GZIP(gz),
        Compression::ZSTD(zstd),
        Compression::BROTLI(brotli),
    ] {
        check("p.parquet", parquet_with(&places(), compression, 1));
    }
    check("p.parquet.gz", gzip(&parquet(&places())));
    check("p.feather", arrow_file(&places()));
    let mut stream = StreamWriter::try_new(Vec::new(), &places().schema()).unwrap();
    (0..2).for_each(|row| stream.write(&places().slice(row, 1)).unwrap());
    check("p.arrow", stream.into_inner().unwrap());
}

#[test]
fn structs_and_lists_have_paths() {
    let pairs =
        ListArray::from_iter_primitive::<Float64Type, _, _>(PLACES.map(|(_, lat, lon)| Some([Some(lon), Some(lat)])));
    let nested = parquet(&batch([("fix", Arc::new(StructArray::from(places()))), ("at", Arc::new(pairs))]));
    check("p.parquet --id fix.id --coords fix", &nested);
    check("p.parquet --id fix.id --coords at.1,at.0 --metric haversine", &nested);
}

#[test]
fn geoparquet_says_whether_it_holds_degrees() {
    let shapes =
        batch([ids(), ("geom", Arc::new(BinaryArray::from_iter_values(PLACES.map(|(_, lat, lon)| wkb(lon, lat)))))]);
    let with_crs = |crs: &str| {
        let geo = format!(r#"{{"primary_column":"geom","columns":{{"geom":{{"encoding":"WKB"{crs}}}}}}}"#);
        let metadata = std::collections::HashMap::from([("geo".to_owned(), geo)]);
        parquet(&shapes.clone().with_schema(Arc::new(Schema::clone(&shapes.schema()).with_metadata(metadata))).unwrap())
    };
    check("p.parquet --queries wkt.csv", with_crs(""));
    check("p.parquet --queries wkt.csv", with_crs(r#","crs":{"type":"GeographicCRS"}"#));
    check("p.parquet", with_crs(r#","crs":null"#));
    let folder = folder();
    folder.write("p.parquet", with_crs(r#","crs":{"type":"ProjectedCRS"}"#));
    assert_eq!(neighbours(&folder, "p.parquet --queries wkt.csv"), ["hill 0", "quay 0"]);
    folder.refuses("search --points p.parquet --queries q.csv", &["projected"]);
}

#[test]
fn geoparquet_holds_fences() {
    let yards = batch([("geom", Arc::new(BinaryArray::from_iter_values([yard_as_multipolygon_wkb()])))]);
    let geo = r#"{"primary_column":"geom","columns":{"geom":{"encoding":"WKB"}}}"#;
    let schema = Schema::clone(&yards.schema())
        .with_metadata(std::collections::HashMap::from([("geo".to_owned(), geo.to_owned())]));
    let folder = Folder::with(&[("p.csv", "id,lat,lon\nin,1,7\nhole,4,4\nout,9,1\n")]);
    folder.write("q.parquet", parquet(&yards.with_schema(Arc::new(schema)).unwrap()));
    assert_eq!(
        folder.run("search --points p.csv --queries q.parquet"),
        "time,query,rank,point,distance\n3,0,1,in,0.0\n"
    );
}

#[test]
fn a_null_in_a_vector_is_a_bad_record() {
    let vectors = [None, Some([Some(3.0), Some(4.0)]), Some([Some(1.0), None]), Some([Some(6.0), Some(8.0)])];
    let fixed: ArrayRef = Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 2));
    let free: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(vectors));
    let folder = Folder::with(&[("q.csv", "x,y\n0,0\n")]);
    for vectors in [fixed, free] {
        folder.write(
            "p.parquet",
            parquet(&batch([("id", Arc::new(Int64Array::from(vec![1, -2, 3, 4]))), ("embedding", vectors)])),
        );
        assert_eq!(neighbours(&folder, "p.parquet --rejects bad.jsonl"), ["-2 5", "4 10"]);
        assert_eq!(folder.rejects().iter().map(|(line, _)| *line).collect::<Vec<_>>(), [1, 3]);
        assert!(folder.read("bad.jsonl").contains(r#"{\"id\":3,\"embedding\":[1.0,null]}"#));
    }
}

#[test]
fn vectors_over_many_pages_and_row_groups_match_their_text() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut vector = |row| (0..if row % 997 == 5 { 0 } else { 70 }).map(|_| f64::from(random.u16(..))).collect();
    let vectors: Vec<Vec<f64>> = (0..5_000).map(&mut vector).collect();
    let text =
        |vectors: &[Vec<f64>]| vectors.iter().fold("vector\n".to_owned(), |text, row| text + &format!("\"{row:?}\"\n"));
    let folder = Folder::with(&[("p.csv", &text(&vectors)), ("q.csv", &text(&vectors[..1]))]);
    let lists = vectors.iter().map(|row| Some(row.iter().copied().map(Some)));
    let lists = batch([("vector", Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists)))]);
    folder.write("p.parquet", parquet_with(&lists, Compression::SNAPPY, 3_000));
    let [csv, parquet] =
        ["p.csv", "p.parquet"].map(|name| neighbours(&folder, &format!("{name} -k 5000 --rejects bad.jsonl")));
    assert!(csv.len() == 4_994 && csv == parquet);
}

#[test]
fn attributes_keep_their_types() {
    let when = || Arc::new(TimestampMillisecondArray::from(vec![1_500, 86_400_000]).with_timezone("+02:00"));
    let kept = batch([
        ("speed", Arc::new(Float32Array::from(vec![Some(0.1), None]))),
        ("seats", Arc::new(Int16Array::from(vec![None, Some(-4)]))),
        ("free", Arc::new(BooleanArray::from(vec![true, false]))),
        ("name", Arc::new(StringArray::from(vec!["=1+1", "007"]))),
        ("price", Arc::new(Decimal128Array::from(vec![-5, 1_250]).with_precision_and_scale(9, 2).unwrap())),
        ("day", Arc::new(Date32Array::from(vec![-1, 19_000]))),
        ("seen", when()),
        ("at_night", Arc::new(Time64NanosecondArray::from(vec![1_000_000_001, 0]))),
        ("wait", Arc::new(DurationMillisecondArray::from(vec![-1, 90_000_000]))),
        (
            "owner",
            Arc::new(StructArray::from(vec![(
                Arc::new(Field::new("name", DataType::Utf8, true)),
                Arc::new(StringArray::from(vec!["7", "null"])) as ArrayRef,
            )])),
        ),
        ("raw", Arc::new(BinaryArray::from_iter_values([[0xff], [0]]))),
        ("tags", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>([Some(vec![Some(1), None]), None]))),
    ]);
    let names: Vec<_> = kept.schema().fields().iter().map(|field| field.name().clone()).collect();
    let own: [(String, ArrayRef); 2] = [("time".into(), when()), ("at".into(), Arc::new(Int16Array::from(vec![3, 4])))];
    let folder = Folder::with(&[("q.csv", "at\n0\n")]);
    folder.write(
        "p.parquet",
        parquet(&RecordBatch::try_from_iter(names.iter().cloned().zip(kept.columns().to_vec()).chain(own)).unwrap()),
    );
    let line = format!("watch --points p.parquet --queries q.csv --coords at --keep {}", names.join(","));
    let first = "1970-01-01T00:00:01.5Z,0,0,3.0,1,0.1,,true,'=1+1,-0.05,1969-12-31,1970-01-01T00:00:01.5Z,00:00:01.000000001,'-PT0.001S,\"{\"\"name\"\":\"\"7\"\"}\",ff,\"[1,null]\"";
    assert_eq!(folder.run(&line).lines().nth(1), Some(first));

    folder.run(&format!("{line} --output out.parquet"));
    let output = &read(&folder, "out.parquet")[0];
    let times = output["time"].as_primitive::<TimestampNanosecondType>();
    assert_eq!((times.timezone(), &times.values()[..]), (Some("UTC"), &[1_500_000_000, 86_400_000_000_000][..]));
    assert_eq!(output["distance"].as_primitive::<Float64Type>().values()[..], [3.0, 4.0]);
    assert_eq!(&output.columns()[5..], kept.columns());
    folder.refuses(&format!("{line} --output out.parquet --checkpoint state"), &["--checkpoint", "Parquet"]);
}

#[test]
fn parquet_output_is_whole_after_many_rows_none_or_a_failure() {
    let points: String =
        (0..20_000).map(|x| format!("{{\"x\":{x},\"y\":0,\"fuel\":{}}}\n", f64::from(x / 2_000) / 2.0)).collect();
    let folder = Folder::with(&[("p.jsonl", &points), ("q.csv", "x,y\n0,0\n"), ("bad.csv", "x,y\n1,0\n2,0\n?,0\n")]);
    folder.run("search --points p.jsonl --queries q.csv -k 20000 --keep fuel --output out.parquet");
    let output = &read(&folder, "out.parquet")[0];
    assert!(output["rank"].as_primitive::<Int64Type>().values().iter().copied().eq(1..=20_000));
    assert_eq!(output["point.fuel"].as_primitive::<Float64Type>().value(19_999), 4.5);
    folder.run("search --points q.csv --self --output out.parquet");
    assert!(read(&folder, "out.parquet").is_empty());
    folder.refuses("watch --points bad.csv --queries q.csv --output out.parquet", &["line 4"]);
    assert_eq!(read(&folder, "out.parquet")[0]["time"].as_primitive::<Int64Type>().values()[..], [1]);
}

#[test]
fn a_run_on_parquet_resumes_unless_the_file_has_changed() {
    let points = |step: i64| {
        parquet(&batch([("at", Arc::new(Int64Array::from_iter_values((0..50_i64).map(|x| 999 - x * step))))]))
    };
    let folder = Folder::with(&[("q.csv", "at\n0\n")]);
    folder.write("p.parquet", points(1));
    let plain = "watch --points p.parquet --queries q.csv --coords at -k 2";
    let line = format!("{plain} --output out.csv --checkpoint state --checkpoint-every 10");
    folder.start(&format!("TIMELY_KNN_CRASH_AT=commit-done:2 {line}")).finish().crashed(&["asked for a crash"]);
    assert!(folder.notes(&line).contains("resumed"));
    assert_eq!(folder.read("out.csv"), folder.run(plain));
    folder.write("p.parquet", points(2));
    folder.refuses(&line, &["p.parquet", "changed"]);
}

#[test]
fn claims_beyond_the_limits_are_refused() {
    let zeros = |length| {
        batch([(
            "vector",
            Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>([Some(vec![Some(0.0); length])])),
        )])
    };
    let mut page = parquet(&zeros(2));
    // The first page's header follows the magic. Its second field is the size that it unpacks to.
    page[7..12].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x0f]);
    let mut buffer = arrow_file(&zeros(1_000));
    let claim = buffer.windows(12).position(|bytes| bytes == b"\xa0\x0f\0\0\0\0\0\0\x28\xb5\x2f\xfd").unwrap();
    buffer[claim + 4] = 1;
    let folder = Folder::new();
    for (name, bytes) in [("wide.parquet", parquet(&zeros(70_000))), ("page.parquet", page), ("p.arrow", buffer)] {
        folder.write(name, bytes);
        folder.refuses(&format!("search --self --points {name}"), &[name, "limit"]);
    }
}

#[test]
fn damage_never_makes_a_reader_panic() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(2));
    let lists = ListArray::from_iter_primitive::<Float32Type, _, _>([
        Some([Some(1.0), Some(2.0)]),
        None,
        Some([Some(3.0), None]),
    ]);
    let vectors = parquet(&batch([("vector", Arc::new(lists))]));
    for (name, sample) in
        [("vectors.parquet", vectors), ("p.parquet", parquet(&places())), ("p.arrow", arrow_file(&places()))]
    {
        let line = format!("search --self --points {name} --rejects bad.jsonl --backend cpu");
        folder.write(name, &sample[..sample.len() - 9]);
        folder.refuses(&line, &[name, "truncated"]);
        for _ in 0..60 {
            let mut bytes = sample.clone();
            (0..3).for_each(|_| bytes[random.usize(..sample.len())] = random.u8(..));
            folder.write(name, &bytes);
            let ended = folder.start(&line).finish();
            let refused = ended.status == Some(1) && !ended.stderr.contains("internal error");
            assert!(ended.status == Some(0) || refused, "{name}: {}: {}", bytes.escape_ascii(), ended.stderr);
        }
    }
}

#[test]
fn conditions_read_typed_and_nested_cells() {
    let field = |name: &str, array: ArrayRef| (Arc::new(Field::new(name, array.data_type().clone(), true)), array);
    let sizes = ListArray::from_iter_primitive::<Int64Type, _, _>([Some(vec![Some(1), Some(7)]), None, Some(vec![])]);
    let meta = StructArray::from(vec![
        field("Price", Arc::new(Float32Array::from(vec![Some(0.5), Some(0.1), None]))),
        field("sizes", Arc::new(sizes)),
    ]);
    let points = batch([
        ("x", Arc::new(Float64Array::from(vec![1.0, 2.0, 3.0]))),
        ("y", Arc::new(Int64Array::from(vec![0; 3]))),
        ("free", Arc::new(BooleanArray::from(vec![Some(false), None, Some(true)]))),
        ("day", Arc::new(Date32Array::from(vec![0, 40, 1]))),
        ("meta", Arc::new(meta)),
    ]);
    let folder = Folder::new();
    folder.write("p.parquet", parquet(&points));
    for (rule, point) in [("meta.sizes.1 = 7", 0), ("meta.price = 0.1", 1), ("day >= '1970-02-01'", 1), ("free", 2)] {
        folder.write("q.csv", format!("x,y,rule\n0,0,{rule}\n"));
        for flags in [&format!("--where `{rule}`"), "--query-where rule", &format!("--skip `({rule}) IS NOT TRUE`")] {
            let output = folder.run(&format!("search --points p.parquet --queries q.csv {flags}"));
            assert!(
                output.lines().count() == 2 && output.ends_with(&format!(",{}.0\n", point + 1)),
                "{flags}: {output}"
            );
        }
    }
    folder.refuses("search --points p.parquet --self --where meta.colour", &["meta.colour", "free"]);
}

#[test]
fn hashes_may_be_bytes_or_integers_and_a_missing_score_is_null() {
    let folder = Folder::new();
    let bytes: ArrayRef = Arc::new(BinaryArray::from_iter_values([[0xff, 0xff], [0x0f, 0xfe]]));
    for hashes in [bytes, Arc::new(Int16Array::from(vec![-1, 0x0ffe]))] {
        folder.write("p.parquet", parquet(&batch([("hash", hashes)])));
        folder.run("search --points p.parquet --self --metric hamming --emit scores --output out.parquet");
        let mut reader = ParquetRecordBatchReader::try_new(File::open(folder.path("out.parquet")).unwrap(), 9).unwrap();
        let rows = reader.next().unwrap().unwrap();
        assert_eq!(rows["found"].as_primitive::<Int64Type>().values(), &[0, 1]);
        assert_eq!(rows["distance"].as_primitive::<Float64Type>().iter().collect::<Vec<_>>(), [None, Some(5.0)]);
    }
}

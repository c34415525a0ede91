//! Names the format of an input that is not the text it was taken for.

use anyhow::{Error, anyhow};

const ADVICE: &str = "convert it to CSV, JSON or Parquet";

/// Formats of ours, which are known by a file's name, and the bytes that they start with.
const READABLE: [(&[u8], &str, &str); 7] = [
    (b"PAR1", "Parquet", ".parquet, or use --input-format parquet"),
    (b"ARROW1\0", "Arrow", ".arrow, or use --input-format arrow"),
    (b"\xff\xff\xff\xff", "an Arrow stream", ".arrow, or use --input-format arrow"),
    (b"\x93NUMPY", "a NumPy array", ".npy, or use --input-format npy"),
    (b"\x1f\x8b", "gzip", ".gz, or unpack it"),
    (b"\x28\xb5\x2f\xfd", "zstd", ".zst, or unpack it"),
    (b"PK\x03\x04", "a zip archive", ".zip, or unpack it"),
];

const UNREADABLE: [(&[&str], &str); 11] = [
    (&["xlsx", "xlsm", "xls", "ods"], "a spreadsheet"),
    (&["shp", "shx", "dbf"], "part of a shapefile"),
    (&["gpkg"], "a GeoPackage"),
    (&["fgb"], "FlatGeobuf"),
    (&["kml", "kmz"], "KML"),
    (&["gpx"], "GPX"),
    (&["h5", "hdf5"], "HDF5"),
    (&["pkl", "pickle", "pt", "pth"], "a Python pickle"),
    (&["safetensors"], "safetensors"),
    (&["avro"], "Avro"),
    (&["orc"], "ORC"),
];

/// Refuses an input whose `start` is binary data of a known kind, before some text within it passes for a header.
pub fn known_binary(start: &[u8], extension: &str) -> Option<Error> {
    is_binary(start).then(|| identify(start, extension))?
}

/// A better message for an input that could not be opened, if it is binary or XML.
pub fn explain_failure(start: &[u8], extension: &str) -> Option<Error> {
    if start.starts_with(b"<") {
        return identify(start, extension);
    }
    let is_noise = is_binary(start) && start.utf8_chunks().nth(8).is_some();
    is_noise.then(|| {
        anyhow!("this is binary data in a format that is not read: {ADVICE}, or see --input-format and --encoding")
    })
}

/// A table may well start with the letters of some format's signature, so those alone prove nothing.
fn is_binary(start: &[u8]) -> bool {
    let has_byte_order_mark = encoding_rs::Encoding::for_bom(start).is_some();
    !has_byte_order_mark && start.iter().take(512).any(|&byte| byte < b'\t')
}

fn identify(start: &[u8], extension: &str) -> Option<Error> {
    if let Some((_, name)) = UNREADABLE.iter().find(|(extensions, _)| extensions.contains(&extension)) {
        return Some(anyhow!("this is {name} (.{extension}), which is not read: {ADVICE}"));
    }
    if let Some((_, name, cure)) = READABLE.iter().find(|(magic, ..)| start.starts_with(magic)) {
        return Some(anyhow!("this is {name}, and not text: end its name in {cure}"));
    }
    infer::get(start).map(|kind| anyhow!("this is in the {} format, which is not read: {ADVICE}", kind.extension()))
}

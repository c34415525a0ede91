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

/// Refuses an input whose `start` is binary data of a known kind.
pub fn known_binary(start: &[u8], extension: &str) -> Option<Error> {
    // A table may well start with the letters of some signature, so those are not enough.
    let is_binary = start.iter().take(512).any(|byte| matches!(byte, 0..=8));
    let is_utf16 = start.starts_with(b"\xff\xfe")
        || start.starts_with(b"\xfe\xff")
        || start.iter().take(2).any(|&byte| byte == 0)
            && start.get(2..4).is_some_and(|unit| unit.iter().filter(|&&byte| byte == 0).count() == 1);
    (is_binary && !is_utf16).then(|| identify(start, extension))?
}

/// What an input is, if its name or its first bytes tell.
pub fn identify(start: &[u8], extension: &str) -> Option<Error> {
    let by_name = UNREADABLE.iter().find(|(extensions, _)| extensions.contains(&extension));
    if let Some((_, name)) =
        by_name.filter(|_| start.starts_with(b"<") || start.iter().any(|byte| matches!(byte, 0..=8)))
    {
        return Some(anyhow!("this is {name} (.{extension}), which is not read: {ADVICE}"));
    }
    if let Some((_, name, cure)) = READABLE.iter().find(|(magic, ..)| start.starts_with(magic)) {
        return Some(anyhow!("this is {name}, and not text: end its name in {cure}"));
    }
    let kind = infer::get(start)
        .filter(|_| start.starts_with(b"<") || str::from_utf8(start).is_err() || start.contains(&0))?;
    Some(anyhow!("this is in the {} format, which is not read: {ADVICE}", kind.extension()))
}

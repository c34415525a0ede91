//! Binary matrices: `.npy`, `.fvecs` and `.bvecs`. A row's number, from 1, stands for its line.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use npyz::{DType, NpyHeader, Order};
use timely_knn::dynamic::Compares;

use crate::fault::Fault;
use crate::limits;
use crate::source::bytes::lookahead::Lookahead;
use crate::table::{Axes, ColumnChoice, Record, Records, Schema, hashes};

const ELEMENTS: &str = "f16, f32, f64, i8 or u8";
const TRUNCATED: &str = "the file is truncated";

/// Appends the position that a row's bytes hold.
type Decode = fn(&[u8], &mut Record);

fn decode<const N: usize, V: Into<f64>>(bytes: &[u8], record: &mut Record, value: impl Fn([u8; N]) -> V) {
    record.numbers.extend(bytes.as_chunks().0.iter().map(|&chunk| value(chunk).into()));
}

struct Matrix {
    reader: Lookahead,
    layout: Layout,
    decode: Decode,
    element_bytes: usize,
    dimensions: usize,
    rows_read: u64,
}

enum Layout {
    ByRow {
        rows: u64,
    },
    ByColumn {
        rows: u64,
        all: Vec<u8>,
    },
    /// Each row starts with its length. The first row's has been read.
    Counted,
}

/// `element` is the numbers' type, as NumPy names it.
pub fn open_vecs(mut reader: Lookahead, element: &str, choice: &ColumnChoice) -> Result<(Box<dyn Records>, Schema)> {
    choice.refuse_columns()?;
    let first = row_length(&mut reader)?;
    let layout = if first.is_some() { Layout::Counted } else { Layout::ByRow { rows: 0 } };
    Matrix::open(reader, layout, element, first, choice)
}

/// `length` is that of the whole file, if it is known.
pub fn open_npy(
    mut reader: Lookahead,
    length: Option<u64>,
    choice: &ColumnChoice,
) -> Result<(Box<dyn Records>, Schema)> {
    choice.refuse_columns()?;
    let bytes = npy_header(&mut reader)?;
    let header = NpyHeader::from_reader(&bytes[..]).map_err(|_| anyhow!("the .npy header cannot be read"))?;
    let (rows, columns) = match *header.shape() {
        [rows, columns] => (rows, columns),
        [columns] => (1, columns),
        _ => bail!("the array has shape {:?}, and must be 2-D, or 1-D for one vector", header.shape()),
    };
    let DType::Plain(element) = header.dtype() else { bail!("the array holds records, and must hold {ELEMENTS}") };
    // One word is a whole hash, so such an array could as well be a list of them.
    let is_in_doubt = choice.compares() == Some(Compares::Hashes)
        && header.shape().len() == 1
        && columns > 1
        && element.size_field() > 1;
    let advice = "save reshape(-1, 1) of it for a hash in each number, or reshape(1, -1) for one long hash";
    ensure!(!is_in_doubt, "a 1-D array of wide integers could be read two ways: {advice}");
    let dimensions = check_dimensions(columns as i64)?;
    let claimed = (rows * columns).saturating_mul(element.size_field());
    ensure!(claimed <= limits::MATRIX_BYTES, "the header claims {claimed} bytes, beyond the limit of 16 TiB");
    if let Some(held) = length.map(|length| length.saturating_sub(bytes.len() as u64)) {
        ensure!(held >= claimed, "{TRUNCATED}: its header claims {rows} rows in {claimed} bytes, and {held} follow");
    }
    let mut layout = Layout::ByRow { rows };
    if header.order() == Order::Fortran {
        ensure!(
            claimed <= limits::WHOLE_BYTES,
            "the array is in Fortran order and beyond the limit of 512 MiB for that: save numpy.ascontiguousarray of it"
        );
        let mut all = Vec::new();
        all.try_reserve_exact(claimed as usize).context("the array is in Fortran order, and has to be held whole")?;
        ensure!(reader.by_ref().take(claimed).read_to_end(&mut all)? as u64 == claimed, TRUNCATED);
        layout = Layout::ByColumn { rows, all };
    }
    Matrix::open(reader, layout, &element.to_string(), Some(dimensions), choice)
}

/// Reads the header's bytes, and refuses what the parser would spend unbounded memory or time on.
fn npy_header(reader: &mut Lookahead) -> Result<Vec<u8>> {
    let mut header = vec![0; 12];
    read_exact(reader, &mut header)?;
    let length = match header[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, a, b, ..] => 10 + usize::from(u16::from_le_bytes([a, b])),
        [0x93, b'N', b'U', b'M', b'P', b'Y', _, _, a, b, c, d] => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
        _ => bail!("this is not a .npy file"),
    };
    let most = limits::NPY_HEADER_BYTES;
    ensure!((12..=most).contains(&length), "the header claims {length} bytes for itself, and the limit is {most}");
    header.resize(length, 0);
    read_exact(reader, &mut header[12..])?;
    // Python 2 wrote a shape as (3L, 2L).
    for at in 13..length {
        if header[at] == b'L' && header[at - 1].is_ascii_digit() {
            header[at] = b' ';
        }
    }
    let text = String::from_utf8_lossy(&header[10..]);
    ensure!(text.matches(['(', '[', '{']).count() <= 3, "the array must be a 2-D matrix of {ELEMENTS}");
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let product = numbers.try_fold(1_i64, |product, digits| product.checked_mul(digits.parse::<i64>().ok()?.max(1)));
    ensure!(product.is_some(), "the header claims a size beyond the limit of 16 TiB");
    Ok(header)
}

fn check_dimensions(claimed: i64) -> Result<usize> {
    let most = limits::DIMENSIONS;
    let dimensions = usize::try_from(claimed).ok().filter(|dimensions| (1..=most).contains(dimensions));
    dimensions.with_context(|| format!("a row claims {claimed} dimensions, and the limit is from 1 to {most}"))
}

fn row_length(reader: &mut Lookahead) -> Result<Option<usize>> {
    if reader.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; 4];
    read_exact(reader, &mut length)?;
    check_dimensions(i32::from_le_bytes(length).into()).map(Some)
}

fn read_exact(reader: &mut Lookahead, buffer: &mut [u8]) -> Result<()> {
    let truncated = |error: &io::Error| error.kind() == io::ErrorKind::UnexpectedEof;
    reader.read_exact(buffer).map_err(|error| if truncated(&error) { anyhow!(TRUNCATED) } else { error.into() })
}

impl Matrix {
    fn open(
        reader: Lookahead,
        layout: Layout,
        element: &str,
        width: Option<usize>,
        choice: &ColumnChoice,
    ) -> Result<(Box<dyn Records>, Schema)> {
        let of_hashes = choice.compares() == Some(Compares::Hashes);
        let (element_bytes, decode, schema) =
            if of_hashes { as_hashes(element, width)? } else { as_numbers(element, width)? };
        let dimensions = width.unwrap_or(0);
        Ok((Box::new(Self { reader, layout, decode, element_bytes, dimensions, rows_read: 0 }), schema))
    }
}

/// The bytes of an element, and how rows of them are read.
fn as_numbers(element: &str, width: Option<usize>) -> Result<(usize, Decode, Schema)> {
    let (element_bytes, decode): (usize, Decode) = match element {
        "<f2" => (2, |bytes, record| decode(bytes, record, half::f16::from_le_bytes)),
        ">f2" => (2, |bytes, record| decode(bytes, record, half::f16::from_be_bytes)),
        "|i1" | "<i1" | ">i1" => (1, |bytes, record| decode(bytes, record, i8::from_le_bytes)),
        "<f4" => (4, |bytes, record| decode(bytes, record, f32::from_le_bytes)),
        ">f4" => (4, |bytes, record| decode(bytes, record, f32::from_be_bytes)),
        "<f8" => (8, |bytes, record| decode(bytes, record, f64::from_le_bytes)),
        ">f8" => (8, |bytes, record| decode(bytes, record, f64::from_be_bytes)),
        "|u1" | "<u1" | ">u1" => (1, |bytes, record| decode(bytes, record, u8::from_le_bytes)),
        _ => bail!("the array holds {element}, and must hold {ELEMENTS}: convert it with astype"),
    };
    let schema = Schema { axes: Axes::Numbers, dimensions: width, single: element_bytes < 8, ..Schema::default() };
    Ok((element_bytes, decode, schema))
}

/// A hash is the row's bytes in the order that they are stored, so every view of an array gives the same hashes.
fn as_hashes(element: &str, width: Option<usize>) -> Result<(usize, Decode, Schema)> {
    let (element_bytes, bits, decode): (usize, usize, Decode) = match *element.as_bytes() {
        [_, b'b', b'1'] => (1, 1, |bytes, record| hashes::append_booleans(bytes, &mut record.text)),
        [_, b'u' | b'i', size @ (b'1' | b'2' | b'4' | b'8')] => {
            let size = usize::from(size - b'0');
            (size, 8 * size, |bytes, record| hashes::append_bytes(bytes, &mut record.text))
        }
        _ => bail!("the array holds {element}, and hashes must be integers, such as u8 or u64, or booleans"),
    };
    let (found, most) = (bits * width.unwrap_or(0), 4 * limits::DIMENSIONS);
    ensure!(found <= most, "a hash has {found} bits, and the limit is {most}");
    let dimensions = width.map(|_| found.div_ceil(4));
    Ok((element_bytes, decode, Schema { axes: Axes::Text, dimensions, ..Schema::default() }))
}

impl Records for Matrix {
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        let index = self.rows_read;
        self.rows_read += 1;
        record.numbers.clear();
        record.text.clear();
        match self.layout {
            Layout::ByRow { rows } | Layout::ByColumn { rows, .. } if index == rows => {
                let ended = self.reader.fill_buf()?.is_empty();
                return if ended { Ok(false) } else { Err(anyhow!("data follows the header's {rows} rows").into()) };
            }
            Layout::ByColumn { rows, ref all } => {
                let elements = all.chunks_exact(self.element_bytes).skip(index as usize).step_by(rows as usize);
                (self.decode)(&elements.collect::<Vec<_>>().concat(), record);
                return Ok(true);
            }
            Layout::Counted if index > 0 => match row_length(&mut self.reader)? {
                Some(dimensions) => self.dimensions = dimensions,
                None => return Ok(false),
            },
            _ => {}
        }
        let length = self.dimensions * self.element_bytes;
        (self.decode)(self.reader.peek(length)?.get(..length).context(TRUNCATED)?, record);
        self.reader.consume(length);
        Ok(true)
    }

    fn line(&self) -> u64 {
        self.rows_read
    }

    fn text_of(&self, record: &Record) -> String {
        if record.text.is_empty() { format!("{:?}", record.numbers) } else { record.text.clone() }
    }
}

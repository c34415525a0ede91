//! Binary matrices: `.npy`, `.fvecs` and `.bvecs`. A row's number, from 1, stands for its line.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use npyz::{DType, NpyHeader, Order};

use crate::fault::Fault;
use crate::limits;
use crate::source::lookahead::Lookahead;
use crate::table::{Axes, Record, Records, Schema};

const ELEMENTS: &str = "f16, f32, f64, i8 or u8";
const TRUNCATED: &str = "the file is truncated";

/// Appends the numbers that some bytes hold.
type Decode = fn(&[u8], &mut Vec<f64>);

fn decode<const N: usize, V: Into<f64>>(bytes: &[u8], numbers: &mut Vec<f64>, value: impl Fn([u8; N]) -> V) {
    numbers.extend(bytes.as_chunks().0.iter().map(|&chunk| value(chunk).into()));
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
pub fn open_vecs(mut reader: Lookahead, element: &str) -> Result<(Box<dyn Records>, Schema)> {
    let first = row_length(&mut reader)?;
    let layout = if first.is_some() { Layout::Counted } else { Layout::ByRow { rows: 0 } };
    Matrix::open(reader, layout, element, first)
}

/// `length` is that of the whole file, if it is known.
pub fn open_npy(mut reader: Lookahead, length: Option<u64>) -> Result<(Box<dyn Records>, Schema)> {
    let bytes = npy_header(&mut reader)?;
    let header = NpyHeader::from_reader(&bytes[..]).map_err(|_| anyhow!("the .npy header cannot be read"))?;
    let (rows, columns) = match *header.shape() {
        [rows, columns] => (rows, columns),
        [columns] => (1, columns),
        _ => bail!("the array has shape {:?}, and must be 2-D, or 1-D for one vector", header.shape()),
    };
    let DType::Plain(element) = header.dtype() else { bail!("the array holds records, and must hold {ELEMENTS}") };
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
    Matrix::open(reader, layout, &element.to_string(), Some(dimensions))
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
    ) -> Result<(Box<dyn Records>, Schema)> {
        let (element_bytes, decode): (usize, Decode) = match element {
            "<f2" => (2, |bytes, numbers| decode(bytes, numbers, half::f16::from_le_bytes)),
            ">f2" => (2, |bytes, numbers| decode(bytes, numbers, half::f16::from_be_bytes)),
            "|i1" | "<i1" | ">i1" => (1, |bytes, numbers| decode(bytes, numbers, i8::from_le_bytes)),
            "<f4" => (4, |bytes, numbers| decode(bytes, numbers, f32::from_le_bytes)),
            ">f4" => (4, |bytes, numbers| decode(bytes, numbers, f32::from_be_bytes)),
            "<f8" => (8, |bytes, numbers| decode(bytes, numbers, f64::from_le_bytes)),
            ">f8" => (8, |bytes, numbers| decode(bytes, numbers, f64::from_be_bytes)),
            "|u1" | "<u1" | ">u1" => (1, |bytes, numbers| decode(bytes, numbers, u8::from_le_bytes)),
            _ => bail!("the array holds {element}, and must hold {ELEMENTS}: convert it with astype"),
        };
        let schema = Schema { axes: Axes::Numbers, dimensions: width, single: element_bytes < 8, ..Schema::default() };
        let dimensions = width.unwrap_or(0);
        Ok((Box::new(Self { reader, layout, decode, element_bytes, dimensions, rows_read: 0 }), schema))
    }
}

impl Records for Matrix {
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        let index = self.rows_read;
        self.rows_read += 1;
        record.numbers.clear();
        match self.layout {
            Layout::ByRow { rows } | Layout::ByColumn { rows, .. } if index == rows => {
                let ended = self.reader.fill_buf()?.is_empty();
                return if ended { Ok(false) } else { Err(anyhow!("data follows the header's {rows} rows").into()) };
            }
            Layout::ByColumn { rows, ref all } => {
                for element in all.chunks_exact(self.element_bytes).skip(index as usize).step_by(rows as usize) {
                    (self.decode)(element, &mut record.numbers);
                }
                return Ok(true);
            }
            Layout::Counted if index > 0 => match row_length(&mut self.reader)? {
                Some(dimensions) => self.dimensions = dimensions,
                None => return Ok(false),
            },
            _ => {}
        }
        let length = self.dimensions * self.element_bytes;
        (self.decode)(self.reader.peek(length)?.get(..length).context(TRUNCATED)?, &mut record.numbers);
        self.reader.consume(length);
        Ok(true)
    }

    fn line(&self) -> u64 {
        self.rows_read
    }

    fn text_of(&self, record: &Record) -> String {
        format!("{:?}", record.numbers)
    }
}

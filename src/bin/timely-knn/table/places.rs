//! Reads a row's position from the columns that hold it.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow, ensure};
use timely_knn::dynamic::meaning::angles::{Angle, hemisphere};
use timely_knn::dynamic::meaning::geometry::{self, Flaw};
use timely_knn::dynamic::meaning::{Declared, System};
use timely_knn::dynamic::{Compares, Metric};
use timely_knn::geo_types::Geometry;

use super::cells::{Crs, Table, Typed};
use super::choice::{ColumnChoice, Side};
use super::columns::Columns;
use super::findings::Findings;
use super::hashes::HashCells;
use super::header::normal;
use super::numbers::NumberReader;
use super::record::{Axes, Record, Schema};
use super::shape::Shape;
use crate::fault::{Fault, bad, catch_panic, quoted, utf8};
use crate::limits;

/// Gives an early cell of a column that a test accepts.
pub type Peek<'a, T> = &'a mut dyn FnMut(&mut T, usize, &dyn Fn(&[u8]) -> bool) -> Result<Option<Vec<u8>>>;

pub struct PositionReader {
    columns: Vec<usize>,
    axes: Axes,
    shape: Option<usize>,
    hemispheres: Vec<usize>,
    side: Side,
    metric: Option<Metric>,
    /// One cell holds all the coordinates.
    is_vector: bool,
    single: bool,
    hashes: Option<HashCells>,
    declared: Declared,
    /// The latest SRID that a cell has named, and that was accepted.
    srid: u32,
    findings: Arc<Findings>,
    /// The sum of the first coordinate over the rows so far, and their number.
    pub totals: (f64, u64),
    /// The reader gets pieces of a file, so its `totals` lack the rows before them.
    reads_pieces: bool,
}

impl PositionReader {
    /// Looks at the first rows for what the names do not tell, and fills in the schema's part.
    pub fn new<T: Table>(
        table: &mut T,
        columns: &Columns,
        choice: &ColumnChoice,
        schema: &mut Schema,
        peek: Peek<T>,
    ) -> Result<Self> {
        let of_geometry = columns.shape.or(columns.position.first().copied());
        let declared = table.geometries().into_iter().find(|declared| Some(declared.column) == of_geometry);
        let mut places = Self {
            columns: columns.position.clone(),
            axes: columns.axes,
            shape: columns.shape,
            hemispheres: columns.hemispheres.clone(),
            side: choice.side,
            metric: choice.metric,
            is_vector: false,
            single: columns.axes == Axes::Unknown,
            hashes: None,
            declared: declared.map(|declared| declared.declared).unwrap_or_default(),
            srid: 0,
            findings: Arc::clone(&choice.findings),
            totals: (0.0, 0),
            reads_pieces: choice.reads_pieces,
        };
        schema.dimensions = match (places.axes, &columns.position[..]) {
            (Axes::Text, &[column]) if choice.compares() == Some(Compares::Hashes) => {
                let hashes = *places.hashes.insert(HashCells::of(&table.cell_type(column)));
                hashes.length(!choice.is_fragment, |is_good| peek(table, column, is_good))?
            }
            (Axes::Text | Axes::Unknown, _) => None,
            (Axes::Numbers | Axes::Geometry(Crs::Unknown), &[column]) => {
                let first = peek(table, column, &|_| true)?.map(|cell| String::from_utf8_lossy(&cell).into_owned());
                places.inspect(table, first.as_deref(), schema)
            }
            (Axes::Geometry(_), _) => Some(2),
            (_, all) => Some(all.len()),
        };
        let (found, most) = (schema.dimensions.unwrap_or(0), limits::DIMENSIONS);
        ensure!(found <= most, "the first position has {found} dimensions, and the limit is {most}");
        if let Some(system) = places.declared.system.as_ref().filter(|_| places.shape.is_none()) {
            places.admit(system).map_err(Error::msg)?;
        }
        (schema.axes, schema.single) = (places.axes, places.single);
        (schema.has_shapes, schema.has_hemispheres) = (places.shape.is_some(), !places.hemispheres.is_empty());
        schema.may_have_radii = schema.may_have_shapes() || !table.has_shown_all_names() && !places.is_vector;
        Ok(places)
    }

    /// Learns from the first cell of a position that has one column, and gives the dimensions.
    fn inspect(&mut self, table: &impl Table, first: Option<&str>, schema: &mut Schema) -> Option<usize> {
        let (column, cell) = (self.columns[0], first.unwrap_or_default());
        if self.axes != Axes::Numbers || geometry::is_geometry(cell) {
            let srid = catch_panic(|| Ok(geometry::from_text(cell)?.1));
            self.declared.system = srid.ok().and_then(System::of_srid);
            self.axes = Axes::Geometry(if geometry::is_geojson(cell) {
                Crs::GeoJson
            } else {
                Crs::of(self.declared.system.as_ref())
            });
            return Some(2);
        }
        let items =
            cell.split([',', ' ', '\t', '\r', '\n', '[', ']', '{', '}']).filter(|item| !item.is_empty()).count();
        let is_list =
            cell.starts_with(['[', '{']) || matches!(&*normal(&table.names()[column]), "vector" | "embedding");
        // Without a point, the comma may be a decimal mark.
        let has_two =
            items == 2 && cell.contains(',') && (cell.contains('.') || self.metric == Some(Metric::Haversine));
        schema.is_pair = has_two && !is_list;
        (self.is_vector, self.single) = (is_list || has_two, is_list && table.has_single_vectors(column));
        first.map(|_| if self.is_vector { items } else { 1 })
    }

    fn is_latitude_first(&self) -> bool {
        self.axes == Axes::LatLon || self.metric == Some(Metric::Haversine)
    }

    /// Refuses a system that the input names, if its coordinates would be taken for others.
    fn admit(&self, system: &System) -> Result<(), String> {
        if self.is_latitude_first() {
            system.check_degrees()?;
        }
        match self.axes {
            Axes::Geometry(Crs::GeoJson) => system.check_degrees()?,
            Axes::Geometry(Crs::Unknown) | Axes::Xy | Axes::Numbers if system.is_degrees && self.metric.is_none() => {
                return Err(format!(
                    "it is in {system}, and the input was not known to be in degrees: give --metric haversine"
                ));
            }
            _ => {}
        }
        self.findings.agree_on(system)
    }

    #[inline]
    pub fn read(&mut self, table: &impl Table, numbers: &mut NumberReader, record: &mut Record) -> Result<(), Fault> {
        record.numbers.clear();
        record.shape = None;
        if let Some(column) = self.shape
            && self.read_shape(table, column, record)?
        {
            return Ok(());
        }
        let mut number = |column| match table.typed(column) {
            Some(Typed::Float(number)) => Ok(number),
            Some(Typed::Integer(number)) => Ok(number as f64),
            _ => numbers.read(&table.cell(column)?, &table.names()[column]),
        };
        match (self.axes, &self.columns[..]) {
            (Axes::Text, &[column]) => {
                let cell = table.cell(column)?;
                match self.hashes {
                    Some(hashes) => hashes.read(utf8(&cell)?, &mut record.text)?,
                    None => utf8(&cell)?.clone_into(&mut record.text),
                }
                if record.text.is_empty() {
                    return Err(bad!("the text is empty"));
                }
            }
            (Axes::Geometry(_), &[column]) => {
                let (geometry, srid) = self.parse(table, column)?;
                match self.check(geometry, srid)? {
                    Geometry::Point(point) => record.numbers.extend([point.x(), point.y()]),
                    other => record.shape = Some(Arc::new(Shape(other))),
                }
            }
            (_, &[column]) if self.is_vector => {
                if !table.append_list(column, &mut record.numbers) {
                    NumberReader::read_list(&table.cell(column)?, self.single, &mut record.numbers)?;
                }
            }
            (_, &[column]) => match number(column) {
                Err(Fault::Bad(reason)) => return Err(bad!("{reason}: to compare text, use --metric levenshtein")),
                number => record.numbers.push(number?),
            },
            (_, []) => return Err(bad!("the record has no position")),
            (_, columns) => {
                for &column in columns {
                    record.numbers.push(number(column)?);
                }
                self.refuse_totals(table, record.numbers[0])?;
                self.hemispheres.iter().try_for_each(|&column| take_side(&table.cell(column)?, &mut record.numbers))?;
            }
        }
        Ok(())
    }

    /// Gives whether the geometry beside the coordinates is the position.
    fn read_shape(&mut self, table: &impl Table, column: usize, record: &mut Record) -> Result<bool, Fault> {
        let cell = table.cell(column)?;
        if self.declared.native.is_none() && cell.trim_ascii_start().starts_with(b"[[") {
            let name = quoted(&table.names()[column]);
            return Err(bad!("{name} has bare coordinates, which could be a line or a polygon: write WKT or GeoJSON"));
        }
        // A column that is called shape may also say "circle".
        let is_meant = |text: &str| geometry::is_geometry(text) && !text.bytes().all(|byte| byte.is_ascii_alphabetic());
        if cell.is_empty() || self.declared.native.is_none() && !is_meant(utf8(&cell)?.trim()) {
            return Ok(false);
        }
        let has_coordinates = !table.cell(self.columns[0])?.is_empty();
        let (geometry, srid) = self.parse(table, column)?;
        if has_coordinates && matches!(geometry, Geometry::Point(_)) {
            return Ok(false);
        }
        self.declared.system.iter().try_for_each(|system| self.admit(system)).map_err(Fault::Bad)?;
        match self.check(geometry, srid)? {
            Geometry::Point(point) if self.is_latitude_first() => record.numbers.extend([point.y(), point.x()]),
            Geometry::Point(point) => record.numbers.extend([point.x(), point.y()]),
            other => record.shape = Some(Arc::new(Shape(other))),
        }
        Ok(true)
    }

    fn parse(&self, table: &impl Table, column: usize) -> Result<(Geometry, u32), Fault> {
        let guarded = |bytes: &[u8]| catch_panic(|| Ok(geometry::from_bytes(bytes))).unwrap_or(Err(Flaw::InvalidWkb));
        let read = match (table.typed(column), self.declared.native) {
            (Some(Typed::Binary(bytes)), _) => guarded(bytes),
            (_, Some(kind)) => {
                geometry::from_coordinates(kind, utf8(&table.cell(column)?)?).map(|geometry| (geometry, 0))
            }
            _ => guarded(&table.cell(column)?),
        };
        read.or_else(|flaw| match flaw {
            Flaw::Unreadable => Err(bad!("the geometry {} {flaw}", quoted(table.cell(column)?))),
            _ => Err(bad!("the geometry {flaw}")),
        })
    }

    fn check(&mut self, geometry: Geometry, srid: u32) -> Result<Geometry, Fault> {
        if let Some(system) = (srid != self.srid).then(|| System::of_srid(srid)).flatten() {
            self.admit(&system).map_err(Fault::Bad)?;
            self.srid = srid;
        }
        let kind = match geometry {
            Geometry::Point(_) => return Ok(geometry),
            _ if self.side == Side::Queries => {
                return self.declared.check(&geometry).map(|()| geometry).map_err(|why| bad!("{why}"));
            }
            Geometry::LineString(_) => "LineString",
            Geometry::Polygon(_) => "Polygon",
            Geometry::MultiPoint(_) => "MultiPoint",
            Geometry::MultiLineString(_) => "MultiLineString",
            _ => "MultiPolygon",
        };
        Err(bad!("the geometry is a {kind}, and only a query can be more than a Point"))
    }

    /// A spreadsheet's row of totals would pass for a point, if it did not both add up and say so.
    fn refuse_totals(&mut self, table: &impl Table, first: f64) -> Result<(), Fault> {
        let says_total = |column| {
            let words: [&[u8]; 4] = [b"total", b"totals", b"grand total", b"sum"];
            let is_word = |cell: &[u8]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
            table.typed(column).is_none() && table.cell(column).is_ok_and(|cell| is_word(&cell))
        };
        if self.reads_pieces && (0..table.names().len()).any(says_total) {
            return Err(anyhow!("only the reader of the whole file knows the totals").into());
        }
        let (sum, rows) = self.totals;
        if rows >= 2 && (first - sum).abs() < 1e-6 * sum.abs() && (0..table.names().len()).any(says_total) {
            return Err(bad!("the row holds the totals of the rows above it"));
        }
        if first.is_finite() {
            self.totals = (sum + first, rows + 1);
        }
        Ok(())
    }
}

/// Gives the latitude or the longitude the sign that a cell such as `S` calls for.
fn take_side(cell: &[u8], degrees: &mut [f64]) -> Result<(), Fault> {
    let Some((angle, is_negative)) = str::from_utf8(cell).ok().and_then(hemisphere) else { return Ok(()) };
    let coordinate = &mut degrees[usize::from(angle == Angle::Longitude)];
    if *coordinate < 0.0 && !is_negative {
        return Err(bad!("the coordinate {coordinate} is negative, and its hemisphere is {}", quoted(cell)));
    }
    *coordinate = if is_negative { -coordinate.abs() } else { *coordinate };
    Ok(())
}

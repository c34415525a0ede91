//! The rows of one call: what layout they need, whether they are all good, and each as the library's record.

use foldhash::{HashMap, HashSet};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use timely_knn::expression::{Attributes, Cell, ColumnKey, Expression, Owner, Row};
use timely_knn::meaning::{NoLimit, check_edges, check_name, limit_of, path_pattern};
use timely_knn::{Limit, Plan, Query, Tagged, Update};

use crate::columns::{Column, at, bad_row};
use crate::keys::EngineKey;
use crate::places::Places;
use crate::plan::{Layout, Settings};
use crate::position::Position;

/// The name under which conditions find a record's id, unless an attribute has it.
const ID: &str = "id";

pub fn id_cell(key: &impl EngineKey) -> (ColumnKey, Cell) {
    (ColumnKey::of(ID), key.cell())
}

/// The groups' columns and the named attributes. Each has one value, or one for each row.
#[derive(FromPyObject)]
pub struct Labels(Vec<Column>, Vec<(String, Column)>);

/// What queries ask for. Each part has one value, or one for each row. A NaN is no `k` or no radius.
pub struct Asks {
    k: Vec<f64>,
    radius: Vec<f64>,
    has_radii: bool,
    conditions: Vec<Option<Expression>>,
}

impl FromPyObject<'_, '_> for Asks {
    type Error = PyErr;

    fn extract(asks: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        type Numbers<'py> = PyReadonlyArray1<'py, f64>;
        let (k, radius, texts, names): (Numbers, Option<Numbers>, Option<Column>, Vec<String>) = asks.extract()?;
        let names: Vec<_> = names.iter().map(|name| path_pattern(name)).collect();
        let (mut conditions, mut parsed) = (Vec::new(), HashMap::default());
        match &texts {
            None => conditions.push(None),
            Some(texts) => {
                for row in 0..texts.len() {
                    let condition = parsed.entry(texts.text(row)).or_insert_with_key(|text| {
                        (!text.trim().is_empty()).then(|| condition(text, &names)).transpose()
                    });
                    conditions.push(condition.clone().map_err(|error| bad_row(row, format!("where: {error}")))?);
                }
            }
        }
        let (has_radii, radius) =
            (radius.is_some(), radius.map_or(vec![f64::NAN], |radius| radius.as_array().to_vec()));
        Ok(Self { k: k.as_array().to_vec(), radius, has_radii, conditions })
    }
}

/// `names` are those that points have had.
fn condition(text: &str, names: &[String]) -> Result<Expression, String> {
    let condition = text.parse::<Expression>().map_err(|error| error.to_string())?;
    condition.check()?;
    for mention in condition.mentions().iter().filter(|mention| mention.owner == Owner::Point) {
        check_name(mention, names.iter().map(String::as_str))?;
    }
    Ok(condition)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Points,
    Standing,
    Searches,
    /// Each searches, and is then a point.
    Both,
}

pub struct Batch<'a> {
    role: Role,
    /// Without these, rows are numbered from `first`.
    ids: Option<Column>,
    first: i64,
    places: Places<'a>,
    groups: Vec<Column>,
    attributes: Vec<(ColumnKey, Column)>,
    asks: Option<Asks>,
}

impl<'a> Batch<'a> {
    /// `ids` is a column, or the first of consecutive numbers.
    pub fn new(
        role: Role,
        ids: &Bound<'_, PyAny>,
        places: Places<'a>,
        Labels(groups, attributes): Labels,
        asks: Option<Asks>,
    ) -> PyResult<Self> {
        let numbered = ids.is_instance_of::<pyo3::types::PyInt>();
        let (ids, first) = if numbered { (None, ids.extract()?) } else { (Some(ids.extract()?), 0) };
        let attributes = attributes.into_iter().map(|(name, column)| (ColumnKey::of(&name), column)).collect();
        Ok(Self { role, ids, first, places, groups, attributes, asks })
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    fn has_points(&self) -> bool {
        matches!(self.role, Role::Points | Role::Both)
    }

    /// The least layout from `layout` on that holds these rows.
    pub fn grow(&self, layout: Layout, settings: &Settings) -> Layout {
        if self.len() == 0 {
            return layout;
        }
        let mut layout = self.places.grow(layout, settings);
        layout.named |= !self.groups.is_empty() || !matches!(self.ids, None | Some(Column::Signed(_)));
        layout.conditions |= self.has_points() && !self.attributes.is_empty()
            || self.asks.iter().flat_map(|asks| &asks.conditions).any(Option::is_some);
        layout
    }

    /// For the call that settles the length of an engine's hashes.
    pub fn check_first_hashes(&self) -> PyResult<()> {
        if self.places.are_decimal() { Err(PyValueError::new_err(timely_knn::meaning::DECIMAL_HASHES)) } else { Ok(()) }
    }

    /// Finds the first row that the engine would reject, so that a bad call changes nothing.
    pub fn check(&self, plan: &Plan<Position>, layout: Layout, settings: &Settings) -> PyResult<()> {
        for row in 0..self.len() {
            let position = Tagged::point(self.places.get(row, layout), Attributes::default());
            plan.check(&position).map_err(|reason| bad_row(row, reason))?;
            if self.asks.is_none() {
                continue;
            }
            if let Some(shape) = self.places.shape(row).filter(|_| settings.is_on_globe()) {
                check_edges(shape).map_err(|reason| bad_row(row, reason))?;
            }
            self.asked(row).map_err(|lack| bad_row(row, lack))?;
            plan.check_limit(self.limit(row)).map_err(|reason| bad_row(row, reason))?;
            if self.role == Role::Standing && settings.has_alerts() && self.limit(row).k().is_some() {
                return Err(bad_row(row, "with exit_margin or dwell, a query takes a radius and no k"));
            }
            let is_given = |key| key == ColumnKey::of(ID) || self.attributes.iter().any(|(given, _)| *given == key);
            let mut mentions = self.condition(row).into_iter().flat_map(Expression::mentions);
            if let Some(lacking) = mentions.find(|mention| mention.owner == Owner::Query && !is_given(mention.key)) {
                return Err(bad_row(row, format!("where names query.{}, which is not in attributes", lacking.name)));
            }
        }
        Ok(())
    }

    /// Refuses standing queries of which one would hide another.
    pub fn check_unique(&self) -> PyResult<()> {
        let (Some(ids), mut seen) = (&self.ids, HashSet::default()) else { return Ok(()) };
        let repeat = (0..self.len()).find(|&row| !seen.insert(ids.text(row)));
        repeat.map_or(Ok(()), |row| {
            Err(bad_row(row, format!("the id {:?} comes twice, so one query would hide the other", ids.text(row))))
        })
    }

    fn condition(&self, row: usize) -> Option<&Expression> {
        at(&self.asks.as_ref()?.conditions, row).as_ref()
    }

    /// For a row that has been checked.
    pub fn limit(&self, row: usize) -> Limit {
        self.asked(row).expect("the row has been checked")
    }

    fn asked(&self, row: usize) -> Result<Limit, NoLimit> {
        let asks = self.asks.as_ref().expect("only queries have limits");
        let [k, radius] = [&asks.k, &asks.radius].map(|values| Some(*at(values, row)).filter(|x| !x.is_nan()));
        limit_of(
            k.map(|k| k as usize),
            radius,
            self.places.shape(row),
            asks.has_radii || matches!(self.places, Places::Shapes(_)),
        )
    }

    /// A point keeps every cell, since a later query may name any. Queries with equal cells share work, so each has
    /// only those that it reads.
    fn attributes(&self, row: usize, key: &impl EngineKey) -> Attributes {
        let condition = self.condition(row).cloned();
        let is_read = |column: ColumnKey| {
            let mut mentions = condition.iter().flat_map(Expression::mentions);
            self.has_points() || mentions.any(|mention| mention.owner == Owner::Query && mention.key == column)
        };
        let given = self.attributes.iter().filter(|(column, _)| is_read(*column));
        let id = Some(id_cell(key)).filter(|(column, _)| is_read(*column));
        let row: Row = given.map(|(column, values)| (*column, values.cell(row))).chain(id).collect();
        Attributes { row, condition }
    }

    #[inline]
    fn parts<K: EngineKey>(&self, row: usize, layout: Layout) -> (K, Position, K::Group) {
        let key = self.ids.as_ref().map_or_else(|| K::number(self.first + row as i64), |ids| K::of(ids, row));
        let attributes = if layout.conditions { self.attributes(row, &key) } else { Attributes::default() };
        (key, Tagged::point(self.places.get(row, layout), attributes), K::group(&self.groups, row))
    }

    #[inline]
    pub fn point<K: EngineKey>(&self, row: usize, layout: Layout) -> Update<K, Position, K::Group> {
        let (key, position, group) = self.parts(row, layout);
        Update::upsert_in(key, position, group)
    }

    pub fn query<K: EngineKey>(&self, row: usize, layout: Layout) -> Query<K, Position, K::Group> {
        let (key, position, group) = self.parts(row, layout);
        Query::upsert_in(key, position, self.limit(row), group)
    }
}

//! The rows of one call: what layout they need, whether they are all good, and each as the library's record.

use foldhash::{HashMap, HashSet};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use timely_knn::dynamic::expression::{Attributes, Cell, ColumnKey, Expression, Owner, Row};
use timely_knn::dynamic::meaning::{DECIMAL_HASHES, check_name, group_text, path_pattern};
use timely_knn::dynamic::{Checks, Id, Metric, Place, Query, RecordError, Update};
use timely_knn::{Limit, Track};

use crate::columns::{Column, at, bad_row};
use crate::places::Places;
use crate::plan::Layout;
use crate::velocities::Velocities;
use crate::wants::Wants;

/// Where conditions find a record's id, unless an attribute has that name.
pub fn id_key() -> ColumnKey {
    ColumnKey::of("id")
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

fn condition(text: &str, names: &[String]) -> Result<Expression, String> {
    let condition = text.parse::<Expression>().map_err(|error| error.to_string())?;
    condition.check()?;
    check_names(&condition, names).map(|()| condition)
}

/// Refuses a slip for one of the `names` that points have had, which are given as patterns.
pub fn check_names(condition: &Expression, names: &[String]) -> Result<(), String> {
    let mut of_points = condition.mentions().iter().filter(|mention| mention.owner == Owner::Point);
    of_points.try_for_each(|mention| check_name(mention, names.iter().map(String::as_str)).map(drop))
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
    pub ids: Option<Column>,
    first: u64,
    places: Places<'a>,
    groups: Vec<Column>,
    attributes: Vec<(ColumnKey, Column)>,
    asks: Option<Asks>,
    pub velocities: Option<Velocities>,
    pub wants: Wants,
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
        Ok(Self { role, ids, first, places, groups, attributes, asks, velocities: None, wants: Wants::default() })
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    fn has_points(&self) -> bool {
        matches!(self.role, Role::Points | Role::Both)
    }

    /// The least layout from `layout` on that holds these rows.
    pub fn grow(&self, layout: Layout, metric: Metric) -> Layout {
        if self.len() == 0 {
            return layout;
        }
        let mut layout = self.places.grow(layout, metric);
        layout.named |=
            !self.groups.is_empty() || !layout.named && self.ids.as_ref().is_some_and(|ids| !ids.is_natural());
        layout.conditions |= !self.wants.is_empty()
            || self.has_points() && !self.attributes.is_empty()
            || self.asks.iter().flat_map(|asks| &asks.conditions).any(Option::is_some);
        layout
    }

    /// For the call that settles the length of an engine's hashes.
    pub fn check_first_hashes(&self) -> PyResult<()> {
        if self.places.are_decimal() { Err(PyValueError::new_err(DECIMAL_HASHES)) } else { Ok(()) }
    }

    /// Finds the first row that the engine would reject, so that a bad call changes nothing.
    pub fn check(&self, checks: &Checks) -> PyResult<()> {
        let mut numbers = Vec::new();
        for row in 0..self.len() {
            self.places.check(row, checks, &mut numbers).map_err(|error| bad_row(row, error))?;
            if self.places.extras(row).follow.is_some_and(|id| id.is_empty()) {
                return Err(bad_row(row, "the id to follow is empty"));
            }
            if self.asks.is_none() {
                continue;
            }
            self.limit(row, checks).map_err(|error| bad_row(row, error))?;
            let is_given = |key| key == id_key() || self.attributes.iter().any(|(given, _)| *given == key);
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

    pub fn limit(&self, row: usize, checks: &Checks) -> Result<Limit, RecordError> {
        let asks = self.asks.as_ref().expect("only queries have limits");
        let [k, radius] = [&asks.k, &asks.radius].map(|values| Some(*at(values, row)).filter(|x| !x.is_nan()));
        let among_fences = asks.has_radii || matches!(self.places, Places::Shapes(_));
        let limit = checks.limit(k.map(|k| k as usize), radius, self.places.shape(row), among_fences)?;
        if self.role == Role::Standing {
            checks.standing(limit, k.is_some(), &self.places.extras(row))
        } else {
            Ok(limit)
        }
    }

    /// A point keeps every cell, since a later query may name any. Queries with equal cells share work, so each has
    /// only those that it reads.
    fn attributes(&self, row: usize) -> Attributes {
        let condition = self.condition(row).cloned();
        let is_read = |column: ColumnKey| {
            let mut mentions = condition.iter().flat_map(Expression::mentions);
            self.has_points() || mentions.any(|mention| mention.owner == Owner::Query && mention.key == column)
        };
        let given = self.attributes.iter().filter(|(column, _)| is_read(*column));
        let id = || {
            self.ids.as_ref().map_or_else(|| Cell::from((self.first + row as u64).cast_signed()), |ids| ids.cell(row))
        };
        let id = is_read(id_key()).then(|| (id_key(), id()));
        let row: Row = given.map(|(column, values)| (*column, values.cell(row))).chain(id).collect();
        Attributes { row, condition }
    }

    fn group(&self, row: usize) -> Id {
        // The lengths keep ("a", "bc") apart from ("ab", "c").
        let part = |column: &Column| {
            let cell = column.text(row);
            format!("{}:{}", group_text(&cell).len(), group_text(&cell))
        };
        let joined: String = self.groups.iter().map(part).collect();
        if matches!(&*joined, "" | "0:") { Id::default() } else { Id::from_text(&joined) }
    }

    #[inline]
    fn parts(&self, row: usize, layout: Layout) -> (Id, Place, Attributes, Id) {
        let id = self.ids.as_ref().map_or_else(|| Id::from_number(self.first + row as u64), |ids| ids.id(row));
        let attributes = if layout.conditions { self.attributes(row) } else { Attributes::default() };
        (id, self.places.get(row), attributes, if self.groups.is_empty() { Id::default() } else { self.group(row) })
    }

    /// An engine that looks ahead gives the row's time, and whether that is a date.
    #[inline]
    pub fn point(&self, row: usize, layout: Layout, stamp: Option<(i128, bool)>) -> Update {
        let (id, mut place, attributes, group) = self.parts(row, layout);
        if let Some((time, is_date)) = stamp {
            let fix = Track::fix(place, time);
            place = Place::Track(Box::new(self.velocities.iter().fold(fix, |fix, all| all.state(row, fix, is_date))));
        }
        Update::upsert_in(id, place.with(attributes), group)
    }

    pub fn query(&self, row: usize, layout: Layout, checks: &Checks) -> Query {
        let (id, place, mut attributes, group) = self.parts(row, layout);
        if let Places::Followed(_) = self.places {
            attributes.add_extras(&self.places.extras(row));
        }
        Query::upsert_in(id, place.with(attributes), self.limit(row, checks).expect("the row has been checked"), group)
    }
}

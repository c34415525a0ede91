//! The two sets of key types that the dataflow is compiled for: plain integers, and any id with a group.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use timely_knn::Key;
use timely_knn::expression::Cell;
use timely_knn::meaning::group_text;

use crate::columns::Column;

/// Saved engines hold these, so variants may only be added, and at the end.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Id {
    Number(i64),
    /// Beyond any `Number`.
    Large(u64),
    Text(Arc<str>),
}

/// The texts of a record's group columns. Records that name no group have none.
pub type Group = Option<Arc<str>>;

pub enum Ids {
    Numbers(Vec<i64>),
    Any(Vec<Id>),
}

pub trait EngineKey: Key {
    type Group: Key;

    fn of(ids: &Column, row: usize) -> Self;
    fn number(number: i64) -> Self;
    fn group(columns: &[Column], row: usize) -> Self::Group;
    fn cell(&self) -> Cell;
    fn column(keys: Vec<Self>) -> Ids;
}

impl EngineKey for i64 {
    type Group = ();

    #[inline]
    fn of(ids: &Column, row: usize) -> Self {
        let Column::Signed(numbers) = ids else { unreachable!("other ids have changed the layout") };
        numbers[row]
    }

    fn number(number: i64) -> Self {
        number
    }

    fn group(_: &[Column], _: usize) {}

    fn cell(&self) -> Cell {
        Cell::from(*self)
    }

    fn column(keys: Vec<Self>) -> Ids {
        Ids::Numbers(keys)
    }
}

impl EngineKey for Id {
    type Group = Group;

    fn of(ids: &Column, row: usize) -> Self {
        match ids {
            Column::Signed(numbers) => Self::Number(numbers[row]),
            Column::Unsigned(numbers) => numbers[row].try_into().map_or(Self::Large(numbers[row]), Self::Number),
            Column::Texts(texts) => Self::Text(texts.value(row).into()),
        }
    }

    fn number(number: i64) -> Self {
        Self::Number(number)
    }

    fn group(columns: &[Column], row: usize) -> Group {
        // The lengths keep ("a", "bc") apart from ("ab", "c").
        let part = |column: &Column| {
            let cell = column.text(row);
            let text = group_text(&cell);
            format!("{}:{text}", text.len())
        };
        Some(columns.iter().map(part).collect::<String>()).filter(|text| !matches!(&**text, "" | "0:")).map(Arc::from)
    }

    fn cell(&self) -> Cell {
        match self {
            Self::Number(number) => number.cell(),
            Self::Large(number) => Cell::new(&number.to_string()),
            Self::Text(text) => Cell::new(text),
        }
    }

    fn column(keys: Vec<Self>) -> Ids {
        Ids::Any(keys)
    }
}

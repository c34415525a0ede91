//! What a query may say besides its place, its limit and its condition.
//!
//! It is held in cells of its attributes, under keys that no name has. So journals and snapshots store it as they are.

use std::sync::Arc;

use super::expression::{Attributes, Cell, ColumnKey, Row};
use super::place::Position;
use crate::Reason;
use crate::metric::{Codec, Condition, Encoding, PAYLOAD, Side, append_part, decode_part, split_row};

const FOLLOW: ColumnKey = ColumnKey::reserved(0);
const EXIT_MARGIN: ColumnKey = ColumnKey::reserved(1);
const DWELL: ColumnKey = ColumnKey::reserved(2);
const DEFINITION: ColumnKey = ColumnKey::reserved(3);

/// What a query asks for besides its place, its limit and its condition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extras {
    /// The id of a point. The query is wherever that is, and its own place is ignored. The job must
    /// [have followers](super::Job::has_followers).
    pub follow: Option<String>,
    /// This and `dwell` override the job's, if it [has such alerts](super::Job::has_own_alerts).
    pub exit_margin: Option<f64>,
    /// In the unit of the engine's times.
    pub dwell: Option<i128>,
}

impl Attributes {
    /// A query's extras.
    pub fn extras(&self) -> Extras {
        if !self.row.has_reserved() {
            return Extras::default();
        }
        let text = |key| Some(self.row.text(key)).filter(|text| !text.is_empty());
        Extras {
            follow: text(FOLLOW),
            exit_margin: text(EXIT_MARGIN).and_then(|text| text.parse().ok()),
            dwell: text(DWELL).and_then(|text| text.parse().ok()),
        }
    }

    /// For a query that has no extras yet.
    pub fn add_extras(&mut self, Extras { follow, exit_margin, dwell }: &Extras) {
        let margin = exit_margin.map(|margin| format!("{margin:?}"));
        let cells = [(FOLLOW, follow.clone()), (EXIT_MARGIN, margin), (DWELL, dwell.map(|dwell| dwell.to_string()))];
        self.row.extend(cells.into_iter().filter_map(|(key, text)| Some((key, Cell::new(&text?)))));
    }

    /// A text of the caller's own, such as the one that the query was read from. A job that has followers keeps it.
    pub fn definition(&self) -> Option<String> {
        Some(self.row.text(DEFINITION)).filter(|text| !text.is_empty())
    }

    /// For a query that has no definition yet.
    pub fn add_definition(&mut self, text: &str) {
        self.row.extend([(DEFINITION, Cell::new(text))]);
    }
}

/// Makes a payload of the cells that no condition reads: the extras, or in a job without conditions all of them.
struct WithCells {
    inner: Arc<dyn Codec<Position>>,
    has_condition: bool,
}

impl Encoding<Position> {
    pub(super) fn with_cells(self) -> Self {
        let codec = WithCells { has_condition: self.codec.condition().is_some(), inner: self.codec };
        Self { space: self.space, codec: Arc::new(codec) }
    }
}

impl Codec<Position> for WithCells {
    fn check(&self, position: &Position) -> Result<(), Reason> {
        self.inner.check(position)
    }

    fn check_as(&self, position: &Position, side: Side) -> Result<(), Reason> {
        self.inner.check_as(position, side)
    }

    fn encode(&self, position: &Position, words: &mut Vec<u64>) {
        let (start, attributes) = (words.len(), position.attributes());
        if self.has_condition && attributes.row.has_reserved() {
            let (reserved, row) = attributes.row.split_reserved();
            self.inner.encode(&position.position().clone().with(Attributes { row, ..attributes.clone() }), words);
            return append_part(&reserved, start, PAYLOAD, words);
        }
        self.inner.encode(position, words);
        if !self.has_condition {
            append_part(&attributes.row, start, PAYLOAD, words);
        }
    }

    fn decode(&self, row: &[u64]) -> Position {
        if row[row.len() - 1] & PAYLOAD == 0 {
            return self.inner.decode(row);
        }
        let (row, payload) = split_row(row);
        let mut position = self.inner.decode(row);
        position.attributes_mut().row.extend(decode_part::<Row>(payload).into_cells());
        position
    }

    fn folding(&self) -> Option<&'static str> {
        self.inner.folding()
    }

    fn condition(&self) -> Option<Arc<dyn Condition>> {
        self.inner.condition()
    }

    fn has_payloads(&self) -> bool {
        true
    }
}

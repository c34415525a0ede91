//! Some rows of one tick, and how a subscriber picks among them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use timely_knn::dynamic::Id;
use xxhash_rust::xxh64::xxh64;

use crate::clock::{Time, wall_clock};
use crate::journal::Journalled;
use crate::sink::TickRows;

/// A place between two ticks, in the sequence of all rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boundary {
    pub offset: u64,
    /// A hash of all the rows before it. So an event's id from another state, or from after a backup, is not ours.
    pub check: u64,
    /// How many rows are before it.
    pub rows: u64,
}

impl Boundary {
    pub fn start() -> Self {
        Self { offset: 0, check: fastrand::u64(..), rows: 0 }
    }

    /// The id of the event that ends here.
    pub fn id(self) -> String {
        format!("{:x}-{}", self.check, self.offset)
    }

    /// What comes before the rows of such an event.
    pub fn event_head(self, name: &str) -> String {
        format!("event: {name}\nid: {}\ndata: [", self.id())
    }

    pub const EVENT_END: &str = "]\n\n";
}

/// The log stores these, so variants may only be added, and at the end.
#[derive(Serialize, Deserialize)]
pub enum Entry {
    Part(Part),
}

impl Journalled for Entry {
    const VARIANTS: u32 = 1;
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    pub tick: Time,
    /// When the tick was published, by the wall clock.
    pub published: Time,
    /// The boundaries of the whole tick.
    pub before: Boundary,
    pub after: Boundary,
    pub offsets: Range<u64>,
    /// The numbers of its rows among all.
    pub rows: Range<u64>,
    /// JSON objects with commas between them.
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
    /// The rows by query and by point. The first subscriber who has a filter builds it.
    #[serde(skip)]
    index: OnceLock<[Index; 2]>,
}

/// Where the rows of each query, or of each point, are in the text. It is in the order of the ids.
type Index = Vec<(Id, Range<usize>)>;

/// A row passes if it has one of the queries and one of the points. An empty list lets any pass.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    pub queries: Vec<Id>,
    pub points: Vec<Id>,
}

impl Filter {
    pub fn new(queries: &[String], points: &[String]) -> Self {
        let [queries, points] = [queries, points].map(|texts| {
            let mut ids: Vec<_> = texts.iter().map(|text| Id::from_text(text)).collect();
            ids.sort_unstable();
            ids.dedup();
            ids
        });
        Self { queries, points }
    }
}

impl Part {
    /// The entries of a tick that comes after `before`. All but their time of publishing follows from the rows.
    pub fn entries(TickRows { tick, parts }: TickRows, before: Boundary) -> Vec<Entry> {
        let (mut after, published) = (before, wall_clock());
        let mut entries = Vec::new();
        for crate::sink::Rows { count, mut text } in parts {
            text.shrink_to_fit();
            let (offsets, rows) = (after.offset..after.offset, after.rows..after.rows + count);
            (after.check, after.rows) = (xxh64(&text, after.check), rows.end);
            let entry =
                Entry::Part(Self { tick, published, before, after, offsets, rows, text, index: OnceLock::new() });
            after.offset += entry.journalled_bytes();
            entries.push((entry, after.offset));
        }
        let finish = |(Entry::Part(part), end)| Entry::Part(Self { after, offsets: part.offsets.start..end, ..part });
        entries.into_iter().map(finish).collect()
    }

    pub fn ends_tick(&self) -> bool {
        self.offsets.end == self.after.offset
    }

    /// Roughly how much memory it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }

    /// The rows that pass, in order, in runs with commas within.
    pub fn runs(&self, filter: &Filter) -> Vec<&[u8]> {
        let rows_of = |ids: &[Id], side: usize| {
            let index = &self.index.get_or_init(|| self.make_index())[side];
            let of_id =
                |&id| index[index.partition_point(|row| row.0 < id)..].iter().take_while(move |row| row.0 == id);
            let mut rows: Vec<_> = ids.iter().flat_map(of_id).map(|(_, row)| (row.start, row.end)).collect();
            rows.sort_unstable();
            rows
        };
        let rows = match (&filter.queries[..], &filter.points[..]) {
            ([], []) => return vec![&self.text],
            (queries, []) => rows_of(queries, 0),
            ([], points) => rows_of(points, 1),
            (queries, points) => {
                let of_points = rows_of(points, 1);
                rows_of(queries, 0).into_iter().filter(|row| of_points.binary_search(row).is_ok()).collect()
            }
        };
        rows.into_iter().map(|(start, end)| &self.text[start..end]).collect()
    }

    fn make_index(&self) -> [Index; 2] {
        #[derive(Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
        #[derive(Deserialize)]
        struct Names<'a> {
            #[serde(borrow)]
            query: Option<Text<'a>>,
            point: Option<Text<'a>>,
        }
        let (mut indexes, mut start) = ([Index::new(), Index::new()], 0);
        while start < self.text.len() {
            let mut rows = serde_json::Deserializer::from_slice(&self.text[start..]).into_iter();
            let Names { query, point } = rows.next().and_then(Result::ok).expect("the printer writes JSON objects");
            let row = start..start + rows.byte_offset();
            for (index, name) in indexes.iter_mut().zip([query, point]) {
                index.extend(name.map(|Text(name)| (Id::from_text(&name), row.clone())));
            }
            start = row.end + 1;
        }
        indexes.iter_mut().for_each(|index| index.sort_by_key(|row| row.0));
        indexes
    }
}

//! From the body of a request to checked queries, each with its definition.

use foldhash::{HashMap, HashSet};
use timely_knn::dynamic::{Id, Metric};

use super::bodies::{Body, Inlets, Purpose, Records, check_counts};
use super::limits;
use super::query_body::{QueryBody, add_definition};
use super::refusal::Refusal;
use crate::fault::quoted;
use crate::source::{BadRecord, Checked, Format, for_each_object};
use crate::table::ColumnChoice;

/// One query of a body.
struct Listed {
    number: usize,
    line: u64,
    definition: String,
    has_k: bool,
}

/// The queries of a body that have the same members.
struct Table {
    lines: Vec<u8>,
    choice: ColumnChoice,
    listed: Vec<Listed>,
}

impl Inlets {
    /// A search has no `id`.
    pub fn read_query(&self, body: &Body, id: Option<&str>) -> Result<Checked, Refusal> {
        let query = QueryBody::parse(&body.bytes, body.encoding)?;
        let (definition, (has_k, _)) =
            (id.map(|id| query.definition(id, self.query_id.as_deref())), query.limits(&self.of_queries));
        let (bytes, choice) = query.into_record(id.unwrap_or("search"), &self.of_queries)?;
        let purpose = if id.is_some() { Purpose::Standing { among_ranges: false } } else { Purpose::Search };
        let mut read = self.read(&self.queries, bytes.into(), Format::JsonLines, &choice, purpose, usize::MAX)?;
        if let Some(bad) = read.bad.pop() {
            return Err(Refusal::bad(bad.reason));
        }
        let record = read.good.pop().filter(|query| query.change.as_ref().is_some_and(|change| change.limit.is_some()));
        let mut record = record.ok_or_else(|| Refusal::bad("the body has to be a query: to remove one, use DELETE"))?;
        self.finish(&mut record, definition, has_k).map_err(Refusal::bad)?;
        Ok(record)
    }

    /// Each query is read as one that is put, so they need not have the same members.
    pub fn read_queries(&self, body: &Body, format: Format) -> Result<Records, Refusal> {
        let (mut tables, mut ids) = (HashMap::<_, Table>::default(), HashSet::default());
        let (mut bad, mut number, mut among_ranges, mut excess) = (Vec::new(), 0, false, None);
        let mut sort = |object: &[u8], number, line| {
            let query = QueryBody::parse(object, None)?;
            let id = query.id(self.query_id.as_deref()).ok_or_else(|| {
                Refusal::bad(format!("the query has no {}", self.query_id.as_deref().unwrap_or("id: see --query-id")))
            })?;
            if !query.has_op(&self.of_queries) && !ids.insert(Id::from_text(&id)) {
                return Err(Refusal::bad(format!("an earlier query of this body has the id {}", quoted(&id))));
            }
            let ((has_k, is_range), layout) = (query.limits(&self.of_queries), query.layout(&self.of_queries));
            among_ranges |= is_range;
            let listed = Listed { number, line, definition: query.definition(&id, self.query_id.as_deref()), has_k };
            let (record, choice) = query.into_record(&id, &self.of_queries)?;
            let table = tables.entry(layout).or_insert_with(|| Table { lines: Vec::new(), choice, listed: Vec::new() });
            table.lines.extend(record.into_iter().chain([b'\n']));
            table.listed.push(listed);
            Ok(())
        };
        let encoding = body.encoding.or(self.encoding);
        let system = for_each_object(body.bytes.clone(), (format, encoding), &self.of_queries, |line, object| {
            number += 1;
            let text = |object| String::from_utf8_lossy(object).into_owned();
            let sorted =
                object.and_then(|object| sort(object, number, line).map_err(|why| (why.message, text(object))));
            bad.extend(sorted.err().map(|(reason, text)| (number, BadRecord { line, reason, text })));
            excess = check_counts(number, bad.len(), bad.last().map(|(_, last)| last)).err();
            anyhow::ensure!(excess.is_none(), "the body is beyond a limit");
            Ok(())
        });
        if let Some(system) = system.map_err(|error| excess.unwrap_or(Refusal::bad(format!("{error:#}"))))? {
            let on_globe = if self.spec.metric == Metric::Haversine { system.check_degrees() } else { Ok(()) };
            on_globe.and_then(|()| self.of_queries.findings.agree_on(&system)).map_err(Refusal::bad)?;
        }

        let mut good = Vec::new();
        for table in tables.into_values() {
            let outcomes = self.read_table(table.lines, &table.choice, table.listed.len(), among_ranges)?;
            for (Listed { number, line, definition, has_k }, outcome) in table.listed.into_iter().zip(outcomes) {
                let finish = |mut record| self.finish(&mut record, Some(definition.clone()), has_k).map(|()| record);
                match outcome.and_then(finish) {
                    Ok(record) => good.push((number, record)),
                    Err(reason) => bad.push((number, BadRecord { line, reason, text: definition })),
                }
            }
            check_counts(number, bad.len(), bad.last().map(|(_, last)| last))?;
        }
        good.sort_unstable_by_key(|(number, _)| *number);
        bad.sort_unstable_by_key(|(number, _)| *number);
        let ((bad_numbers, bad), accepted) = (bad.into_iter().unzip(), good.len());
        let good = good.into_iter().map(|(_, record)| record).collect();
        Ok(Records { good, accepted, bad, bad_numbers, ..Records::default() })
    }

    /// Gives the record of each of the `count` lines, or why it is bad.
    fn read_table(
        &self,
        lines: Vec<u8>,
        choice: &ColumnChoice,
        count: usize,
        among_ranges: bool,
    ) -> Result<Vec<Result<Checked, String>>, Refusal> {
        let purpose = Purpose::Standing { among_ranges };
        let read = match self.read(&self.queries, lines.into(), Format::JsonLines, choice, purpose, usize::MAX) {
            Err(why) if why.status == hyper::StatusCode::BAD_REQUEST && count <= limits::REJECTS => {
                return Ok((0..count).map(|_| Err(why.message.clone())).collect());
            }
            read => read?,
        };
        let (mut good, mut bad) = (read.good.into_iter(), read.bad_numbers.into_iter().zip(read.bad).peekable());
        let outcome = |number| match bad.next_if(|(other, _)| *other == number) {
            Some((_, bad)) => Err(bad.reason),
            None => good.next().filter(|record| record.change.is_some()).ok_or_else(|| "it is no query".to_owned()),
        };
        Ok((1..=count).map(outcome).collect())
    }

    fn finish(&self, record: &mut Checked, definition: Option<String>, has_k: bool) -> Result<(), String> {
        let Some(limit) = record.change.as_ref().and_then(|change| change.limit) else { return Ok(()) };
        if limit.k() > Some(limits::ANSWER) {
            return Err(format!("k is beyond the limit of {} for a request", limits::ANSWER));
        }
        if let Some(definition) = definition {
            add_definition(record, definition, has_k || self.has_default_k);
        }
        Ok(())
    }
}

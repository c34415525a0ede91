//! Reads a running engine for a guest. Every answer is a search on it.

use anyhow::{Result, bail};
use foldhash::HashSet;
use timely_knn::expression::Attributes;
use timely_knn::{Limit, Query, Rejected};

use super::inspect::{Asking, Inspect, Neighbors, Pairs, TakeAnswer};
use super::job::{Typed, search_batch};
use super::position::{Place, Position, queries};
use crate::id::{Id, IdKey};
use crate::source::Run;
use crate::table::Side;

impl<K: IdKey, P: Position, G: IdKey> Inspect for Typed<K, P, G> {
    fn search(&mut self, run: &Run) -> Result<Neighbors> {
        let mut found = self.engine.search(queries(run).take(1).collect::<Vec<_>>())?;
        if let Some(Rejected::Query(_, reason)) = found.rejected.first() {
            bail!("internal error: a search that was checked has been refused: {reason}");
        }
        Ok(found.answers.pop().map(|(answer, _)| with_ids(answer.neighbors)).unwrap_or_default())
    }

    fn answers(&mut self, only: Option<Id>, pairs: Pairs, take: TakeAnswer) -> Result<()> {
        let (only, margin) = (only.map(K::from_id), self.exit_margin.filter(|_| pairs == Pairs::Reported));
        let mut entered = HashSet::default();
        if margin.is_some() {
            entered.extend(self.engine.entered()?.iter().map(|pair| (pair.query().id(), pair.point().id())));
        }
        let widened = |limit: Limit| margin.zip(limit.radius()).map_or(limit, |(margin, r)| Limit::within(r + margin));
        let mut take = |found: timely_knn::Output<K, K>| {
            Ok(found.answers.into_iter().try_for_each(|(answer, _)| {
                let (query, mut neighbors) = (answer.query.id(), with_ids(answer.neighbors));
                neighbors.retain(|&(point, _)| margin.is_none() || entered.contains(&(query, point)));
                take(query, neighbors)
            }))
        };
        if let Some(limit) = self.self_join {
            return self.join_self(widened(limit), only, &mut take);
        }
        let again = |query: Query<K, P, G>| {
            Some(Query::upsert_in(*query.key(), query.position()?.clone(), widened(query.limit()?), *query.group()?))
        };
        let mut standing: Vec<_> = self.engine.standing(only.as_ref()).filter_map(again).collect();
        standing.sort_unstable_by_key(|query| *query.key());
        let batch = search_batch(standing.iter().filter_map(|query| query.limit()?.k()).max());
        let mut standing = standing.into_iter();
        while standing.len() > 0 {
            if take(self.engine.search(standing.by_ref().take(batch).collect::<Vec<_>>())?)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn points(&mut self, visit: &mut dyn FnMut(Id, Place)) -> Result<()> {
        Ok(self.engine.points(|points| {
            for update in points.iter().map(|point| point.update()) {
                update.position().inspect(|position| visit(update.key().id(), position.place()));
            }
        })?)
    }

    fn attributes(&mut self, side: Side, visit: &mut dyn FnMut(Id, Option<&Attributes>)) -> Result<()> {
        let mut show = |key: &K, position: Option<&P>| visit(key.id(), position.and_then(P::attributes));
        if side == Side::Queries {
            self.engine.standing(None).for_each(|query| show(query.key(), query.position()));
            return Ok(());
        }
        Ok(self.engine.points(|points| points.iter().for_each(|at| show(at.update().key(), at.update().position())))?)
    }

    fn queries(&self, only: Option<Id>, visit: &mut dyn FnMut(Asking)) {
        self.engine.standing(only.map(K::from_id).as_ref()).for_each(|query| show(&query, visit));
    }

    fn queries_in(&self, run: &Run, visit: &mut dyn FnMut(Asking)) {
        queries::<K, P, G>(run).for_each(|query| show(&query, visit));
    }
}

fn with_ids<K: IdKey>(neighbors: Vec<(K, f64)>) -> Neighbors {
    neighbors.into_iter().map(|(point, distance)| (point.id(), distance)).collect()
}

fn show<K: IdKey, P: Position, G>(query: &Query<K, P, G>, visit: &mut dyn FnMut(Asking)) {
    if let Some((position, limit)) = query.position().zip(query.limit()) {
        let condition = position.attributes().and_then(|attributes| Some(attributes.condition.as_ref()?.text()));
        visit(Asking { id: query.key().id(), place: position.place(), limit, condition });
    }
}

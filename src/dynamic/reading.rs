//! Reads an engine's points, queries and answers. None of it changes an answer, and each answer is a search.

use std::ops::ControlFlow;

use foldhash::{HashMap, HashSet};

use super::engine::{misfit, narrowed, prepare};
use super::keys::{ByKeys, IdKey, with_keys};
use super::{Engine, Id, Output, Part, Position, Query, Update};
use crate::{Answer, Detail, EngineError, Limit, Neighbor, Rejected};

/// How many neighbours are searched for at once, so that their answers take little memory.
const NEIGHBORS_AT_ONCE: usize = 1 << 18;

/// Points and their distances, nearest first.
pub type Neighbors = Vec<(Id, f64)>;

/// An answer, with a detail for each neighbour if the job has any.
pub type Found<'a> = (&'a Answer<Id, Id>, &'a [Detail]);

/// Which pairs count as an answer. The two differ only under an exit margin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairs {
    /// Those within the query's limit.
    InRange,
    /// Those that the alerts so far add up to, so also a point that has entered and is now in the margin.
    Reported,
}

fn widened<K: IdKey, G: IdKey>(part: crate::Part<K, K, Position, G>) -> Part {
    part.map(K::id, |_, position| position, G::id)
}

impl Engine {
    /// Completes all that has been sent, and hands `take` the live points, and the state of any alerts, in batches.
    pub fn parts(&mut self, take: &mut dyn FnMut(Part) -> Result<(), EngineError>) -> Result<(), EngineError> {
        with_keys!(&mut self.keyed, |engine| engine.try_parts(|part| take(widened(part))))
    }

    /// Visits the live points, in no order.
    pub fn points(&mut self, visit: &mut dyn FnMut(&Update)) -> Result<(), EngineError> {
        self.parts(&mut |part| {
            if let Part::Points(points) = part {
                points.iter().for_each(|point| visit(point.update()));
            }
            Ok(())
        })
    }

    /// The standing query with this id, or all of them in no order. A self-join has none.
    pub fn queries(&self, only: Option<Id>) -> Box<dyn Iterator<Item = Query> + '_> {
        fn of<K: IdKey, G: IdKey>(
            engine: &crate::Engine<K, K, Position, G>,
            only: Option<Id>,
        ) -> impl Iterator<Item = Query> {
            let key = only.map_or(Some(None), |id| K::of(id).map(Some));
            let standing = key.into_iter().flat_map(|key| engine.standing(key.as_ref()));
            standing.map(|crate::Query { update, limit }| Query { update: update.map(K::id, |_, at| at, G::id), limit })
        }
        with_keys!(&self.keyed, |engine| Box::new(of(engine, only)))
    }

    /// The ids of the standing queries, in no order.
    pub fn query_ids(&self) -> Vec<Id> {
        with_keys!(&self.keyed, |engine| engine.standing_keys().map(|key| key.id()).collect())
    }

    /// How many queries stand.
    pub fn query_count(&self) -> usize {
        with_keys!(&self.keyed, |engine| engine.standing_count())
    }

    /// The live point with this id.
    pub fn point(&mut self, id: Id) -> Result<Option<Update>, EngineError> {
        fn of<K: IdKey, G: IdKey>(
            engine: &mut crate::Engine<K, K, Position, G>,
            id: Id,
        ) -> Result<Option<Update>, EngineError> {
            let point = K::of(id).map(|key| engine.point(&key)).transpose()?.flatten();
            Ok(point.map(|point| point.update.map(K::id, |_, at| at, G::id)))
        }
        with_keys!(&mut self.keyed, |engine| of(engine, id))
    }

    /// How many points are live.
    pub fn point_count(&mut self) -> Result<usize, EngineError> {
        with_keys!(&mut self.keyed, |engine| engine.point_count())
    }

    /// The standing queries whose answers hold this point, in the order of their ids, with its distances.
    pub fn holders(&mut self, id: Id, pairs: Pairs) -> Result<Neighbors, EngineError> {
        let widened = |pair: Neighbor<Id, Id>| (pair.query, pair.distance);
        let mut holders: Neighbors = match &mut self.keyed {
            ByKeys::Ids(engine) => engine.holders(&id)?.into_iter().map(widened).collect(),
            ByKeys::Numbers(engine) => {
                let pairs = id.number().map(|key| engine.holders(&key)).transpose()?.unwrap_or_default();
                pairs.into_iter().map(|pair| (pair.query.id(), pair.distance)).collect()
            }
        };
        let limit = |query| self.job.self_join.or_else(|| self.queries(Some(query)).next()?.limit());
        let has_margins = self.job.exit_margin.is_some() || self.job.has_own_alerts;
        let is_in_margin = |&mut (query, distance): &mut (Id, f64)| {
            has_margins && limit(query).is_none_or(|limit| distance > limit.bound())
        };
        let in_margin: Neighbors = holders.extract_if(.., is_in_margin).collect();
        for (query, distance) in in_margin.into_iter().filter(|_| pairs == Pairs::Reported) {
            self.answers(Some(query), pairs, &mut |(answer, _)| {
                holders.extend(answer.neighbors.iter().any(|&(point, _)| point == id).then_some((query, distance)));
                ControlFlow::Break(())
            })?;
        }
        holders.sort_unstable_by_key(|&(query, _)| query);
        Ok(holders)
    }

    /// The answers that these queries would have if they stood, in the order of their ids, and no other output.
    pub fn ask(&mut self, queries: impl IntoIterator<Item = Query>) -> Result<Output, EngineError> {
        self.ask_as(Vec::from_iter(queries), false)
    }

    fn ask_as(&mut self, mut queries: Vec<Query>, are_own: bool) -> Result<Output, EngineError> {
        let mut rejected = Vec::new();
        let mut output = with_keys!(&mut self.keyed, |engine| {
            let mut lent = Vec::with_capacity(queries.len());
            for query in &mut queries {
                match prepare(&self.job, query).and_then(|()| narrowed(&query.update, self.job.keys).ok_or_else(misfit))
                {
                    Ok(update) => lent.push(crate::Query { update, limit: query.limit }),
                    Err(why) => rejected.push(Rejected::Query(*query.key(), why)),
                }
            }
            IdKey::with_ids(engine.ask(lent, are_own)?)
        });
        output.rejected.append(&mut rejected);
        Ok(output)
    }

    /// Hands `take` the current answer of one standing query, or of each in the order of their ids, while it wants more.
    pub fn answers(
        &mut self,
        only: Option<Id>,
        pairs: Pairs,
        take: &mut dyn FnMut(Found<'_>) -> ControlFlow<()>,
    ) -> Result<(), EngineError> {
        let (own, mut asked) = (self.job.self_join, Vec::new());
        match (own, only) {
            (None, _) => asked.extend(self.queries(only)),
            (Some(limit), Some(id)) => asked.extend(self.point(id)?.map(|update| Query { update, limit })),
            (Some(limit), None) => self.points(&mut |point| asked.push(Query { update: point.clone(), limit }))?,
        }
        asked.sort_unstable_by_key(|query| query.update.key);

        // For each query with a margin, the points that have entered it.
        let mut entered = HashMap::<Id, HashSet<Id>>::default();
        for query in asked.iter_mut().filter(|query| pairs == Pairs::Reported && query.limit.k.is_none()) {
            let own_margin = query.position().and_then(|position| position.attributes().extras().exit_margin);
            if let Some(margin) =
                own_margin.filter(|_| self.job.has_own_alerts).or(self.job.exit_margin).filter(|&margin| margin > 0.0)
            {
                query.limit = Limit::within(query.limit.bound() + margin);
                entered.insert(query.update.key, HashSet::default());
            }
        }
        if !entered.is_empty() {
            self.parts(&mut |part| {
                let Part::Alerts(inside) = part else { return Ok(()) };
                inside.iter().for_each(|pair| _ = entered.get_mut(&pair.query).map(|points| points.insert(pair.point)));
                Ok(())
            })?;
        }

        let most = asked.iter().filter_map(|query| query.limit.k).max().unwrap_or(64);
        let mut asked = asked.into_iter();
        while asked.len() > 0 {
            let mut output =
                self.ask_as(asked.by_ref().take((NEIGHBORS_AT_ONCE / most).clamp(1, 16_384)).collect(), own.is_some())?;
            for place in 0..output.answers.len() {
                if let Some(points) = entered.get(&output.answers[place].0.query) {
                    output.retain_in(place, |point| points.contains(point));
                }
                if take((&output.answers[place].0, output.details_of(place))).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

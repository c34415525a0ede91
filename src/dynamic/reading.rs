//! Reads an engine's points, queries and answers. None of it changes an answer, and each answer is a search.

use std::ops::ControlFlow;

use foldhash::HashSet;

use super::keys::{ByKeys, IdKey, with_keys};
use super::{Engine, Id, Part, Position, Query, Update};
use crate::{EngineError, Limit};

/// How many neighbours are searched for at once, so that their answers take little memory.
const NEIGHBORS_AT_ONCE: usize = 1 << 18;

/// Points and their distances, nearest first.
pub type Neighbors = Vec<(Id, f64)>;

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

    /// How many queries stand.
    pub fn query_count(&self) -> usize {
        with_keys!(&self.keyed, |engine| engine.standing_count())
    }

    /// Hands `take` the current answer of one standing query, or of each in the order of their ids, while it wants more.
    /// Output that has not been received is lost, so flush first.
    pub fn answers(
        &mut self,
        only: Option<Id>,
        pairs: Pairs,
        take: &mut dyn FnMut(Id, Neighbors) -> ControlFlow<()>,
    ) -> Result<(), EngineError> {
        let (own, margin) = (self.job.self_join, self.job.exit_margin.filter(|_| pairs == Pairs::Reported));
        let (mut entered, mut asked) = (HashSet::default(), Vec::new());
        if own.is_some() || margin.is_some() {
            self.parts(&mut |part| {
                match (part, own) {
                    (Part::Alerts(pairs), _) => entered.extend(pairs.iter().map(|pair| (pair.query, pair.point))),
                    (Part::Points(points), Some(limit)) => {
                        let wanted = points.into_iter().filter(|point| only.is_none_or(|id| id == point.update.key));
                        asked.extend(
                            wanted.map(|point| Query { update: point.update, limit: limit.with_room_for_itself() }),
                        );
                    }
                    _ => {}
                }
                Ok(())
            })?;
        }
        asked.extend(self.queries(only).filter(|_| own.is_none()));
        asked.sort_unstable_by_key(|query| query.update.key);
        for Query { limit, .. } in &mut asked {
            *limit = margin.zip(limit.radius).map_or(*limit, |(margin, radius)| Limit::within(radius + margin));
        }
        let most = asked.iter().filter_map(|query| query.limit.k).max().unwrap_or(64);
        let mut asked = asked.into_iter();
        while asked.len() > 0 {
            for (mut answer, _) in
                self.search(asked.by_ref().take((NEIGHBORS_AT_ONCE / most).clamp(1, 16_384)))?.answers
            {
                let query = answer.query;
                own.inspect(|limit| limit.drop_itself(&mut answer.neighbors, &query));
                answer.neighbors.retain(|&(point, _)| margin.is_none() || entered.contains(&(query, point)));
                if take(query, answer.neighbors).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

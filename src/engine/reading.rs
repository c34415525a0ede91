//! Reads single points and current answers. Each call completes all that has been sent, and keeps its output for later.

use std::borrow::Borrow;

use foldhash::HashMap;

use super::moment::Moment;
use super::save::unpack_points;
use super::{Engine, Output};
use crate::batch::Saved;
use crate::metric::{PAYLOAD, append_part, row_of};
use crate::routing::worker_of;
use crate::runtime::EngineError;
use crate::window::Order;
use crate::{Answer, ConfigError, Key, Neighbor, Query, SavedPoint};

impl<Q: Key, K: Key, P: 'static, G: Key> Engine<Q, K, P, G> {
    /// The current answer of a standing query, nearest first, or `None` if there is no such query. It costs one search.
    /// Under a self-join, a key that no other query has names a live point.
    pub fn answer(&mut self, query: &Q) -> Result<Option<Vec<(K, f64)>>, EngineError> {
        self.intake.check_copies()?;
        let standing = self.intake.standing(Some(query)).next();
        let (is_own, asked) = match (standing, self.self_join) {
            (None, Some((limit, as_point))) => {
                let place = self.point(as_point(query))?.and_then(|point| point.update.place);
                (true, place.map(|(at, group)| Query::upsert_in(query.clone(), at, limit, group)))
            }
            (standing, _) => (false, standing),
        };
        let Some(asked) = asked else { return Ok(None) };
        Ok(self.ask(vec![asked], is_own)?.answers.pop().map(|(answer, _)| answer.neighbors))
    }

    /// The live point with this key. It costs one lookup, or in an append-only window a pass over one worker's points.
    pub fn point(&mut self, key: &K) -> Result<Option<SavedPoint<i128, K, P, G>>, EngineError> {
        Ok(self.find([key.clone()])?.pop().and_then(|saved| unpack_points(saved, &self.intake.plan).pop()))
    }

    /// How many points are live.
    pub fn point_count(&mut self) -> Result<usize, EngineError> {
        self.intake.check_copies()?;
        self.intake.order_all(Order::Find(None));
        Ok(self.found()?.iter().map(|saved| saved.live).sum())
    }

    /// The pairs of this point that the standing queries' answers hold, by query, if the engine keeps
    /// [`holders`](crate::EngineBuilder::holders). With an exit margin, those within the margin are among them.
    pub fn holders(&mut self, key: &K) -> Result<Vec<Neighbor<Q, K>>, EngineError> {
        if !self.keeps_holders {
            return Err(ConfigError::Choice("the engine was not built to keep the holders of its points").into());
        }
        self.find([key.clone()])?;
        let mut holders = std::mem::take(&mut self.link.inbox.holders);
        holders.sort_unstable();
        Ok(holders)
    }

    fn find(&mut self, keys: impl IntoIterator<Item = K>) -> Result<Vec<Saved<Moment, K, G>>, EngineError> {
        self.intake.check_copies()?;
        for key in keys {
            self.intake.order(worker_of(&key, self.intake.workers), Order::Find(Some(key)));
        }
        self.found()
    }

    fn found(&mut self) -> Result<Vec<Saved<Moment, K, G>>, EngineError> {
        self.link.inbox.holders.clear();
        self.end_call();
        self.dispatch()?;
        // No interrupt may leave these for a later snapshot to find.
        while !self.link.is_idle() {
            self.link.wait()?;
        }
        Ok(std::mem::take(&mut self.link.inbox.saved))
    }

    /// The answers that these queries would have if they stood, by key, and nothing else. If they `are_own`, each is the
    /// point with its key, and leaves that out.
    pub(crate) fn ask<B: Borrow<P>>(
        &mut self,
        queries: Vec<Query<Q, B, G>>,
        are_own: bool,
    ) -> Result<Output<Q, K>, EngineError> {
        let left_out = |query: &Query<Q, B, G>| match self.self_join.filter(|_| are_own) {
            Some((_, as_point)) => Some(as_point(query.key()).clone()),
            None => self.extras.as_ref()?(query.key(), query.position()?.borrow()).followed,
        };
        let left_out: HashMap<_, _> =
            queries.iter().filter_map(|query| Some((query.key().clone(), (left_out(query)?, query.limit)))).collect();
        let mut followed = HashMap::default();
        if !are_own && !left_out.is_empty() {
            for saved in self.find(left_out.values().map(|(point, _)| point.clone()))? {
                saved.batch.for_each(|entry, row, _| drop(followed.insert(entry.key, row.to_vec())));
            }
        }
        // At a moment of their own, so that the last answers are theirs.
        self.finish_if_busy()?;
        let earlier = self.link.inbox.take();
        let (mut unplaced, anatomy) = (Vec::new(), self.intake.plan.settings.anatomy());
        let sent = queries.into_iter().try_for_each(|mut query| {
            let Some((point, limit)) = left_out.get(query.key()) else {
                return self.send_lent_search(self.time(), query);
            };
            query.limit = limit.with_room_for_itself();
            match (followed.get(point), query.update.place.take_if(|_| !are_own)) {
                (_, None) => return self.send_lent_search(self.time(), query),
                (None, _) => unplaced.push(Answer { query: query.update.key, neighbors: Vec::new() }),
                (Some(point), Some((position, group))) => {
                    let (template, mut row) = (row_of::<P>(&*self.intake.plan.codec, position.borrow()), Vec::new());
                    anatomy.append_moved(anatomy.without_payload(&template), anatomy.without_payload(point), &mut row);
                    if anatomy.has_payloads {
                        append_part(&(), 0, PAYLOAD, &mut row);
                    }
                    self.intake.search_row(query.update.key, (group, &row, query.limit));
                }
            }
            Ok(())
        });
        let finished = sent.and_then(|()| self.finish());
        let mut output = std::mem::replace(&mut self.link.inbox.ready, earlier);
        finished?;
        output.add_empty(unplaced, self.time());
        for place in (0..output.answers.len()).filter(|_| !left_out.is_empty()) {
            if let Some((point, limit)) = left_out.get(&output.answers[place].0.query) {
                let mut ranks = 0..limit.k().unwrap_or(usize::MAX);
                output.retain_in(place, |other| other != point && ranks.next().is_some());
            }
        }
        Ok(output)
    }

    fn finish_if_busy(&mut self) -> Result<(), EngineError> {
        if self.intake.is_open() || !self.link.is_idle() { self.finish() } else { Ok(()) }
    }
}

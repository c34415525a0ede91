//! The definition of the output, computed the slow way.

use std::collections::BTreeMap;

use timely_knn::Cause;

use crate::script::{Extent, Script, Step, Wish};

/// Time, query, point, the distance's bits, and a diff or a rank.
pub type Row = (u64, u32, u32, u64, isize);
/// Time, query, point, the distance's bits, whether it entered, and why.
pub type EventRow = (u64, u32, u32, u64, bool, Cause);

type Live<'a, P> = BTreeMap<u32, &'a Step<P>>;
type Pairs = BTreeMap<(u32, u32), u64>;

pub struct Oracle<'a, P> {
    pub script: &'a Script<P>,
    pub distance: fn(&P, &P) -> f64,
    /// The points are the queries.
    pub own: bool,
}

fn latest<P>(steps: &[Step<P>], time: u64) -> Live<'_, P> {
    steps.iter().filter(|step| step.time <= time).map(|step| (step.key, step)).collect()
}

impl<'a, P> Oracle<'a, P> {
    fn points(&self, time: u64) -> Live<'a, P> {
        let upserts = self.script.points.iter().filter(|step| step.time <= time && step.position.is_some());
        let oldest = match self.script.extent {
            Extent::Last(n) => upserts.rev().nth(n as usize - 1).map_or(0, |step| step.sequence),
            _ => 0,
        };
        let mut live = latest(&self.script.points, time);
        live.retain(|_, step| step.position.is_some() && step.sequence >= oldest);
        live.retain(|_, step| !matches!(self.script.extent, Extent::Time(width) if step.time + width <= time));
        live
    }

    fn queries(&self, time: u64) -> Live<'a, P> {
        let mut live = if self.own { self.points(time) } else { latest(&self.script.queries, time) };
        live.retain(|_, step| step.position.is_some());
        live
    }

    fn answer(&self, query: &Step<P>, points: impl Iterator<Item = &'a Step<P>>) -> Vec<(f64, u32)> {
        let Wish { k, radius } = if self.own { self.script.wish } else { query.wish };
        let distance =
            |point: &Step<P>| (self.distance)(query.position.as_ref().unwrap(), point.position.as_ref().unwrap());
        let mut all: Vec<_> =
            points.filter(|point| point.group == query.group).map(|point| (distance(point), point.key)).collect();
        all.retain(|&(distance, key)| {
            radius.is_none_or(|radius| distance <= radius) && !(self.own && key == query.key)
        });
        all.sort_by(|a, b| a.partial_cmp(b).unwrap());
        all.truncate(k.unwrap_or(usize::MAX));
        all
    }

    fn pairs(&self, time: u64) -> Pairs {
        let (points, mut pairs) = (self.points(time), Pairs::new());
        for query in self.queries(time).into_values() {
            let answer = self.answer(query, points.values().copied());
            pairs.extend(answer.into_iter().map(|(distance, point)| ((query.key, point), distance.to_bits())));
        }
        pairs
    }

    pub fn changes(&self) -> (Vec<Row>, Vec<EventRow>) {
        let (mut changes, mut events, mut before) = (Vec::new(), Vec::new(), Pairs::new());
        for time in 0..=self.script.end {
            let (now, cause) = (self.pairs(time), self.causes(time));
            for (these, others, diff) in [(&before, &now, -1), (&now, &before, 1)] {
                for (&(query, point), &bits) in these {
                    let other = others.get(&(query, point));
                    changes.extend((other != Some(&bits)).then_some((time, query, point, bits, diff)));
                    events.extend(other.is_none().then(|| (time, query, point, bits, diff > 0, cause(query, point))));
                }
            }
            before = now;
        }
        changes.sort_unstable();
        events.sort_unstable();
        (changes, events)
    }

    fn causes(&self, time: u64) -> impl Fn(u32, u32) -> Cause {
        let earlier = time.checked_sub(1);
        let points = (earlier.map(|time| self.points(time)).unwrap_or_default(), self.points(time));
        let queries = (earlier.map(|time| self.queries(time)).unwrap_or_default(), self.queries(time));
        let (last, record) =
            (latest(&self.script.points, time), |live: &Live<P>, key| live.get(&key).map(|step| step.sequence));
        move |query, point| match (record(&points.0, point), record(&points.1, point)) {
            (None, _) => Cause::New,
            (_, None) if last[&point].position.is_none() => Cause::Deleted,
            (_, None) => Cause::Expired,
            (was, is) if was != is => Cause::Moved,
            _ if record(&queries.0, query) != record(&queries.1, query) => Cause::Query,
            _ => Cause::Others,
        }
    }

    /// Each answer ends with a row of rank -1, so that an empty one shows too.
    pub fn searches(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for time in 0..=self.script.end {
            let points = self.points(time);
            let asking = latest(if self.own { &self.script.points } else { &self.script.queries }, time);
            for query in asking.into_values().filter(|step| step.time == time && step.position.is_some()) {
                let seen = points.values().copied().filter(|point| !self.own || point.sequence < query.sequence);
                let ranked = (0..).zip(self.answer(query, seen));
                rows.extend(ranked.map(|(rank, (distance, point))| (time, query.key, point, distance.to_bits(), rank)));
                rows.push((time, query.key, 0, 0, -1));
            }
        }
        rows.sort_unstable();
        rows
    }
}

//! What an engine should hold and answer, computed the slow way.

use std::collections::BTreeMap;

use timely_knn::Limit;

/// A point fits a query if its `has` is at least the query's `needs`.
#[derive(Clone, Debug)]
pub struct Place {
    /// Small whole numbers, so that any way of adding their squares gives the same bits.
    pub at: Vec<f64>,
    pub group: u8,
    pub has: u8,
    pub needs: u8,
}

#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Time(i128),
    Last(u64),
    All,
}

/// The bits of the distance, by query and point.
pub type Pairs = BTreeMap<(u32, u32), u64>;

pub struct Model {
    pub extent: Extent,
    pub time: i128,
    /// The points are the queries.
    pub self_join: Option<Limit>,
    pub queries: BTreeMap<u32, (Place, Limit)>,
    /// Each with the time and the number of its upsert.
    points: BTreeMap<u32, (Place, i128, u64)>,
    upserts: u64,
}

impl Model {
    pub fn new(extent: Extent, self_join: Option<Limit>) -> Self {
        Self { extent, time: -20, self_join, queries: BTreeMap::new(), points: BTreeMap::new(), upserts: 0 }
    }

    pub fn set_point(&mut self, key: u32, place: Option<Place>) {
        let Some(place) = place else { return drop(self.points.remove(&key)) };
        self.upserts += 1;
        self.points.insert(key, (place, self.time, self.upserts));
    }

    pub fn live(&self) -> impl Iterator<Item = (u32, &Place)> {
        let is_live = |time: i128, number: u64| match self.extent {
            Extent::Time(width) => self.time < time + width,
            Extent::Last(n) => self.upserts < number + n,
            Extent::All => true,
        };
        self.points.iter().filter(move |(_, point)| is_live(point.1, point.2)).map(|(&key, point)| (key, &point.0))
    }

    pub fn search(&self, query: &Place, limit: Limit, except: Option<u32>) -> Vec<(u32, f64)> {
        let distance = |point: &Place| point.at.iter().zip(&query.at).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
        let fits = |(key, point): &(u32, &Place)| {
            Some(*key) != except && point.group == query.group && point.has >= query.needs
        };
        let mut found: Vec<_> = self.live().filter(fits).map(|(key, point)| (key, distance(point))).collect();
        found.retain(|&(_, distance)| limit.radius().is_none_or(|radius| distance <= radius));
        found.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
        found.truncate(limit.k().unwrap_or(usize::MAX));
        found
    }

    pub fn pairs(&self) -> Pairs {
        let answers: Vec<_> = match self.self_join {
            Some(limit) => self.live().map(|(key, place)| (key, self.search(place, limit, Some(key)))).collect(),
            None => self.queries.iter().map(|(&key, (place, limit))| (key, self.search(place, *limit, None))).collect(),
        };
        let pairs = answers.iter().flat_map(|(query, found)| found.iter().map(move |found| (*query, found)));
        pairs.map(|(query, &(point, distance))| ((query, point), distance.to_bits())).collect()
    }
}

//! The optional threads that a scan, a tree build or a merge may be spread over.

#[cfg(feature = "rayon")]
use rayon::prelude::*;

use crate::ConfigError;

/// Joins the lists. A lone one is not copied.
pub(crate) fn end_to_end<V>(lists: Vec<Vec<V>>) -> Vec<V> {
    let mut lists = lists.into_iter();
    let mut all = lists.next().unwrap_or_default();
    all.reserve(lists.as_slice().iter().map(Vec::len).sum());
    lists.for_each(|mut list| all.append(&mut list));
    all
}

#[derive(Clone, Default)]
pub(crate) struct Pool {
    #[cfg(feature = "rayon")]
    threads: Option<std::sync::Arc<rayon::ThreadPool>>,
}

impl Pool {
    pub fn new(threads: usize) -> Result<Self, ConfigError> {
        match threads {
            0 | 4097.. => Err(ConfigError::Threads(format!("{threads} is not from 1 to 4096"))),
            #[cfg(feature = "rayon")]
            2.. => match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
                Ok(pool) => Ok(Self { threads: Some(pool.into()) }),
                Err(error) => Err(ConfigError::Threads(error.to_string())),
            },
            _ => Ok(Self::default()),
        }
    }

    #[cfg(feature = "vulkan")]
    pub fn threads(&self) -> usize {
        #[cfg(feature = "rayon")]
        if let Some(pool) = &self.threads {
            return pool.current_num_threads();
        }
        1
    }

    /// The threads, if a pass over so many items is worth waking them.
    #[cfg(feature = "rayon")]
    fn for_pass(&self, items: usize) -> Option<&rayon::ThreadPool> {
        self.threads.as_deref().filter(|_| items > 16_384)
    }

    /// As [`end_to_end`], on all threads.
    pub fn concat<V: Clone + Send + Sync>(&self, lists: Vec<Vec<V>>) -> Vec<V> {
        #[cfg(feature = "rayon")]
        if let total = lists.iter().map(Vec::len).sum()
            && let Some(pool) = self.for_pass(total)
        {
            let starts: Vec<_> =
                lists.iter().scan(0, |end, list| Some(std::mem::replace(end, *end + list.len()))).collect();
            let item = |list: &mut usize, place: usize| {
                if !(starts[*list]..starts[*list] + lists[*list].len()).contains(&place) {
                    *list = starts.partition_point(|&start| start <= place) - 1;
                }
                lists[*list][place - starts[*list]].clone()
            };
            return pool.install(|| (0..total).into_par_iter().with_min_len(4_096).map_init(|| 0, item).collect());
        }
        end_to_end(lists)
    }

    /// Appends what `convert` makes of each item.
    pub fn extend<V: Send, W: Send>(&self, all: &mut Vec<W>, items: Vec<V>, convert: impl Fn(V) -> W + Send + Sync) {
        #[cfg(feature = "rayon")]
        if let Some(pool) = self.for_pass(items.len()) {
            return pool.install(|| all.par_extend(items.into_par_iter().with_min_len(4_096).map(convert)));
        }
        all.extend(items.into_iter().map(convert));
    }

    /// A stable sort, which is quick on runs that are sorted already.
    pub fn sort_by<V: Send>(&self, items: &mut [V], compare: impl Fn(&V, &V) -> std::cmp::Ordering + Send + Sync) {
        #[cfg(feature = "rayon")]
        if let Some(pool) = self.for_pass(items.len()) {
            return pool.install(|| items.par_sort_by(compare));
        }
        items.sort_by(compare);
    }

    /// The length of the parts that [`sum`](Self::sum) cuts this many items into.
    pub fn part(&self, items: usize, least: usize) -> usize {
        #[cfg(feature = "rayon")]
        let items = self.threads.as_ref().map_or(items, |pool| items.div_ceil(2 * pool.current_num_threads()));
        items.max(least).max(1)
    }

    /// Calls `work` on parts of `items`, none shorter than `least` but the last, and adds up the results.
    pub fn sum<V: Send>(&self, items: &mut [V], least: usize, work: impl Fn(&mut [V]) -> u64 + Send + Sync) -> u64 {
        #[cfg(feature = "rayon")]
        if let Some(pool) = self.threads.as_ref().filter(|_| items.len() > least) {
            let part = self.part(items.len(), least);
            return pool.install(|| items.par_chunks_mut(part).map(work).sum());
        }
        let _ = least;
        work(items)
    }
}

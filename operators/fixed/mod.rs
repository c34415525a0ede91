//! One-shot queries against a fixed collection, in a Spatial Approximation Tree that is dealt over the workers.
//!
//! ```text
//! points  -> ingest -> window -> deal -> supersteps -> merge -> answers
//! queries -> ingest -> window -----------^  ^    |
//!                                           +----+ migrating queries, statistics
//! ```

mod deal;
mod merge;
mod supersteps;

use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::live::rejects;
use super::plumbing::{ignore_frontiers, send};
use super::window::Deltas;
use super::{Live, Searches, Time};
use crate::answers::Mode;
use crate::batch::{Delta, DeltaQueue};
use crate::packer::Accepts;
use crate::plan::Settings;
use crate::{Answer, ConfigError, Key, Query, Supersteps};

impl<'s, T: Time, K: Key, P: Clone, G: Key> Live<'s, T, K, P, G> {
    /// Answers each query once, at its own time, from the points that are live when their input has closed.
    ///
    /// **No query is answered until the point input has closed on every worker**, along with any input to
    /// [`snapshot_on`](Self::snapshot_on) or [`resume`](Self::resume). Closing empties a time window that has no
    /// [`until`](crate::Window::until). Otherwise the answers are those of [`search`](Self::search).
    ///
    /// Worker 0 builds one Spatial Approximation Tree for each group, whatever index the plan names, and deals out
    /// the nodes. Each worker then keeps only its share, and queries travel to the nodes that they need, in supersteps
    /// that [`LogEvent::Superstep`](crate::LogEvent::Superstep) reports. A range query costs as many distances on many
    /// workers as on one, which suits an expensive metric. Times run one after another, so give each many queries.
    ///
    /// It is an error if the metric does not obey the triangle inequality, the plan has a condition, or a setting is
    /// zero.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Levenshtein, Limit, Plan, Points, Query, Supersteps, Update, Window};
    ///
    /// let plan = Plan::builder(Levenshtein::new()).build()?;
    /// let found = timely_knn::timely::example(move |scope| {
    ///     let words = [(1, "cart"), (2, "cat"), (3, "dog")].map(|(key, word)| Update::upsert(key, word.to_owned()));
    ///     let queries = [Query::upsert(0, "cot".to_owned(), Limit::nearest(2))].to_stream(scope);
    ///     let live = words.to_stream(scope).window(Window::all(), &plan);
    ///     let searches = live.search_fixed(queries, Supersteps::default()).unwrap();
    ///     searches.answers.map(|answer| format!("{:?}", answer.neighbors)).capture()
    /// });
    /// assert_eq!(found.extract()[0].1, ["[(2, 1.0), (1, 2.0)]"]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn search_fixed<Q: Key>(
        self,
        queries: StreamVec<'s, T, Query<Q, P, G>>,
        supersteps: Supersteps,
    ) -> Result<Searches<'s, T, Q, K, P, G>, ConfigError> {
        self.plan.check_fixed(supersteps)?;
        let points = self.open();
        let (queries, rejected_queries) = points.open_queries(queries, Mode::Once, Accepts::Anything);
        let answers =
            search_fixed(points.stages.deltas.clone(), queries.deltas.clone(), &points.plan.settings, supersteps);
        Ok(Searches::new(answers, queries.deltas, rejects(points.rejected.clone(), Some(rejected_queries)), &points))
    }
}

/// Each message has the answers of its own time.
pub(crate) fn search_fixed<'s, T: Time, Q: Key, K: Key, G: Key>(
    points: Deltas<'s, T, K, G>,
    queries: Deltas<'s, T, Q, G>,
    settings: &Arc<Settings>,
    supersteps: Supersteps,
) -> StreamVec<'s, T, (Answer<Q, K>, T)> {
    let (queries, shares) = (time_by_time(queries), deal::deal(points, Arc::clone(settings), supersteps));
    let found = supersteps::search(shares, queries.clone(), settings.space.clone(), supersteps);
    merge::merge(queries, found)
}

/// Each time's queries go through the supersteps by themselves.
fn time_by_time<'s, T: Time, Q: Key, G: Key>(deltas: Deltas<'s, T, Q, G>) -> StreamVec<'s, T, Delta<Q, G>> {
    let mut builder = OperatorBuilder::new("TimeByTime".into(), deltas.scope());
    let mut input = builder.new_input(deltas, Pipeline);
    let (mut output, stream) = builder.new_output();
    ignore_frontiers(&mut builder);
    builder.build(|_| {
        move |_| {
            input.for_each(|message, deltas| {
                for timed in deltas.drain(..) {
                    let (times, mut queue) = (timed.times.clone(), DeltaQueue::default());
                    queue.push(timed);
                    for time in times.chunks(1) {
                        send(&mut output, &message.delayed(&time[0], 0), vec![queue.take(time)]);
                    }
                }
            });
        }
    });
    stream
}

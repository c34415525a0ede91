//! Windows that change their size while they run.

use std::num::NonZero;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concat;

use super::plumbing::{Stateless, in_time_order, time_of};
use super::window::Extent;
use super::{Live, Time};
use crate::window::{Adwin, Order, Resize, Stretch};
use crate::{ConfigError, Key};

impl<'s, T: Time, K: Key, P, G: Key> Live<'s, T, K, P, G> {
    /// Gives the window each of these sizes from its time on: a count for [`Window::last`](crate::Window::last), and a
    /// width for [`Window::time`](crate::Window::time). Any worker may feed them. Of several at one time, the least counts.
    ///
    /// Points keep their ages, and what has expired stays gone. A job that resumes starts with the latest size.
    ///
    /// ```
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::{ToStream, vec::Map};
    /// use timely_knn::{Euclidean, Limit, Plan, Points, Update, Window};
    ///
    /// let (plan, window) = (Plan::builder(Euclidean::new(1)).build()?, Window::last(10)?);
    /// let live = timely_knn::timely::example(move |scope| {
    ///     let points = (0..5).map(|n| Update::upsert(n, [0.0])).to_stream(scope);
    ///     let shrunk = points.window(window, &plan).resize_on([std::num::NonZero::new(2_u64).unwrap()].to_stream(scope)).unwrap();
    ///     shrunk.knn_self(Limit::nearest(1)).unwrap().live_keys().map(|(key, ..)| key).capture()
    /// });
    /// assert_eq!(live.extract(), [(0, vec![3, 4])]);
    /// # Ok::<(), timely_knn::ConfigError>(())
    /// ```
    pub fn resize_on(mut self, sizes: StreamVec<'s, T, NonZero<u64>>) -> Result<Self, ConfigError>
    where
        T: TryInto<i128> + TryFrom<i128>,
        T::Summary: TryInto<i128>,
    {
        let shift = |time: &T, by| T::try_from(time.clone().try_into().ok()?.checked_add(by)?).ok();
        self.stretch = match self.window.extent.clone() {
            Extent::Last(_) => None,
            Extent::Time(width) => Some(Stretch { width: width.try_into().unwrap_or(i128::MAX), shift }),
            Extent::All => return Err(ConfigError::Choice("a window that keeps all has no size to change")),
        };
        Ok(self.with_resizes(timed(sizes).map(|(size, time)| (Resize::To(size.get().into()), time))))
    }

    /// Has a count window forget the upserts from before a change in the mean of `values`.
    ///
    /// Feed it one value for each upsert, with that upsert's time and sequence, such as a reading or whether a
    /// prediction was right. ADWIN looks for a change after every 32, with a confidence of 0.002, at any scale. A value
    /// that is not finite only counts as an upsert. A job that resumes looks for changes from there on.
    pub fn adapt_on(self, values: StreamVec<'s, T, (u64, f64)>) -> Result<Self, ConfigError> {
        let (Extent::Last(most), mut adwin) = (self.window.extent.clone(), Adwin::default()) else {
            return Err(ConfigError::Choice("only a window of the last so many upserts can adapt"));
        };
        let cuts = in_time_order(
            "Adapt",
            vec![timed(values)],
            |_, _| 0,
            move |values, emit| {
                values.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
                if values.iter().filter(|(_, value)| adwin.add(Some(*value), most)).count() > 0 {
                    emit(Resize::Cut(adwin.records()));
                }
            },
        );
        Ok(self.with_resizes(cuts))
    }

    fn with_resizes(mut self, resizes: StreamVec<'s, T, (Resize, T)>) -> Self {
        let orders = resizes.map(|(resize, time)| (Order::Resize(resize), time)).for_all();
        self.orders = self.orders.take().into_iter().chain([orders]).reduce(Concat::concat);
        self
    }
}

fn timed<'s, T: Time, D: 'static>(records: StreamVec<'s, T, D>) -> StreamVec<'s, T, (D, T)> {
    records.map_messages("Timed", |message, records| {
        records.into_iter().map(|record| (record, time_of(message).clone())).collect()
    })
}

//! The window: which records are live at each time.

use std::rc::Rc;

use timely::PartialOrder;
use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::PathSummary;

use super::Time;
use super::ingest::Packed;
use super::plumbing::{
    Addressed, Earliest, Log, Stateless, addressed, is_complete, send, time_of, wake_only_with_work,
};
use super::rank::rank;
use crate::answers::Mode;
use crate::batch::{Saved, TimedDelta};
use crate::metric::Anatomy;
use crate::window::{Lifetime, Order, Register, Retention, Velocities};
use crate::{ConfigError, Key, Stage};

/// How long a point stays live after its latest upsert.
///
/// ```
/// use timely_knn::{ConfigError, Window};
///
/// assert!(Window::<u64>::time(600).is_ok());
/// assert_eq!(Window::<u64>::last(0).err(), Some(ConfigError::EmptyWindow));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Window<T: Time> {
    pub(crate) extent: Extent<T::Summary>,
    append_only: bool,
    until: Option<T>,
}

/// Snapshots store this.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Extent<S> {
    Time(S),
    Last(u64),
    All,
}

impl<T: Time> Window<T> {
    /// A point that arrives at `s` is live at `t` when `s <= t < s + width`. If that sum overflows, it never expires.
    ///
    /// Points expire as the input's frontier moves, with or without data. Closing the input fires every expiry left.
    pub fn time(width: T::Summary) -> Result<Self, ConfigError> {
        let positive = T::Summary::default().less_than(&width);
        positive.then(|| Self { extent: Extent::Time(width), ..Self::all() }).ok_or(ConfigError::EmptyWindow)
    }

    /// A point is live while its record is among the last `upserts`, counted over all workers.
    ///
    /// Within a time they count in [the order that they apply in](crate::Update). Deletes and rejected records do not count.
    pub fn last(upserts: u64) -> Result<Self, ConfigError> {
        (upserts > 0).then(|| Self { extent: Extent::Last(upserts), ..Self::all() }).ok_or(ConfigError::EmptyWindow)
    }

    /// Points never expire.
    pub fn all() -> Self {
        Self { extent: Extent::All, append_only: false, until: None }
    }

    /// Promises that no key comes twice, which saves a map from keys to points.
    ///
    /// Deletes are rejected. A key that does come twice is two points, which rank as equals if their distances do.
    pub fn append_only(self) -> Self {
        Self { append_only: true, ..self }
    }

    /// Stops the clock of a time window at `time`: nothing expires after it, so a job can end without draining.
    pub fn until(self, time: T) -> Self {
        Self { until: Some(time), ..self }
    }

    pub(crate) fn retention(&self) -> Retention<T> {
        let lifetime = match self.extent.clone() {
            Extent::Time(width) => Lifetime::Time(Rc::new(move |time| width.results_in(time))),
            Extent::Last(upserts) => Lifetime::Last(upserts),
            Extent::All => Lifetime::Forever,
        };
        Retention { lifetime, keyed: !self.append_only, until: self.until.clone(), stretch: None }
    }
}

/// A window's output, in order of time.
pub(crate) type Deltas<'s, T, K, G> = StreamVec<'s, T, TimedDelta<T, K, G>>;

pub(crate) struct WindowInputs<'s, T: Time, K, G> {
    pub updates: Packed<'s, T, K, G>,
    pub restored: Option<Addressed<'s, T, Saved<T, K, G>>>,
    /// Each request goes to every worker.
    pub snapshots: Option<Addressed<'s, T, ()>>,
    pub orders: Option<Orders<'s, T, K>>,
    /// Without copies, no snapshot may be asked for, and no record.
    pub keeps_copies: bool,
}

/// Orders to a window, which carry their times as a column.
pub(crate) type Orders<'s, T, K> = Addressed<'s, T, (Order<K>, T)>;

pub(crate) struct Windowed<'s, T: Time, K, G> {
    /// Without payloads.
    pub deltas: Deltas<'s, T, K, G>,
    /// With payloads.
    pub records: Deltas<'s, T, K, G>,
    pub saved: StreamVec<'s, T, Saved<T, K, G>>,
}

/// The window of queries, which never expire. Those that are asked once are forgotten at once.
pub(crate) fn hold_queries<'s, T: Time, Q: Key, G: Key>(
    updates: Packed<'s, T, Q, G>,
    (mode, keyed): (Mode, bool),
    anatomy: Anatomy,
    snapshots: Option<Addressed<'s, T, ()>>,
) -> Windowed<'s, T, Q, G> {
    let (lifetime, snapshots) = match mode {
        Mode::Standing => (Lifetime::Forever, snapshots),
        Mode::Once => (Lifetime::Instant, None),
    };
    let inputs = WindowInputs { updates, restored: None, keeps_copies: snapshots.is_some(), snapshots, orders: None };
    // A query has no velocity but one that it states.
    window(inputs, Retention { lifetime, keyed, until: None, stretch: None }, Anatomy { tracks: None, ..anatomy })
}

pub(crate) fn window<'s, T: Time, K: Key, G: Key>(
    WindowInputs { mut updates, restored, snapshots, orders, keeps_copies }: WindowInputs<'s, T, K, G>,
    retention: Retention<T>,
    anatomy: Anatomy,
) -> Windowed<'s, T, K, G> {
    let (scope, mut ranks) = (updates.scope(), None);
    if matches!(retention.lifetime, Lifetime::Last(_)) && scope.peers() > 1 {
        let ranked = rank(updates);
        (updates, ranks) = (ranked.0, Some(ranked.1));
    }
    let mut builder = OperatorBuilder::new("Window".into(), scope);
    let mut updates = builder.new_input(updates, addressed());
    let mut ranks = ranks.map(|ranks| builder.new_input(ranks, addressed()));
    let mut restored = restored.map(|restored| builder.new_input(restored, addressed()));
    let mut snapshots = snapshots.map(|snapshots| builder.new_input(snapshots, addressed()));
    let mut orders = orders.map(|orders| builder.new_input(orders, addressed()));
    let (mut deltas_out, records) = builder.new_output();
    let (mut saved_out, saved) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Window);
    wake_only_with_work(&mut builder);

    let activator = scope.activator_for(builder.operator_info().address);
    let mut register = Register::new(retention, keeps_copies);
    register.velocities = Velocities::new(anatomy);
    // An expiry changes answers with no input, so this also covers the next one.
    let mut earliest = Earliest::new(1 + usize::from(keeps_copies));
    builder.build(|_| {
        move |frontiers| {
            updates.for_each(|message, data| {
                earliest.cover(&message);
                data.drain(..).for_each(|(_, updates)| register.receive(updates));
            });
            if let Some(ranks) = &mut ranks {
                ranks.for_each(|message, data| {
                    earliest.cover(&message);
                    data.drain(..).for_each(|(_, ranks)| register.receive_ranks(ranks));
                });
            }
            if let Some(restored) = &mut restored {
                restored.for_each(|message, data| {
                    earliest.cover(&message);
                    data.drain(..).for_each(|(_, saved)| register.restore(time_of(&message), saved));
                });
            }
            if let Some(snapshots) = &mut snapshots {
                snapshots.for_each(|message, _| {
                    earliest.cover(&message);
                    register.order(time_of(&message).clone(), Order::Snapshot);
                });
            }
            if let Some(orders) = &mut orders {
                orders.for_each(|message, data| {
                    earliest.cover(&message);
                    data.drain(..).for_each(|(_, (order, time))| register.order(time, order));
                });
                register.orders_from = frontiers[frontiers.len() - 1].frontier().first().cloned();
            }
            let (Some(at), is_complete) = (earliest.get(), |time: &T| is_complete(frontiers, time)) else { return };
            let timed = log.timed(|_| register.advance(is_complete));
            if let Some(first) = timed.times.first() {
                send(&mut deltas_out, &at[0].delayed(first), vec![timed]);
            }
            // A batch at a time, so that the job can store each before the next is made.
            if let Some((time, saved)) = register.save() {
                send(&mut saved_out, &at[1].delayed(&time), vec![saved]);
            }
            earliest.delay_to(register.next_time());
            if register.next_time().is_some_and(is_complete) {
                activator.activate();
            }
        }
    });
    let deltas = if anatomy.has_payloads { without_payloads(records.clone(), anatomy) } else { records.clone() };
    Windowed { deltas, records, saved }
}

fn without_payloads<'s, T: Time, K: Key, G: Key>(
    records: Deltas<'s, T, K, G>,
    anatomy: Anatomy,
) -> Deltas<'s, T, K, G> {
    records.map_in_place(move |timed| {
        for rows in timed.delta.added.iter_mut().map(|batch| &mut batch.rows) {
            if rows.iter().any(|row| anatomy.without_payload(row).len() < row.len()) {
                std::mem::take(rows).iter().for_each(|row| rows.push(anatomy.without_payload(row)));
            }
        }
    })
}

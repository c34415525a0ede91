//! The window: which records are live at each time.

use std::rc::Rc;

use timely::PartialOrder;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::PathSummary;

use super::Time;
use super::plumbing::{Addressed, Log, Pending, addressed, send, time_of, wake_only_with_work};
use crate::batch::{Delta, Saved, Updates};
use crate::window::{Arrivals, Lifetime, Ranks, Register};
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
    extent: Extent<T::Summary>,
    append_only: bool,
    until: Option<T>,
}

#[derive(Clone, Debug)]
enum Extent<S> {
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
    /// Within a time they count in `(sequence, key)` order. Deletes and rejected records do not count.
    pub fn last(upserts: u64) -> Result<Self, ConfigError> {
        (upserts > 0).then(|| Self { extent: Extent::Last(upserts), ..Self::all() }).ok_or(ConfigError::EmptyWindow)
    }

    /// Points never expire.
    pub fn all() -> Self {
        Self { extent: Extent::All, append_only: false, until: None }
    }

    /// Promises that no key comes twice, which saves a map from keys to points.
    ///
    /// Deletes are rejected. A key that does come twice is two points, whose changes are not netted.
    pub fn append_only(self) -> Self {
        Self { append_only: true, ..self }
    }

    /// Stops the clock of a time window at `time`: nothing expires after it, so a job can end without draining.
    pub fn until(self, time: T) -> Self {
        Self { until: Some(time), ..self }
    }

    pub(super) fn is_keyed(&self) -> bool {
        !self.append_only
    }

    pub(super) fn counts(&self) -> bool {
        matches!(self.extent, Extent::Last(_))
    }

    pub(super) fn keeping(&self) -> Keeping<T> {
        let lifetime = match self.extent.clone() {
            Extent::Time(width) => Lifetime::Time(Rc::new(move |time| width.results_in(time))),
            Extent::Last(upserts) => Lifetime::Last(upserts),
            Extent::All => Lifetime::Forever,
        };
        Keeping { lifetime, keyed: self.is_keyed(), until: self.until.clone() }
    }
}

pub(super) struct Keeping<T> {
    pub lifetime: Lifetime<T>,
    pub keyed: bool,
    pub until: Option<T>,
}

pub(super) struct Inputs<'s, T: Time, K, G> {
    pub updates: Addressed<'s, T, Updates<K, G>>,
    pub ranks: Option<Addressed<'s, T, Ranks>>,
    pub restored: Option<Addressed<'s, T, Saved<T, K, G>>>,
    /// On every worker.
    pub snapshots: Option<StreamVec<'s, T, ()>>,
}

pub(super) struct Windowed<'s, T: Time, K, G> {
    /// At most one for each time, in order.
    pub deltas: StreamVec<'s, T, Delta<K, G>>,
    pub saved: StreamVec<'s, T, Saved<T, K, G>>,
}

pub(super) fn window<'s, T: Time, K: Key, G: Key>(
    inputs: Inputs<'s, T, K, G>,
    keeping: Keeping<T>,
) -> Windowed<'s, T, K, G> {
    let scope = inputs.updates.scope();
    let mut builder = OperatorBuilder::new("Window".into(), scope);
    let mut updates = builder.new_input(inputs.updates, addressed());
    let mut ranks = inputs.ranks.map(|ranks| builder.new_input(ranks, addressed()));
    let mut restored = inputs.restored.map(|restored| builder.new_input(restored, addressed()));
    let mut snapshots = inputs.snapshots.map(|snapshots| builder.new_input(snapshots, Pipeline));
    let (mut deltas_out, deltas) = builder.new_output();
    let (mut saved_out, saved) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::Window);
    wake_only_with_work(&mut builder);

    let mut register = Register::new(keeping.lifetime, keeping.keyed, snapshots.is_some());
    let mut pending = Pending::<T, (Arrivals<T, K, G>, Option<_>)>::new(1);
    builder.build(|_| {
        move |frontiers| {
            updates.for_each(|message, data| {
                let (arrivals, _) = pending.at(&message);
                data.drain(..).for_each(|(_, updates)| arrivals.updates.extend(updates));
            });
            if let Some(ranks) = &mut ranks {
                ranks.for_each(|message, data| pending.at(&message).0.ranks = data.pop().map(|(_, ranks)| ranks));
            }
            if let Some(restored) = &mut restored {
                restored.for_each(|message, data| {
                    pending.at(&message).0.restored.extend(data.drain(..).map(|(_, saved)| saved))
                });
            }
            if let Some(snapshots) = &mut snapshots {
                snapshots.for_each(|message, _| pending.at(&message).1 = Some(message.delayed(time_of(&message), 1)));
            }
            while let Some((at, (arrivals, snapshot))) = pending.pop_complete(frontiers) {
                let clock = keeping.until.as_ref().map_or(at[0].time(), |until| until.min(at[0].time()));
                let delta = log.timed(|_| register.apply(at[0].time(), clock, arrivals));
                if !delta.is_empty() {
                    send(&mut deltas_out, &at[0], vec![delta]);
                }
                if let Some(snapshot) = snapshot {
                    register.snapshot(|saved| send(&mut saved_out, &snapshot, vec![saved]));
                }
                // An expiry changes answers with no input, so the next one needs a capability.
                if let Some(expiry) =
                    register.next_expiry().filter(|&next| keeping.until.as_ref().is_none_or(|until| next <= until))
                {
                    pending.wake_at(expiry, &at);
                }
            }
        }
    });
    Windowed { deltas, saved }
}

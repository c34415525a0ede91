//! When alerts come.

use timely::PartialOrder;
use timely::progress::PathSummary;

use super::Time;
use crate::ConfigError;

/// When a point leaves a query's range, and when it has stayed long enough to be reported again.
///
/// The default has no margin and no dwell time, so its alerts are the [`events`](crate::Answers::events).
#[derive(Clone, Debug)]
#[must_use]
pub struct AlertRules<T: Time> {
    pub(crate) margin: f64,
    pub(crate) dwell: Option<T::Summary>,
    pub(crate) has_crossings: bool,
}

impl<T: Time> Default for AlertRules<T> {
    fn default() -> Self {
        Self { margin: 0.0, dwell: None, has_crossings: false }
    }
}

impl<T: Time> AlertRules<T> {
    /// A point that has entered leaves only when it is beyond the radius plus `margin`, so noise on an edge is quiet.
    pub fn exit_margin(self, margin: f64) -> Result<Self, ConfigError> {
        (margin >= 0.0 && margin.is_finite()).then_some(Self { margin, ..self }).ok_or(ConfigError::ExitMargin)
    }

    /// A point that entered at `t`, and has not left at `t + time`, is reported once more then.
    pub fn dwell(self, time: T::Summary) -> Result<Self, ConfigError> {
        let valid = T::Summary::default().less_equal(&time);
        valid.then_some(Self { dwell: Some(time), ..self }).ok_or(ConfigError::Dwell)
    }

    /// When an entry at `time` is due its dwell alert.
    pub(crate) fn dwells_at(&self, time: &T) -> Option<T> {
        self.dwell.as_ref()?.results_in(time)
    }
}

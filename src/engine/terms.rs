//! The choices that decide an engine's answers, as a snapshot records them, and how saved state fits other ones.

use serde::{Deserialize, Serialize};

use super::Reporting;
use super::dataflow::Blueprint;
use crate::operators::Extent;
use crate::records::Expiry;
use crate::runtime::EngineError;
use crate::{Limit, Plan, SavedAlert, SavedPoint};

/// Any change to these fields needs a new version of the snapshot's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Terms {
    metric: String,
    pub window: Extent<i128>,
    report: String,
    /// The exit margin and the dwell time, if there is either.
    alerts: Option<(f64, Option<i128>)>,
    self_join: Option<Limit>,
    /// A dynamic engine's job, in bincode. Any other engine has no bytes here.
    pub job: Vec<u8>,
}

impl Terms {
    pub fn of<Q, K, P, G>(plan: &Plan<P>, blueprint: &Blueprint<Q, K, G>) -> Self {
        let folding = plan.codec.folding().map(|what| format!(" without {what}")).unwrap_or_default();
        let condition = if plan.settings.condition.is_some() { " with a condition" } else { "" };
        let ahead = plan.settings.anatomy().tracks.map(|it| format!(" {} ahead", it.horizon)).unwrap_or_default();
        let report = match blueprint.report {
            Reporting::Changes => "changes",
            Reporting::Events => "events",
            Reporting::Counts => "counts",
            Reporting::Nothing => "nothing",
            Reporting::Summaries => "summaries",
        };
        Self {
            metric: format!("{}{folding}{ahead}{condition}", plan.settings.space.name()),
            window: blueprint.window.extent,
            report: report.to_owned(),
            alerts: blueprint
                .alerts
                .as_ref()
                .map(|rules| (rules.margin, rules.dwell))
                .filter(|rules| *rules != (0.0, None)),
            self_join: blueprint.self_join.as_ref().map(|own| own.limit),
            job: Vec::new(),
        }
    }

    /// These are a snapshot's terms, and `new` an engine's.
    pub fn check_metric(&self, new: &Self) -> Result<(), EngineError> {
        same("metric", &self.metric, &new.metric, "")
    }

    pub fn check_all(&self, new: &Self) -> Result<(), EngineError> {
        const CURE: &str = ": to change that, use `adopt`";
        self.check_metric(new)?;
        same("window", &self.window, &new.window, CURE)?;
        same("report", &self.report, &new.report, CURE)?;
        same("exit margin and dwell time", &self.alerts, &new.alerts, CURE)?;
        same("self-join", &self.self_join, &new.self_join, CURE)
    }
}

fn same<V: PartialEq + std::fmt::Debug>(what: &str, saved: &V, new: &V, cure: &str) -> Result<(), EngineError> {
    let differs = || EngineError::Snapshot(format!("it has the {what} {saved:?}, and this engine has {new:?}{cure}"));
    (saved == new).then_some(()).ok_or_else(differs)
}

/// From the terms that state was saved under to those that it goes on under, at the time `now`.
pub(super) struct Conversion {
    windows: (Extent<i128>, Extent<i128>),
    dwells: (Option<i128>, Option<i128>),
    now: i128,
}

impl Conversion {
    pub fn new(saved: &Terms, new: &Terms, now: i128) -> Self {
        let dwell = |terms: &Terms| terms.alerts?.1;
        Self { windows: (saved.window, new.window), dwells: (dwell(saved), dwell(new)), now }
    }

    /// Whether [`points`](Self::points) needs them all at once, to count them off for a window that did not.
    pub fn ranks_points(&self) -> bool {
        matches!(self.windows, (Extent::Time(_) | Extent::All, Extent::Last(_)))
    }

    pub fn points<K, P, G>(&self, mut points: Vec<SavedPoint<i128, K, P, G>>) -> Vec<SavedPoint<i128, K, P, G>> {
        if self.ranks_points() {
            points.sort_by(|a, b| (&b.expiry, b.update.sequence).cmp(&(&a.expiry, a.update.sequence)));
        }
        for (age, SavedPoint { expiry, .. }) in (0..).zip(&mut points) {
            *expiry = match (self.windows, &*expiry) {
                ((old, new), _) if old == new => break,
                ((Extent::Time(old), Extent::Time(new)), Expiry::At(time)) => {
                    Expiry::At(time.saturating_add(new - old))
                }
                ((Extent::Last(old), Extent::Last(new)), &Expiry::AfterUpserts(left)) => {
                    Expiry::AfterUpserts(new.saturating_sub(old.saturating_sub(left)))
                }
                ((_, Extent::Last(new)), _) => Expiry::AfterUpserts(new.saturating_sub(age)),
                // A time window takes such a point as if it had just arrived.
                _ => Expiry::Never,
            };
        }
        points
    }

    pub fn changes_dwell(&self) -> bool {
        self.dwells.0 != self.dwells.1
    }

    /// It leaves those alone whose queries have their own dwell time, or none at all.
    pub fn alerts<Q, K>(&self, alerts: &mut [SavedAlert<i128, Q, K>], has_own: impl Fn(&Q) -> bool) {
        for SavedAlert { dwells_at, .. } in alerts.iter_mut().filter(|alert| !has_own(&alert.query)) {
            *dwells_at = match self.dwells {
                (Some(old), Some(new)) => dwells_at.map(|time| time.saturating_add(new - old)),
                (_, new) => new.and_then(|dwell| self.now.checked_add(dwell)),
            };
        }
    }
}

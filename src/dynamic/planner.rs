//! The plan for a job.

use std::sync::Arc;

use super::expression::{Attributes, Selection, admits};
use super::job::WithMetric;
use super::place::{AsShape, Doubles, Place, Position, View};
use super::viewed::viewed;
use super::{Job, Metric, Resources};
use crate::kernel::Isa;
use crate::metric::{Encoding, Sealed};
use crate::{ConfigError, Plan, PlanBuilder, Shapes, Track};

pub(super) fn plan(job: &Job, resources: &Resources) -> Result<Plan<Position>, ConfigError> {
    let Resources { index, backend, device, routing, threads } = resources;
    let builder = PlanBuilder::new(job).index(*index).backend(*backend).routing(*routing);
    let builder = device.iter().fold(builder, PlanBuilder::device);
    let builder = match threads.filter(|&threads| threads != 1) {
        #[cfg(feature = "rayon")]
        Some(threads) => builder.threads(threads),
        #[cfg(not(feature = "rayon"))]
        Some(_) => return Err(ConfigError::Threads("this build lacks the `rayon` feature".to_owned())),
        None => builder,
    };
    builder.build_by(Isa::best(), |job, sealed| {
        let encoder = Encoder(job, sealed);
        let encoding = match job.metric {
            metric if job.has_shapes && !metric.takes_shapes(job.dimensions) => {
                Err(ConfigError::Choice("shapes need haversine, or euclidean in two dimensions"))
            }
            Metric::Haversine if job.has_shapes => encoder.encoding::<AsShape<true>>(Shapes::globe()),
            _ if job.has_shapes => encoder.encoding::<AsShape<false>>(Shapes::plane()),
            metric if metric.is_on_text() => job.on_text(encoder),
            metric if job.is_single && metric != Metric::Haversine => job.on_vectors::<Vec<f32>, _>(encoder),
            _ => job.on_doubles::<Doubles, _>(encoder),
        }?;
        let has_payloads = job.has_extras() || job.has_values() && job.conditions.is_none();
        Ok(if has_payloads { encoding.with_cells() } else { encoding })
    })
}

struct Encoder<'a>(&'a Job, Sealed);

impl<P: View<Seen = P> + Clone> WithMetric<P> for Encoder<'_> {
    type Made = Result<Encoding<Position>, ConfigError>;

    fn with(self, metric: impl crate::Metric<Point = P>) -> Self::Made {
        self.encoding::<P>(metric)
    }
}

impl Encoder<'_> {
    fn encoding<V: View>(self, metric: impl crate::Metric<Point = V::Seen>) -> Result<Encoding<Position>, ConfigError> {
        let (job, seen) = (self.0, metric.into_space(self.1)?);
        // The plain job gets to its metric in one call.
        if job.ahead.is_none() && job.conditions.is_none() {
            Ok(viewed::<V, _>(seen))
        } else {
            wrapped(job, viewed::<V, _>(seen))
        }
    }
}

fn wrapped(job: &Job, mut places: Encoding<Place>) -> Result<Encoding<Position>, ConfigError> {
    if let Some(horizon) = job.ahead {
        places = viewed::<Track<Place>, _>(places.ahead(horizon)?);
    }
    let Some(shared) = job.conditions.clone() else { return Ok(viewed::<Place, _>(places)) };
    let analysis = Arc::new(Selection(shared.clone()));
    places.conditioned(
        Arc::new(move |query: &Attributes, point: &Attributes| admits(&shared, query, point)),
        Some(analysis),
    )
}

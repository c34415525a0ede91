//! What a server is asked to do, beyond what its run is.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use timely_knn::dynamic::Metric;

use super::events::Webhook;
use crate::run::RunSettings;
use crate::table::{Axes, Catalog, ColumnChoice, Schema};

/// A checkpoint of version 2 has posted points with more coordinates than this as `f32`.
const PLACE_DIMENSIONS: usize = 3;

pub struct ServeSettings {
    pub listen: String,
    /// The token that allows everything, and the one that allows reading.
    pub tokens: [Option<String>; 2],
    /// The sites whose pages may call the server.
    pub origins: Vec<String>,
    pub webhook: Option<Webhook>,
    pub retain: Duration,
    /// There is no `--points`.
    pub takes_points: bool,
    /// The points are simulated, and the map says so.
    pub is_demo: bool,
    pub dimensions: Option<usize>,
    /// What the flags say of a query's columns.
    pub of_queries: ColumnChoice,
    pub tiles: Option<String>,
    pub tiles_credit: Option<String>,
}

impl ServeSettings {
    /// What a file's header would tell, for points that are posted.
    pub(super) fn schema_of_points(&self, run: &RunSettings) -> Result<Schema> {
        let metric = run.metric.expect("posted points have a default");
        let name = metric.name();
        let (axes, dimensions) = match metric {
            Metric::Hamming => {
                let bits = self.dimensions.filter(|bits| bits % 4 == 0);
                let lack = "--metric hamming needs --dimensions N, the bits of a hash, which is a multiple of 4";
                (Axes::Text, Some(bits.context(lack)? / 4))
            }
            _ if metric.is_on_text() => {
                ensure!(self.dimensions.is_none(), "texts have no --dimensions");
                (Axes::Text, None)
            }
            Metric::Haversine => {
                ensure!(self.dimensions.is_none_or(|given| given == 2), "haversine has 2 --dimensions");
                (Axes::Numbers, Some(2))
            }
            Metric::Euclidean | Metric::Manhattan => (Axes::Numbers, self.dimensions.or(Some(2))),
            _ => {
                let lack = || format!("--metric {name} needs --dimensions N, the length of the vectors to be posted");
                (Axes::Numbers, Some(self.dimensions.with_context(lack)?))
            }
        };
        Ok(Schema {
            axes,
            dimensions,
            single: axes != Axes::Text && dimensions > Some(PLACE_DIMENSIONS),
            has_ids: true,
            catalog: Arc::new(Catalog::of_nothing()),
            ..Schema::default()
        })
    }
}

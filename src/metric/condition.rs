//! A metric with a condition on attributes.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

use super::tagged_codec::TaggedCodec;
use super::{Analysis, Attribute, AttributeTable, Condition, Encoding, Metric, Sealed, Selector, decode_part};
use crate::slots::put;
use crate::{Attributes, ConfigError, Reason, Tagged};

/// A metric with a condition `F` on attributes. [`PlanBuilder::condition`](crate::PlanBuilder::condition) makes one.
pub struct Conditioned<M, A, B, F> {
    metric: M,
    holds: Arc<F>,
    attributes: PhantomData<fn(A, B)>,
}

/// The user's condition, with the types that it takes.
struct Test<A, B, F> {
    holds: Arc<F>,
    analysis: Option<Arc<dyn Analysis<A, B>>>,
}

impl<M, A, B, F> Conditioned<M, A, B, F> {
    pub(crate) fn new(metric: M, condition: F) -> Self {
        Self { metric, holds: Arc::new(condition), attributes: PhantomData }
    }
}

impl<M: std::fmt::Debug, A, B, F> std::fmt::Debug for Conditioned<M, A, B, F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Conditioned").field("metric", &self.metric).finish_non_exhaustive()
    }
}

impl<M: Metric, A: Attributes, B: Attributes, F> Metric for Conditioned<M, A, B, F>
where
    F: Fn(&B, &A) -> bool + Send + Sync + 'static,
{
    type Point = Tagged<M::Point, A, B>;

    fn distance(&self, a: &Self::Point, b: &Self::Point) -> f64 {
        self.metric.distance(&a.position, &b.position)
    }

    fn obeys_triangle_inequality(&self) -> bool {
        self.metric.obeys_triangle_inequality()
    }

    fn check(&self, tagged: &Self::Point) -> Result<(), Reason> {
        self.metric.check(&tagged.position)
    }

    fn into_space(self, sealed: Sealed) -> Result<Encoding<Self::Point>, ConfigError> {
        self.metric.into_space(sealed)?.conditioned(self.holds, None)
    }
}

impl<P: 'static> Encoding<P> {
    pub(crate) fn conditioned<A: Attributes, B: Attributes>(
        self,
        holds: Arc<impl Fn(&B, &A) -> bool + Send + Sync + 'static>,
        analysis: Option<Arc<dyn Analysis<A, B>>>,
    ) -> Result<Encoding<Tagged<P, A, B>>, ConfigError> {
        if self.codec.condition().is_some() || self.codec.has_payloads() {
            return Err(ConfigError::Condition("a plan takes only one, and takes it before its payloads"));
        }
        let (is_trusted, test) = (analysis.is_some(), Some(Arc::new(Test { holds, analysis }) as _));
        Ok(Encoding { space: self.space, codec: Arc::new(TaggedCodec { codec: self.codec, test, is_trusted }) })
    }
}

impl<A: Attributes, B: Attributes, F: Fn(&B, &A) -> bool + Send + Sync + 'static> Condition for Test<A, B, F> {
    fn has_one_type(&self) -> bool {
        TypeId::of::<A>() == TypeId::of::<B>()
    }

    fn table(&self) -> Box<dyn AttributeTable> {
        let (test, analysis) = (Arc::clone(&self.holds), self.analysis.clone());
        Box::new(Table { test, analysis, points: Vec::<A>::new(), classes: Vec::<B>::new() })
    }
}

struct Table<A, B, F> {
    test: Arc<F>,
    analysis: Option<Arc<dyn Analysis<A, B>>>,
    points: Vec<A>,
    classes: Vec<B>,
}

impl<A: Attributes, B: Attributes, F: Fn(&B, &A) -> bool + Send + Sync> AttributeTable for Table<A, B, F> {
    fn set_point(&mut self, point: u32, attributes: &[u64]) {
        put(&mut self.points, point, decode_part(attributes));
    }

    fn set_class(&mut self, class: u32, attributes: &[u64]) {
        put(&mut self.classes, class, decode_part(attributes));
    }

    fn holds(&self, class: u32, point: u32) -> bool {
        (self.test)(&self.classes[class as usize], &self.points[point as usize])
    }

    fn select(&self, class: u32, points: &[u32]) -> Vec<u32> {
        let query = &self.classes[class as usize];
        points.iter().copied().filter(|&point| (self.test)(query, &self.points[point as usize])).collect()
    }

    fn selectors(&self, class: u32) -> Vec<Selector> {
        self.analysis.iter().flat_map(|analysis| analysis.selectors(&self.classes[class as usize])).collect()
    }

    fn value(&self, attribute: Attribute, point: u32) -> Option<u64> {
        self.analysis.as_ref()?.value(attribute, &self.points[point as usize])
    }
}

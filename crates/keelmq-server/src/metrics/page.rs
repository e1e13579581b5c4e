//! Writing families of series. One without series still has its name and its meaning on the page.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, NoLabelSet};
use prometheus_client::metrics::MetricType;

/// A name, with `_total` if it is a counter's, and what it means.
pub(super) type Title = (&'static str, &'static str);

pub(super) struct Page<'a>(pub(super) DescriptorEncoder<'a>);

impl Page<'_> {
    pub(super) fn family<L: EncodeLabelSet>(
        &mut self,
        (name, help): Title,
        series: impl IntoIterator<Item = (L, f64)>,
    ) -> fmt::Result {
        let counter = name.strip_suffix("_total");
        let r#type = if counter.is_some() { MetricType::Counter } else { MetricType::Gauge };
        let mut family = self.0.encode_descriptor(counter.unwrap_or(name), help, None, r#type)?;
        series.into_iter().try_for_each(|(labels, value)| match counter {
            Some(_) => family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None),
            None => family.encode_family(&labels)?.encode_gauge(&value),
        })
    }

    pub(super) fn single(&mut self, title: Title, value: impl Into<Option<f64>>) -> fmt::Result {
        self.family(title, value.into().map(|value| (Vec::<(&str, &str)>::new(), value)))
    }

    /// Each bucket has its upper bound, and the count of what is in no earlier one.
    pub(super) fn histogram(&mut self, (name, help): Title, sum: f64, buckets: &[(f64, u64)]) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        family.encode_histogram::<NoLabelSet>(sum, buckets.iter().map(|bucket| bucket.1).sum(), buckets, None)
    }
}

pub(super) fn seconds(milliseconds: u64) -> f64 {
    milliseconds as f64 / 1000.0
}

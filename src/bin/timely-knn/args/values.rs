//! Parses the flags' values.

use clap::builder::{PossibleValue, PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use encoding_rs::Encoding;
use timely_knn::dynamic::expression::{Expression, Owner};
use timely_knn::{Backend, Index, Routing};

use crate::clock::{TimeLength, Unit};
use crate::run::Interval;
use crate::sink::{Mode, OutputFormat};
use crate::table::DecimalMark;

pub const DECIMAL_MARKS: &[(&str, DecimalMark)] = &[("point", DecimalMark::Point), ("comma", DecimalMark::Comma)];
pub const UNITS: &[(&str, Unit)] = &[("s", Unit::S), ("ms", Unit::Ms), ("us", Unit::Us), ("ns", Unit::Ns)];
pub const OUTPUT_FORMATS: &[(&str, OutputFormat)] =
    &[("csv", OutputFormat::Csv), ("jsonl", OutputFormat::JsonLines), ("parquet", OutputFormat::Parquet)];
pub const BACKENDS: &[(&str, Backend)] = &[("auto", Backend::Auto), ("cpu", Backend::Cpu), ("vulkan", Backend::Vulkan)];
pub const INDEXES: &[(&str, Index)] =
    &[("auto", Index::Auto), ("grid", Index::Grid), ("scan", Index::Scan), ("sat", Index::Sat)];
pub const ROUTINGS: &[(&str, Routing)] = &[("auto", Routing::Auto), ("key", Routing::Key), ("cell", Routing::Cell)];

/// Parses a name into a type of the lower floors, which do not know clap.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    names: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    described(names.iter().map(|&(name, value)| (PossibleValue::new(name), value)).collect())
}

fn described<T: Copy + Send + Sync + 'static>(values: Vec<(PossibleValue, T)>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(values.iter().map(|(name, _)| name.clone()))
        .map(move |given| values.iter().find(|(name, _)| name.get_name() == given).expect("clap has checked it").1)
}

pub fn watch_modes() -> impl TypedValueParser<Value = Mode> {
    let modes = [
        ("changes", Mode::Changes, "Each neighbour that joins or leaves an answer"),
        ("events", Mode::Events, "Entries and exits, with their causes"),
        ("scores", Mode::Summaries, "For each query, how many it holds and the farthest's distance, when that changes"),
        ("counts", Mode::Counts, "How many changes each tick has"),
        ("final", Mode::Final, "The answers at the last tick, which a server does not have"),
    ];
    described(modes.map(|(name, mode, help)| (PossibleValue::new(name).help(help), mode)).into())
}

pub fn search_modes() -> impl TypedValueParser<Value = Mode> {
    described(vec![
        (PossibleValue::new("neighbors").help("Each neighbour, with its rank"), Mode::Search),
        (
            PossibleValue::new("scores").help("For each query, how many it found and the farthest's distance"),
            Mode::Scores,
        ),
    ])
}

pub fn count(most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most as u64)
}

pub fn interval(text: &str) -> Result<Interval, &'static str> {
    match text.parse() {
        Ok(0) => Err("it must be more than 0"),
        Ok(records) => Ok(Interval::Records(records)),
        Err(_) => TimeLength::timeout(text).map(Interval::Time),
    }
}

pub fn condition(text: &str) -> anyhow::Result<Expression> {
    let expression: Expression = text.parse()?;
    expression.check().map_err(|doubt| anyhow::anyhow!("{doubt}"))?;
    Ok(expression)
}

pub fn about_a_point(text: &str) -> anyhow::Result<Expression> {
    let expression = condition(text)?;
    if let Some(mention) = expression.mentions().iter().find(|mention| mention.owner == Owner::Query) {
        anyhow::bail!(
            "query.{} has no meaning where a point is read: to compare with a query, use --where",
            mention.name
        );
    }
    Ok(expression)
}

pub fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("not a label such as latin1, utf-16le or shift_jis")
}

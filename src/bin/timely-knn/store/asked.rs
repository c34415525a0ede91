//! Which flags a checkpoint stores, and which of those a later run may change.

use crate::flags::Flags;

/// These are not stored. Files are known by their contents, so they may move.
#[rustfmt::skip]
const FREE: &[&str] = &[
    "--points", "--queries", "--output", "--rejects", "--checkpoint", "--checkpoint-every", "--stats", "--backend",
    "--index", "--routing", "--threads", "--workers", "--processes", "--process", "--hostfile", "--peer-timeout",
    "--device", "--listen", "--until-end", "--idle", "--tiles", "--tiles-credit", "--in-memory", "--retain", "--allow-origin",
    "an input of queries",
];
/// The flags that decide the columns and the format of the rows.
const FORM: &[&str] = &["--emit", "--keep", "--query-keep", "--format", "--crossings", "--mean", "--vote"];
/// A server may change these, and those of [`FORM`].
#[rustfmt::skip]
const ANSWERING: &[&str] = &[
    "--window", "--last", "--exit-margin", "--dwell", "--mark-ticks", "--query-id", "--query-time", "--query-coords",
    "--query-format", "--query-where", "--query-k", "--query-radius", "--query-follow", "--adapt",
];
/// With posted points, these too. They say only how later requests are read.
#[rustfmt::skip]
const READING: &[&str] = &[
    "--id", "--time", "--coords", "--op", "--skip", "--time-unit", "--time-format", "--encoding", "--decimal",
    "--no-header", "--input-format", "--slide",
];

pub fn stored(flags: &Flags) -> Flags {
    flags.without(FREE)
}

/// Stands for the form of the rows. Two runs can share an output only if they have the same.
pub fn form(flags: &Flags) -> u32 {
    let values: Vec<_> = FORM.iter().map(|&name| flags.get(name)).collect();
    crc32fast::hash(&bincode::serialize(&values).expect("a vector takes any bytes"))
}

/// How a run's flags differ from a checkpoint's, in words.
#[derive(Default)]
pub struct Differences {
    pub allowed: Vec<String>,
    pub refused: Vec<String>,
}

pub fn compare(saved: &Flags, given: &Flags) -> Differences {
    let (saved, given, mut differences) = (&stored(saved), stored(given), Differences::default());
    let may_change_terms = [saved, &given].iter().all(|flags| flags.get("the command") == Some("serve"));
    let takes_points = may_change_terms && saved.get("an input of points") == Some("not given");
    for name in saved.names_with(&given) {
        let default = (takes_points && name == "--metric").then_some("haversine");
        let [was, is] = [saved, &given].map(|flags| flags.get(name).or(default));
        if was == is || saved.meaning(name) == given.meaning(name) {
            continue;
        }
        let is_default_limit = matches!(name, "-k" | "--radius") && saved.get("--self").is_none();
        let may_change = may_change_terms && (FORM.contains(&name) || ANSWERING.contains(&name) || is_default_limit)
            || takes_points && READING.contains(&name);
        let list = if may_change { &mut differences.allowed } else { &mut differences.refused };
        list.push(format!("{name} was {} and is now {}", was.unwrap_or("unset"), is.unwrap_or("unset")));
    }
    differences
}

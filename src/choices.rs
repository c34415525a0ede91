//! How a plan finds its pairs, and where. None of it changes the output.

/// Which structure finds the pairs worth testing. It never changes the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Index {
    /// `Grid` up to 8 dimensions, `Sat` for a user-defined metric that obeys the triangle inequality, else `Scan`.
    /// Up to 64 dimensions, a scan gives way to the grid while the vectors lie nearly flat.
    #[default]
    Auto,
    /// Grid cells with KDB-trees over the queries, and a k-d tree over the points.
    Grid,
    /// Every pair, behind the metric's vectorised filter if it has one.
    Scan,
    /// Spatial Approximation Trees.
    Sat,
}

/// Where the int8 filter of a vector scan runs. It never changes the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// A hardware GPU for large batches, while it is measured to be faster, and otherwise the CPU.
    #[default]
    Auto,
    /// The CPU alone.
    Cpu,
    /// A Vulkan device, which may be a software one. Having none is an error.
    Vulkan,
}

/// How points and queries are spread over workers. It never changes the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Routing {
    /// `Cell` with the grid index and no groups, else `Key`.
    #[default]
    Auto,
    /// Points go by a hash of their key, and every worker hears of every query.
    Key,
    /// Points and queries go to the worker whose cells they lie in. The cells follow the data.
    Cell,
}

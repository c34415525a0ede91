//! What each command's help ends with.

pub const WATCH_EXAMPLES: &str = "\
Examples:
  The three nearest quakes of the last 360 days to each port, every 30 days:
    timely-knn watch --points quakes.csv.gz --queries ports.csv -k 3 --window 360d --slide 30d
  Ships that come within 2 km of a port, or leave it:
    timely-knn watch --points ais.csv --id MMSI --time BaseDateTime --window 30m \\
        --queries ports.csv --radius 2km --exit-margin 200m --emit events --keep VesselName
  Vans that enter a polygon, stay for ten minutes, or leave it:
    timely-knn watch --points vans.csv --queries yards.geojson --emit events --exit-margin 25m --dwell 10m
  Ships that will pass within 200 m of each other in the next ten minutes:
    timely-knn watch --points ais.csv --id MMSI --time BaseDateTime --window 10m --self --radius 200m \\
      --ahead 10m --speed SOG --course COG --speed-unit kn --emit events
  The nearest free van that has enough seats for each order:
    timely-knn watch --points vans.csv --queries orders.csv -k 1 --where 'free AND seats >= query.riders'
  Saved searches over a live feed of embeddings:
    feed | timely-knn watch --points - --input-format jsonl --queries saved.jsonl \\
        --metric cosine -k 5 --clock arrival --window 1h --slide 1s";

#[cfg(feature = "serve")]
pub const SERVE_EXAMPLES: &str = "\
Without --points, points come by POST /points, the metric is haversine unless you say otherwise, and the clock is the wall's.

Examples:
  Take positions and fences by HTTP, keep them across restarts, and stream who enters and leaves:
    timely-knn serve --window 10m --emit events
  Saved searches over the latest million embeddings:
    timely-knn serve --metric cosine --dimensions 384 --last 1000000
  Follow a feed, and look at it on the map:
    feed | timely-knn serve --points - --input-format jsonl --queries yards.geojson --emit events";

pub const SEARCH_EXAMPLES: &str = "\
Examples:
  The 100 nearest vectors to each query:
    timely-knn search --points base.fvecs --queries queries.npy -k 100
  Words within two edits:
    timely-knn search --points dictionary.txt --queries typos.txt --radius 2
  Images whose 64-bit hashes differ in at most 6 bits from an earlier one's:
    timely-knn search --points images.csv --coords phash --metric hamming --self --radius 6
  Each reading against the 2,000 before it, in a file without a header:
    timely-knn search --points readings.csv --no-header --coords 1-9 --self -k 5 --last 2000";

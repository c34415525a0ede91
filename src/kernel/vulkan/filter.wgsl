// The test of `kernel/int8.rs`, for tiles of 128 queries by 128 points. Each thread keeps 8 by 8 products in registers.
//
// A record is a vector's terms, one unused quad, and then its signed codes in chunks of two quads (32 dimensions).
// A list has two words for each vector: its record in the page, and its index in the job.

struct Job {
    query_list: u32,
    queries: u32,
    point_list: u32,
    points: u32,
    chunks: u32,
    capacity: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage, read> inbox: array<u32>;
@group(0) @binding(1) var<storage, read> query_page: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> point_page: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read_write> total: atomic<u32>;
// The count, then three words for each survivor.
@group(0) @binding(4) var<storage, read_write> outbox: array<u32>;

const TILE = 128u;
// The padding puts a chunk's two quads in different banks.
const QUAD = TILE + 4u;
const CHUNK = 2u * QUAD;

// Two chunks each: one is multiplied while the next is loaded.
var<workgroup> query_codes: array<vec4<u32>, 2u * CHUNK>;
var<workgroup> point_codes: array<vec4<u32>, 2u * CHUNK>;
var<workgroup> query_terms: array<vec4<f32>, TILE>;
var<workgroup> point_terms: array<vec4<f32>, TILE>;
var<workgroup> tile_count: atomic<u32>;
var<workgroup> tile_start: u32;

// One query's products with eight points. Nothing indexes these by a variable, which would move them out of registers.
struct Row {
    low: vec4<i32>,
    high: vec4<i32>,
}

alias Points = array<vec4<u32>, 8>;

fn add(sum: i32, a: vec4<u32>, b: vec4<u32>) -> i32 {
    return sum + dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}

fn add_row(row: Row, a: vec4<u32>, b: Points) -> Row {
    return Row(
        vec4(add(row.low.x, a, b[0]), add(row.low.y, a, b[1]), add(row.low.z, a, b[2]), add(row.low.w, a, b[3])),
        vec4(add(row.high.x, a, b[4]), add(row.high.y, a, b[5]), add(row.high.z, a, b[6]), add(row.high.w, a, b[7])),
    );
}

fn passes(a: vec4<f32>, point: u32, product: i32) -> u32 {
    let b = point_terms[point];
    return u32(a.x * b.x * f32(product) + a.y * b.y >= a.z + b.z);
}

// A bit for each product that passes.
fn passing(row: Row, query: u32, x: u32) -> u32 {
    let a = query_terms[query];
    return passes(a, x, row.low.x) | (passes(a, x + 16u, row.low.y) << 1u)
        | (passes(a, x + 32u, row.low.z) << 2u) | (passes(a, x + 48u, row.low.w) << 3u)
        | (passes(a, x + 64u, row.high.x) << 4u) | (passes(a, x + 80u, row.high.y) << 5u)
        | (passes(a, x + 96u, row.high.z) << 6u) | (passes(a, x + 112u, row.high.w) << 7u);
}

// Writes a row's survivors from place `start`, as far as they fit, and gives the next place.
fn emit(row: Row, mask: u32, query: u32, first_point: u32, start: u32) -> u32 {
    var place = start;
    for (var rest = mask; rest != 0u; rest &= rest - 1u) {
        let bit = firstTrailingBit(rest);
        let four = select(row.low, row.high, (bit & 4u) != 0u);
        let two = select(four.xy, four.zw, (bit & 2u) != 0u);
        if place < job.capacity {
            outbox[3u * place + 1u] = inbox[job.query_list + 2u * query + 1u];
            outbox[3u * place + 2u] = inbox[job.point_list + 2u * (first_point + 16u * bit) + 1u];
            outbox[3u * place + 3u] = bitcast<u32>(select(two.x, two.y, (bit & 1u) != 0u));
        }
        place++;
    }
    return place;
}

// How many of `first`, `first + 16` and so on, up to eight, are below `end`.
fn present(first: u32, end: u32) -> u32 {
    return min((max(end, first) - first + 15u) / 16u, 8u);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) tile: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    // Two threads load each vector. Places beyond a list repeat its last vector, and are masked out below.
    let loaded = thread / 2u;
    let quad = thread % 2u;
    let stride = 2u * job.chunks + 2u;
    let query_record = inbox[job.query_list + 2u * min(tile.y * TILE + loaded, job.queries - 1u)] * stride;
    let point_record = inbox[job.point_list + 2u * min(tile.x * TILE + loaded, job.points - 1u)] * stride;
    if quad == 0u {
        query_terms[loaded] = bitcast<vec4<f32>>(query_page[query_record]);
    } else {
        point_terms[loaded] = bitcast<vec4<f32>>(point_page[point_record]);
    }
    if thread == 0u {
        atomicStore(&tile_count, 0u);
    }

    // A thread's queries and points are sixteen apart, so that neighbouring threads read neighbouring quads.
    let x = thread % 16u;
    let y = thread / 16u;
    var rows: array<Row, 8>;
    var next_query = query_page[query_record + 2u + quad];
    var next_point = point_page[point_record + 2u + quad];
    for (var chunk = 0u; chunk < job.chunks; chunk++) {
        let base = (chunk % 2u) * CHUNK;
        query_codes[base + quad * QUAD + loaded] = next_query;
        point_codes[base + quad * QUAD + loaded] = next_point;
        workgroupBarrier();
        let ahead = 2u * min(chunk + 2u, job.chunks) + quad;
        next_query = query_page[query_record + ahead];
        next_point = point_page[point_record + ahead];
        for (var half = 0u; half < 2u; half++) {
            let p = base + half * QUAD + x;
            let q = base + half * QUAD + y;
            let b = Points(
                point_codes[p], point_codes[p + 16u], point_codes[p + 32u], point_codes[p + 48u],
                point_codes[p + 64u], point_codes[p + 80u], point_codes[p + 96u], point_codes[p + 112u],
            );
            rows[0] = add_row(rows[0], query_codes[q], b);
            rows[1] = add_row(rows[1], query_codes[q + 16u], b);
            rows[2] = add_row(rows[2], query_codes[q + 32u], b);
            rows[3] = add_row(rows[3], query_codes[q + 48u], b);
            rows[4] = add_row(rows[4], query_codes[q + 64u], b);
            rows[5] = add_row(rows[5], query_codes[q + 80u], b);
            rows[6] = add_row(rows[6], query_codes[q + 96u], b);
            rows[7] = add_row(rows[7], query_codes[q + 112u], b);
        }
    }

    // A mask for each row.
    let query = tile.y * TILE + y;
    let point = tile.x * TILE + x;
    let real_points = vec4((1u << present(point, job.points)) - 1u);
    let real_queries = vec4(present(query, job.queries));
    let low = select(vec4(0u), real_points, vec4(0u, 1u, 2u, 3u) < real_queries) & vec4(
        passing(rows[0], y, x), passing(rows[1], y + 16u, x),
        passing(rows[2], y + 32u, x), passing(rows[3], y + 48u, x),
    );
    let high = select(vec4(0u), real_points, vec4(4u, 5u, 6u, 7u) < real_queries) & vec4(
        passing(rows[4], y + 64u, x), passing(rows[5], y + 80u, x),
        passing(rows[6], y + 96u, x), passing(rows[7], y + 112u, x),
    );

    // The tile claims one run of the outbox. The total goes on counting when that is full, so the host can tell.
    let count = dot(countOneBits(low) + countOneBits(high), vec4(1u));
    var place = 0u;
    if count != 0u {
        place = atomicAdd(&tile_count, count);
    }
    workgroupBarrier();
    if thread == 0u {
        tile_start = atomicAdd(&total, atomicLoad(&tile_count));
    }
    workgroupBarrier();
    if count != 0u {
        place = emit(rows[0], low.x, query, point, place + tile_start);
        place = emit(rows[1], low.y, query + 16u, point, place);
        place = emit(rows[2], low.z, query + 32u, point, place);
        place = emit(rows[3], low.w, query + 48u, point, place);
        place = emit(rows[4], high.x, query + 64u, point, place);
        place = emit(rows[5], high.y, query + 80u, point, place);
        place = emit(rows[6], high.z, query + 96u, point, place);
        place = emit(rows[7], high.w, query + 112u, point, place);
    }
}

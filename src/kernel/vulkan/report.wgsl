// Hands the count of survivors to the host. A copy would need a barrier that also held back the next job's upload.

@group(0) @binding(0) var<storage, read> total: u32;
@group(0) @binding(1) var<storage, read_write> outbox: array<u32>;

@compute @workgroup_size(1)
fn main() {
    outbox[0] = total;
}

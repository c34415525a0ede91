// Moves changes from the inbox to their places in a page. A change is the word to start at, then `width` words.

struct Changes {
    start: u32,
    count: u32,
    width: u32,
}

var<immediate> changes: Changes;
@group(0) @binding(0) var<storage, read> inbox: array<u32>;
@group(0) @binding(1) var<storage, read_write> page: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    let change = thread.x / changes.width;
    let word = thread.x % changes.width;
    if change < changes.count {
        let start = changes.start + change * (changes.width + 1u);
        page[inbox[start] + word] = inbox[start + 1u + word];
    }
}

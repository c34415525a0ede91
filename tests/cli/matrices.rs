//! `.npy`, `.fvecs` and `.bvecs`.

use crate::harness::{Folder, fvecs, gzip, npy, zip};

const VALUES: [u8; 6] = [3, 4, 0, 1, 6, 8];
const SEARCH: &str = "search --queries q.fvecs --points";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("q.fvecs", fvecs(&[&[0.0, 0.0]]));
    folder
}

#[test]
fn every_layout_gives_the_same_answer() {
    let (folder, by_column) = (folder(), [0, 2, 4, 1, 3, 5].map(|index| VALUES[index]));
    let files = [
        ("bytes.npy", npy("|u1", false, "3, 2", VALUES)),
        ("columns.npy", npy("<f4", true, "3, 2", by_column.map(|x| f32::from(x).to_le_bytes()).concat())),
        ("big.npy", npy(">f8", false, "3, 2", VALUES.map(|x| f64::from(x).to_be_bytes()).concat())),
        ("half.npy", npy("<f2", false, "3, 2", VALUES.map(|x| half::f16::from(x).to_le_bytes()).concat())),
        ("signed.npy", npy("|i1", false, "3, 2", VALUES.map(u8::wrapping_neg))),
        ("python2.npy", npy("|u1", false, "3L, 2L", VALUES)),
        ("p.npz", zip(&[("arr_0.npy", &npy("|u1", false, "3, 2", VALUES))])),
        ("p.bvecs", VALUES.chunks(2).flat_map(|row| [&[2, 0, 0, 0], row].concat()).collect()),
        ("p.fvecs.gz", gzip(&fvecs(&[&[3.0, 4.0], &[0.0, 1.0], &[6.0, 8.0]]))),
    ];
    for (name, bytes) in files {
        folder.write(name, bytes);
        let expected = "time,query,rank,point,distance\n3,0,1,1,1.0\n3,0,2,0,5.0\n3,0,3,2,10.0\n";
        assert_eq!(folder.run(&format!("{SEARCH} {name}")), expected, "{name}");
    }
}

#[test]
fn a_flat_array_is_one_vector() {
    let folder = folder();
    folder.write("p.npy", npy("|u1", false, "2,", [3, 4]));
    assert_eq!(folder.run(&format!("{SEARCH} p.npy")), "time,query,rank,point,distance\n1,0,1,0,5.0\n");
}

#[test]
fn f64_stays_f64_beside_f32() {
    let folder = folder();
    folder.write("p.npy", npy("<f8", false, "1, 2", [1.000000000001_f64, 0.0].map(f64::to_le_bytes).concat()));
    assert!(folder.run(&format!("{SEARCH} p.npy")).ends_with(",1.000000000001\n"));
}

#[test]
fn a_truncated_file_is_an_error_even_with_rejects() {
    let (folder, matrix) = (folder(), npy("|u1", false, "3, 2", VALUES));
    let files = [
        ("p.npy", matrix[..matrix.len() - 2].to_vec()),
        ("p.npy.gz", gzip(&matrix[..matrix.len() - 2])),
        ("p.fvecs", fvecs(&[&[1.0, 2.0], &[3.0, 4.0]])[..20].to_vec()),
        ("p.csv.gz", gzip(b"x,y\n1,2\n3,4\n").split_last().unwrap().1.to_vec()),
    ];
    for (name, bytes) in files {
        folder.write(name, bytes);
        folder.refuses(&format!("{SEARCH} {name} --rejects bad.jsonl"), &[name, "truncated"]);
    }
}

#[test]
fn other_arrays_are_refused() {
    let folder = folder();
    let cases: [(_, &[&str]); 4] = [
        (npy("|u1", false, "2, 3", VALUES), &["3 dimensions", "has 2"]),
        (npy("|u1", false, "3, 2, 1", VALUES), &["2-D"]),
        (npy("<i2", false, "1, 2", [0; 4]), &["<i2"]),
        (npy("|u1", false, "2, 2", VALUES), &["data follows"]),
    ];
    for (bytes, words) in cases {
        folder.write("p.npy", bytes);
        folder.refuses(&format!("{SEARCH} p.npy"), words);
    }
}

#[test]
fn a_device_that_does_not_exist_is_refused() {
    let line = format!("{SEARCH} q.fvecs --device abacus");
    folder().refuses(&line, &["no usable Vulkan device", "timely-knn devices"]);
    assert_eq!(folder().run(&format!("{line} --backend cpu")), folder().run(&format!("{SEARCH} q.fvecs")));
}

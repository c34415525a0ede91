//! Input that is beyond the limits, cut short, or noise.

use crate::harness::{Folder, fvecs, gzip, npy, zip};

#[test]
fn the_limits_hold() {
    let deep = format!("{{\"x\":1,\"y\":2,\"a\":{}{}}}", "[".repeat(200), "]".repeat(200));
    let filler: String = (0..100_000).map(|key| format!("\"a{key}\":0,")).collect();
    let cases = [
        ("long.txt", vec![b'a'; 17 << 20]),
        ("long.json.zst", zstd::encode_all(&[&b"[{\"a\":"[..], &vec![b'1'; 17 << 20]].concat()[..], 1).unwrap()),
        ("wide.csv", format!("x,y\n{}1", ",".repeat(100_000)).into_bytes()),
        ("wide.jsonl", format!("{{\"x\":1,\"y\":2,{filler}\"op\":\"delete\"}}").into_bytes()),
        ("deep.jsonl", deep.into_bytes()),
        ("vector.jsonl", format!("{{\"vector\":[{}1]}}", "1,".repeat(65_536)).into_bytes()),
        ("wide.fvecs", i32::MAX.to_le_bytes().to_vec()),
        ("wide.npy", npy("<f4", false, "1, 65537", [])),
        ("tall.npy.gz", gzip(&npy("<f8", false, "99999999999999, 128", []))),
        ("overflow.npy", npy("<f8", false, "18446744073709551615, 2", [])),
        ("columns.npy.gz", gzip(&npy("<f8", true, "999999999, 2", []))),
        ("header.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec()),
    ];
    let folder = Folder::new();
    for (name, bytes) in cases {
        folder.write(name, bytes);
        folder.refuses(&format!("search --self --points {name}"), &[name, "limit"]);
    }
}

#[test]
fn a_table_may_have_as_many_dimensions_as_the_limit() {
    let rows = ["0", "1"].map(|cell| vec![cell; 65_536].join(",")).join("\n");
    let output = Folder::with(&[("p.csv", &rows)]).run("search --self --points p.csv --no-header --coords 1-65536");
    assert!(output.ends_with("\n2,1,1,0,256.0\n"), "{output}");
}

#[test]
fn the_stream_goes_on_after_an_overlong_record() {
    let folder = Folder::with(&[("p.csv", &format!("x,y\n0,0\n{}\n3,4\nx,0\n", "9".repeat(40 << 20)))]);
    assert!(folder.run("search --self --points p.csv --rejects bad.jsonl").ends_with("\n2,1,1,0,5.0\n"));
    assert_eq!(folder.rejects().iter().map(|(line, _)| *line).collect::<Vec<_>>(), [3, 5]);
}

#[test]
fn no_bytes_make_a_reader_panic_or_hang() {
    let table = "id,time,op,x,y,note\n\"a\"\"b\",2024-03-01T10:00:00Z,,1.5,2,\"c\nd\"\r\n7,3 Mar 2024 10:00,delete,,,\n8,2025-01-01,,3e2,4,é\n";
    let objects = "{\"id\":\"a\\n\",\"time\":1,\"vector\":[1,2.5]}\n{\"id\":7,\"time\":2.0,\"op\":\"delete\"}\n{\"id\":8,\"time\":3,\"vector\":[3,4]}\n";
    let feature = r#"{"geometry":{"coordinates":[1,2],"type":"Point"},"properties":{"a":"\"]"},"type":"Feature"}"#;
    let features = format!("{{\"features\":[{feature},\n{feature}],\"type\":\"FeatureCollection\"}}");
    let samples = [
        ("p.csv", table.as_bytes().to_vec()),
        ("p.tsv", b"vector\ttime\n[1, 2]\t1\n\"3 4\"\t2\n".to_vec()),
        ("p.csv.gz", gzip(table.as_bytes())),
        ("p.jsonl", objects.as_bytes().to_vec()),
        ("p.geojson", features.into()),
        ("wkt.csv", b"wkt\nPOINT Z (1 2 3)\n0101000000000000000000f03f0000000000000040\n".to_vec()),
        ("p.zip", zip(&[("p.csv", table.as_bytes())])),
        ("p.csv.zst", zstd::encode_all(table.as_bytes(), 1).unwrap()),
        ("p.txt", "año\r\nb\n\n語\n".as_bytes().to_vec()),
        ("p.npy", npy("<f4", false, "3, 2", [7; 24])),
        ("columns.npy", npy("|u1", true, "3, 2", [7; 6])),
        ("p.fvecs", fvecs(&[&[1.0, 2.0], &[3.0, 4.0], &[5.0, 6.0]])),
    ];
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(1));
    for (name, sample) in samples {
        let line = format!("watch --self --points {name} --rejects bad.jsonl --backend cpu");
        folder.write(name, &sample);
        assert!(folder.run(&line).starts_with("time,") && folder.rejects().is_empty(), "{name}");
        for round in 0..40 {
            let mut bytes = sample.clone();
            match round % 4 {
                0 => bytes.truncate(random.usize(..sample.len())),
                1 => random.fork().fill(&mut bytes[random.usize(..sample.len())..]),
                _ => (0..random.usize(1..4)).for_each(|_| {
                    let byte = if round % 4 == 2 {
                        random.choice(*b"\"\\,;\t\r\n []{}-.e09\0").unwrap()
                    } else {
                        random.u8(..)
                    };
                    bytes[random.usize(..sample.len())] = byte;
                }),
            }
            folder.write(name, &bytes);
            let ended = folder.start(&line).finish();
            let refused = ended.status == Some(1) && !ended.stderr.contains("internal error");
            assert!(ended.status == Some(0) || refused, "{name}: {}: {}", bytes.escape_ascii(), ended.stderr);
        }
    }
}

use super::{find, load, parse};
use crate::render::Format;
use crate::render::samples::*;
use fastrand::Rng;
use fpmpi_profile::model::Kind;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::path::Path;

fn value(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

/// JSON with its keys in reverse order and its numbers spelled by `spell`.
fn respelled(value: &Value, spell: fn(&serde_json::Number) -> String) -> String {
    match value {
        Value::Number(number) => spell(number),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| respelled(item, spell)).collect::<Vec<_>>().join(","))
        }
        Value::Object(fields) => {
            let fields =
                fields.iter().rev().map(|(name, value)| format!("{}:{}", json!(name), respelled(value, spell)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
        }
        other => other.to_string(),
    }
}

/// The error for a file of these bytes, after the part that names the file.
#[track_caller]
fn refusal(bytes: impl AsRef<[u8]>) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let message = format!("{:#}", load(file.path()).unwrap_err());
    message.strip_prefix(&format!("cannot read {}: ", file.path().display())).unwrap().to_owned()
}

#[test]
fn a_file_that_was_saved_again_reads_the_same() {
    let mut original = value(HUNG);
    original["job"]["command"] = json!(["größe", "😀", "\"1.0\\", "2.0"]);
    original["edges"][0]["bytes"] = json!((1_u64 << 60) + 1);
    let mut expected = serde_json::from_value(original.clone()).unwrap();
    fpmpi_profile::analyze(&mut expected);
    let pretty = format!("{original:#}");
    let utf16 =
        |mark: &str, bytes: fn(u16) -> [u8; 2]| format!("{mark}{pretty}").encode_utf16().flat_map(bytes).collect();
    let forms: [Vec<u8>; 10] = [
        format!("\u{feff}{pretty}").into(),
        format!("\r\n{}\r\n\r\n", pretty.replace('\n', "\r\n")).into(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        utf16("", u16::to_le_bytes),
        utf16("", u16::to_be_bytes),
        respelled(&original, |n| if n.is_f64() { n.to_string() } else { format!("{n}.0") }).into(),
        respelled(&original, |n| n.as_u64().map_or_else(|| n.to_string(), |whole| format!("{whole:E}"))).into(),
        respelled(&original, |n| n.to_string().trim_end_matches(".0").into()).into(),
        pretty.replacen('{', r#"{"added later": [1.0],"#, 1).into(),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    for (index, form) in forms.iter().enumerate() {
        fs::write(&file, form).unwrap();
        assert!(load(file.path()).unwrap() == expected, "form {index}");
    }
}

#[test]
fn other_files_are_told_apart() {
    let cases: [(&[u8], &str); 12] = [
        (b" \n", "it is empty"),
        (&[0; 9000], "it holds zero bytes"),
        (b"\x1f\x8b\x08", "it is compressed"),
        (b"MPI Routine Statistics (FPMPI)", "it is a text report"),
        (b"MPI Routine Statistics (FPMPI2 Version 2.3)", "it is a report of FPMPI-2"),
        (b"\xff\xfe\0\0{\0\0\0", "it has zero bytes in its text, as UTF-32 does"),
        (b"{\"format\": 1,\n\"job\": \"gr\xc3", "it is cut short, at line 2"),
        (b"\x7fELF", "it is not an fpmpi profile"),
        (br#"{"name": "app"}"#, "it is not an fpmpi profile: it has no `format` field"),
        (br#"{"format": 2.0, "job": []}"#, "it has format 2, and this fpmpi reads up to format 1"),
        (b"{\"format\": 1,\n\"job\": \"gr\xf6\xdfe\"}", "line 2 is not in UTF-8"),
        (b"{\"format\": 1} {}", "it is not valid JSON: trailing characters at line 1 column 15"),
    ];
    for (bytes, cause) in cases {
        assert!(refusal(bytes).starts_with(cause), "{}", refusal(bytes));
    }
}

#[test]
fn a_file_that_is_cut_short_says_so() {
    for length in (1..SOLVER.trim_end().len()).step_by(97) {
        let message = refusal(&SOLVER[..length]);
        assert!(message.starts_with("it is cut short"), "{length}: {message}");
    }
}

#[test]
fn a_file_that_is_too_large_is_not_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(super::MAX_BYTES + 1).unwrap();
    assert!(format!("{:#}", load(file.path()).unwrap_err()).ends_with("it is larger than the limit of 1 GiB"));
}

#[test]
fn a_wrong_field_is_named() {
    let cases = [
        ("/format", json!(2), "it has format 2"),
        ("/job/ranks", json!(4e9), "job.ranks is 4000000000, above the limit of 16777216"),
        ("/job/ranks", json!(0), "job.ranks is 0"),
        ("/job/ranks", json!(5), "it is marked complete, but has 4 of 5 ranks"),
        ("/job/ranks", json!(4.5), "job.ranks: invalid type: floating point `4.5`"),
        ("/ranks/1/rank", json!(0), "rank 0 is listed twice"),
        ("/ranks/1/wall_s", json!(-1), "rank 1: wall_s is -1.0"),
        ("/edges/2/to", json!(4), "an edge from 1 to 4, but job.ranks is 4"),
        ("/edges/1/to", json!(1), "the edge from 0 to 1 is listed twice"),
        ("/edges/0/bytes", json!(u64::MAX), "the counts in edges add up to more than 64 bits hold"),
        ("/edge_block", json!(0), "edge_block is 0"),
        ("/routines/MPI_Send/calls/sum", json!(7), "routines.MPI_Send: calls cannot have sum 7 with min 2000"),
        ("/routines/MPI_Send/time_s/max_rank", json!(9), "routines.MPI_Send: time_s: max_rank is 9"),
        ("/routines/MPI_Send/messages_by_bin", json!([1, 2]), "routines.MPI_Send.messages_by_bin: invalid length 2"),
        ("/timeline/percent/0/0", json!(101), "timeline: a slice is 101% in MPI"),
        ("/analysis/findings/0/site", json!(99), "findings[0]: site is 99, but there are 6 sites"),
        ("/complete", json!(HOSTILE.repeat(1000)), "complete: invalid type: string"),
    ];
    for (pointer, wrong, cause) in cases {
        let mut profile = value(SOLVER);
        *profile.pointer_mut(pointer).unwrap() = wrong;
        let message = refusal(profile.to_string());
        assert!(message.contains(cause) && message.len() < 500, "{message}");
        assert_inert(&message);
    }
}

#[test]
fn the_fixed_fields_are_enough() {
    let profile = parse(FIXED_FIELDS.as_bytes()).unwrap();
    assert_eq!(profile.routines["MPI_Irecv(posted)"].kind, Kind::Extra);
    assert_eq!((profile.analysis.mpi_share, profile.analysis.wait_share), (0.25, 0.5));
    assert_eq!((profile.locality.nodes, profile.locality.between_nodes.bytes), (2, 16_000));
    assert_eq!(profile.ranks[1].partners, 1);
    let summary = plain(&rendered(&profile, Format::Summary));
    assert!(summary.contains("The ranks spent 75% of the run outside MPI, "), "{summary}");
    assert!(!summary.contains("posted"), "{summary}");
}

#[test]
fn an_absent_analysis_is_made_again() {
    let mut json = value(SOLVER);
    json.as_object_mut().unwrap().remove("analysis");
    let mut expected = solver();
    fpmpi_profile::analyze(&mut expected);
    assert_eq!(parse(json.to_string().as_bytes()).unwrap().analysis, expected.analysis);
}

/// Changes one place, chosen by a random walk from the top so that no long list crowds out the rest.
fn mutate(value: &mut Value, random: &mut Rng) {
    let counts = [0, 1, 3, 4, 101, 1 << 24, u32::MAX.into(), 1 << 62, u64::MAX];
    let times = [0.0, -1.0, 5e-324, 1e-12, 0.5, 1.0, 1e9, 1e18, 1e308];
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let name = fields.keys().nth(random.usize(..fields.len())).unwrap().clone();
            match random.u8(..12) {
                0 => drop(fields.remove(&name)),
                _ => mutate(&mut fields[&name], random),
            }
        }
        Value::Array(items) if !items.is_empty() => {
            let index = random.usize(..items.len());
            match random.u8(..12) {
                0 => items.truncate(index),
                1 => items.push(items[index].clone()),
                _ => mutate(&mut items[index], random),
            }
        }
        Value::Number(number) if number.is_f64() => *value = random.choice(times).into(),
        Value::Number(_) => *value = random.choice(counts).into(),
        Value::Bool(flag) => *flag = !*flag,
        _ => *value = random.choice([json!(null), json!(""), json!(HOSTILE), json!([]), json!(1)]).into(),
    }
}

/// `MUTATIONS=N` makes a longer search.
#[test]
fn a_damaged_file_is_refused_or_renders() {
    let seeds: u64 = std::env::var("MUTATIONS").map_or(400, |count| count.parse().unwrap());
    let originals = [SOLVER, HUNG, FIXED_FIELDS, &serde_json::to_string(&wrapped()).unwrap()].map(value);
    let mut accepted = 0;
    for seed in 0..seeds {
        // Shown only if the test fails.
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let mut json = originals[random.usize(..originals.len())].clone();
        for _ in 0..random.usize(1..5) {
            mutate(&mut json, &mut random);
        }
        let mut bytes = json.to_string().into_bytes();
        if random.u8(..5) == 0 {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() { random.u8(..) } else { random.choice(*b"\"\\.eE-9[{").unwrap() };
        }
        match parse(&bytes) {
            Err(error) => assert_inert(&format!("{error:#}")),
            Ok(mut profile) => {
                accepted += 1;
                for format in [Format::Summary, Format::Html, Format::Folded] {
                    let text = rendered(&profile, format);
                    assert_inert(&text);
                    assert!(text.len() < 1 << 20 && !text.contains("NaN"), "{text}");
                }
                for table in &every_csv(&profile) {
                    assert_inert(table);
                }
                crate::compare::tests::compare_with_solver(&profile);
                fpmpi_profile::analyze(&mut profile);
                assert!(rendered(&profile, Format::Text).len() < 1 << 20);
            }
        }
    }
    assert!((seeds / 10..seeds * 9 / 10).contains(&accepted), "{accepted} of {seeds} were accepted");
}

#[test]
fn the_json_is_found() {
    let directory = tempfile::tempdir().unwrap();
    let at = |name: &str| directory.path().join(name);
    let add = |name: &str| drop(File::create(at(name)).unwrap());
    let found = |path: &Path| find(Some(path)).map_err(|error| error.to_string());

    assert!(found(directory.path()).unwrap_err().contains("make one with `fpmpi run"));
    assert!(found(&at("a.txt")).unwrap_err().ends_with("a.json"));
    fs::create_dir(at("fpmpi_ledgers.0123")).unwrap();
    assert!(found(directory.path()).unwrap_err().ends_with("run `fpmpi recover`"));

    for name in ["settings.json", "a.json", "a.txt"] {
        add(name);
    }
    for given in ["", "a", "a.txt", "a.json"] {
        assert_eq!(found(&at(given)), Ok(at("a.json")));
    }
    for name in ["run.16.json", "run.16.txt"] {
        add(name);
    }
    assert_eq!(found(&at("run.16")), Ok(at("run.16.json")));
    assert!(found(directory.path()).unwrap_err().contains("name one of its 2 JSON files"));
    add("fpmpi_profile.json");
    assert_eq!(found(directory.path()), Ok(at("fpmpi_profile.json")));
}

#[test]
fn a_report_of_fpmpi2_is_not_taken_for_another_job() {
    let directory = tempfile::tempdir().unwrap();
    let at = |name: &str| directory.path().join(name);
    fs::write(at("fpmpi_profile.txt"), "MPI Routine Statistics (FPMPI2 Version 2.3)\nOptions: \n").unwrap();
    for has_json in [false, true] {
        if has_json {
            fs::write(at("fpmpi_profile.json"), SOLVER).unwrap();
        }
        for given in ["", "fpmpi_profile", "fpmpi_profile.txt"] {
            let message = find(Some(&at(given))).unwrap_err().to_string();
            assert!(message.contains("fpmpi_profile.txt: it is a report of FPMPI-2"), "{message}");
            assert_eq!(message.contains("fpmpi_profile.json is of another job"), has_json, "{message}");
        }
    }
    assert_eq!(load(&find(Some(&at("fpmpi_profile.json"))).unwrap()).unwrap().job, solver().job);
}

//! Ordinary uploads with their right results. Each folder of `cases/` has a `case.json` that says
//! why it is there.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Cluster, assert_has, program, shell_in};

#[test]
fn every_case_ends_as_it_should() {
    let cluster = Cluster::with_workers_of(2, 4, "");
    let user = &cluster.admin;
    let folders: Vec<_> = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases"))
        .unwrap()
        .collect();
    assert!(!folders.is_empty());
    for folder in folders.into_iter().map(|entry| entry.unwrap().path()) {
        let case: Value =
            serde_json::from_slice(&fs::read(folder.join("case.json")).unwrap()).unwrap();
        let copy = cluster.path(folder.file_name().unwrap());
        shell_in(
            &folder,
            &format!(
                "cp -r . '{0}'; cd '{0}'; {1}",
                copy.display(),
                case["prepare"].as_str().unwrap_or_default()
            ),
        );
        let texts = |field: &str| {
            case[field]
                .as_array()
                .into_iter()
                .flatten()
                .map(|text| text.as_str().unwrap())
        };
        let contents: Vec<Vec<u8>> = texts("files")
            .map(|name| fs::read(copy.join(name)).unwrap())
            .collect();
        let files: Vec<(&str, &[u8])> = texts("files")
            .zip(contents.iter().map(Vec::as_slice))
            .collect();

        let mut spec = case.get("spec").cloned().unwrap_or(json!({}));
        for field in ["ranks", "nodes", "args"] {
            spec[field] = case[field].clone();
        }
        let reply = user.upload(spec, &files);
        let id = reply.json()["id"].as_i64();
        let (state, said) = match id {
            Some(id) => (
                user.wait(id)["state"].clone(),
                format!("{}\n{}", user.job(id), user.log(id)),
            ),
            None => (json!("refused"), reply.expect(422).text()),
        };
        let allowed = case["state"].as_str().unwrap();
        assert!(
            allowed.split('|').any(|allowed| state == allowed),
            "{}: {said}",
            folder.display()
        );
        for part in texts("told") {
            let job = user.job(id.unwrap());
            let told = format!("{} {}", job["outcome"], job["notes"]);
            assert_has(told.to_lowercase(), &part.to_lowercase());
        }
        texts("expect").for_each(|part| assert_has(said.to_lowercase(), &part.to_lowercase()));
        for part in texts("absent") {
            assert!(
                !said.to_lowercase().contains(&part.to_lowercase()),
                "{said}"
            );
        }
    }
}

#[test]
fn a_source_gives_the_same_result_however_an_editor_saved_it() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    for name in ["ring.c", "ring.f90"] {
        let windows = format!(
            "\u{feff}{}",
            fs::read_to_string(program(name))
                .unwrap()
                .replace('\n', "\r\n")
        );
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [windows.as_bytes(), &utf16] {
            let id = user
                .upload(json!({"ranks": 2}), &[(name, saved)])
                .expect(201)
                .json()["id"]
                .as_i64()
                .unwrap();
            let job = user.ends(id, "completed");
            assert_eq!(user.log(id).matches("sum 1, wrong 0").count(), 2);
            assert_eq!(job["notes"].to_string().contains("UTF-16"), saved == utf16);
        }
    }
}

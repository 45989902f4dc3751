//! Ordinary uploads with their right results. Each folder of `cases/` has a `case.json` that says
//! why it is there.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Cluster, Reply, User, assert_has, program, shell_in};

/// One folder of `tests/cases`, with the content of its `case.json`.
struct Case {
    folder: PathBuf,
    description: Value,
}

impl Case {
    fn read(folder: PathBuf) -> Self {
        let text = fs::read(folder.join("case.json")).unwrap();
        let description = serde_json::from_slice(&text).unwrap();
        Self {
            folder,
            description,
        }
    }

    /// Returns the strings of a list in the description. An absent list is empty.
    fn strings(&self, field: &str) -> Vec<&str> {
        let items = self.description[field].as_array().into_iter().flatten();
        items.map(|item| item.as_str().unwrap()).collect()
    }

    /// Runs the case's `prepare` line in a copy of its folder, and uploads its files from there.
    fn submit(&self, cluster: &Cluster) -> Reply {
        let copy = cluster.path(self.folder.file_name().unwrap());
        let prepare = self.description["prepare"].as_str().unwrap_or_default();
        let line = format!("cp -r . '{0}'; cd '{0}'; {prepare}", copy.display());
        shell_in(&self.folder, &line);

        let names = self.strings("files");
        let read = |name: &&str| fs::read(copy.join(name)).unwrap();
        let contents: Vec<Vec<u8>> = names.iter().map(read).collect();
        let files: Vec<(&str, &[u8])> = names
            .into_iter()
            .zip(contents.iter().map(Vec::as_slice))
            .collect();

        let mut spec = self.description.get("spec").cloned().unwrap_or(json!({}));
        for field in ["ranks", "nodes", "args"] {
            spec[field] = self.description[field].clone();
        }
        cluster.admin.upload(spec, &files)
    }

    /// Checks the job that the reply has made, or else the refusal.
    fn check(&self, user: &User, reply: Reply) {
        let Some(id) = reply.json()["id"].as_i64() else {
            assert!(self.strings("told").is_empty(), "{}", reply.text());
            self.check_result("refused", &reply.expect(422).text());
            return;
        };

        user.wait(id);
        let job = user.job(id);
        let report = format!("{job}\n{}", user.log(id));
        self.check_result(job["state"].as_str().unwrap(), &report);

        let told = format!("{} {}", job["outcome"], job["notes"]).to_lowercase();
        for part in self.strings("told") {
            assert_has(&told, &part.to_lowercase());
        }
    }

    /// Checks the final state, and the words in `report`, which holds all that the user can read.
    fn check_result(&self, state: &str, report: &str) {
        let allowed_states = self.description["state"].as_str().unwrap();
        let is_allowed = allowed_states.split('|').any(|allowed| allowed == state);
        assert!(is_allowed, "{}: {report}", self.folder.display());

        let report = report.to_lowercase();
        for part in self.strings("expect") {
            assert_has(&report, &part.to_lowercase());
        }
        for part in self.strings("absent") {
            assert!(!report.contains(&part.to_lowercase()), "{report}");
        }
    }
}

#[test]
fn every_case_ends_as_it_should() {
    let cluster = Cluster::with_workers_of(2, 4, "");
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let entries: Vec<_> = fs::read_dir(cases).unwrap().collect();
    assert!(!entries.is_empty());

    for entry in entries {
        let case = Case::read(entry.unwrap().path());
        let reply = case.submit(&cluster);
        case.check(&cluster.admin, reply);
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
            let id = user.upload(json!({"ranks": 2}), &[(name, saved)]).id();
            let job = user.ends(id, "completed");
            assert_eq!(user.log(id).matches("sum 1, wrong 0").count(), 2);
            assert_eq!(job["notes"].to_string().contains("UTF-16"), saved == utf16);
        }
    }
}

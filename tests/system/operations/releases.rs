//! Data that releases have stored. Each folder of `tests/releases` was made by
//! `scripts/make-fixture`, and never changes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::harness::{Cluster, SKEP, shell_in};

fn release(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/releases")
        .join(name)
}

/// Checks that `now` has all that `then` had. Later releases may add fields and items.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            for (name, field) in fields {
                assert_holds(&now[name], field, &format!("{place}.{name}"));
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                assert_holds(&now[index], item, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn every_releases_data_folder_opens_whole_and_its_waiting_job_runs() {
    let folders: Vec<_> = fs::read_dir(release(""))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!folders.is_empty());

    for folder in folders {
        let copy = tempfile::tempdir().unwrap();
        shell_in(
            copy.path(),
            &format!("cp -r {folder:?}/data .; [ ! -e {folder:?}/homes.tar ] || tar -C data -xf {folder:?}/homes.tar
                 {SKEP} admin check --data data"),
        );

        let mut cluster = Cluster::builder()
            .args(&["--no-worker"])
            .data(copy.path().join("data"))
            .start();
        let ada = cluster.anonymous().log_in("ada");
        for line in fs::read_to_string(folder.join("answers.tsv"))
            .unwrap()
            .lines()
        {
            let (route, then) = line.split_once('\t').unwrap();
            let now = ada.get(&format!("/api/v1/{route}")).expect(200).text();
            let [now, then] = [now, serde_json::from_str(then).unwrap()]
                .map(|text| serde_json::from_str(&text).unwrap_or(Value::String(text)));
            assert_holds(&now, &then, route);
        }
        cluster.add_worker("newcomer", Command::new(SKEP), &[]);
        let held = ada.list("jobs?state=held")[0]["id"].as_i64().unwrap();
        cluster.admin.act(held, "release").expect(200);
        cluster.admin.ends(held, "completed");
    }
}

#[test]
fn a_migration_leaves_the_database_as_it_was_and_a_newer_one_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let old = release("format-1/data");
    shell_in(
        folder.path(),
        &format!(
            r#"cp -r {old:?} data; sqlite3 data/skep.db .dump | sort >before
           flock data/server.lock {SKEP} admin token --data data 2>&1 | grep "older version's server"
           {SKEP} admin token --data data
           sqlite3 data/skep.format-1.db .dump | sort | cmp - before
           echo 'of a later job' >data/logs/0/99.jsonl
           ({SKEP} server --data data --no-worker --listen 127.0.0.1:0 & echo $! >pid; wait) | (read -r; kill $(<pid); cat)
           [ -e data/logs/0/99.jsonl ]; [ -e data/logs/0/1.jsonl ]
            [ "$(sqlite3 data/skep.db "SELECT seq FROM sqlite_sequence WHERE name = 'jobs'")" = 99 ]
           sqlite3 data/skep.db "INSERT INTO _sqlx_migrations VALUES (9999, 'later', 0, 1, x'', 0)"
           sqlite3 data/skep.db .dump >before
           for command in 'server --listen 127.0.0.1:0' 'admin token' 'admin backup saved'; do
               {SKEP} $command --data data 2>&1 | grep 'from a newer version of Skep'
           done
           sqlite3 data/skep.db .dump | cmp - before"#
        ),
    );
}

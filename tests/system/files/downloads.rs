//! Folders as zips, previews, and the images of a running job.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, Reply, assert_has, outcome, shell_in, wait_for};

/// Unpacks a reply with `unzip`, and returns each path with its mode and its size.
fn unzipped(reply: Reply) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("all.zip"), reply.expect(200).body).unwrap();
    shell_in(folder.path(), "LC_ALL=C.UTF-8 unzip -q all.zip -d all");
    let list =
        "cd all; find . -type f -printf '%P %m %s\n' -o -empty -printf '%P/\n' | LC_ALL=C sort";
    let mut shell = Command::new("sh");
    shell.args(["-c", list]).current_dir(folder.path());
    let (_, listing, _) = outcome(&mut shell);
    listing
}

#[test]
fn a_home_folder_comes_as_a_zip() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    for (path, text) in [
        ("lab/Übung 1.c", "12"),
        ("lab/run.sh", "123"),
        ("lab/none/.skep-folder", ""),
        ("lab/..%5Cup", "1"),
        ("lab2", ""),
    ] {
        ada.put(&format!("/api/v1/home/files/{path}"), text.as_bytes())
            .expect(200);
    }
    let lab = "lab/..＼up 644 1\nlab/none/\nlab/run.sh 755 3\nlab/Übung 1.c 644 2\n";
    assert_eq!(unzipped(ada.get("/api/v1/home/archive?path=lab")), lab);
    ada.get("/api/v1/home/archive?path=absent")
        .refusal(404, "not_found");
}

#[test]
fn a_jobs_results_come_as_a_zip() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");

    let spec =
        json!({"command": "mkdir out; head -c 3000000 /dev/urandom > out/big; echo > small"});
    let id = ada.submit_texts(spec, &[("in", "1")]);
    ada.ends(id, "completed");
    let zip = |query: &str| unzipped(ada.get(&format!("/api/v1/jobs/{id}/archive{query}")));
    assert_eq!(zip(""), "job-1/out/big 644 3000000\njob-1/small 644 1\n");
    assert_eq!(zip("?path=out"), "out/big 644 3000000\n");
    assert_eq!(zip("?path=.").lines().count(), 3);
}

#[test]
fn images_show_while_a_job_runs_and_nothing_else_does() {
    let mut cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    fs::write(cluster.path("secret.png"), "secret").unwrap();
    let draw = "mkdir plots; printf 'P2 2 1 255 0 255\\n' > plots/a.pgm; echo \
         '<svg><script/></svg>' > b.svg; exec sleep 300";
    let command = format!(
        "mkfifo pipe.png; ln -s {} link.png; ln -s {} away; {draw}",
        cluster.path("secret.png").display(),
        cluster.path("").display()
    );
    let id = ada.submit_texts(json!({"command": command}), &[("given.png", "given")]);
    let images = || {
        ada.list(&format!("jobs/{id}/images"))
            .iter()
            .map(|image| image["path"].to_string())
            .collect::<Vec<_>>()
    };
    for _ in 0..2 {
        let mut shown = wait_for("both images", || {
            Some(images()).filter(|images| images.len() >= 2)
        });
        shown.sort();
        assert_eq!(shown, ["\"b.svg\"", "\"plots/a.pgm\""]);

        let converted = ada
            .get(&format!("/api/v1/jobs/{id}/images/plots/a.pgm"))
            .expect(200);
        assert!(converted.body.starts_with(b"\x89PNG"));
        cluster.restart_server();
    }
    ada.cancel(id);
    ada.wait(id);
    assert_eq!(images().len(), 2);

    let svg = ada
        .get(&format!("/api/v1/jobs/{id}/images/b.svg"))
        .expect(200);
    assert!(svg.header("content-disposition").starts_with("attachment"));
    assert!(svg.header("content-security-policy").ends_with("sandbox"));
}

#[test]
fn an_image_that_claims_a_huge_size_is_not_shown() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    ada.put("/api/v1/home/files/huge.ppm", b"P6 100000 100000 255 ")
        .expect(200);
    let reply = ada.get("/api/v1/home/images/huge.ppm");
    assert_has(reply.refusal(422, "invalid"), "cannot be shown");
}

#[test]
fn a_table_is_previewed_alike_however_it_was_saved() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let browser = cluster.anonymous().log_in("ada");
    let preview = |name: &str, content: &[u8]| {
        ada.put(&format!("/api/v1/home/files/{name}"), content)
            .expect(200);
        browser
            .get(&format!("/files?path={name}"))
            .expect(200)
            .text()
    };
    let wide: Vec<u8> = "\u{feff}n\tnote\r\n1\t<b>, é\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for content in [
        "n,note\n1,\"<b>, é\"".as_bytes(),
        "\u{feff}n;note\r\n1;<b>, é\r\n".as_bytes(),
        &wide,
    ] {
        let page = preview("t.CSV", content);
        assert!(page.contains("<th>n</th><th>note</th>"), "{page}");
        assert!(page.contains("<td>1</td><td>&#60;b&#62;, é</td>"), "{page}");
    }
    assert_has(preview("a.out", b"\x7fELF\0\0"), "can only be downloaded");
    assert_has(
        preview("long.txt", &b"line\n".repeat(100_000)),
        "This is its start",
    );
}

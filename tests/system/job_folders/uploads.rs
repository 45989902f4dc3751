//! Files arrive as they were, and large ones survive a break on the way.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::large::noise;
use crate::harness::{Cluster, User, assert_has, outcome, shell_in, write_files};

/// Runs `skep` in a folder, and returns what it printed on standard output and on standard error.
fn skep_in(user: &User, folder: &Path, args: &[&str]) -> (String, String) {
    let (code, stdout, stderr) = outcome(user.skep(args).current_dir(folder));
    assert_eq!(code, 0, "{stderr}");
    (stdout, stderr)
}

#[test]
fn times_and_modes_survive_each_way_of_uploading() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let folder = cluster.path("local");
    write_files(
        &folder.join("project"),
        &[
            ("ckpt/a", "new"),
            ("ckpt/b", "old"),
            ("ckpt/c", "middle"),
            ("tool.gen", "echo made\n"),
        ],
    );
    shell_in(
        &folder,
        "cd project; chmod +x tool.gen; touch -d 2020-03-01 ckpt/a; touch -d 2020-01-01 \
         ckpt/b; touch -d 2020-02-01 ckpt/c; cd ..; tar czf project.tgz project; zip -qr \
         project.zip project",
    );
    skep_in(user, &folder, &["home", "upload", "project"]);

    let command = "ls -t ckpt | xargs; date -r ckpt/b +%Y; ./tool.gen";
    for source in [
        &["project"][..],
        &["project.tgz"],
        &["project.zip"],
        &["--from", "project"],
    ] {
        let (printed, _) = skep_in(
            user,
            &folder,
            &[&["run", "--command", command], source].concat(),
        );
        assert_eq!(
            printed.replace("2019", "2020"),
            "a c b\n2020\nmade\n",
            "{source:?}"
        );
    }

    skep_in(
        user,
        &folder,
        &["home", "download", "project", "--output", "back"],
    );
    shell_in(
        &folder,
        "test -x back/project/tool.gen && test back/project/ckpt/b -ot back/project/ckpt/c",
    );
}

#[test]
fn hidden_data_is_sent_and_what_is_left_out_is_named() {
    let cluster = Cluster::start();
    let folder = cluster.path("project");
    let files = [
        ".git/config",
        ".env",
        ".netrc",
        "lib/__pycache__/x.pyc",
        "store.zarr/.zarray",
        "store.zarr/0.0",
    ];
    write_files(&folder, &files.map(|name| (name, "x")));
    write_files(&folder, &[(".skepignore", "!.netrc\n")]);

    let (printed, stderr) = skep_in(
        &cluster.admin,
        &folder,
        &["run", ".", "--command", "find . -mindepth 1 | sort | xargs"],
    );
    assert_eq!(
        printed,
        "./.netrc ./lib ./store.zarr ./store.zarr/.zarray ./store.zarr/0.0\n"
    );
    assert_has(stderr, "caches or credentials: .env, .git, __pycache__.");
}

#[test]
fn data_that_only_begins_like_text_is_not_rewritten() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let text: Vec<u8> = "\u{feff}12 34\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let samples = [&b"\xff\xfe"[..], &[0x41, 0x4e, 0x9a, 0x5b].repeat(50)].concat();
    let marked = b"\xef\xbb\xbf\x01\x02\x03";
    let id = user
        .upload(
            json!({"command": "true"}),
            &[
                ("text.in", &text),
                ("samples.in", &samples),
                ("marked.in", marked),
            ],
        )
        .id();

    assert_has(&user.ends(id, "completed")["notes"], "may be binary data");
    assert_eq!(user.file(id, "text.in").text(), "12 34\n");
    assert_eq!(user.file(id, "samples.in").body, samples);
    assert_eq!(user.file(id, "marked.in").body, marked);
}

#[test]
fn an_upload_goes_on_from_where_it_broke_and_is_not_sent_twice() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let folder = cluster.path("local");
    fs::create_dir(&folder).unwrap();
    let data = noise("input", 6 << 20);
    fs::write(folder.join("input"), &data).unwrap();
    let digest = blake3::hash(&data).to_string();
    let route = |offset: usize| {
        format!(
            "/api/v1/uploads/{digest}?size={}&offset={offset}",
            data.len()
        )
    };
    let offer = json!({"contents": [{"digest": digest, "size": data.len()}]});

    user.put(&route(0), &data[..1000]).expect(204);
    user.put(&route(500), &data[500..1000])
        .refusal(412, "changed");
    let lacking = user.post("/api/v1/uploads", offer.clone()).json();
    assert_eq!(
        lacking["items"],
        json!([{"digest": digest, "received": 1000}])
    );

    skep_in(
        user,
        &folder,
        &["run", "input", "--command", "cp input copy"],
    );
    skep_in(user, &folder, &["home", "upload", "input"]);
    assert!(user.file(1, "copy").body == data);
    assert!(user.get("/api/v1/home/files/input").body == data);

    let pieces = cluster
        .server
        .output()
        .matches(&format!("uploads/{digest}\" status=204"))
        .count();
    assert_eq!(pieces, 2);

    // Knowing a digest gives another user nothing.
    let bob = cluster.user("bob");
    assert_eq!(
        bob.post("/api/v1/uploads", offer).json()["items"][0]["received"],
        0
    );

    bob.put(&format!("/api/v1/home/files/stolen?digest={digest}"), b"")
        .refusal(412, "changed");
    let reply = bob.put(&route(0), &noise("other", data.len()));
    assert_has(reply.refusal(422, "invalid"), "does not match its digest");
}

#[test]
fn a_file_past_the_limit_is_refused_before_it_is_sent() {
    let cluster = Cluster::builder()
        .config("upload_limit_mb = 4\nhome_quota_mb = 4")
        .start();
    let input = cluster.path("input");
    fs::write(&input, noise("input", 5 << 20)).unwrap();

    for (line, refusal) in [
        ("submit --command true", "limit of 4 MiB"),
        ("home upload", "Nothing was sent"),
    ] {
        let (code, _, stderr) = cluster
            .admin
            .run(&format!("{line} {}", input.display()), "");
        assert_ne!(code, 0);
        assert_has(stderr, refusal);
    }
    assert!(!cluster.server.output().contains("method=PUT"));
}

#[test]
fn fetching_goes_on_after_an_interruption_and_skips_what_is_there() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let spec = json!({"command": "head -c 6M /dev/urandom > large; echo 1 > small"});
    let id = user.submit_spec(spec);
    user.ends(id, "completed");
    let folder = cluster.path("local");
    fs::create_dir(&folder).unwrap();

    // The limit on a file's size ends the command part of the way through.
    let fetch = user.skep(&[]);
    let mut limited = Command::new("prlimit");
    limited
        .args(["--fsize=2000000", "--core=0"])
        .arg(fetch.get_program())
        .args(["fetch", &id.to_string(), "large"]);
    limited.envs(
        fetch
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let interrupted = limited.current_dir(&folder).output().unwrap();
    assert!(!interrupted.status.success());
    assert!(!folder.join("large").exists());

    for _ in 0..2 {
        let (stdout, _) = skep_in(user, &folder, &["fetch", &id.to_string()]);
        assert_eq!(stdout, "./large\n./small\n");
    }
    let log = cluster.server.output();
    assert_eq!(log.matches("files/large\" status=206").count(), 1);
    assert_eq!(log.matches("files/small").count(), 1);
    assert!(fs::read(folder.join("large")).unwrap() == user.file(id, "large").body);
    assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
}

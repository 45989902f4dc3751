//! Submission, refusals and listing over REST.

use std::collections::BTreeSet;
use std::fs;

use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::{Value, json};

use crate::harness::{Cluster, assert_has};
use crate::system::support::job_ids;

#[test]
fn one_idempotency_key_makes_one_job_even_when_repeated_at_once() {
    let cluster = Cluster::with_workers(0, "");
    let [ada, bob] =
        ["ada", "bob"].map(|name| cluster.user(name).with_header("idempotency-key", "k1"));
    let spec = || json!({"command": "true"});

    let ids = std::thread::scope(|scope| {
        let threads = [(); 8].map(|()| scope.spawn(|| ada.submit_spec(spec())));
        BTreeSet::from(threads.map(|thread| thread.join().unwrap()))
    });
    assert_eq!(ids.len(), 1);
    assert!(!ids.contains(&bob.submit_spec(spec())));

    ada.post("/api/v1/jobs", json!({"command": "false"}))
        .refusal(422, "idempotency_key_reused");
    ada.upload(spec(), &[("extra", b"")])
        .refusal(422, "idempotency_key_reused");
    assert_eq!(ada.list("jobs").len(), 1);
}

#[track_caller]
fn assert_no_job_and_no_upload(cluster: &Cluster) {
    let listing = cluster.admin.get("/api/v1/jobs").json();
    assert_eq!(listing, json!({"items": [], "next": null}));
    let incoming = fs::read_dir(cluster.path("server/incoming")).unwrap();
    assert_eq!(incoming.count(), 0);
}

#[test]
fn a_bad_spec_is_refused_with_the_cause_and_makes_no_job() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let specs = [
        (
            json!({"command": "true", "rank": 2}),
            "invalid",
            "unknown field `rank`",
        ),
        (
            json!({"command": "true", "ranks": "two"}),
            "invalid",
            "ranks: invalid type",
        ),
        (
            json!({"command": "true", "time_limit_s": 604_801}),
            "invalid",
            "7 days",
        ),
        (json!({}), "invalid", "nothing to run"),
        (
            json!({"command": "true", "nodes": 2}),
            "never_fits",
            "2 nodes is more than queue \"batch\" has (1)",
        ),
        (
            json!({"command": "true", "ranks": u32::MAX, "threads": 4096}),
            "never_fits",
            "4294967295 ranks of 4096 threads",
        ),
        (
            json!({"command": "true", "memory_mb": u64::MAX}),
            "never_fits",
            "MiB of memory is more than",
        ),
    ];

    for (spec, code, cause) in specs {
        assert_has(user.post("/api/v1/jobs", spec).refusal(422, code), cause);
    }
    let huge = json!({"command": "x".repeat(200_000)});
    user.post("/api/v1/jobs", huge).refusal(413, "too_large");

    assert_no_job_and_no_upload(&cluster);
}

#[test]
fn a_bad_form_is_refused_with_the_cause_and_makes_no_job() {
    let cluster = Cluster::with_workers(0, "");
    let user = &cluster.admin;
    let with_text = |name: &'static str, text: &'static str| Form::new().text(name, text);
    let with_file = |name: &'static str, file: &'static str| {
        Form::new().part(name, Part::text("").file_name(file))
    };

    for (form, cause) in [
        (with_text("spec", "{ranks: 2}"), "line 1 column 2"),
        (with_text("file", "hello.c"), "file=@hello.c"),
        (with_file("files", "a.c"), "Unexpected part \"files\""),
        (with_file("file", "../a.c"), "inside its folder"),
    ] {
        let reply = user.send(Method::POST, "/api/v1/jobs", |request| {
            request.multipart(form)
        });
        assert_has(reply.refusal(422, "invalid"), cause);
    }

    let cut_short =
        "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.c\"\r\n\r\nint main";
    let reply = user.send(Method::POST, "/api/v1/jobs", |request| {
        request
            .header("content-type", "multipart/form-data; boundary=b")
            .body(cut_short)
    });
    assert_has(reply.refusal(422, "invalid"), "incomplete");

    assert_no_job_and_no_upload(&cluster);
}

#[test]
fn an_upload_over_the_limit_is_refused_however_it_is_sent() {
    let cluster = Cluster::builder()
        .args(&["--no-worker"])
        .config("upload_limit_mb = 3")
        .start();
    let user = &cluster.admin;
    let data = vec![b'x'; 20 << 20];
    let spec = || json!({"command": "true"});
    user.upload(spec(), &[("fits", &data[..3 << 20])])
        .expect(201);
    let without_a_length = Form::new().part(
        "file",
        Part::reader(std::io::Cursor::new(data.clone())).file_name("big"),
    );
    for reply in [
        user.upload(spec(), &[("big", &data)]),
        user.upload(spec(), &[("fits", &data[..3 << 20]), ("too", b"x")]),
        user.send(Method::POST, "/api/v1/jobs", |request| {
            request.multipart(without_a_length)
        }),
    ] {
        assert_has(reply.refusal(413, "too_large"), "limit of 3 MiB");
    }
}

fn ids_on(page: &Value) -> Vec<i64> {
    job_ids(page["items"].as_array().unwrap())
}

#[test]
fn jobs_are_listed_newest_first_page_by_page_and_only_to_their_owner() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    for user in [&ada, &bob, &ada, &ada] {
        user.submit_spec(json!({"command": "true"}));
    }
    ada.cancel(3);

    let first = ada.get("/api/v1/jobs?limit=2").json();
    assert_eq!(ids_on(&first), [4, 3]);
    let cursor = first["next"].as_str().unwrap();
    let second = ada
        .get(&format!("/api/v1/jobs?limit=2&cursor={cursor}"))
        .json();
    assert_eq!(ids_on(&second), [1]);
    assert_eq!(second["next"], Value::Null);

    assert_eq!(job_ids(&ada.list("jobs?state=queued")), [4, 1]);
    assert!(ada.list("jobs?owner=bob").is_empty());
    assert_eq!(job_ids(&cluster.admin.list("jobs")), [4, 3, 2, 1]);
}

#[test]
fn a_wait_that_times_out_returns_the_job_as_it_is() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    ada.submit_spec(json!({"command": "true"}));

    let job = ada.get("/api/v1/jobs/1?wait=0.05").json();
    assert_eq!(job["state"], "queued");
}

#[test]
fn a_wrong_parameter_path_or_method_gets_a_problem_document() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");

    let reply = ada.get("/api/v1/jobs?state=done");
    assert_has(reply.refusal(422, "invalid"), "state");
    for path in ["/api/v1/jobs/one", "/api/v1/absent"] {
        ada.get(path).refusal(404, "not_found");
    }
    ada.delete("/api/v1/nodes")
        .refusal(405, "method_not_allowed");
}

#[test]
fn the_openapi_document_is_whole_and_describes_what_is_sent() {
    let cluster = Cluster::start();
    let reply = cluster.anonymous().get("/api/v1/openapi.json").expect(200);
    let schemas = &reply.json()["components"]["schemas"];
    for reference in reply.text().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(
            schemas[name].is_object(),
            "{name} is referred to and not described"
        );
    }
    let id = cluster.admin.submit_spec(json!({"command": "true"}));
    let job = cluster.admin.ends(id, "completed");
    let keys = |object: &Value| {
        object
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(keys(&job), keys(&schemas["Job"]["properties"]));
    assert_eq!(
        keys(&cluster.nodes()[0]),
        keys(&schemas["Node"]["properties"])
    );
    assert_eq!(job["time_limit_s"], 3600);
}

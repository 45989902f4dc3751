//! Submission, refusals and listing over REST.

use std::collections::BTreeSet;

use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::{Value, json};

use crate::harness::{Cluster, assert_has};

#[test]
fn one_idempotency_key_makes_one_job_even_when_repeated_at_once() {
    let cluster = Cluster::with_workers(0, "");
    let [ada, bob] =
        ["ada", "bob"].map(|name| cluster.user(name).with_header("idempotency-key", "k1"));
    let spec = || json!({"command": "true"});
    let ids: BTreeSet<i64> = std::thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| ada.submit_spec(spec())))
            .map(|thread| thread.join().unwrap())
    })
    .into();
    assert_eq!(ids.len(), 1);
    assert!(!ids.contains(&bob.submit_spec(spec())));
    ada.post("/api/v1/jobs", json!({"command": "false"}))
        .refusal(422, "idempotency_key_reused");
    ada.upload(spec(), &[("extra", b"")])
        .refusal(422, "idempotency_key_reused");
    assert_eq!(
        ada.get("/api/v1/jobs").json()["items"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn bad_submissions_are_refused_with_the_cause_and_make_no_job() {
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
    let post = |form: Form| {
        user.send(Method::POST, "/api/v1/jobs", |request| {
            request.multipart(form)
        })
        .refusal(422, "invalid")
    };
    assert_has(
        post(Form::new().text("spec", "{ranks: 2}")),
        "line 1 column 2",
    );
    assert_has(post(Form::new().text("file", "hello.c")), "file=@hello.c");
    assert_has(
        post(Form::new().part("files", Part::text("").file_name("a.c"))),
        "Unexpected part \"files\"",
    );
    assert_has(
        post(Form::new().part("file", Part::text("").file_name("../a.c"))),
        "inside its folder",
    );
    let cut_short =
        "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.c\"\r\n\r\nint main";
    let reply = user.send(Method::POST, "/api/v1/jobs", |request| {
        request
            .header("content-type", "multipart/form-data; boundary=b")
            .body(cut_short)
    });
    assert_has(reply.refusal(422, "invalid"), "incomplete");
    user.post("/api/v1/jobs", json!({"command": "x".repeat(200_000)}))
        .refusal(413, "too_large");

    assert_eq!(
        user.get("/api/v1/jobs").json(),
        json!({"items": [], "next": null})
    );
    assert_eq!(
        std::fs::read_dir(cluster.path("server/incoming"))
            .unwrap()
            .count(),
        0
    );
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

#[test]
fn jobs_are_listed_newest_first_page_by_page_and_only_to_their_owner() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    for user in [&ada, &bob, &ada, &ada] {
        user.submit_spec(json!({"command": "true"}));
    }
    ada.cancel(3);
    let ids = |page: &Value| {
        page["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|job| job["id"].as_i64().unwrap())
            .collect::<Vec<_>>()
    };
    let first = ada.get("/api/v1/jobs?limit=2").json();
    let second = ada
        .get(&format!(
            "/api/v1/jobs?limit=2&cursor={}",
            first["next"].as_str().unwrap()
        ))
        .json();
    assert_eq!(
        (ids(&first), ids(&second), &second["next"]),
        (vec![4, 3], vec![1], &Value::Null)
    );
    assert_eq!(ids(&ada.get("/api/v1/jobs?state=queued").json()), [4, 1]);
    assert_eq!(ids(&ada.get("/api/v1/jobs?owner=bob").json()), [0; 0]);
    assert_eq!(ids(&cluster.admin.get("/api/v1/jobs").json()), [4, 3, 2, 1]);
    assert_has(
        ada.get("/api/v1/jobs?state=done").refusal(422, "invalid"),
        "state",
    );
    assert_eq!(
        ada.get("/api/v1/jobs/1?wait=0.05").json()["state"],
        "queued"
    );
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
    let job = cluster.admin.ends(
        cluster.admin.submit_spec(json!({"command": "true"})),
        "completed",
    );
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

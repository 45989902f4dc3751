//! The routes of the REST API.

use std::collections::BTreeSet;
use std::slice::from_ref;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Fixture, Row, fresh_name, routes_of};
use crate::harness::{Cluster, PASSWORD, User};

/// The statuses are those of a stranger, another user, the owner and an admin.
const ROUTES: &[Row] = &[
    ("GET /api/v1/jobs", [401, 200, 200, 200]),
    ("POST /api/v1/jobs", [401, 201, 201, 201]),
    ("GET /api/v1/jobs/{id}", [401, 404, 200, 200]),
    ("DELETE /api/v1/jobs/{id}", [401, 404, 204, 204]),
    ("POST /api/v1/jobs/{id}/cancel", [401, 404, 200, 200]),
    ("POST /api/v1/jobs/{id}/rerun", [401, 404, 201, 201]),
    ("PATCH /api/v1/jobs/{id}", [401, 404, 409, 409]),
    ("POST /api/v1/jobs/{id}/hold", [401, 404, 409, 409]),
    ("POST /api/v1/uploads", [401, 200, 200, 200]),
    ("PUT /api/v1/uploads/{digest}", [401, 422, 422, 422]),
    ("POST /api/v1/jobs/{id}/collect", [401, 404, 409, 409]),
    ("POST /api/v1/jobs/{id}/signal", [401, 404, 409, 409]),
    ("POST /api/v1/jobs/{id}/extend", [401, 404, 409, 409]),
    ("POST /api/v1/jobs/{id}/requeue", [401, 404, 409, 409]),
    ("POST /api/v1/jobs/{id}/release", [401, 404, 409, 409]),
    ("POST /api/v1/jobs/{id}/expedite", [401, 403, 403, 409]),
    ("GET /api/v1/jobs/{id}/shares", [401, 404, 200, 200]),
    (
        "PUT /api/v1/jobs/{id}/shares/{kind}/{name}",
        [401, 404, 200, 200],
    ),
    (
        "DELETE /api/v1/jobs/{id}/shares/{kind}/{name}",
        [401, 404, 204, 204],
    ),
    ("GET /api/v1/jobs/{id}/events", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/log", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/live", [401, 404, 101, 101]),
    ("GET /api/v1/jobs/{id}/files", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/files/{path}", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/terminal", [401, 404, 409, 403]),
    ("POST /api/v1/jobs/{id}/input", [401, 404, 409, 403]),
    (
        "POST /api/v1/jobs/{id}/notebook/ticket",
        [401, 404, 422, 403],
    ),
    // No shell has this number. The tests of terminals try one that is open.
    ("GET /api/v1/shells", [401, 200, 200, 200]),
    ("POST /api/v1/shells", [401, 404, 404, 404]),
    ("DELETE /api/v1/shells/{id}", [401, 404, 404, 404]),
    ("GET /api/v1/shells/{id}/terminal", [401, 404, 404, 404]),
    ("POST /api/v1/jobs/{id}/save", [401, 404, 200, 200]),
    ("POST /api/v1/plans", [401, 200, 200, 200]),
    // A home folder is its user's alone, so others find nothing of ada's in theirs.
    ("GET /api/v1/home", [401, 200, 200, 200]),
    ("GET /api/v1/storage", [401, 200, 200, 200]),
    ("POST /api/v1/storage/free", [401, 422, 422, 422]),
    ("GET /api/v1/home/files", [401, 200, 200, 200]),
    ("GET /api/v1/home/files/{path}", [401, 404, 200, 404]),
    ("DELETE /api/v1/home/files/{path}", [401, 404, 204, 404]),
    ("POST /api/v1/home/move", [401, 404, 200, 404]),
    ("POST /api/v1/home/unpack", [401, 404, 422, 404]),
    ("PUT /api/v1/home/files/{path}", [401, 200, 200, 200]),
    ("GET /api/v1/schedule", [401, 200, 200, 200]),
    ("GET /api/v1/job-records", [401, 200, 200, 200]),
    ("GET /api/v1/timeline", [401, 200, 200, 200]),
    ("GET /api/v1/usage", [401, 200, 200, 200]),
    ("GET /api/v1/usage.csv", [401, 200, 200, 200]),
    ("GET /api/v1/queues", [401, 200, 200, 200]),
    ("GET /api/v1/groups", [401, 200, 200, 200]),
    ("GET /api/v1/reservations", [401, 200, 200, 200]),
    ("PUT /api/v1/queues/{name}", [401, 403, 403, 200]),
    ("DELETE /api/v1/queues/{name}", [401, 403, 403, 200]),
    ("PUT /api/v1/groups/{name}", [401, 403, 403, 200]),
    (
        "PUT /api/v1/groups/{name}/members/{user}",
        [401, 403, 403, 200],
    ),
    (
        "DELETE /api/v1/groups/{name}/members/{user}",
        [401, 403, 403, 200],
    ),
    ("DELETE /api/v1/groups/{name}", [401, 403, 403, 200]),
    ("PUT /api/v1/reservations/{name}", [401, 403, 403, 200]),
    ("DELETE /api/v1/reservations/{name}", [401, 403, 403, 200]),
    ("PUT /api/v1/nodes/{name}/labels", [401, 403, 403, 200]),
    ("GET /api/v1/nodes", [401, 200, 200, 200]),
    ("POST /api/v1/nodes/{name}/revoke", [401, 403, 403, 200]),
    ("GET /api/v1/nodes/{name}", [401, 200, 200, 200]),
    ("GET /api/v1/nodes/{name}/history", [401, 200, 200, 200]),
    ("GET /api/v1/nodes/{name}/events", [401, 200, 200, 200]),
    ("POST /api/v1/nodes/{name}/drain", [401, 403, 403, 200]),
    ("POST /api/v1/nodes/{name}/resume", [401, 403, 403, 200]),
    ("DELETE /api/v1/nodes/{name}", [401, 403, 403, 204]),
    ("GET /api/v1/overview", [401, 200, 200, 200]),
    ("GET /api/v1/overview/history", [401, 200, 200, 200]),
    ("GET /api/v1/jobs/{id}/diagnosis", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/marks", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/archive", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/images", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/images/{path}", [401, 404, 422, 422]),
    ("GET /api/v1/home/archive", [401, 200, 200, 200]),
    ("GET /api/v1/home/images/{path}", [401, 422, 422, 422]),
    ("GET /api/v1/environments", [401, 200, 200, 200]),
    ("POST /api/v1/environments", [401, 422, 422, 422]),
    ("GET /api/v1/environments/{id}", [401, 404, 200, 200]),
    // The owner teaches a course, and so may publish an environment once it is built.
    ("PATCH /api/v1/environments/{id}", [401, 404, 409, 409]),
    ("DELETE /api/v1/environments/{id}", [401, 404, 204, 204]),
    ("GET /api/v1/templates", [401, 200, 200, 200]),
    ("POST /api/v1/templates", [401, 201, 201, 201]),
    ("PATCH /api/v1/templates/{id}", [401, 403, 403, 404]),
    ("DELETE /api/v1/templates/{id}", [401, 404, 204, 404]),
    ("GET /api/v1/jobs/{id}/ranks", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/profile", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/comparison", [401, 404, 422, 422]),
    ("GET /api/v1/jobs/{id}/trace", [401, 404, 200, 200]),
    ("GET /api/v1/jobs/{id}/scaling", [401, 404, 404, 404]),
    ("GET /api/v1/jobs/{id}/scaling.csv", [401, 404, 404, 404]),
    ("GET /api/v1/jobs/{id}/metrics", [401, 404, 200, 200]),
    // Ada teaches the course, and bob is no member of it.
    ("GET /api/v1/courses", [401, 200, 200, 200]),
    ("GET /api/v1/due", [401, 200, 200, 200]),
    ("POST /api/v1/self-study", [401, 200, 200, 200]),
    ("GET /api/v1/join/{secret}", [401, 200, 200, 200]),
    ("POST /api/v1/join/{secret}", [401, 200, 200, 200]),
    ("GET /api/v1/courses/{course}", [401, 404, 200, 200]),
    ("PUT /api/v1/courses/{course}", [401, 409, 200, 200]),
    ("DELETE /api/v1/courses/{course}", [401, 404, 204, 204]),
    ("POST /api/v1/courses/{course}/copy", [401, 404, 201, 201]),
    (
        "POST /api/v1/courses/{course}/introduction",
        [401, 409, 200, 200],
    ),
    ("GET /api/v1/courses/{course}/members", [401, 404, 200, 200]),
    (
        "POST /api/v1/courses/{course}/members",
        [401, 404, 422, 422],
    ),
    (
        "DELETE /api/v1/courses/{course}/members/{user}",
        [401, 404, 204, 204],
    ),
    ("POST /api/v1/courses/{course}/join", [401, 404, 200, 409]),
    (
        "PUT /api/v1/courses/{course}/nickname",
        [401, 404, 200, 200],
    ),
    ("GET /api/v1/courses/{course}/grades", [401, 404, 200, 200]),
    (
        "GET /api/v1/courses/{course}/grades.csv",
        [401, 404, 200, 200],
    ),
    (
        "GET /api/v1/courses/{course}/grade-changes",
        [401, 404, 200, 200],
    ),
    (
        "GET /api/v1/courses/{course}/assignments",
        [401, 404, 200, 200],
    ),
    (
        "GET /api/v1/courses/{course}/assignments/{assignment}",
        [401, 404, 200, 200],
    ),
    (
        "PUT /api/v1/courses/{course}/assignments/{assignment}",
        [401, 404, 422, 422],
    ),
    (
        "DELETE /api/v1/courses/{course}/assignments/{assignment}",
        [401, 404, 204, 204],
    ),
    (
        "PUT /api/v1/courses/{course}/assignments/{assignment}/schedule",
        [401, 404, 200, 200],
    ),
    (
        "GET /api/v1/courses/{course}/assignments/{assignment}/files/{path}",
        [401, 404, 200, 200],
    ),
    (
        "POST /api/v1/courses/{course}/assignments/{assignment}/start",
        [401, 404, 200, 200],
    ),
    (
        "POST /api/v1/courses/{course}/assignments/{assignment}/copy-to-home",
        [401, 404, 200, 200],
    ),
    (
        "GET /api/v1/courses/{course}/assignments/{assignment}/hand-ins",
        [401, 404, 200, 200],
    ),
    (
        "POST /api/v1/courses/{course}/assignments/{assignment}/hand-ins",
        [401, 404, 422, 422],
    ),
    (
        "GET /api/v1/courses/{course}/assignments/{assignment}/archive",
        [401, 404, 200, 200],
    ),
    (
        "GET /api/v1/courses/{course}/assignments/{assignment}/progress",
        [401, 404, 200, 200],
    ),
    (
        "POST /api/v1/courses/{course}/assignments/{assignment}/extensions",
        [401, 404, 204, 204],
    ),
    (
        "POST /api/v1/courses/{course}/assignments/{assignment}/adjustments",
        [401, 404, 200, 200],
    ),
    (
        "GET /api/v1/courses/{course}/assignments/{assignment}/leaderboard",
        [401, 404, 200, 200],
    ),
    (
        "GET /api/v1/courses/{course}/assignments/{assignment}/regrade",
        [401, 404, 200, 200],
    ),
    (
        "POST /api/v1/courses/{course}/assignments/{assignment}/regrade",
        [401, 404, 200, 200],
    ),
    (
        "DELETE /api/v1/courses/{course}/assignments/{assignment}/regrade",
        [401, 404, 204, 204],
    ),
    (
        "POST /api/v1/courses/{course}/assignments/{assignment}/regrade/apply",
        [401, 404, 200, 200],
    ),
    ("GET /api/v1/hand-ins/{id}", [401, 404, 200, 200]),
    (
        "GET /api/v1/hand-ins/{id}/files/{path}",
        [401, 404, 200, 200],
    ),
    ("POST /api/v1/hand-ins/{id}/comments", [401, 404, 201, 201]),
    (
        "DELETE /api/v1/hand-ins/{id}/comments/{comment}",
        [401, 404, 204, 204],
    ),
    ("GET /api/v1/courses/{course}/quizzes", [401, 404, 200, 200]),
    (
        "GET /api/v1/courses/{course}/quizzes/{quiz}",
        [401, 404, 200, 200],
    ),
    (
        "PUT /api/v1/courses/{course}/quizzes/{quiz}",
        [401, 404, 200, 200],
    ),
    (
        "DELETE /api/v1/courses/{course}/quizzes/{quiz}",
        [401, 404, 204, 204],
    ),
    (
        "GET /api/v1/courses/{course}/quizzes/{quiz}/gift",
        [401, 404, 200, 200],
    ),
    (
        "PUT /api/v1/courses/{course}/quizzes/{quiz}/gift",
        [401, 404, 422, 422],
    ),
    (
        "GET /api/v1/courses/{course}/quizzes/{quiz}/results",
        [401, 404, 200, 200],
    ),
    (
        "POST /api/v1/courses/{course}/quizzes/{quiz}/extensions",
        [401, 404, 204, 204],
    ),
    (
        "POST /api/v1/courses/{course}/quizzes/{quiz}/attempts",
        [401, 404, 200, 200],
    ),
    (
        "GET /api/v1/courses/{course}/quizzes/{quiz}/attempts/{id}",
        [401, 404, 200, 200],
    ),
    (
        "PATCH /api/v1/courses/{course}/quizzes/{quiz}/attempts/{id}",
        [401, 404, 204, 403],
    ),
    (
        "POST /api/v1/courses/{course}/quizzes/{quiz}/attempts/{id}/submit",
        [401, 404, 200, 403],
    ),
    (
        "POST /api/v1/courses/{course}/quizzes/{quiz}/attempts/{id}/run",
        [401, 404, 409, 409],
    ),
    ("GET /metrics", [401, 200, 200, 200]),
    ("GET /api/v1/audit", [401, 403, 403, 200]),
    ("GET /api/v1/notice", [200; 4]),
    ("PUT /api/v1/notice", [401, 403, 403, 200]),
    ("GET /api/v1/users/{name}", [401, 403, 200, 200]),
    ("PATCH /api/v1/users/{name}", [401, 403, 200, 200]),
    ("DELETE /api/v1/users/{name}", [401, 403, 403, 409]),
    (
        "POST /api/v1/users/{name}/password-link",
        [401, 403, 403, 201],
    ),
    ("PUT /api/v1/users/{name}/identity", [401, 403, 403, 409]),
    ("GET /api/v1/users/{name}/logins", [401, 403, 200, 200]),
    (
        "DELETE /api/v1/users/{name}/logins/{id}",
        [401, 403, 204, 204],
    ),
    ("POST /api/v1/user-imports", [401, 403, 403, 422]),
    ("GET /api/v1/join-tokens", [401, 403, 403, 200]),
    ("DELETE /api/v1/join-tokens/{id}", [401, 403, 403, 204]),
    ("POST /api/v1/join-tokens", [401, 403, 403, 201]),
    ("GET /api/v1/users", [401, 403, 403, 200]),
    ("POST /api/v1/users", [401, 403, 403, 201]),
    ("GET /api/v1/me", [401, 200, 200, 200]),
    ("POST /api/v1/login", [201, 201, 201, 201]),
    ("GET /api/v1/users/{name}/tokens", [401, 403, 200, 200]),
    ("POST /api/v1/users/{name}/tokens", [401, 403, 201, 201]),
    (
        "DELETE /api/v1/users/{name}/tokens/{id}",
        [401, 403, 204, 204],
    ),
    // This row comes last, since an admin's call revokes the owner's token.
    ("PUT /api/v1/users/{name}/password", [401, 403, 204, 204]),
];

#[test]
fn every_api_route_has_a_row() {
    let cluster = Cluster::with_workers(0, "");
    let document = cluster.anonymous().get("/api/v1/openapi.json").json();

    let mut operations = BTreeSet::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys() {
            operations.insert(format!("{} {path}", method.to_uppercase()));
        }
    }
    assert_eq!(routes_of(ROUTES), operations);
}

#[test]
fn a_browsers_cookie_alone_changes_nothing_through_the_api() {
    let fixture = Fixture::new();
    let browser = fixture.cluster.anonymous().log_in("root");

    for (route, _) in ROUTES {
        let (method, template) = route.split_once(' ').unwrap();
        if method == "GET" || route.ends_with("login") {
            continue;
        }
        let path = fixture.fill(template);
        let reply = browser.send(method.parse().unwrap(), &path, |request| request);
        assert_eq!(reply.status, 401, "{route}");
    }
}

#[test]
fn every_api_route_answers_each_role_as_it_should() {
    let fixture = Fixture::new();
    let Fixture {
        cluster, ada, bob, ..
    } = &fixture;
    let bearer = |token: &str| User::with_token(&cluster.url, token);
    let strangers = [
        cluster.anonymous(),
        bearer("skep_api_0"),
        bearer(&fixture.node_credential("bee1")),
        bearer(&cluster.join_token(1)),
    ];

    let clients = [
        &strangers,
        from_ref(bob),
        from_ref(ada),
        from_ref(&cluster.admin),
    ];
    let call = |user: &User, method: Method, path: &str| {
        let body = request_body(&method, path);
        user.send(method, path, |request| request.json(&body))
            .status
    };
    fixture.check_viewer(ROUTES, bob, call);
    fixture.check_course_members(ROUTES, call);
    fixture.check(ROUTES, clients, call);
}

/// Returns a body that the route can parse.
fn request_body(method: &Method, path: &str) -> Value {
    match path.rsplit('/').next().unwrap() {
        "jobs" | "plans" => json!({"command": "true"}),
        "shells" => json!({"folder": "nowhere"}),
        "input" => json!({"text": "x"}),
        "drain" => json!({"reason": "test"}),
        "notice" => json!({"text": ""}),
        "uploads" => json!({"contents": []}),
        "signal" => json!({"signal": "USR1"}),
        "extend" => json!({"seconds": 60}),
        "ada" => json!({}),
        "password" => json!({"password": PASSWORD, "current_password": PASSWORD}),
        "labels" => json!({"labels": []}),
        "copy" => json!({"name": fresh_name()}),
        "schedule" => json!({"counts": "last"}),
        "extensions" => json!({"users": ["cy"], "extra_attempts": 1}),
        "adjustments" => json!({"user": "cy", "points": 1, "reason": "Good."}),
        "comments" => json!({"file": "one.c", "line": 1, "text": "Good."}),
        "run" => json!({"question": 1, "program": 1}),
        _ if path.contains("/attempts/") => json!({}),
        _ if path.contains("reservations") => {
            json!({"start": "2099-01-01T00:00:00Z", "end": "2099-01-02T00:00:00Z"})
        }
        _ if method == Method::PATCH
            && (path.contains("/templates") || path.contains("/environments")) =>
        {
            json!({"published": true})
        }
        _ if method == Method::PATCH => json!({"ranks": 1}),
        "templates" => json!({"name": fresh_name()}),
        "move" => json!({"from": "data", "to": "moved"}),
        "unpack" => json!({"path": "data"}),
        "users" => json!({"name": fresh_name(), "password": PASSWORD}),
        "tokens" => json!({"name": "t"}),
        "login" => json!({"name": "ada", "password": PASSWORD, "token_name": "t"}),
        _ => json!({}),
    }
}

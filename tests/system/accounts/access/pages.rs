//! The routes of the pages.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use reqwest::Method;
use reqwest::blocking::multipart::Form;

use super::{Fixture, Row, course_pages, fresh_name, quizzes, routes_of};
use crate::harness::{Cluster, PASSWORD, User};

/// This stands for a redirect to the login page. Any other redirect is a 303, which means that the
/// action was done.
const TO_LOGIN: u16 = 0;

/// The statuses are those of a stranger, another user, the owner and an admin.
const ROUTES: &[Row] = &[
    ("GET /", [TO_LOGIN, 200, 200, 200]),
    ("GET /jobs", [TO_LOGIN, 200, 200, 200]),
    ("POST /jobs", [TO_LOGIN, 303, 303, 303]),
    ("POST /jobs/plan", [TO_LOGIN, 200, 200, 200]),
    ("POST /jobs/example", [TO_LOGIN, 303, 303, 303]),
    ("GET /jobs/{id}", [TO_LOGIN, 404, 200, 200]),
    ("GET /jobs/{id}/profile", [TO_LOGIN, 404, 200, 200]),
    ("GET /jobs/{id}/compare", [TO_LOGIN, 404, 200, 200]),
    ("GET /jobs/{id}/source", [TO_LOGIN, 404, 200, 200]),
    ("GET /jobs/{id}/files", [TO_LOGIN, 404, 200, 200]),
    ("POST /jobs/{id}/edit", [TO_LOGIN, 404, 303, 303]),
    ("POST /jobs/{id}/save", [TO_LOGIN, 404, 303, 303]),
    ("POST /jobs/many", [TO_LOGIN, 303, 303, 303]),
    ("POST /jobs/command", [TO_LOGIN, 200, 200, 200]),
    ("GET /live/editor/jobs/{id}", [303, 404, 101, 101]),
    ("GET /editor", [TO_LOGIN, 200, 200, 200]),
    ("POST /editor", [TO_LOGIN, 303, 303, 303]),
    ("POST /editor/run", [TO_LOGIN, 422, 422, 422]),
    ("GET /terminal", [TO_LOGIN, 200, 200, 200]),
    ("GET /terminal/allocation", [TO_LOGIN, 200, 200, 200]),
    ("POST /terminal/allocation", [TO_LOGIN, 422, 422, 422]),
    ("GET /jobs/{id}/terminal", [TO_LOGIN, 404, 200, 200]),
    ("GET /live/jobs/{id}/terminal", [303, 404, 101, 101]),
    ("GET /notebook", [TO_LOGIN, 200, 200, 200]),
    ("POST /notebook", [TO_LOGIN, 422, 422, 422]),
    ("GET /jobs/{id}/notebook", [TO_LOGIN, 404, 422, 403]),
    ("GET /files", [TO_LOGIN, 200, 200, 200]),
    ("POST /files", [TO_LOGIN, 303, 303, 303]),
    ("GET /examples", [TO_LOGIN, 200, 200, 200]),
    ("POST /examples", [TO_LOGIN, 303, 303, 303]),
    ("POST /examples/{file}", [TO_LOGIN, 303, 303, 303]),
    ("GET /environments", [TO_LOGIN, 200, 200, 200]),
    ("POST /environments", [TO_LOGIN, 422, 422, 422]),
    ("GET /environments/{id}", [TO_LOGIN, 404, 200, 200]),
    (
        "POST /environments/{id}/{action}",
        [TO_LOGIN, 404, 303, 303],
    ),
    ("GET /live/environments/{id}", [303, 404, 101, 101]),
    ("GET /templates", [TO_LOGIN, 200, 200, 200]),
    ("POST /templates", [TO_LOGIN, 303, 303, 303]),
    ("POST /templates/{id}/{action}", [TO_LOGIN, 404, 303, 404]),
    ("GET /courses", [TO_LOGIN, 200, 200, 200]),
    ("POST /courses", [TO_LOGIN, 303, 303, 303]),
    ("POST /self-study", [TO_LOGIN, 303, 303, 303]),
    ("GET /join/{secret}", [TO_LOGIN, 200, 303, 200]),
    ("POST /join/{secret}", [TO_LOGIN, 303, 303, 303]),
    ("GET /courses/{course}", [TO_LOGIN, 404, 200, 200]),
    ("POST /courses/{course}/join", [TO_LOGIN, 404, 303, 409]),
    (
        "POST /courses/{course}/introduction",
        [TO_LOGIN, 404, 303, 303],
    ),
    ("GET /courses/{course}/members", [TO_LOGIN, 404, 200, 200]),
    ("POST /courses/{course}/members", [TO_LOGIN, 404, 303, 303]),
    (
        "POST /courses/{course}/class-list",
        [TO_LOGIN, 404, 303, 303],
    ),
    ("GET /courses/{course}/grades", [TO_LOGIN, 404, 200, 200]),
    ("GET /courses/{course}/history", [TO_LOGIN, 404, 200, 200]),
    ("GET /courses/{course}/settings", [TO_LOGIN, 404, 200, 200]),
    ("POST /courses/{course}/settings", [TO_LOGIN, 404, 303, 303]),
    ("POST /courses/{course}/copy", [TO_LOGIN, 404, 303, 303]),
    ("POST /courses/{course}/delete", [TO_LOGIN, 404, 303, 303]),
    (
        "GET /courses/{course}/new-assignment",
        [TO_LOGIN, 404, 200, 200],
    ),
    (
        "POST /courses/{course}/new-assignment",
        [TO_LOGIN, 404, 422, 422],
    ),
    ("POST /courses/{course}/upload", [TO_LOGIN, 404, 422, 422]),
    (
        "GET /courses/{course}/assignments/{assignment}",
        [TO_LOGIN, 404, 200, 200],
    ),
    (
        "POST /courses/{course}/assignments/{assignment}/start",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "POST /courses/{course}/assignments/{assignment}/nickname",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "POST /courses/{course}/assignments/{assignment}/delete",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "GET /courses/{course}/assignments/{assignment}/edit",
        [TO_LOGIN, 404, 200, 200],
    ),
    (
        "POST /courses/{course}/assignments/{assignment}/edit",
        [TO_LOGIN, 404, 412, 412],
    ),
    (
        "POST /courses/{course}/assignments/{assignment}/open",
        [TO_LOGIN, 404, 303, 303],
    ),
    // This pushes the copy that the row before has made.
    (
        "POST /courses/{course}/assignments/{assignment}/push",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "GET /courses/{course}/assignments/{assignment}/schedule",
        [TO_LOGIN, 404, 200, 200],
    ),
    (
        "POST /courses/{course}/assignments/{assignment}/schedule",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "GET /courses/{course}/assignments/{assignment}/class",
        [TO_LOGIN, 404, 200, 200],
    ),
    (
        "POST /courses/{course}/assignments/{assignment}/extend",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "POST /courses/{course}/assignments/{assignment}/adjust",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "POST /courses/{course}/assignments/{assignment}/regrade",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "GET /live/courses/{course}/assignments/{assignment}",
        [303, 404, 101, 101],
    ),
    (
        "POST /courses/{course}/assignments/{assignment}/hand-in",
        [TO_LOGIN, 404, 422, 422],
    ),
    (
        "POST /editor/courses/{course}/assignments/{assignment}",
        [TO_LOGIN, 404, 422, 422],
    ),
    ("GET /hand-ins/{id}", [TO_LOGIN, 404, 200, 200]),
    ("POST /hand-ins/{id}/comments", [TO_LOGIN, 404, 303, 303]),
    (
        "POST /hand-ins/{id}/comments/{comment}/delete",
        [TO_LOGIN, 404, 303, 303],
    ),
    ("GET /live/hand-ins/{id}", [303, 404, 101, 101]),
    ("GET /courses/{course}/new-quiz", [TO_LOGIN, 404, 200, 200]),
    ("POST /courses/{course}/new-quiz", [TO_LOGIN, 404, 303, 303]),
    (
        "GET /courses/{course}/quizzes/{quiz}",
        [TO_LOGIN, 404, 200, 200],
    ),
    (
        "GET /courses/{course}/quizzes/{quiz}/edit",
        [TO_LOGIN, 404, 200, 200],
    ),
    (
        "POST /courses/{course}/quizzes/{quiz}/edit",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "POST /courses/{course}/quizzes/{quiz}/delete",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "GET /courses/{course}/quizzes/{quiz}/class",
        [TO_LOGIN, 404, 200, 200],
    ),
    (
        "POST /courses/{course}/quizzes/{quiz}/extend",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "POST /courses/{course}/quizzes/{quiz}/attempts",
        [TO_LOGIN, 404, 303, 303],
    ),
    (
        "GET /courses/{course}/quizzes/{quiz}/attempts/{id}",
        [TO_LOGIN, 404, 200, 200],
    ),
    (
        "POST /courses/{course}/quizzes/{quiz}/attempts/{id}",
        [TO_LOGIN, 404, 303, 403],
    ),
    (
        "POST /courses/{course}/quizzes/{quiz}/attempts/{id}/run",
        [TO_LOGIN, 404, 409, 409],
    ),
    ("GET /help", [TO_LOGIN, 200, 200, 200]),
    ("GET /help/api", [TO_LOGIN, 200, 200, 200]),
    ("GET /help/manual", [TO_LOGIN, 200, 200, 200]),
    ("GET /help/manual/{*path}", [TO_LOGIN, 200, 200, 200]),
    ("POST /jobs/{id}/cancel", [TO_LOGIN, 404, 303, 303]),
    ("POST /jobs/{id}/rerun", [TO_LOGIN, 404, 303, 303]),
    ("POST /jobs/{id}/delete", [TO_LOGIN, 404, 303, 303]),
    ("POST /jobs/{id}/hold", [TO_LOGIN, 404, 303, 303]),
    ("POST /jobs/{id}/collect", [TO_LOGIN, 404, 409, 409]),
    ("POST /jobs/{id}/signal", [TO_LOGIN, 404, 409, 409]),
    ("POST /jobs/{id}/extend", [TO_LOGIN, 404, 409, 409]),
    ("POST /jobs/{id}/requeue", [TO_LOGIN, 404, 303, 303]),
    ("POST /jobs/{id}/share", [TO_LOGIN, 404, 303, 303]),
    ("POST /jobs/{id}/unshare", [TO_LOGIN, 404, 303, 303]),
    ("POST /jobs/{id}/release", [TO_LOGIN, 404, 303, 303]),
    ("POST /jobs/{id}/expedite", [TO_LOGIN, 403, 403, 303]),
    ("POST /jobs/{id}/change", [TO_LOGIN, 404, 409, 409]),
    ("POST /jobs/start", [TO_LOGIN, 200, 200, 200]),
    ("GET /queue", [TO_LOGIN, 200, 200, 200]),
    ("GET /timeline", [TO_LOGIN, 200, 200, 200]),
    ("GET /usage", [TO_LOGIN, 200, 200, 200]),
    ("GET /storage", [TO_LOGIN, 200, 200, 200]),
    ("GET /confirm/{token}", [TO_LOGIN, 403, 403, 403]),
    ("POST /storage", [TO_LOGIN, 303, 303, 303]),
    ("GET /live/queue", [303, 101, 101, 101]),
    ("GET /live/timeline", [303, 101, 101, 101]),
    ("GET /admin/{section}", [TO_LOGIN, 403, 403, 200]),
    ("POST /admin/{section}", [TO_LOGIN, 403, 403, 303]),
    ("GET /admin/groups/{name}", [TO_LOGIN, 403, 403, 200]),
    ("POST /admin/groups/{name}", [TO_LOGIN, 403, 403, 303]),
    ("GET /nodes", [TO_LOGIN, 200, 200, 200]),
    ("GET /live/jobs", [303, 101, 101, 101]),
    ("GET /live/jobs/{id}", [303, 404, 101, 101]),
    ("GET /live/nodes", [303, 101, 101, 101]),
    ("GET /tokens", [TO_LOGIN, 200, 200, 200]),
    ("POST /tokens", [TO_LOGIN, 303, 303, 303]),
    ("POST /tokens/{id}/revoke", [TO_LOGIN, 404, 303, 404]),
    ("GET /admin/users", [TO_LOGIN, 403, 403, 200]),
    ("POST /admin/users", [TO_LOGIN, 403, 403, 303]),
    ("GET /admin/nodes", [TO_LOGIN, 403, 403, 200]),
    ("POST /admin/nodes", [TO_LOGIN, 403, 403, 303]),
    (
        "POST /admin/nodes/{name}/{action}",
        [TO_LOGIN, 403, 403, 303],
    ),
    (
        "POST /admin/join-tokens/{id}/revoke",
        [TO_LOGIN, 403, 403, 303],
    ),
    ("GET /nodes/{name}", [TO_LOGIN, 200, 200, 200]),
    ("GET /live/nodes/{name}", [303, 101, 101, 101]),
    ("GET /users/{name}", [TO_LOGIN, 403, 200, 200]),
    ("POST /users/{name}/{action}", [TO_LOGIN, 403, 303, 303]),
    ("POST /admin/import", [TO_LOGIN, 403, 403, 422]),
    ("POST /admin/import/confirm", [TO_LOGIN, 403, 403, 422]),
    ("GET /admin", [303; 4]),
    ("GET /admin/audit", [TO_LOGIN, 403, 403, 200]),
    ("GET /admin/notice", [TO_LOGIN, 403, 403, 200]),
    ("POST /admin/notice", [TO_LOGIN, 403, 403, 303]),
    ("GET /welcome/{token}", [403; 4]),
    ("GET /login", [200; 4]),
    ("GET /login/sso", [404; 4]),
    ("GET /login/sso/callback", [404; 4]),
    ("GET /setup/{token}", [403; 4]),
    ("GET /static/{name}", [200; 4]),
];

/// The tests of logging in cover these routes.
const LOGIN_ROUTES: [&str; 4] = [
    "POST /login",
    "POST /logout",
    "POST /setup/{token}",
    "POST /welcome/{token}",
];

#[test]
fn every_route_of_the_pages_has_a_row() {
    let mut tested = routes_of(ROUTES);
    tested.extend(LOGIN_ROUTES.map(String::from));
    assert_eq!(tested, declared_routes());
}

#[test]
fn every_page_answers_each_role_as_it_should() {
    let fixture = Fixture::new();
    let cluster = &fixture.cluster;
    // An API token opens no page.
    let strangers = [cluster.anonymous(), cluster.admin.clone()];
    let [bob, ada, admin] = ["bob", "ada", "root"].map(|name| [cluster.anonymous().log_in(name)]);

    let clients = [&strangers[..], &bob, &ada, &admin];
    let call = |user: &User, method, path: &str| call(cluster, user, method, path);
    fixture.check_viewer(ROUTES, &bob[0], call);
    fixture.check(ROUTES, clients, call);
    course_pages::check_members(&fixture, ROUTES, call);
}

#[test]
fn no_form_works_without_its_csrf_token_and_no_form_or_socket_from_another_site() {
    let fixture = Fixture::new();
    let cluster = &fixture.cluster;
    let admin = cluster.anonymous().log_in("root");
    let mut with_wrong_token = admin.clone();
    with_wrong_token.csrf = cluster.anonymous().log_in("bob").csrf;
    let foreign = admin.with_header("origin", "http://127.0.0.1:1");

    let routes = ROUTES.iter().map(|(route, _)| *route);
    for route in routes.chain(["POST /logout", "GET /api/v1/jobs/{id}/live"]) {
        let (method, template) = route.split_once(' ').unwrap();
        if method == "POST" {
            let path = fixture.fill(template);
            for user in [&with_wrong_token, &foreign] {
                assert_eq!(call(cluster, user, Method::POST, &path), 403, "{route}");
            }
        } else if template.contains("/live") {
            let refusal = foreign.socket(&fixture.fill(template)).err();
            assert_eq!(refusal, Some(403), "{route}");
        }
    }
}

/// Sends a request that the page can parse, and returns the status or [`TO_LOGIN`].
fn call(cluster: &Cluster, user: &User, method: Method, path: &str) -> u16 {
    let reply = if method == Method::GET {
        let path = path
            .replace("{name}", "app.js")
            .replace("{*path}", "tutorial");
        user.get(&path.replace("/setup/{token}", &cluster.setup_path))
    } else if matches!(
        path,
        "/jobs" | "/jobs/plan" | "/environments" | "/admin/import"
    ) {
        let form = Form::new()
            .text("csrf", user.csrf.clone())
            .text("command", "true");
        user.send(method, path, |request| request.multipart(form))
    } else if let Some(reply) = quizzes::post(user, path).or_else(|| course_pages::post(user, path))
    {
        reply
    } else if ["/terminal/allocation", "/notebook"].contains(&path) {
        // An allocation that was granted would outlive the test.
        user.form(path, &[("ranks", "many")])
    } else {
        let name = if path.ends_with("share") {
            "root".into()
        } else {
            fresh_name()
        };
        let mut fields = vec![
            ("name", name.as_str()),
            ("password", PASSWORD),
            ("uses", "1"),
            ("add", "ada"),
            ("action", "delete"),
        ];
        match path.rsplit('/').next() {
            Some("extend") => fields.push(("time", "1m")),
            Some("signal") => fields.push(("signal", "USR1")),
            _ => {}
        }
        user.form(path, &fields)
    };

    if reply.header("location").starts_with("/login") {
        TO_LOGIN
    } else {
        reply.status
    }
}

/// Returns the routes that the frontend's source declares. A router cannot list its own routes.
fn declared_routes() -> BTreeSet<String> {
    let frontend = Path::new(env!("CARGO_MANIFEST_DIR")).join("frontend/src");
    let mut routes = BTreeSet::new();
    for text in sources_in(&frontend) {
        for declaration in text.split(".route(").skip(1) {
            let (path, rest) = declaration.trim_start()[1..].split_once('"').unwrap();
            // The last declaration of a file ends with its function.
            let handlers = rest.split("\n}").next().unwrap();
            for method in ["get", "post"] {
                if handlers.contains(&format!("{method}(")) {
                    routes.insert(format!("{} {path}", method.to_uppercase()));
                }
            }
        }
    }
    routes
}

/// Returns the text of every Rust file beneath `folder`.
fn sources_in(folder: &Path) -> Vec<String> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            sources.extend(sources_in(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.push(fs::read_to_string(path).unwrap());
        }
    }
    sources
}

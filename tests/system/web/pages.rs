//! The help pages, and the pages that explain an error.

use crate::harness::{Cluster, assert_has};
use crate::system::support::add_admin;

#[test]
fn every_wrong_address_gets_a_page_that_explains() {
    let cluster = Cluster::start();
    add_admin(&cluster, "root");
    let browser = cluster.anonymous().log_in("root");
    for (path, status, words) in [
        ("/logout", 405, "This is not a page"),
        ("/admin/import/confirm", 405, "This is not a page"),
        ("/jobs/1/cancel", 405, "This is not a page"),
        ("/jobs?state=sleepy", 422, "state=sleepy"),
        ("/jobs?skip=-1", 422, "skip=-1"),
        ("/nodes?page=x", 422, "page=x"),
        ("/files?skip=x", 422, "skip=x"),
        ("/admin/audit?limit=many", 422, "limit=many"),
        ("/jobs/%ff", 404, "page at this address"),
    ] {
        let page = browser.get(path).expect(status).text();
        assert_has(&page, "<main");
        assert_has(&page, words);
        assert!(!page.contains("deserial"), "{path}: {page}");
    }
}

#[test]
fn the_help_page_names_what_is_installed() {
    let cluster = Cluster::builder().config("home_quota_mb = 77").start();
    cluster.user("ada");
    let browser = cluster.anonymous().log_in("ada");
    let installed = browser.get("/help").text();
    for mpi in cluster.nodes()[0]["toolchain"]["mpis"].as_array().unwrap() {
        assert_has(&installed, mpi["name"].as_str().unwrap());
    }
    assert_has(&installed, "of 77 MiB");
}

#[test]
fn only_terminals_and_the_api_reference_may_have_inline_styles() {
    let cluster = Cluster::builder().start();
    cluster.user("ada");
    let browser = cluster.anonymous().log_in("ada");

    let reference = browser.get("/help/api").expect(200);
    assert_has(reference.text(), "spec-url=\"/api/v1/openapi.json\"");
    let usual = browser
        .get("/help")
        .header("content-security-policy")
        .to_owned();
    let with_styles = usual.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'");
    for path in ["/terminal", "/editor?folder=lab"] {
        let page = browser.get(path).expect(200);
        assert_eq!(
            page.header("content-security-policy"),
            with_styles,
            "{path}"
        );
    }
    let relaxed = with_styles.replace("img-src 'self'", "img-src 'self' data:");
    assert_eq!(reference.header("content-security-policy"), relaxed);
    assert!(!usual.contains("unsafe"), "{usual}");
}

//! Searching, sorting and paging jobs, and acting on many.

use serde_json::json;

use crate::harness::{Cluster, User, assert_has};
use crate::system::support::job_ids;

/// Returns the ids of all jobs that match a query, fetching them two at a time.
fn ids(user: &User, query: &str) -> Vec<i64> {
    let mut ids = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = user
            .get(&format!("/api/v1/jobs?limit=2&{query}{cursor}"))
            .expect(200)
            .json();
        ids.extend(job_ids(page["items"].as_array().unwrap()));
        let Some(next) = page["next"].as_str() else {
            return ids;
        };
        cursor = format!("&cursor={next}");
    }
}

#[test]
fn jobs_are_found_sorted_and_paged_and_many_are_changed_at_once() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    cluster.admin.set("queues/short", json!({})).expect(200);
    for (name, ranks, queue) in [
        ("beta", 2, "batch"),
        ("Alpha", 3, "short"),
        ("50%_done", 1, "batch"),
        ("alps", 2, "short"),
    ] {
        let spec =
            json!({"command": "true", "name": name, "ranks": ranks, "queue": queue, "hold": true});
        ada.submit_spec(spec);
    }
    let id = ada.submit_spec(json!({"command": "true", "name": "zeta"}));
    ada.ends(id, "completed");
    let bobs = bob.submit_spec(json!({"command": "true", "name": "alpine", "hold": true}));

    each_query_finds_its_jobs_in_order(&ada);
    assert_eq!(ids(&cluster.admin, "name=alp&sort=name"), [2, bobs, 4]);
    ada.get("/api/v1/jobs?sort=fastest").refusal(422, "invalid");

    the_page_acts_on_many_jobs_and_names_those_that_it_skips(&cluster);
}

fn each_query_finds_its_jobs_in_order(ada: &User) {
    for (query, expected) in [
        ("", &[5, 4, 3, 2, 1][..]),
        ("sort=oldest", &[1, 2, 3, 4, 5]),
        ("sort=name", &[3, 2, 4, 1, 5]),
        ("sort=name_reversed", &[5, 1, 4, 2, 3]),
        ("sort=largest", &[2, 4, 1, 5, 3]),
        ("sort=smallest&state=held", &[3, 4, 1, 2]),
        ("sort=longest", &[5, 4, 3, 2, 1]),
        ("sort=shortest", &[5, 4, 3, 2, 1]),
        ("name=ALP", &[4, 2]),
        ("name=%25", &[3]),
        ("name=_", &[3]),
        ("name='%20OR%201--", &[]),
        ("queue=batch&state=held&sort=oldest", &[1, 3]),
    ] {
        assert_eq!(ids(ada, query), expected, "{query}");
    }
}

fn the_page_acts_on_many_jobs_and_names_those_that_it_skips(cluster: &Cluster) {
    let browser = cluster.anonymous().log_in("ada");
    let act = |action, jobs: &[&str]| {
        let mut fields: Vec<_> = jobs.iter().map(|job| ("job", *job)).collect();
        fields.push(("action", action));
        browser.page_after("/jobs/many?sort=name", &fields)
    };

    assert_has(act("cancel", &["1", "2"]), "Cancelled 2 jobs.");
    assert_has(
        act("delete", &["1", "3", "6", "2"]),
        "Deleted 2 of 4 jobs. Job 3 has not ended. Cancel it first. There is no job 6.",
    );
    assert_eq!(ids(&cluster.admin, ""), [6, 5, 4, 3]);
}

#[test]
fn a_running_job_is_sorted_by_its_time_so_far() {
    let cluster = Cluster::with_workers_of(1, 2, "");
    let admin = &cluster.admin;
    let long = admin.occupy(json!({}));
    admin.starts(long);
    let short = admin.submit_spec(json!({"command": "true"}));
    admin.ends(short, "completed");
    let held = admin.occupy(json!({"hold": true}));

    assert_eq!(first_page(admin, "sort=longest"), [long, short, held]);
    assert_eq!(first_page(admin, "sort=shortest"), [short, long, held]);
    admin.clear_queue();
}

#[test]
fn a_job_is_found_by_its_number_and_by_its_name_in_any_case() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let [russian, greek, starred] = ["Теплопроводность", "ΟΔΟΣ Ärger", "a*[b]"]
        .map(|name| ada.occupy(json!({"name": name, "hold": true})));
    let others = cluster.admin.occupy(json!({"hold": true}));

    assert_eq!(first_page(&ada, "name=тЕПЛО"), [russian]);
    assert_eq!(first_page(&ada, "name=οδος ärger"), [greek]);
    assert_eq!(first_page(&ada, "name=*[B]"), [starred]);
    assert_eq!(first_page(&ada, &format!("name=%23{greek}")), [greek]);
    assert!(first_page(&ada, &format!("name={others}")).is_empty());
}

fn first_page(user: &User, query: &str) -> Vec<i64> {
    job_ids(&user.list(&format!("jobs?{query}")))
}

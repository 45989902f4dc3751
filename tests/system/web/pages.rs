//! What the pages and their use cases say and do, where no browser is needed to see it.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has};
use crate::system::support::{add_admin, column, job_ids};

fn ids(user: &User, query: &str) -> Vec<i64> {
    job_ids(&user.list(&format!("jobs?{query}")))
}

fn import(cluster: &Cluster, sheet: &str) -> Value {
    let reply = cluster
        .admin
        .send(Method::POST, "/api/v1/user-imports", |request| {
            request.body(sheet.to_owned())
        });
    reply.expect(200).json()
}

#[test]
fn run_on_a_published_template_runs_that_one_and_not_ones_own() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let template = |text: &str| json!({"name": "lab", "spec": {"command": format!("echo {text}")}});
    let published = cluster
        .admin
        .post("/api/v1/templates", template("published"))
        .id();
    cluster.admin.prints("templates publish lab");
    ada.post("/api/v1/templates", template("own")).id();

    let browser = cluster.anonymous().log_in("ada");
    let job = browser
        .form(&format!("/templates/{published}/run"), &[])
        .leads_to_job();
    ada.ends(job, "completed");
    assert_eq!(ada.log(job), "published\n");
}

#[test]
fn a_source_without_a_main_joins_the_templates_program() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let files = [
        (
            "driver.c",
            "int solve(void); int main(void) { return solve(); }",
        ),
        ("solve.c", "int solve(void) { return 1; }"),
    ];
    let first = ada.submit_texts(json!({}), &files);
    ada.wait(first);
    ada.prints(&format!("templates save lab {first}"));

    let sources = [("solve.c", "int solve(void) { return 0; }")];
    let own = ada.submit_texts(json!({"template": "lab"}), &sources);
    ada.ends(own, "completed");
}

#[test]
fn a_waiting_job_names_its_owners_jobs_that_are_in_the_way() {
    let cluster = Cluster::with_workers_of(1, 2, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let running = ada.occupy(json!({"ranks": 2}));
    ada.starts(running);
    let adas = ada.occupy(json!({}));
    let bobs = bob.occupy(json!({}));

    assert_has(
        &ada.job(adas)["waiting"]["message"],
        &format!("Your own job {running} holds 2 cores."),
    );
    assert!(!bob.job(bobs)["waiting"].to_string().contains("own job"));
    cluster.admin.clear_queue();
}

#[test]
fn the_whole_log_keeps_each_ranks_unfinished_line_apart() {
    let cluster = Cluster::with_workers_of(1, 2, "");
    let source = r#"
        #include <mpi.h>
        #include <stdio.h>
        int main(void) {
            int rank;
            MPI_Init(0, 0);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            printf("rank %d begins", rank);
            fflush(stdout);
            while (!fopen("go", "r")) {}
            printf(" and ends%s", rank ? "" : "\n");
            return MPI_Finalize();
        }"#;
    let admin = &cluster.admin;
    let job = admin.submit_texts(json!({"ranks": 2}), &[("halves.c", source)]);
    admin.wait_for_output(job, "begins", 2);
    cluster.tell_job("bee1", job, "go");
    admin.ends(job, "completed");

    let log = admin.log(job);
    let mut lines: Vec<&str> = log.lines().collect();
    lines.sort();
    assert_eq!(lines, ["rank 0 begins and ends", "rank 1 begins and ends"]);
}

#[test]
fn a_changed_job_loses_a_note_that_no_longer_holds() {
    let cluster = Cluster::with_workers_of(1, 2, "");
    let admin = &cluster.admin;
    let job = admin.occupy(json!({"ranks": 4, "hold": true}));
    let is_noted = || {
        admin.job(job)["notes"]
            .to_string()
            .contains("oversubscribed")
    };
    assert!(is_noted());

    admin.change(job, json!({"ranks": 2})).expect(200);
    assert!(!is_noted());
    admin.change(job, json!({"ranks": 3})).expect(200);
    assert!(is_noted());
}

#[test]
fn a_job_that_asks_for_more_memory_or_nodes_goes_to_the_back() {
    let cluster = Cluster::with_workers_of(2, 2, "");
    let admin = &cluster.admin;
    admin.starts(admin.occupy(json!({"ranks": 4})));
    let spec = json!({"ranks": 2, "memory_mb": 100});
    let first = cluster.user("ada").occupy(spec.clone());
    let second = cluster.user("bob").occupy(spec);
    let order = || job_ids(&admin.list("schedule")[1..]);

    admin.change(first, json!({"memory_mb": 200})).expect(200);
    assert_eq!(order(), [second, first]);
    admin.change(second, json!({"nodes": 2})).expect(200);
    assert_eq!(order(), [first, second]);
    admin.clear_queue();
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

    assert_eq!(ids(admin, "sort=longest"), [long, short, held]);
    assert_eq!(ids(admin, "sort=shortest"), [short, long, held]);
    admin.clear_queue();
}

#[test]
fn a_job_is_found_by_its_number_and_by_its_name_in_any_case() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let [russian, greek, starred] = ["Теплопроводность", "ΟΔΟΣ Ärger", "a*[b]"]
        .map(|name| ada.occupy(json!({"name": name, "hold": true})));
    let others = cluster.admin.occupy(json!({"hold": true}));

    assert_eq!(ids(&ada, "name=тЕПЛО"), [russian]);
    assert_eq!(ids(&ada, "name=οδος ärger"), [greek]);
    assert_eq!(ids(&ada, "name=*[B]"), [starred]);
    assert_eq!(ids(&ada, &format!("name=%23{greek}")), [greek]);
    assert!(ids(&ada, &format!("name={others}")).is_empty());
}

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
fn the_audit_log_says_only_what_changed_and_is_searched_by_subject() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    cluster.user("ada");
    cluster.user("bob");
    admin.prints("queues set long --max-time 2h");
    admin.prints("groups set class --members ada --shares 2");
    admin.prints("groups set class --add bob --remove ada");
    admin.prints("queues set long --max-time 3h");

    let messages = |subject: &str| {
        let entries = admin.list(&format!("audit?subject={subject}"));
        column(&entries, "message")
    };
    assert_eq!(
        messages("CLASS"),
        [
            "Changed the group class: added bob to its members; removed ada from its members.",
            "Made the group class: added ada to its members; shares 2."
        ]
    );
    assert_eq!(
        messages("long")[0],
        "Changed the queue long: greatest time from 2 h to 3 h."
    );
    assert_eq!(admin.prints("audit --subject class").lines().count(), 3);
}

#[test]
fn an_import_flags_a_row_that_may_be_about_somebody_else() {
    let cluster = Cluster::with_workers(0, "");
    import(&cluster, "username,email\nada,ada@example.org\n");
    let second = import(&cluster, "username,email\nada,other.ada@example.org\n");
    assert_has(
        &second["notes"][0],
        "Line 2: the address other.ada@example.org differs from that of the account ada",
    );
    assert_eq!(second["items"][0]["email"], "ada@example.org");
}

#[test]
fn names_that_differ_only_in_case_cannot_both_exist() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    admin.set("groups/CS301", json!({})).expect(200);
    let reply = admin.set("groups/cs301", json!({}));
    assert_has(
        reply.refusal(409, "name_taken"),
        "There is already a group \"CS301\"",
    );

    admin
        .set("queues/BATCH", json!({}))
        .refusal(409, "name_taken");

    import(&cluster, "username,group\nada,cs301\n");
    assert_eq!(
        admin.list("groups"),
        [json!({"name": "CS301", "shares": 1, "members": ["ada"]})]
    );
}

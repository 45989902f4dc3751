//! Whose jobs come first.

use skep_model::Group;

use super::*;

fn count_before(start_times: &[u32], deadline_s: u32) -> usize {
    start_times
        .iter()
        .filter(|&&start| start < deadline_s)
        .count()
}

#[test]
fn one_users_thousand_jobs_do_not_keep_anothers_first_waiting() {
    let mut jobs = vec![job("ada", 1, HOUR); 1000];
    jobs.push(job("bob", 2, HOUR).submitted(100 * HOUR + 1));
    assert_eq!(start_times(&cluster(&[2]), &jobs)[1000], 101 * HOUR);
}

#[test]
fn the_cluster_is_shared_among_groups_by_their_shares_and_then_among_their_users() {
    let mut cluster = cluster(&[8]);
    for (group, shares) in [("physics", 3), ("class", 1)] {
        cluster.groups.push(Group {
            name: name(group),
            shares,
            members: Vec::new(),
        });
    }
    let mut jobs = vec![job("ada", 1, 600).group(Some("physics")); 400];
    for student in ["bob", "cy", "di"] {
        jobs.extend(vec![job(student, 1, 600).group(Some("class")); 400]);
    }

    // In ten hours 480 jobs start. Ada is due 360 of those, and each of the others 40.
    let started: Vec<usize> = start_times(&cluster, &jobs)
        .chunks(400)
        .map(|of_one_user| count_before(of_one_user, 10 * HOUR))
        .collect();
    assert!(started[0].abs_diff(360) < 20, "{started:?}");
    assert!(
        started[1..].iter().all(|count| count.abs_diff(40) < 8),
        "{started:?}"
    );
}

#[test]
fn a_users_own_shares_count_within_a_group_and_without_one() {
    let mut cluster = cluster(&[1]);
    cluster.shares.insert("bob".parse().unwrap(), 3);
    cluster.policy.fair_share_weight = 1000;

    for group in [None, Some("class")] {
        let users = ["ada", "bob"].repeat(100);
        let jobs: Vec<TestJob> = users
            .iter()
            .map(|user| job(user, 1, HOUR).group(group))
            .collect();
        let adas_starts: Vec<u32> = start_times(&cluster, &jobs)
            .into_iter()
            .step_by(2)
            .collect();
        let adas = count_before(&adas_starts, 100 * HOUR);
        assert!(
            (22..=32).contains(&adas),
            "{adas} of the first 100 in {group:?}"
        );
    }
}

/// Ada uses four times as much as Bob, but over three hours before him. Then both submit a job at
/// once, and this says whether Ada's starts first.
fn does_ada_start_first(half_life_s: u32, adas_queue: &str) -> bool {
    let mut cluster = cluster(&[1]);
    cluster.policy.half_life = half_life_s;
    cluster.queues.push(Queue {
        priority: 24,
        ..Queue::open(name("urgent"))
    });

    let jobs = [
        job("ada", 1, 4 * HOUR),
        job("bob", 1, HOUR).submitted(7 * HOUR),
        job("bob", 1, 1).submitted(8 * HOUR),
        job("ada", 1, 1).submitted(8 * HOUR).queue(adas_queue),
    ];
    let starts = start_times(&cluster, &jobs);
    starts[3] < starts[2]
}

#[test]
fn usage_fades_with_its_half_life() {
    assert!(does_ada_start_first(HOUR, "batch"));
    assert!(!does_ada_start_first(100 * HOUR, "batch"));
}

#[test]
fn a_queues_priority_can_outweigh_usage() {
    assert!(does_ada_start_first(100 * HOUR, "urgent"));
}

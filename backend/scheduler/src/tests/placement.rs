//! Which nodes a job goes to.

use super::*;

/// Starts a job on an idle cluster, and shows each of its parts as `node:ranks/cores`.
fn layout(cluster: &ClusterView, job: TestJob) -> String {
    let schedule = one_pass(cluster, &[job]);
    let parts: Vec<String> = schedule.starts[0]
        .parts
        .iter()
        .map(|part| format!("{}:{}/{}", part.node, part.ranks, part.resources.cores))
        .collect();
    parts.join(" ")
}

/// Asserts a layout on nodes of 8, 2 and 4 cores. It must be the same among a hundred tiny nodes,
/// where another search is used.
#[track_caller]
fn assert_layout(job: TestJob, expected: &str) {
    let mut node_cores = vec![8, 2, 4];
    assert_eq!(layout(&cluster(&node_cores), job.clone()), expected);
    node_cores.extend([1; 100]);
    assert_eq!(layout(&cluster(&node_cores), job), expected);
}

#[test]
fn a_job_takes_the_tightest_node() {
    assert_layout(job("ada", 3, 1), "bee2:3/3");
}

#[test]
fn a_job_takes_as_few_nodes_as_it_can() {
    assert_layout(job("ada", 10, 1), "bee0:8/8 bee1:2/2");
}

#[test]
fn a_job_that_counts_its_nodes_is_spread_evenly() {
    assert_layout(job("ada", 7, 1).nodes(3), "bee2:3/3 bee1:2/2 bee0:2/2");
}

#[test]
fn an_exclusive_job_gets_all_the_cores_of_its_node() {
    assert_layout(job("ada", 3, 1).exclusive(), "bee2:3/4");
}

#[test]
fn a_job_goes_to_a_node_that_has_its_memory() {
    assert_layout(job("ada", 1, 1).memory_mb(5000), "bee0:1/1");
}

#[test]
fn an_oversubscribed_job_is_spread_in_proportion_to_the_cores() {
    assert_eq!(
        layout(&cluster(&[2, 4]), job("ada", 48, 1)),
        "bee1:32/4 bee0:16/2"
    );
}

fn mixed_cluster() -> ClusterView {
    let mut cluster = cluster(&[8, 2, 4, 3]);
    cluster.nodes[1].mpis[0].name = "mpich/4".into();
    cluster.nodes[2].labels.push(name("fast"));
    cluster.nodes[3].arch = "aarch64".into();
    cluster
}

#[test]
fn a_job_goes_only_to_nodes_with_its_mpi() {
    let mut job = job("ada", 1, 1);
    job.claim.needs.mpi = "mpich/4".into();
    assert_eq!(layout(&mixed_cluster(), job), "bee1:1/1");
}

#[test]
fn a_job_goes_only_to_nodes_with_its_labels_and_names() {
    let cluster = mixed_cluster();
    assert_eq!(layout(&cluster, job("ada", 1, 1).label("fast")), "bee2:1/1");
    assert_eq!(layout(&cluster, job("ada", 1, 1).host("bee0")), "bee0:1/1");
}

#[test]
fn a_job_goes_to_the_kind_of_processor_with_the_most_cores() {
    let cluster = mixed_cluster();
    let mut job = job("ada", 1, 1);
    job.claim.needs.arch = choose_arch(&cluster, &needs());
    assert_eq!(layout(&cluster, job), "bee2:1/1");
}

#[test]
fn a_job_spans_only_nodes_that_can_share_its_folder() {
    let mut cluster = cluster(&[4, 2, 2, 3, 3]);
    let on_storage = FolderSharing {
        can_mount: false,
        storage: Some(7),
    };
    cluster.nodes[0].sharing = FolderSharing::default();
    cluster.nodes[3].sharing = on_storage;
    cluster.nodes[4].sharing = on_storage;

    assert_eq!(layout(&cluster, job("ada", 4, 60)), "bee0:4/4");
    assert_eq!(
        layout(&cluster, job("ada", 4, 60).nodes(2)),
        "bee1:2/2 bee2:2/2"
    );
    assert_eq!(layout(&cluster, job("ada", 6, 60)), "bee3:3/3 bee4:3/3");

    let refusal = job("ada", 4, 60).nodes(3).shape(&cluster).unwrap_err();
    assert!(refusal.to_string().contains("share a job's folder"));
}

#[test]
fn a_large_cluster_may_have_a_node_that_shares_no_folder() {
    let mut cluster = cluster(&[4; 70]);
    cluster.nodes[0].sharing = FolderSharing::default();
    assert_eq!(layout(&cluster, job("ada", 6, 60)), "bee1:4/4 bee2:2/2");
}

#[test]
fn a_job_that_works_in_place_takes_only_nodes_that_reach_the_homes() {
    let in_place = |ranks| {
        let mut job = job("ada", ranks, 60);
        job.claim.needs.homes = true;
        job
    };
    let mut cluster = cluster(&[4, 2, 2]);
    cluster.nodes[0].reaches_homes = false;
    cluster.nodes[1].sharing = FolderSharing::default();
    assert_eq!(layout(&cluster, in_place(4)), "bee1:2/2 bee2:2/2");

    cluster.nodes[1].is_isolated = true;
    assert!(in_place(4).nodes(2).shape(&cluster).is_err());

    cluster.nodes.truncate(1);
    let refusal = in_place(1).shape(&cluster).unwrap_err().to_string();
    assert!(refusal.contains("FUSE") && refusal.contains("homes_folder"));
}

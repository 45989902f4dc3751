//! Every way in which a script asks for GPUs comes down to some cards on each node.

use std::sync::Arc;

use skep_model::{Gpu, JobSpec, Plan, QueueEngine};

use super::{cluster, prepared};
use crate::{Cluster, change, plan};

/// Returns a cluster of three nodes, each with 4 cores and 2 cards.
fn cluster_with_cards() -> Cluster {
    let mut cluster = cluster(3);
    let cards = ["0", "1"].map(|id| Gpu {
        id: id.into(),
        model: "nvidia_a100".into(),
        memory_mb: None,
    });
    for node in &mut Arc::make_mut(&mut cluster.view).nodes {
        node.set_cards(&cards);
    }
    cluster
}

fn plan_on(cluster: &Cluster, spec: &str, directive: &str) -> (Plan, String) {
    let scratch = tempfile::tempdir().unwrap();
    let mut spec = JobSpec::from_json(spec.as_bytes()).unwrap();
    let script = format!("{directive}\ntrue\n");
    let prepared = prepared(&mut spec, &[("job.sh", script.as_bytes())], scratch.path()).unwrap();
    let planned = plan(&spec, &prepared, cluster).unwrap();
    (planned.plan, planned.notes.join(" "))
}

/// Writes the ranks, their threads, the nodes and the cards on each, as in `4x1 on 2 with a100:2`.
fn size(plan: &Plan) -> String {
    let nodes = plan.nodes.map_or("any".into(), |nodes| nodes.to_string());
    let gpus = plan
        .needs
        .gpus
        .as_ref()
        .map_or("none".into(), ToString::to_string);
    format!("{}x{} on {nodes} with {gpus}", plan.ranks, plan.threads)
}

#[test]
fn directives_are_read_as_their_own_systems_mean_them() {
    let cluster = cluster_with_cards();
    for (directive, expected) in [
        ("#SBATCH --gres=gpu", "1x1 on any with 1"),
        ("#SBATCH --gres gpu:A100:2 -N 2", "2x1 on 2 with a100:2"),
        ("#SBATCH --gres=gpu:a100", "1x1 on any with a100:1"),
        ("#SBATCH --gres=gpu:0", "1x1 on any with none"),
        ("#SBATCH --gpus-per-node=2 --gpus=4", "2x1 on 2 with 2"),
        ("#SBATCH -G 4", "2x1 on 2 with 2"),
        ("#SBATCH --gpus=a100:3 -n 3", "3x1 on 3 with a100:1"),
        ("#SBATCH --gpus=2 -n 8", "8x1 on 2 with 1"),
        ("#SBATCH --gpus-per-task=1 -n 4", "4x1 on 2 with 2"),
        ("#SBATCH --gpus-per-task=1 -G 2", "2x1 on 1 with 2"),
        ("#SBATCH -G 2 --ntasks-per-gpu=2", "4x1 on 1 with 2"),
        ("#SBATCH --gres=gpu:2 --cpus-per-gpu=2", "1x4 on any with 2"),
        ("#PBS -l nodes=2:ppn=2:gpus=1", "4x1 on 2 with 1"),
        (
            "#PBS -l select=2:ncpus=2:ngpus=2:gpu_type=A100",
            "2x2 on 2 with a100:2",
        ),
        ("#PBS -l select=4:ngpus=1", "4x1 on 2 with 2"),
        ("#PBS -l ncpus=2,ngpus=1", "2x1 on 1 with 1"),
        ("#PBS -l nodes=1,gpus=1,gpu_type=100", "1x1 on 1 with 100:1"),
    ] {
        let (plan, notes) = plan_on(&cluster, "{}", directive);
        assert_eq!(size(&plan), expected, "{directive}");
        assert!(!notes.contains("ignored"), "{directive}: {notes}");
    }
}

#[test]
fn what_differs_from_the_script_is_noted() {
    let directive = "#SBATCH -G 3 -N 2 --gres=tmp:9G --mem-per-gpu=1G";
    let (plan, notes) = plan_on(&cluster_with_cards(), "{}", directive);

    assert_eq!(plan.memory_mb, Some(3072));
    assert!(notes.contains("asks for 3 GPUs, and gets 4"), "{notes}");
    assert!(notes.contains("\"tmp:9G\" was ignored"), "{notes}");
}

#[test]
fn the_spec_the_command_line_and_a_change_override_the_script() {
    let cluster = cluster_with_cards();
    for (spec, expected) in [
        (r#"{"gpus": 0}"#, "1x1 on any with none"),
        (r#"{"gpus": "a100:1"}"#, "1x1 on any with a100:1"),
        (r#"{"sbatch": ["--gres=gpu:1"]}"#, "1x1 on any with 1"),
        (r#"{"qsub": ["-l", "ngpus=1"]}"#, "1x1 on any with 1"),
    ] {
        assert_eq!(
            size(&plan_on(&cluster, spec, "#SBATCH -G 4").0),
            expected,
            "{spec}"
        );
    }

    let (old, _) = plan_on(&cluster, "{}", "#SBATCH -G 4");
    let changes = JobSpec::from_json(br#"{"gpus": 0}"#).unwrap();
    let changed = change(&old, &changes, &cluster).unwrap();
    assert_eq!(
        (size(&changed), changed.total_gpus),
        ("2x1 on 2 with none".into(), None)
    );
}

#[test]
fn a_slurm_queue_leaves_the_nodes_of_a_total_to_slurm() {
    let mut cluster = cluster_with_cards();
    Arc::make_mut(&mut cluster.view).queues[0].engine = QueueEngine::Slurm;

    let (plan, _) = plan_on(&cluster, "{}", "#SBATCH --gpus-per-task=2 -n 8");

    assert_eq!((plan.nodes, plan.total_gpus), (None, Some(16)));

    let (plan, _) = plan_on(
        &cluster,
        "{}",
        "#SBATCH --gpus-per-task=1 --gres=gpu:4 -n 2",
    );
    assert_eq!((plan.gpus_per_node(), plan.total_gpus), (4, None));
}

#[test]
fn a_script_that_asks_for_no_whole_card_runs_with_a_note() {
    for directive in [
        "#SBATCH --gres=shard:1",
        "#SBATCH --gres=mps:50",
        "#PBS -l gpu_type=k80|v100",
        "#PBS -l select=1:gpu_model=k80|v100",
    ] {
        let (plan, notes) = plan_on(&cluster_with_cards(), "{}", directive);
        assert_eq!(plan.needs.gpus, None, "{directive}");
        assert!(notes.contains("ignored"), "{directive}: {notes}");
    }
}

#[test]
fn a_job_whose_size_is_changed_keeps_the_cards_that_its_script_asks_for() {
    let cluster = cluster_with_cards();
    for (directive, changes, expected) in [
        ("#SBATCH -G 2 -N 2", r#"{"nodes": 1}"#, "2x1 on 1 with 2"),
        (
            "#SBATCH --gpus-per-task=1 -N 2",
            r#"{"ranks": 3}"#,
            "3x1 on 2 with 2",
        ),
    ] {
        let (old, _) = plan_on(&cluster, "{}", directive);
        let changes = JobSpec::from_json(changes.as_bytes()).unwrap();
        assert_eq!(size(&change(&old, &changes, &cluster).unwrap()), expected);
    }
}

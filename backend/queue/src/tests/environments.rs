//! Tests of environments beside other builds, and of what a job needs of Slurm's nodes.

use std::sync::Arc;

use skep_model::records::PackedEnvironment;
use skep_model::{
    AllocationId, AllocationSlot, Cause, Content, Digest, EnvironmentManifest, EnvironmentNeeds,
    EnvironmentOrder, EnvironmentTools, Exit, GivenEnvironment, GpuRequest, JobId, JobSpec,
    Machine, QueueEngine, Recipe, TaskEnd, TaskResult,
};

use super::orders::{node, queue_with_job};
use super::{machine, submit_adjusted, submit_spec};
use crate::Queue;
use crate::jobs::reports::{TaskOutcome, TaskReport};

fn spec(queue: &str) -> JobSpec {
    JobSpec {
        command: Some("true".into()),
        build: Some("true".into()),
        ranks: Some(1),
        queue: Some(queue.into()),
        ..JobSpec::default()
    }
}

fn submit_builder(queue: &mut Queue, spec: JobSpec) -> JobId {
    submit_adjusted(queue, 1, spec, |plan| {
        let order = EnvironmentOrder {
            name: None,
            recipe: Recipe::default(),
            key: String::new(),
        };
        plan.needs.environment = Some(EnvironmentNeeds::to_build(&order.recipe).into());
        plan.builds_environment = Some(order.into());
    })
}

fn with_glibc(version: &str) -> Machine {
    let tools = EnvironmentTools {
        glibc: Some(version.into()),
        builds_with_pip: true,
        ..EnvironmentTools::default()
    };
    Machine {
        environments: Some(tools),
        ..machine(1)
    }
}

/// Returns a queue whose Slurm queue is named `site`.
fn queue_with_slurm() -> Queue {
    let (mut queue, _) = queue_with_job(None);
    let site = skep_model::Queue {
        engine: QueueEngine::Slurm,
        ..skep_model::Queue::open("site".parse().unwrap())
    };
    Arc::make_mut(&mut queue.cluster.setup).queues.push(site);
    queue.cluster.invalidate_shapes();
    queue
}

fn allocate(queue: &mut Queue, id: JobId, name: &str, glibc: &str) {
    let allocation = AllocationId::of(queue.jobs[id].job()).expect("the job is with Slurm");
    let slot = AllocationSlot {
        slurm_id: id.0 as u64,
        index: 0,
        nodes: 1,
    };
    queue.on_slurm_worker_connected(
        &node(name),
        allocation,
        Machine {
            slot: Some(slot),
            ..with_glibc(glibc)
        },
        &[],
    );
    queue.dispatch();
}

#[test]
fn an_environment_is_built_on_the_oldest_c_library_even_while_a_compiler_runs_there() {
    let (mut queue, compiling) = queue_with_job(Some("make"));
    queue.on_connected(&node("a"), with_glibc("2.9"), None, &[compiling]);
    queue.on_connected(&node("b"), with_glibc("2.36"), None, &[]);

    let builder = submit_builder(&mut queue, spec("batch"));
    queue.dispatch();

    for id in [compiling.job, builder] {
        assert_eq!(queue.jobs[id].job().builder, Some(node("a")));
    }
}

#[test]
fn slurm_gets_a_job_only_once_its_environment_is_built_and_must_give_it_nodes_that_suit() {
    let mut queue = queue_with_slurm();
    let builder = submit_builder(&mut queue, spec("site"));
    let [suited, unsuited] = [(); 2].map(|()| {
        submit_adjusted(&mut queue, 1, spec("site"), |plan| {
            plan.give_environment(GivenEnvironment {
                id: 1,
                name: None,
                build_job: Some(builder),
                built: None,
            });
        })
    });
    queue.dispatch();
    assert!(queue.jobs[suited].job().allocation().is_none());

    allocate(&mut queue, builder, "s1", "2.36");
    let packed = PackedEnvironment {
        archive: Content {
            digest: Digest::from([0; 32]),
            size: 1,
        },
        manifest: EnvironmentManifest::default(),
    };
    let ended = TaskOutcome {
        environment: Some(packed),
        ..TaskResult::of(TaskEnd::Exited(Exit::Code(0))).into()
    };
    queue.on_report(
        &node("s1"),
        queue.jobs[builder].job().task_id(),
        TaskReport::Ended(ended.into()),
    );
    queue.dispatch();

    allocate(&mut queue, suited, "s2", "2.36");
    allocate(&mut queue, unsuited, "s3", "2.28");
    assert_eq!(queue.jobs[suited].job().builder, Some(node("s2")));
    let outcome = queue.take_effects().changes.jobs[&unsuited]
        .outcome
        .clone()
        .unwrap();
    assert_eq!(outcome.cause, Cause::LaunchFailed);
    assert!(
        outcome.message.contains("glibc 2.36 or later"),
        "{outcome:?}"
    );
}

#[test]
fn a_job_fails_if_slurms_nodes_have_fewer_cards_than_it_asked_for() {
    let mut queue = queue_with_slurm();
    let with_card = JobSpec {
        gpus: Some(GpuRequest::any(1)),
        ..spec("site")
    };
    let id = submit_spec(&mut queue, 1, with_card);
    queue.dispatch();

    allocate(&mut queue, id, "s1", "2.36");

    let outcome = queue.take_effects().changes.jobs[&id]
        .outcome
        .clone()
        .unwrap();
    assert_eq!(outcome.cause, Cause::LaunchFailed);
    assert!(
        outcome.message.contains("1 GPU, and Skep found 0"),
        "{outcome:?}"
    );
}

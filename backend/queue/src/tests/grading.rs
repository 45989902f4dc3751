//! Tests of the jobs that check hand-ins.

use std::collections::BTreeMap;

use skep_model::{
    Digest, Grading, JobFile, JobGroup, JobId, JobSpec, JobState, ListedRun, Mount, Task, Work,
};
use skep_protocol::worker::ToWorker;

use super::orders::{end, queue_with_job, submit};
use super::submit_adjusted;
use crate::Queue;

fn run_with_file(name: &str) -> ListedRun {
    let file = JobFile {
        path: name.parse().unwrap(),
        digest: Digest::from([0; 32]),
        size: 1,
        executable: false,
        modified_at: None,
    };
    ListedRun {
        ranks: 1,
        nodes: None,
        threads: 1,
        gpus: None,
        time_limit_s: 60,
        args: Vec::new(),
        env: BTreeMap::new(),
        stdin: None,
        files: vec![file],
    }
}

fn started_tasks(queue: &mut Queue) -> Vec<Task> {
    queue.dispatch();
    let messages = queue.take_effects().messages.into_iter();
    messages
        .filter_map(|(_, message)| match message {
            ToWorker::Start { task, .. } => Some(*task),
            _ => None,
        })
        .collect()
}

#[test]
fn each_run_gets_only_its_own_files_and_no_mount_that_users_write_to() {
    let (mut queue, other) = queue_with_job(None);
    end(&mut queue, "a", other);
    end(&mut queue, "b", other);
    let mount = |path: &str, writable, private| Mount {
        path: path.into(),
        writable,
        private,
    };
    let software = mount("/opt", false, false);
    queue.settings.mounts = vec![
        software.clone(),
        mount("/work", true, false),
        mount("/own", false, true),
    ];
    let spec = JobSpec {
        build: Some("make".into()),
        command: Some("true".into()),
        ..JobSpec::default()
    };
    submit_adjusted(&mut queue, 1, spec, |plan| {
        plan.grading = Some(Grading::Results);
        plan.job_group = Some(JobGroup::listed(vec![
            run_with_file("visible"),
            run_with_file("hidden"),
        ]));
    });

    let mut tasks = started_tasks(&mut queue);
    end(&mut queue, "a", tasks[0].id);
    tasks.extend(started_tasks(&mut queue));

    let names: Vec<Vec<&str>> = tasks
        .iter()
        .map(|task| task.files.iter().map(|file| file.path.as_str()).collect())
        .collect();
    assert_eq!(names, [vec![], vec!["visible"], vec!["hidden"]]);
    assert!(tasks.iter().all(|task| task.mounts == [software.clone()]));
    let may_share_sandbox = |task: &Task| {
        matches!(
            task.work,
            Work::Run {
                member: Some(_),
                ..
            }
        )
    };
    assert!(!tasks.iter().any(may_share_sandbox));
}

#[test]
fn a_timed_run_waits_for_builds_and_no_build_begins_beside_it() {
    let (mut queue, first_build) = queue_with_job(Some("make"));
    let spec = JobSpec {
        ranks: Some(2),
        exclusive: Some(true),
        command: Some("true".into()),
        ..JobSpec::default()
    };
    let timed = submit_adjusted(&mut queue, 2, spec, |plan| {
        plan.grading = Some(Grading::Speed);
    });
    let state = |queue: &Queue, id: JobId| queue.jobs[id].job().state;
    assert_eq!(started_tasks(&mut queue), []);

    let second = submit(&mut queue, 3, Some("make"));
    assert_eq!(started_tasks(&mut queue), []);

    queue.on_cancel(first_build.job, &"ada".parse().unwrap());
    end(&mut queue, "a", first_build);
    queue.dispatch();
    queue.dispatch();
    assert_eq!(state(&queue, timed), JobState::Running);
    assert_eq!(queue.jobs[second].job().builder, None);

    let task = queue.jobs[timed].job().task_id();
    end(&mut queue, "a", task);
    end(&mut queue, "b", task);
    queue.dispatch();
    assert!(queue.jobs[second].job().builder.is_some());
}

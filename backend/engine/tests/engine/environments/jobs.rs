//! Jobs whose own files describe their environment.

use futures_util::future::join_all;
use serde_json::json;
use skep_engine::{Engine, Settings};
use skep_model::{Cause, Gpu, JobId, JobSpec, JobState, Machine, Phase, WaitReason};

use super::node::{Node, machine, with_pip};
use super::{PROGRAM, cluster, refusal};
use crate::Fixture;

#[tokio::test]
async fn simultaneous_jobs_wait_for_one_build_and_then_get_its_archive() {
    let (fixture, mut node, ada) = cluster().await;
    let kinds = [
        json!({}),
        json!({"array": "1-3"}),
        json!({"build": "true"}),
        json!({}),
    ];

    let submissions = kinds.map(|fields| fixture.submit_project(&ada, "numpy\n", fields));
    let jobs = join_all(submissions).await;
    let build = node.next_build().await;
    for job in &jobs {
        let waiting = job.as_ref().unwrap().waiting.as_ref().unwrap();
        assert_eq!(waiting.reason, WaitReason::Environment);
        assert!(
            waiting.message.contains(&format!("job {} ", build.id.job)),
            "{waiting:?}"
        );
    }
    assert_eq!(build.recipe.as_ref().unwrap().pip, ["numpy"]);
    node.finish(&build, "the tree", "2.1").await;

    for job in jobs {
        assert_eq!(fixture.numpy_of(job).await, "2.1");
    }
    let started = node.take_started();
    assert!(
        started
            .iter()
            .all(|started| started.archive.as_deref() == Some("the tree"))
    );
    assert_eq!(
        started
            .iter()
            .filter(|started| started.task.id.phase == Phase::Build)
            .count(),
        1
    );
    assert_eq!(started.len(), 7);
}

#[tokio::test]
async fn a_recent_build_serves_another_user_unless_it_had_files_or_they_ask_to_rebuild() {
    let (fixture, mut node, ada) = cluster().await;
    let bob = fixture.user("bob").await;
    let first = fixture.submit_project(&ada, "numpy\n", json!({})).await;
    let build = node.next_build().await;
    node.finish(&build, "old", "2.1").await;
    fixture.numpy_of(first).await;

    assert_eq!(
        fixture
            .numpy_of(fixture.submit_project(&bob, "numpy\n", json!({})).await)
            .await,
        "2.1"
    );
    assert!(
        fixture
            .engine
            .storage
            .get(&bob, None)
            .await
            .unwrap()
            .environment_bytes
            > 0
    );

    let afresh = fixture
        .submit_project(&bob, "numpy\n", json!({"rebuild": true}))
        .await
        .unwrap();
    let build = node.next_build().await;
    node.finish(&build, "new", "2.2").await;
    let again = fixture
        .engine
        .jobs
        .submission
        .rerun(&bob, afresh.id, JobSpec::default(), None)
        .await;
    assert_eq!(fixture.numpy_of(again).await, "2.2");
    assert_eq!(
        fixture
            .numpy_of(fixture.submit_project(&ada, "numpy\n", json!({})).await)
            .await,
        "2.1"
    );

    for (user, version) in [(&ada, "3.1"), (&bob, "3.2")] {
        let files = [
            PROGRAM,
            ("requirements.txt", "own\n"),
            ("own-1.0-py3-none-any.whl", "a wheel"),
        ];
        let upload = fixture.upload_of(user, &files).await;
        let job = fixture
            .engine
            .jobs
            .submission
            .submit(user, JobSpec::default(), upload, None)
            .await;
        let build = node.next_build().await;
        assert_eq!(
            node.fetch(build.id, build.files[0].digest.clone())
                .await
                .unwrap(),
            "a wheel"
        );
        node.finish(&build, version, version).await;
        assert_eq!(fixture.numpy_of(job).await, version);
    }
}

#[tokio::test]
async fn a_build_that_fails_or_is_cancelled_fails_its_jobs_and_is_not_reused() {
    let (fixture, mut node, ada) = cluster().await;
    let outcome_of = async |id| fixture.ended(id).await.outcome.unwrap();

    let array = fixture
        .submit_project(&ada, "numpy\n", json!({"array": "1-9"}))
        .await
        .unwrap();
    let build = node.next_build().await;
    node.fail(&build, "No matching\u{1b} distribution\n").await;
    let outcome = outcome_of(array.id).await;
    assert_eq!(outcome.cause, Cause::BuildFailed);
    assert!(
        outcome.message.ends_with("No matching distribution"),
        "{outcome:?}"
    );

    let submission = &fixture.engine.jobs.submission;
    let again = submission
        .rerun(&ada, array.id, JobSpec::default(), None)
        .await
        .unwrap();
    let build = node.next_build().await;
    fixture
        .engine
        .jobs
        .control
        .cancel(&ada, build.id.job)
        .await
        .unwrap();
    assert!(
        outcome_of(again.id)
            .await
            .message
            .ends_with("Cancelled by ada.")
    );
    let of_builder = submission
        .rerun(&ada, build.id.job, JobSpec::default(), None)
        .await;
    assert!(refusal(of_builder).contains("only builds an environment"));

    let job = fixture
        .submit_project(&ada, "numpy\n", json!({}))
        .await
        .unwrap();
    let build = node.next_build().await;
    node.finish(&build, "the tree", "1 --index-url=x").await;
    assert!(
        outcome_of(job.id)
            .await
            .message
            .contains("no list of packages")
    );
}

#[tokio::test]
async fn a_request_that_no_node_can_serve_is_refused_and_starts_no_build() {
    let (fixture, _node, ada) = cluster().await;

    let upload = fixture
        .upload_of(
            &ada,
            &[PROGRAM, ("environment.yml", "dependencies:\n  - numpy\n")],
        )
        .await;
    let conda = fixture
        .engine
        .jobs
        .submission
        .submit(&ada, JobSpec::default(), upload, None)
        .await;
    assert!(refusal(conda).contains("micromamba"));
    let too_wide = fixture
        .submit_project(&ada, "numpy\n", json!({"ranks": 2, "nodes": 2}))
        .await;
    assert!(too_wide.is_err());

    assert_eq!(fixture.engine.environments.list(&ada).await.unwrap(), []);
}

#[tokio::test]
async fn jobs_go_only_to_nodes_that_suit_their_environment() {
    let (fixture, mut node, ada) = cluster().await;
    fixture.build(&mut node, &ada, "sci", "2.1").await;
    let _old = Node::join(&fixture.engine, "ant", None).await;
    let mut newer = Node::join(&fixture.engine, "asp", with_pip("3.12")).await;

    let job = fixture
        .submit_project(&ada, "numpy\n", json!({"hosts": ["bee"]}))
        .await;
    let build = node.next_build().await;
    node.finish(&build, "the tree", "2.1").await;
    fixture.numpy_of(job).await;

    for host in ["ant", "asp"] {
        let elsewhere = fixture
            .submit(&ada, json!({"environment": "sci", "hosts": [host]}))
            .await;
        assert!(refusal(elsewhere).contains("Python 3.11"));
    }
    fixture
        .submit_project(&ada, "numpy\n", json!({"hosts": ["asp"]}))
        .await
        .unwrap();
    assert!(newer.next_build().await.recipe.is_some());
}

#[tokio::test]
async fn an_environment_is_built_beside_its_jobs_cards_and_a_job_that_it_cannot_suit_fails() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;
    let _ant = Node::join(&fixture.engine, "ant", with_pip("3.12")).await;
    let card = Gpu {
        id: "0".into(),
        model: "a100".into(),
        memory_mb: None,
    };
    let with_card = Machine {
        cards: vec![card],
        ..machine(with_pip("3.11"))
    };
    let mut wasp = Node::join_as(&fixture.engine, "wasp", with_card).await;

    let suited = fixture
        .submit_project(&ada, "numpy\n", json!({"gpus": 1}))
        .await;
    let unsuited = fixture
        .submit_project(&ada, "numpy\n", json!({"hosts": ["ant"]}))
        .await
        .unwrap();
    let build = wasp.next_build().await;
    wasp.finish(&build, "the tree", "2.1").await;

    assert_eq!(fixture.numpy_of(suited).await, "2.1");
    let outcome = fixture.ended(unsuited.id).await.outcome.unwrap();
    assert!(outcome.message.contains("Python 3.11"), "{outcome:?}");
}

#[tokio::test]
async fn a_large_array_may_have_a_long_list_of_packages_and_a_members_rerun_keeps_the_versions() {
    let (fixture, mut node, ada) = cluster().await;
    let requirements: Vec<String> = (0..500)
        .map(|number| format!("package{number}==1.0"))
        .collect();
    let submit = async |fields| {
        fixture
            .submit_project(&ada, &requirements.join("\n"), fields)
            .await
    };

    let large = submit(json!({"array": "1-10000", "hold": true}))
        .await
        .unwrap();
    fixture
        .engine
        .jobs
        .control
        .cancel(&ada, large.id)
        .await
        .unwrap();
    let small = submit(json!({"array": "1"})).await.unwrap();
    let build = node.next_build().await;
    node.finish(&build, "old", "2.1").await;
    fixture.ended(small.id).await;
    let newer = submit(json!({"rebuild": true})).await;
    let build = node.next_build().await;
    node.finish(&build, "new", "2.2").await;
    fixture.numpy_of(newer).await;

    let member = JobId(small.id.0 + 1);
    let again = fixture
        .engine
        .jobs
        .submission
        .rerun(&ada, member, JobSpec::default(), None)
        .await;
    assert_eq!(fixture.numpy_of(again).await, "2.1");
}

#[tokio::test]
async fn a_notebook_gets_the_same_versions_with_jupyterlab_added() {
    let (fixture, mut node, ada) = cluster().await;
    fixture.build(&mut node, &ada, "sci", "2.1").await;
    let mut recipe_for = async |fields| {
        let spec = serde_json::from_value(fields).unwrap();
        let upload = fixture.upload_of(&ada, &[]).await;
        fixture
            .engine
            .jobs
            .submission
            .submit(&ada, spec, upload, None)
            .await
            .unwrap();
        node.next_build().await.recipe.unwrap()
    };

    let derived = recipe_for(json!({"notebook": true, "environment": "sci"})).await;
    assert_eq!(derived.pip, ["numpy", "jupyterlab"]);
    assert_eq!(derived.constraints, ["numpy==2.1"]);
    let default = recipe_for(json!({"notebook": true})).await;
    assert_eq!(default.pip, ["jupyterlab", "matplotlib", "mpi4py", "numpy"]);
}

#[test]
fn a_job_still_waits_for_its_environment_after_the_server_restarts() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    let (data, admin, credential, job) = runtime().block_on(async {
        let (fixture, mut node, ada) = cluster().await;
        let job = fixture
            .submit_project(&ada, "numpy\n", json!({}))
            .await
            .unwrap();
        node.next_build().await;
        (fixture.data, fixture.admin, node.credential, job)
    });

    runtime().block_on(async {
        let engine = Engine::start(data.path(), Settings::default())
            .await
            .unwrap();
        let fixture = Fixture {
            engine,
            admin,
            data,
        };
        let restored = fixture
            .engine
            .jobs
            .lookup
            .get(&fixture.admin, job.id)
            .await
            .unwrap();
        assert_eq!(restored.state, JobState::Building);

        let mut node = Node::connect(&fixture.engine, credential, machine(with_pip("3.11"))).await;
        let build = node.next_build().await;
        node.finish(&build, "the tree", "2.1").await;
        assert_eq!(fixture.numpy_of(Ok(job)).await, "2.1");
    });
}

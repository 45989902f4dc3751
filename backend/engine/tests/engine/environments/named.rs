//! Environments that users name, replace, publish and delete.

use serde_json::json;
use skep_engine::Error;
use skep_model::{JobId, JobSpec, User};
use skep_protocol::rest::{NewShell, NewTemplate};

use super::{cluster, refusal};

#[tokio::test]
async fn a_job_keeps_its_environment_whatever_becomes_of_the_name() {
    let (fixture, mut node, ada) = cluster().await;
    let engine = &fixture.engine;
    let in_sci = async || fixture.submit(&ada, json!({"environment": "sci"})).await;
    let stored = async || {
        engine
            .storage
            .get(&ada, None)
            .await
            .unwrap()
            .environment_bytes
    };
    fixture.build(&mut node, &ada, "sci", "1.0").await;
    let first = in_sci().await.unwrap();
    let one_archive = stored().await;

    fixture.create(&ada, "sci").await.unwrap();
    assert!(refusal(fixture.create(&ada, "sci").await).contains("still building"));
    let build = node.next_build().await;
    node.fail(&build, "No such package.").await;
    fixture.ended(build.id.job).await;
    let second = in_sci().await.unwrap();
    assert_eq!(fixture.numpy_of(Ok(second.clone())).await, "1.0");

    let newer = fixture.build(&mut node, &ada, "sci", "2.0").await;
    assert_eq!(
        engine.environments.get_named(&ada, "sci").await.unwrap().id,
        newer
    );
    assert_eq!(stored().await, 2 * one_archive);
    engine.environments.delete(&ada, newer).await.unwrap();
    assert_eq!(stored().await, one_archive);
    assert!(refusal(in_sci().await).starts_with("There is no environment \"sci\"."));

    let again = engine
        .jobs
        .submission
        .rerun(&ada, first.id, JobSpec::default(), None)
        .await;
    assert_eq!(fixture.numpy_of(again).await, "1.0");
    fixture.ended(first.id).await;
    assert!(
        node.take_started()
            .iter()
            .all(|started| started.archive.as_deref() == Some("numpy 1.0"))
    );
    assert_eq!(
        skep_store::check(fixture.data.path()).await.unwrap().faults,
        [""; 0]
    );

    engine
        .storage
        .free(
            &ada,
            serde_json::from_value(json!({"older_than_s": 0})).unwrap(),
        )
        .await
        .unwrap();
    assert_eq!(engine.storage.get(&ada, None).await.unwrap().used_bytes, 0);
}

#[tokio::test]
async fn a_teacher_publishes_to_their_courses_and_an_admin_to_everybody() {
    let (fixture, mut node, ada) = cluster().await;
    let environments = &fixture.engine.environments;
    let tess = fixture.user("tess").await;
    let bob = fixture.user("bob").await;
    let numpy_for = async |user, name: &str| {
        fixture
            .numpy_of(fixture.submit(user, json!({"environment": name})).await)
            .await
    };
    let teachers = fixture.build(&mut node, &tess, "sci", "1.0").await;
    assert!(matches!(
        environments.publish(&tess, teachers, true).await,
        Err(Error::Forbidden(_))
    ));

    let members =
        serde_json::from_value(json!({"teachers": ["tess"], "students": ["ada"]})).unwrap();
    fixture
        .engine
        .courses
        .members
        .set(&fixture.admin, "hpc", members)
        .await
        .unwrap();
    assert!(matches!(
        environments.get(&ada, teachers).await,
        Err(Error::NotFound(_))
    ));
    environments.publish(&tess, teachers, true).await.unwrap();
    assert_eq!(numpy_for(&ada, "sci").await, "1.0");
    assert_eq!(node.take_started()[0].archive.as_deref(), Some("numpy 1.0"));
    assert!(matches!(
        environments.delete(&ada, teachers).await,
        Err(Error::Forbidden(_))
    ));
    assert!(matches!(
        environments.get(&bob, teachers).await,
        Err(Error::NotFound(_))
    ));

    fixture.build(&mut node, &tess, "sci", "1.1").await;
    let bobs = fixture.build(&mut node, &bob, "sci", "2.0").await;
    let template = NewTemplate {
        name: "plot".into(),
        spec: JobSpec {
            environment: Some("sci".into()),
            ..JobSpec::default()
        },
        ..NewTemplate::default()
    };
    let templates = &fixture.engine.jobs.templates;
    let template = templates.save(&fixture.admin, template).await.unwrap();
    assert!(
        refusal(templates.publish(&fixture.admin, template.id, true).await)
            .contains("Publish that first")
    );
    environments
        .publish(&fixture.admin, bobs, true)
        .await
        .unwrap();
    templates
        .publish(&fixture.admin, template.id, true)
        .await
        .unwrap();
    assert_eq!(numpy_for(&ada, "sci").await, "2.0");
    assert_eq!(numpy_for(&ada, "tess/sci").await, "1.1");
    assert!(matches!(
        fixture.create(&bob, "sci").await,
        Err(Error::Forbidden(_))
    ));

    assert!(matches!(
        environments.delete(&bob, bobs).await,
        Err(Error::Forbidden(_))
    ));
}

#[tokio::test]
async fn a_job_on_a_copy_can_neither_make_nor_delete_an_environment() {
    let (fixture, mut node, ada) = cluster().await;
    let id = fixture.build(&mut node, &ada, "sci", "1.0").await;
    let in_job = User {
        confined_to: Some(JobId(1)),
        ..ada
    };

    assert!(matches!(
        fixture.create(&in_job, "other").await,
        Err(Error::Forbidden(_))
    ));
    assert!(matches!(
        fixture.engine.environments.delete(&in_job, id).await,
        Err(Error::Forbidden(_))
    ));
}

#[tokio::test]
async fn a_name_does_not_pass_to_another_teacher_unnoticed() {
    let (fixture, mut node, ada) = cluster().await;
    let submit = async |name: &str| fixture.submit(&ada, json!({"environment": name})).await;
    let first = fixture
        .publish_as(&mut node, "tess", &ada, "sci", "1.0")
        .await;
    assert_eq!(fixture.numpy_of(submit("sci").await).await, "1.0");

    fixture
        .publish_as(&mut node, "mal", &ada, "sci", "6.6")
        .await;
    assert!(refusal(submit("sci").await).starts_with("Several teachers"));
    fixture
        .engine
        .environments
        .delete(&fixture.admin, first)
        .await
        .unwrap();
    assert!(refusal(submit("sci").await).ends_with("write \"mal/sci\"."));

    for name in ["mal/sci", "sci"] {
        assert_eq!(fixture.numpy_of(submit(name).await).await, "6.6");
    }
}

#[tokio::test]
async fn a_node_gets_an_archive_only_for_a_task_that_has_it() {
    let (fixture, mut node, ada) = cluster().await;
    let shells = &fixture.engine.shells;
    let id = fixture.build(&mut node, &ada, "sci", "1.0").await;

    shells
        .open(
            &ada,
            NewShell {
                environment: Some("sci".into()),
                ..NewShell::default()
            },
        )
        .await
        .unwrap();
    let with = node.next_started().await;
    shells.open(&ada, NewShell::default()).await.unwrap();
    let without = node.next_started().await;
    fixture.engine.environments.delete(&ada, id).await.unwrap();

    let digest = with.task.environment.unwrap().archive.digest;
    assert_eq!(
        node.fetch(with.task.id, digest.clone()).await.unwrap(),
        "numpy 1.0"
    );
    assert!(matches!(
        node.fetch(without.task.id, digest).await,
        Err(Error::NotFound(_))
    ));
    assert!(
        fixture
            .engine
            .storage
            .get(&ada, None)
            .await
            .unwrap()
            .environment_bytes
            > 0
    );
}

//! Who may do what to a job, and what its view offers them.

use serde_json::json;
use skep_engine::Error;
use skep_model::{Action, Cause, JobSpec, JobState};
use skep_protocol::rest::JobFilter;

use crate::Fixture;

#[tokio::test]
async fn another_users_job_does_not_exist_for_a_user() {
    let fixture = Fixture::new().await;
    let jobs = &fixture.engine.jobs;
    let job = fixture
        .submit(&fixture.user("ada").await, json!({}))
        .await
        .unwrap();
    let bob = fixture.user("bob").await;

    assert!(matches!(
        jobs.lookup.get(&bob, job.id).await,
        Err(Error::NotFound(_))
    ));
    assert!(matches!(
        jobs.control.cancel(&bob, job.id).await,
        Err(Error::NotFound(_))
    ));
    assert!(matches!(
        jobs.submission
            .rerun(&bob, job.id, JobSpec::default(), None)
            .await,
        Err(Error::NotFound(_))
    ));
}

#[tokio::test]
async fn a_list_has_the_jobs_that_its_reader_may_see() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;
    fixture.submit(&ada, json!({})).await.unwrap();
    fixture
        .submit(&fixture.user("bob").await, json!({}))
        .await
        .unwrap();
    let lookup = &fixture.engine.jobs.lookup;
    let of_bob = JobFilter {
        owner: Some("bob".into()),
        ..JobFilter::default()
    };

    assert_eq!(lookup.count(&ada, &JobFilter::default()).await.unwrap(), 1);
    assert_eq!(lookup.count(&ada, &of_bob).await.unwrap(), 0);
    assert_eq!(
        lookup
            .count(&fixture.admin, &JobFilter::default())
            .await
            .unwrap(),
        2
    );
}

#[tokio::test]
async fn only_an_admin_is_offered_to_expedite_a_job_and_may() {
    let fixture = Fixture::new().await;
    let jobs = &fixture.engine.jobs;
    let ada = fixture.user("ada").await;
    let job = fixture.submit(&ada, json!({})).await.unwrap();

    assert_eq!(
        job.actions,
        [
            Action::Cancel,
            Action::Hold,
            Action::Change,
            Action::Rerun,
            Action::Share
        ]
    );
    assert!(matches!(
        jobs.control.expedite(&ada, job.id).await,
        Err(Error::Forbidden(_))
    ));
    let for_admin = jobs.control.expedite(&fixture.admin, job.id).await.unwrap();
    assert!(for_admin.actions.contains(&Action::Expedite));
}

#[tokio::test]
async fn an_owner_cannot_release_an_admins_hold() {
    let fixture = Fixture::new().await;
    let jobs = &fixture.engine.jobs;
    let ada = fixture.user("ada").await;
    let id = fixture.submit(&ada, json!({})).await.unwrap().id;
    jobs.control.hold(&fixture.admin, id).await.unwrap();

    assert!(
        !jobs
            .lookup
            .get(&ada, id)
            .await
            .unwrap()
            .actions
            .contains(&Action::Release)
    );
    assert!(matches!(
        jobs.control.release(&ada, id).await,
        Err(Error::Forbidden(_))
    ));
    assert_eq!(
        jobs.control
            .release(&fixture.admin, id)
            .await
            .unwrap()
            .state,
        JobState::Queued
    );
}

#[tokio::test]
async fn a_job_can_be_deleted_only_once_it_has_ended() {
    let fixture = Fixture::new().await;
    let control = &fixture.engine.jobs.control;
    let ada = fixture.user("ada").await;
    let id = fixture.submit(&ada, json!({})).await.unwrap().id;

    assert!(matches!(
        control.delete(&ada, id).await,
        Err(Error::WrongState(_))
    ));
    assert_eq!(
        control.cancel(&ada, id).await.unwrap().actions,
        [Action::Rerun, Action::Delete, Action::Share]
    );
    control.delete(&ada, id).await.unwrap();
}

#[tokio::test]
async fn cancelling_a_job_ends_the_one_that_needs_it_to_succeed() {
    let fixture = Fixture::new().await;
    let jobs = &fixture.engine.jobs;
    let ada = fixture.user("ada").await;
    let first = fixture.submit(&ada, json!({})).await.unwrap().id;
    let second = fixture
        .submit(
            &ada,
            json!({"depends_on": [{"condition": "afterok", "job": first}]}),
        )
        .await
        .unwrap()
        .id;

    jobs.control.cancel(&ada, first).await.unwrap();
    assert_eq!(
        jobs.lookup
            .get(&ada, second)
            .await
            .unwrap()
            .outcome
            .unwrap()
            .cause,
        Cause::Dependency
    );
}

#[tokio::test]
async fn cancelling_an_array_counts_the_members_that_were_never_made() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;
    let id = fixture
        .submit(&ada, json!({"array": "1-5000"}))
        .await
        .unwrap()
        .id;

    let array = fixture.engine.jobs.control.cancel(&ada, id).await.unwrap();
    assert_eq!(array.state, JobState::Cancelled);
    assert_eq!(array.array.unwrap().cancelled, 5000);
}

#[tokio::test]
async fn a_change_is_described_in_the_history() {
    let fixture = Fixture::new().await;
    let jobs = &fixture.engine.jobs;
    let ada = fixture.user("ada").await;
    let id = fixture.submit(&ada, json!({})).await.unwrap().id;

    let changes = JobSpec {
        time_limit_s: Some(90),
        ..JobSpec::default()
    };
    jobs.control.change(&ada, id, changes).await.unwrap();
    let history = jobs.lookup.history(&ada, id).await.unwrap();
    let change = history
        .iter()
        .find(|event| event.kind == "changed")
        .unwrap();
    assert_eq!(change.message, "Changed by ada: time limit 1 min 30 s.");
}

#[tokio::test]
async fn a_field_that_is_not_about_scheduling_cannot_be_changed() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;
    let id = fixture.submit(&ada, json!({})).await.unwrap().id;

    let changes = JobSpec {
        command: Some("false".into()),
        ..JobSpec::default()
    };
    assert!(matches!(
        fixture.engine.jobs.control.change(&ada, id, changes).await,
        Err(Error::Invalid(_))
    ));
}

#[tokio::test]
async fn a_job_with_an_address_and_no_events_is_told_that_it_gets_no_mail() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;

    let spec = json!({"mail_to": "ada@example.org"});
    let job = fixture.submit(&ada, spec).await.unwrap();

    let notes = job.notes.join("\n");
    assert!(notes.contains("does not say when to send mail"), "{notes}");
}

//! What a share lets another user do, and when it stops doing so.

use std::time::Duration;

use serde_json::json;
use skep_engine::{Error, SetupChange};
use skep_model::{Group, JobId, Share, ShareKind, User};
use skep_protocol::rest::JobFilter;

use crate::Fixture;

fn share(kind: ShareKind, name: &str) -> Share {
    Share {
        kind,
        name: name.into(),
    }
}

fn lab_with_bob() -> SetupChange {
    SetupChange::Group(Group {
        name: "lab".parse().unwrap(),
        shares: 1,
        members: vec!["bob".parse().unwrap()],
    })
}

/// A cluster on which ada has shared a job with bob, who is the one member of the group `lab`.
struct SharedJob {
    fixture: Fixture,
    ada: User,
    bob: User,
    id: JobId,
}

impl SharedJob {
    async fn new(fields: serde_json::Value, with: Share) -> Self {
        let fixture = Fixture::new().await;
        let ada = fixture.user("ada").await;
        let bob = fixture.user("bob").await;
        let id = fixture.submit(&ada, fields).await.unwrap().id;
        let shared = Self {
            fixture,
            ada,
            bob,
            id,
        };

        shared.configure(lab_with_bob()).await;
        shared
            .fixture
            .engine
            .jobs
            .sharing
            .add(&shared.ada, id, with)
            .await
            .unwrap();
        shared
    }

    async fn configure(&self, change: SetupChange) {
        let Fixture { engine, admin, .. } = &self.fixture;
        engine
            .cluster
            .setup
            .configure(admin, change, false)
            .await
            .unwrap();
    }

    /// Whether the user finds the job, on which their list of shared jobs must agree.
    async fn is_seen_by(&self, user: &User) -> bool {
        let lookup = &self.fixture.engine.jobs.lookup;
        let filter = JobFilter {
            shared: Some(true),
            ..JobFilter::default()
        };
        let is_found = lookup.get(user, self.id).await.is_ok();
        assert_eq!(
            lookup.list(user, &filter).await.unwrap().items.len(),
            usize::from(is_found)
        );
        is_found
    }

    /// Checks that bob's live view of a job ends when `lose_access` has happened.
    async fn assert_live_view_ends(&self, id: JobId, lose_access: impl Future) {
        let mut live = self
            .fixture
            .engine
            .jobs
            .logs
            .follow(&self.bob, id, 0)
            .await
            .unwrap();
        assert_eq!(live.next().await.unwrap().len(), 1);

        lose_access.await;
        let next = tokio::time::timeout(Duration::from_secs(30), live.next()).await;
        assert!(matches!(next, Ok(Err(Error::NotFound(_)))));
        assert!(!self.is_seen_by(&self.bob).await);
    }
}

#[tokio::test]
async fn a_viewer_gets_no_actions_no_variables_and_no_dependency() {
    let fields = json!({"env": {"TOKEN": "hush"}, "sbatch": ["--export=KEY=hush"]});
    let SharedJob {
        fixture, bob, id, ..
    } = &SharedJob::new(fields, share(ShareKind::User, "BOB")).await;
    let jobs = &fixture.engine.jobs;

    let seen = jobs.lookup.get(bob, *id).await.unwrap();
    assert_eq!(seen.actions, []);
    assert!(!json!(seen).to_string().contains("hush"));

    let template = serde_json::from_value(json!({"name": "stolen", "job": id})).unwrap();
    assert!(matches!(
        jobs.templates.save(bob, template).await,
        Err(Error::Forbidden(_))
    ));
    let after = json!({"depends_on": [{"job": id, "condition": "afterany"}]});
    assert!(matches!(
        fixture.submit(bob, after).await,
        Err(Error::Invalid(_))
    ));
    assert_eq!(
        jobs.lookup.count(bob, &JobFilter::default()).await.unwrap(),
        0
    );
}

#[tokio::test]
async fn a_share_is_not_for_other_users_nor_for_the_viewers_jobs() {
    let shared = SharedJob::new(json!({}), share(ShareKind::Group, "lab")).await;
    let confined = User {
        confined_to: Some(skep_model::JobId(0)),
        ..shared.bob.clone()
    };

    assert!(shared.is_seen_by(&shared.bob).await);
    assert!(!shared.is_seen_by(&confined).await);
    assert!(!shared.is_seen_by(&shared.fixture.user("eve").await).await);
}

#[tokio::test]
async fn an_array_is_shared_and_unshared_with_its_members() {
    let with_bob = share(ShareKind::User, "bob");
    let shared = SharedJob::new(json!({"array": "1-9"}), with_bob.clone()).await;
    let jobs = &shared.fixture.engine.jobs;
    let filter = JobFilter {
        array: Some(shared.id),
        ..JobFilter::default()
    };
    let members = jobs.lookup.list(&shared.bob, &filter).await.unwrap().items;
    assert_eq!(members.len(), 9);

    let unshare = jobs.sharing.remove(&shared.ada, shared.id, with_bob);
    shared.assert_live_view_ends(members[8].id, unshare).await;
    assert_eq!(jobs.lookup.count(&shared.bob, &filter).await.unwrap(), 0);
}

#[tokio::test]
async fn leaving_the_group_ends_a_live_view() {
    let shared = SharedJob::new(json!({}), share(ShareKind::Group, "lab")).await;
    let leave = SetupChange::Members {
        group: "lab".into(),
        added: Vec::new(),
        removed: vec![shared.bob.name.clone()],
    };
    shared
        .assert_live_view_ends(shared.id, shared.configure(leave))
        .await;
}

#[tokio::test]
async fn a_share_outlasts_a_change_to_its_group_but_not_the_group() {
    let shared = SharedJob::new(json!({}), share(ShareKind::Group, "lab")).await;
    shared.configure(lab_with_bob()).await;
    assert!(shared.is_seen_by(&shared.bob).await);

    shared
        .configure(SetupChange::DeleteGroup("lab".into()))
        .await;
    shared.configure(lab_with_bob()).await;
    assert!(!shared.is_seen_by(&shared.bob).await);
}

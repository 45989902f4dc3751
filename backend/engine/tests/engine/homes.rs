//! Home folders and groups' folders.

use bytes::Bytes;
use serde_json::json;
use skep_engine::{Error, Expected, Result, SetupChange};
use skep_files::Amount;
use skep_model::{Content, User};
use skep_protocol::rest::Added;
use skep_protocol::transfer::{FileFacts, Wanted};

use crate::Fixture;

async fn save_at(
    fixture: &Fixture,
    user: &User,
    path: &str,
    content: impl Into<Bytes>,
    expected: Expected,
) -> Result<Added> {
    let content = futures_util::stream::iter([Ok(content.into())]);
    fixture
        .engine
        .homes
        .put(user, path, expected, FileFacts::default(), None, content)
        .await
}

async fn save(
    fixture: &Fixture,
    user: &User,
    text: &'static str,
    expected: Expected,
) -> Result<Added> {
    save_at(fixture, user, "notes.txt", text, expected).await
}

async fn configure(fixture: &Fixture, change: SetupChange) {
    fixture
        .engine
        .cluster
        .setup
        .configure(&fixture.admin, change, true)
        .await
        .unwrap();
}

fn lab_with_ada() -> SetupChange {
    SetupChange::Group(
        serde_json::from_value(json!({"name": "lab", "shares": 1, "members": ["ada"]})).unwrap(),
    )
}

async fn read(fixture: &Fixture, user: &User) -> Result<Vec<u8>> {
    let download = fixture
        .engine
        .homes
        .open(user, "notes.txt", &Wanted::default())
        .await?;
    Ok(download.read(100).await?)
}

#[tokio::test]
async fn a_file_is_only_in_its_owners_home_folder() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;
    save(&fixture, &ada, "mine", Expected::Nothing)
        .await
        .unwrap();

    assert_eq!(read(&fixture, &ada).await.unwrap(), b"mine");
    assert!(matches!(
        read(&fixture, &fixture.admin).await,
        Err(Error::NotFound(_))
    ));
}

#[tokio::test]
async fn saving_over_a_version_that_has_been_replaced_is_a_conflict() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;
    let first = save(&fixture, &ada, "first", Expected::Nothing)
        .await
        .unwrap()
        .digest
        .unwrap();
    save(&fixture, &ada, "second", Expected::Content(first.clone()))
        .await
        .unwrap();

    let stale = save(&fixture, &ada, "third", Expected::Content(first)).await;
    assert!(matches!(stale, Err(Error::Changed(_))));
    assert_eq!(read(&fixture, &ada).await.unwrap(), b"second");
}

#[tokio::test]
async fn only_members_get_into_a_groups_folder_and_a_confined_user_into_none() {
    let fixture = Fixture::new().await;
    let homes = &fixture.engine.homes;
    let ada = fixture.user("ada").await;
    let bob = fixture.user("bob").await;
    configure(&fixture, lab_with_ada()).await;
    save_at(
        &fixture,
        &ada,
        "/groups/lab/sim/input",
        "1",
        Expected::Nothing,
    )
    .await
    .unwrap();

    assert_eq!(
        homes
            .resolve_folder(&ada, "/groups/lab/sim/")
            .await
            .unwrap(),
        "/groups/lab/sim"
    );
    assert_eq!(homes.resolve_folder(&ada, "~").await.unwrap(), "/home/ada");
    let missing = homes
        .resolve_folder(&ada, "/home/ada/sim")
        .await
        .unwrap_err();
    assert!(missing.to_string().contains("No such file or directory"));
    fixture
        .submit(&ada, json!({"folder": "/groups/lab/sim"}))
        .await
        .unwrap();

    for outsider in [&bob, &fixture.admin] {
        assert!(matches!(
            homes.entry(outsider, "/groups/lab").await,
            Err(Error::NotFound(_))
        ));
        assert!(matches!(
            homes.entry(outsider, "/home/ada").await,
            Err(Error::Forbidden(_))
        ));
    }
    let confined = User {
        confined_to: Some(skep_model::JobId(0)),
        ..ada
    };
    for folder in [".", "/home/ada", "/groups/lab"] {
        let job = fixture.submit(&confined, json!({"folder": folder})).await;
        assert!(matches!(job, Err(Error::Forbidden(_))), "{folder}");
    }
}

#[tokio::test]
async fn a_new_group_does_not_get_the_folder_of_a_deleted_one() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;
    configure(&fixture, lab_with_ada()).await;
    save_at(&fixture, &ada, "/groups/lab/marks", "1", Expected::Nothing)
        .await
        .unwrap();

    configure(&fixture, SetupChange::DeleteGroup("lab".parse().unwrap())).await;
    configure(&fixture, lab_with_ada()).await;
    let homes = &fixture.engine.homes;
    assert_eq!(
        homes
            .entries(&ada, "/groups/lab", 0, 9)
            .await
            .unwrap()
            .total,
        0
    );
    assert_eq!(
        homes.summary(&ada, "/groups/lab").await.unwrap().used_bytes,
        0
    );
}

#[tokio::test]
async fn jobs_and_uploads_share_one_account_which_learns_of_direct_writes() {
    let fixture = Fixture::new().await;
    let homes = &fixture.engine.homes;
    let ada = fixture.user("ada").await;
    let home = homes.prepare(ada.id, &[]).await.unwrap().remove(0);

    let sparse = std::fs::File::create(home.path.join("direct")).unwrap();
    sparse.set_len(home.quota.limit().bytes - 3).unwrap();
    homes.note_outside_writes(ada.id, &[]);
    let is_noticed = async { while homes.summary(&ada, "").await.unwrap().used_bytes == 0 {} };
    tokio::time::timeout(std::time::Duration::from_secs(30), is_noticed)
        .await
        .unwrap();

    assert!(matches!(
        save(&fixture, &ada, "four", Expected::Anything).await,
        Err(Error::OverQuota(_))
    ));
    save(&fixture, &ada, "two", Expected::Anything)
        .await
        .unwrap();
    assert!(!home.quota.try_grow(Amount { bytes: 1, files: 0 }));
}

#[tokio::test]
async fn a_large_file_at_home_is_neither_charged_nor_sent_again() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;
    let mesh = vec![7; 2 << 20];
    let digest = save_at(&fixture, &ada, "sim/mesh", mesh, Expected::Nothing)
        .await
        .unwrap()
        .digest
        .unwrap()
        .parse()
        .unwrap();

    fixture
        .engine
        .homes
        .supply(&ada, [&digest].into())
        .await
        .unwrap();
    let offer = skep_protocol::transfer::ContentOffer {
        contents: vec![Content {
            digest,
            size: 2 << 20,
        }],
    };
    assert!(
        fixture
            .engine
            .content
            .uploads
            .missing(&ada, offer, Default::default())
            .await
            .unwrap()
            .is_empty()
    );

    fixture
        .submit(&ada, json!({"folder": "sim"}))
        .await
        .unwrap();
    let job_bytes = async || {
        fixture
            .engine
            .storage
            .get(&ada, None)
            .await
            .unwrap()
            .job_file_bytes
    };
    assert_eq!(job_bytes().await, 0);
    fixture.engine.homes.delete(&ada, "sim").await.unwrap();
    let is_charged = async { while job_bytes().await == 0 {} };
    tokio::time::timeout(std::time::Duration::from_secs(30), is_charged)
        .await
        .unwrap();
}

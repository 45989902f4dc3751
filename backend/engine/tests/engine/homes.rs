//! Home folders.

use bytes::Bytes;
use skep_engine::{Error, Expected, Result};
use skep_model::User;
use skep_protocol::rest::Added;
use skep_protocol::transfer::{FileFacts, Wanted};

use crate::Fixture;

async fn save(
    fixture: &Fixture,
    user: &User,
    text: &'static str,
    expected: Expected,
) -> Result<Added> {
    let content = futures_util::stream::iter([Ok(Bytes::from(text))]);
    fixture
        .engine
        .homes
        .put(
            user,
            "notes.txt",
            expected,
            FileFacts::default(),
            None,
            content,
        )
        .await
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

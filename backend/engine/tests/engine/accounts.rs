//! Accounts, tokens and groups.

use skep_engine::{Error, SetupChange};
use skep_model::{Group, Role};
use skep_protocol::rest::{ImportOptions, UserChange};

use crate::{BASE_URL, Fixture};

#[tokio::test]
async fn a_user_cannot_change_their_own_role() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;
    let change = UserChange {
        role: Some(Role::Admin),
        ..UserChange::default()
    };
    let answer = fixture
        .engine
        .accounts
        .users
        .change(&ada, "ada", change, BASE_URL)
        .await;
    assert!(matches!(answer, Err(Error::Forbidden(_))));
}

#[tokio::test]
async fn an_address_that_a_user_gives_is_not_confirmed() {
    let fixture = Fixture::new().await;
    let ada = fixture.user("ada").await;
    let change = UserChange {
        email: Some(Some("ada@example.org".parse().unwrap())),
        ..UserChange::default()
    };
    let changed = fixture
        .engine
        .accounts
        .users
        .change(&ada, "ada", change, BASE_URL)
        .await
        .unwrap();
    assert!(!changed.email_confirmed);
}

#[tokio::test]
async fn disabling_a_user_ends_their_tokens() {
    let fixture = Fixture::new().await;
    let accounts = &fixture.engine.accounts;
    fixture.user("ada").await;
    let token = fixture.token_for("ada").await;

    let change = UserChange {
        disabled: Some(true),
        ..UserChange::default()
    };
    accounts
        .users
        .change(&fixture.admin, "ada", change, BASE_URL)
        .await
        .unwrap();
    assert!(matches!(
        accounts.tokens.user_of(&token).await,
        Err(Error::Unauthenticated(_))
    ));
}

#[tokio::test]
async fn the_last_admin_cannot_be_deleted() {
    let fixture = Fixture::new().await;
    let answer = fixture
        .engine
        .accounts
        .users
        .delete(&fixture.admin, "admin")
        .await;
    assert!(matches!(answer, Err(Error::WrongState(_))));
}

#[tokio::test]
async fn a_user_sees_only_their_own_groups() {
    let fixture = Fixture::new().await;
    let setup = &fixture.engine.cluster.setup;
    let ada = fixture.user("ada").await;
    let bob = fixture.user("bob").await;
    let group = Group {
        name: "lab".parse().unwrap(),
        shares: 1,
        members: vec![ada.name.clone()],
    };
    setup
        .configure(&fixture.admin, SetupChange::Group(group.clone()), false)
        .await
        .unwrap();

    assert_eq!(setup.groups(&ada), [group]);
    assert_eq!(setup.groups(&bob), []);
}

#[tokio::test]
async fn an_imported_class_is_stored_with_its_memberships() {
    let fixture = Fixture::new().await;
    let options = ImportOptions {
        group: Some("cs301".into()),
        ..ImportOptions::default()
    };
    let list = b"username\nbob\nZoe\nada\n";
    fixture
        .engine
        .accounts
        .import
        .run(&fixture.admin, list, &options, BASE_URL)
        .await
        .unwrap();

    let store = skep_store::Store::open(fixture.data.path()).await.unwrap();
    let stored = store.setup().await.unwrap().groups;
    assert_eq!(stored[0].members.len(), 3);
    assert_eq!(stored, fixture.engine.cluster.setup.groups(&fixture.admin));
}

//! Class lists, groups and changes of staff.

use serde_json::json;
use skep_engine::SetupChange;
use skep_protocol::rest::AuditFilter;

use super::{COURSE, Class, RING, parsed, results, verdict};
use crate::BASE_URL;

#[tokio::test]
async fn a_class_list_demotes_nobody_and_keeps_places_for_later() {
    let class = Class::new().await;
    let crate::Fixture { engine, admin, .. } = &class.fixture;
    let add_user = async |name: &str| {
        let new = parsed(json!({"name": name, "email": format!("{name}.x@example.org")}));
        engine
            .accounts
            .users
            .add(admin, new, BASE_URL)
            .await
            .unwrap();
    };
    add_user("cy").await;

    // Excel saves this as "Unicode Text".
    let list =
        "\u{feff}Email address\tGroups\r\nCY.x@example.org\tÜbung\r\ndee.x@example.org\t\r\n";
    let list = list.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let by_address = engine
        .courses
        .members
        .add_class_list(&class.tess, COURSE, list)
        .await
        .unwrap();
    assert_eq!(json!(by_address.added), json!(["cy", "dee.x@example.org"]));
    assert_eq!(
        json!(by_address.without_account),
        json!(["dee.x@example.org"])
    );

    let list =
        b"Student,ID,SIS Login ID\n  Points Possible,,\n\"T, T\",1,Tess\nA,2,alex\nE,3,eve\n";
    let by_login = engine
        .courses
        .members
        .add_class_list(&class.tess, COURSE, list.to_vec())
        .await
        .unwrap();
    assert_eq!(
        json!(by_login),
        json!({"added": ["eve"], "already_members": ["tess", "alex"], "without_account": ["eve"]})
    );
    assert_eq!(
        verdict(engine.accounts.users.get(admin, "eve").await),
        "not found"
    );

    add_user("dee").await;
    assert_eq!(
        class.members().await,
        "tess:teacher alex:assistant ada:student bob:student cy:student dee:student eve:student"
    );
    let unknown = json!({"students": ["ada", "nobody"]});
    assert_eq!(verdict(class.set(&class.tess, unknown).await), "invalid");
    class
        .set(&class.tess, json!({"students": ["eve"]}))
        .await
        .unwrap();
    let eve = class.fixture.user("Eve").await;
    assert_eq!(verdict(engine.courses.lookup.get(&eve, COURSE).await), "ok");
    assert_eq!(
        class.members().await,
        "tess:teacher alex:assistant Eve:student"
    );
}

#[tokio::test]
async fn a_course_keeps_a_teacher_and_its_changes_of_staff_are_audited() {
    let class = Class::new().await;
    let crate::Fixture { engine, admin, .. } = &class.fixture;
    let members = &engine.courses.members;

    for mistake in [
        json!({"teachers": []}),
        json!({"assistants": ["tess"], "students": []}),
    ] {
        assert_eq!(
            verdict(class.set(&class.tess, mistake).await),
            "wrong state"
        );
    }
    assert_eq!(
        verdict(members.remove(&class.tess, COURSE, "tess").await),
        "wrong state"
    );
    assert_eq!(
        class.members().await,
        "tess:teacher alex:assistant ada:student bob:student"
    );

    let left = class
        .set(&class.tess, json!({"teachers": ["alex"]}))
        .await
        .unwrap();
    assert_eq!(left.actions, []);
    members.delete(&class.alex, COURSE).await.unwrap();
    let by_admin = class
        .set(admin, json!({"teachers": ["ada"]}))
        .await
        .unwrap();
    assert_eq!(by_admin.role, None);

    let filter = AuditFilter {
        subject: Some(COURSE.into()),
        ..AuditFilter::default()
    };
    let entries = engine.audit.entries(admin, &filter).await.unwrap().items;
    assert_eq!(
        Vec::from_iter(entries.iter().rev().map(|entry| entry.message.as_str())),
        [
            "Made the course hpc. Teachers: tess. Assistants: alex.",
            "Changed the staff of hpc. Teachers: alex. Assistants: none.",
            "Deleted the course hpc, with its hand-ins and grades.",
            "Made the course hpc. Teachers: ada. Assistants: none.",
        ]
    );
}

#[tokio::test]
async fn naming_a_group_lets_its_members_in_without_listing_them() {
    let class = Class::new().await;
    let lookup = &class.fixture.engine.courses.lookup;
    let ring = class.save_assignment(RING, |_| {}).await;
    class
        .make_group("cs301", &[&class.ada, &class.alex, &class.bob])
        .await;
    assert_eq!(
        verdict(class.set(&class.tess, json!({"groups": ["cs302"]})).await),
        "invalid"
    );
    class
        .set(&class.tess, json!({"groups": ["CS301"], "students": []}))
        .await
        .unwrap();

    assert_eq!(lookup.list(&class.bob).await.unwrap().len(), 1);
    assert_eq!(class.members().await, "tess:teacher alex:assistant");
    class
        .hand_in(&ring, &class.ada, results(&ring, true, 1.0))
        .await;
    assert_eq!(
        class.members().await,
        "tess:teacher alex:assistant ada:student"
    );
    class
        .set(&class.fixture.admin, json!({"groups": ["cs301"]}))
        .await
        .unwrap();
    assert_eq!(
        class.members().await,
        "tess:teacher alex:assistant ada:student bob:student"
    );

    class
        .configure(SetupChange::DeleteGroup("cs301".parse().unwrap()))
        .await;
    class.make_group("cs301", &[&class.bob]).await;
    assert_eq!(verdict(lookup.get(&class.bob, COURSE).await), "not found");
}

#[tokio::test]
async fn a_teacher_may_name_the_users_and_groups_of_the_directory_before_they_log_in() {
    // No account is the directory's, so it is never asked.
    let ldap = json!({"url": "ldaps://localhost", "base": "dc=org", "groups": {"cn=one": "cs301"}});
    let class = Class::on(crate::Fixture::with_settings(parsed(json!({"ldap": ldap}))).await).await;
    let later = json!({"groups": ["CS301"], "students": ["cy"]});
    assert_eq!(
        class.set(&class.tess, later).await.unwrap().groups,
        ["cs301"]
    );
    assert_eq!(
        verdict(class.set(&class.tess, json!({"assistants": ["dee"]})).await),
        "invalid"
    );

    class.make_group("cs301", &[&class.bob]).await;
    for student in [&class.bob, &class.fixture.user("cy").await] {
        let courses = class
            .fixture
            .engine
            .courses
            .lookup
            .list(student)
            .await
            .unwrap();
        assert_eq!(json!(courses[0].role), "student");
    }
}

//! What each role may do in a course.

use serde_json::json;
use skep_courses::rest::GradeFormat;
use skep_model::User;

use super::{COURSE, Class, RING, parsed, results, verdict};

/// Returns the verdicts on things that need the right to view, to grade, and to change a course.
async fn verdicts(class: &Class, actor: &User, hand_in: i64) -> [Vec<&'static str>; 3] {
    let courses = &class.fixture.engine.courses;
    let gradebook = &courses.gradebook;
    let viewing = vec![
        verdict(courses.lookup.get(actor, COURSE).await),
        verdict(gradebook.grades(actor, COURSE).await),
        verdict(gradebook.history(actor, COURSE, None).await),
        verdict(gradebook.leaderboard(actor, COURSE, RING).await),
        verdict(courses.members.set_nickname(actor, COURSE, None).await),
    ];

    let adjustment = parsed(json!({"user": "ada", "points": 1, "reason": "Neat."}));
    let comment = parsed(json!({"file": "ring.c", "line": 1, "text": "Neat."}));
    let grading = vec![
        verdict(courses.members.list(actor, COURSE).await),
        verdict(gradebook.export(actor, COURSE, GradeFormat::Csv).await),
        verdict(gradebook.history(actor, COURSE, Some("bob")).await),
        verdict(gradebook.progress(actor, COURSE, RING).await),
        verdict(gradebook.archive(actor, COURSE, RING).await),
        verdict(gradebook.adjust(actor, COURSE, RING, adjustment).await),
        verdict(gradebook.comment(actor, hand_in, comment).await),
    ];

    let extension = parsed(json!({"users": ["ada"], "extra_attempts": 1}));
    let copy = parsed(json!({"name": format!("copy-of-{}", actor.name)}));
    let changing = vec![
        verdict(
            courses
                .members
                .add_class_list(actor, COURSE, b"user\ncy".to_vec())
                .await,
        ),
        verdict(courses.members.remove(actor, COURSE, "cy").await),
        verdict(gradebook.extend(actor, COURSE, RING, extension).await),
        verdict(courses.copies.copy(actor, COURSE, copy).await),
    ];
    [viewing, grading, changing]
}

#[tokio::test]
async fn each_role_may_do_its_own_part_and_no_more() {
    let class = Class::new().await;
    let ring = class
        .save_assignment(RING, |ring| ring.leaderboard = true)
        .await;
    let hand_in = class
        .hand_in(&ring, &class.ada, results(&ring, true, 1.0))
        .await;
    let stranger = class.fixture.user("sam").await;
    let confined = User {
        confined_to: Some(skep_model::JobId(0)),
        ..class.fixture.admin.clone()
    };

    for (actor, expected, on_setting) in [
        (&class.fixture.admin, ["ok", "ok", "ok"], "ok"),
        (&class.tess, ["ok", "ok", "ok"], "ok"),
        (&class.alex, ["ok", "ok", "forbidden"], "forbidden"),
        (&class.ada, ["ok", "forbidden", "forbidden"], "forbidden"),
        (&stranger, ["not found"; 3], "name taken"),
        (&confined, ["forbidden"; 3], "forbidden"),
    ] {
        for (found, expected) in verdicts(&class, actor, hand_in).await.iter().zip(expected) {
            assert_eq!(*found, vec![expected; found.len()], "{actor:?}");
        }
        assert_eq!(
            verdict(class.set(actor, json!({"title": "New"})).await),
            on_setting
        );
        if expected[2] != "ok" {
            let members = &class.fixture.engine.courses.members;
            assert_eq!(verdict(members.delete(actor, COURSE).await), expected[2]);
        }
    }
}

#[tokio::test]
async fn only_teachers_see_the_join_link_and_only_admins_open_a_course() {
    let class = Class::new().await;
    let courses = &class.fixture.engine.courses;
    let sam = class.fixture.user("sam").await;
    let link = class
        .set(&class.tess, json!({"join_link": true}))
        .await
        .unwrap()
        .join_path
        .unwrap();
    let secret = link.strip_prefix("/join/").unwrap();

    assert_eq!(
        courses
            .lookup
            .get(&class.alex, COURSE)
            .await
            .unwrap()
            .join_path,
        None
    );
    assert_eq!(
        courses.members.invitation(&sam, secret).await.unwrap().role,
        None
    );
    assert_eq!(courses.lookup.list(&sam).await.unwrap(), []);
    for user in [&sam, &class.alex] {
        courses.members.join(user, secret).await.unwrap();
    }
    assert_eq!(
        class.members().await,
        "tess:teacher alex:assistant ada:student bob:student sam:student"
    );

    courses.members.remove(&sam, COURSE, "sam").await.unwrap();
    class
        .set(&class.tess, json!({"join_link": true}))
        .await
        .unwrap();
    assert_eq!(
        verdict(courses.members.join(&sam, secret).await),
        "not found"
    );
    assert_eq!(
        verdict(courses.members.join_open(&sam, COURSE).await),
        "not found"
    );

    assert_eq!(
        verdict(class.set(&class.tess, json!({"open": true})).await),
        "forbidden"
    );
    class
        .set(&class.fixture.admin, json!({"open": true}))
        .await
        .unwrap();
    assert_eq!(courses.lookup.get(&sam, COURSE).await.unwrap().actions, []);
    assert!(
        courses
            .members
            .join_open(&sam, COURSE)
            .await
            .unwrap()
            .role
            .is_some()
    );
}

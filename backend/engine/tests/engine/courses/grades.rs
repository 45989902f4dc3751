//! Grades, their history, and what teachers see of a class.

use std::io::{Cursor, Read};

use futures_util::TryStreamExt;
use serde_json::json;
use skep_model::User;

use super::{COURSE, Class, RING, hours_from_now, parsed, results, verdict};

/// Lists grades as the actor sees them, such as `ada/ring:6`.
async fn grades(class: &Class, actor: &User) -> String {
    let rows = class
        .fixture
        .engine
        .courses
        .gradebook
        .grades(actor, COURSE)
        .await
        .unwrap();
    Vec::from_iter(
        rows.iter()
            .map(|row| format!("{}/{}:{}", row.user, row.assignment, row.points)),
    )
    .join(" ")
}

#[tokio::test]
async fn every_change_of_a_grade_is_recorded_with_its_author_and_reason() {
    let class = Class::new().await;
    let gradebook = &class.fixture.engine.courses.gradebook;
    let ring = class
        .save_assignment(RING, |ring| {
            ring.schedule.due = Some(hours_from_now(-1));
            ring.schedule.late_penalty = Some(50.0);
        })
        .await;
    let extend = async |fields| {
        gradebook
            .extend(&class.tess, COURSE, RING, parsed(fields))
            .await
    };
    let adjust = async |points: f64, reason: &str| {
        let new = parsed(json!({"user": "ADA", "points": points, "reason": reason}));
        gradebook.adjust(&class.alex, COURSE, RING, new).await
    };

    class
        .hand_in(&ring, &class.ada, results(&ring, true, 1.0))
        .await;
    class
        .hand_in(&ring, &class.ada, results(&ring, false, 1.0))
        .await;
    let due = hours_from_now(5);
    assert_eq!(
        verdict(extend(json!({"users": ["ada", "alex"], "due": due})).await),
        "invalid"
    );
    assert_eq!(grades(&class, &class.tess).await, "ada/ring:5 bob/ring:0");
    extend(json!({"users": ["ada", "bob"], "due": due}))
        .await
        .unwrap();
    assert_eq!(gradebook.due(&class.bob).await.unwrap()[0].due, Some(due));
    extend(json!({"users": ["ada"]})).await.unwrap();
    assert_eq!(verdict(adjust(1.0, " ").await), "invalid");
    adjust(-6.0, "Copied.").await.unwrap();
    assert_eq!(adjust(0.5, "Owned up.").await.unwrap().adjustment, -5.5);

    let history = gradebook.history(&class.ada, COURSE, None).await.unwrap();
    let entries = history
        .iter()
        .rev()
        .map(|change| json!([change.before, change.after, change.by, change.reason]));
    assert_eq!(
        Vec::from_iter(entries),
        [
            json!([null, 5.0, null, "Attempt 1 was graded."]),
            json!([5.0, 10.0, "tess", "An extension was given."]),
            json!([10.0, 5.0, "tess", "An extension was taken back."]),
            json!([5.0, 0.0, "alex", "Adjusted by -6: Copied."]),
            json!([0.0, 0.0, "alex", "Adjusted by +0.5: Owned up."]),
        ]
    );
    assert_eq!(
        gradebook.history(&class.bob, COURSE, None).await.unwrap(),
        []
    );
}

// The check of the data folder blocks its thread during a sweep, so the sweep needs another.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn grades_outlast_a_removal_and_leave_out_staff_and_unopened_work() {
    let class = Class::new().await;
    let crate::Fixture {
        engine,
        admin,
        data,
    } = &class.fixture;
    let ring = class.save_assignment(RING, |_| {}).await;
    class
        .save_assignment("exam", |exam| exam.schedule.opens = Some(hours_from_now(1)))
        .await;
    for user in [&class.ada, &class.alex] {
        class.hand_in(&ring, user, results(&ring, true, 0.5)).await;
    }
    assert_eq!(grades(&class, &class.ada).await, "ada/ring:6");
    assert_eq!(
        engine
            .courses
            .gradebook
            .due(&class.ada)
            .await
            .unwrap()
            .len(),
        1
    );

    engine
        .courses
        .members
        .remove(&class.tess, COURSE, "ada")
        .await
        .unwrap();
    assert_eq!(grades(&class, &class.alex).await, "bob/ring:0 bob/exam:0");
    let refusal = engine
        .accounts
        .users
        .delete(admin, "ada")
        .await
        .unwrap_err();
    assert!(
        refusal.to_string().contains("hand-ins or grades"),
        "{refusal}"
    );
    class
        .set(&class.tess, json!({"students": ["ada"]}))
        .await
        .unwrap();
    assert_eq!(grades(&class, &class.tess).await, "ada/ring:6 ada/exam:0");

    let report = skep_store::check(data.path()).await.unwrap();
    assert_eq!(report.faults, [""; 0]);
    assert_eq!(
        report.contents, 5,
        "the assignments' three files, and two hand-ins"
    );
    engine
        .courses
        .members
        .delete(&class.tess, COURSE)
        .await
        .unwrap();
    engine.accounts.users.delete(admin, "ada").await.unwrap();
}

#[tokio::test]
async fn the_table_the_leaderboard_and_the_zip_show_the_hand_ins_of_a_class() {
    let class = Class::new().await;
    let courses = &class.fixture.engine.courses;
    let ring = class
        .save_assignment(RING, |ring| ring.leaderboard = true)
        .await;
    for (user, is_right, share) in [
        (&class.ada, true, 0.5),
        (&class.ada, false, 3.0),
        (&class.bob, true, 0.75),
        (&class.alex, true, 2.0),
    ] {
        class
            .hand_in(&ring, user, results(&ring, is_right, share))
            .await;
    }

    let progress = courses
        .gradebook
        .progress(&class.alex, COURSE, RING)
        .await
        .unwrap();
    assert_eq!(
        json!(progress.checks),
        json!([{"name": "fast", "passed": 1, "failed": 1}, {"name": "right", "passed": 2, "failed": 0}])
    );
    let ada = &progress.students[0];
    assert_eq!(
        json!([
            ada.grade.attempts,
            ada.grade.hand_in,
            ada.latest,
            ada.grading,
            ada.checks
        ]),
        json!([2, 1, 2, false, [["right", "passed"], ["fast", "failed"]]])
    );

    let choose = async |user, name: &str| {
        courses
            .members
            .set_nickname(user, COURSE, Some(name.into()))
            .await
    };
    let board = async || {
        json!(
            courses
                .gradebook
                .leaderboard(&class.ada, COURSE, RING)
                .await
                .unwrap()
        )
    };
    choose(&class.ada, "Hare").await.unwrap();
    choose(&class.alex, "Fox").await.unwrap();
    assert_eq!(verdict(choose(&class.bob, "hare").await), "name taken");
    assert_eq!(
        board().await,
        json!([{"nickname": "Hare", "speed": 0.5, "is_you": true}])
    );
    choose(&class.bob, "Tortoise").await.unwrap();
    assert_eq!(board().await[0]["nickname"], "Tortoise");

    let archive = courses
        .gradebook
        .archive(&class.alex, COURSE, RING)
        .await
        .unwrap();
    let chunks: Vec<_> = archive.into_stream().try_collect().await.unwrap();
    let mut zip = zip::ZipArchive::new(Cursor::new(chunks.concat())).unwrap();
    assert_eq!(
        Vec::from_iter(zip.file_names().flatten()),
        [
            "hpc-ring/ada/1/ring.c",
            "hpc-ring/ada/2/ring.c",
            "hpc-ring/bob/1/ring.c"
        ]
    );
    let mut text = String::new();
    zip.by_index(2).unwrap().read_to_string(&mut text).unwrap();
    assert!(text.starts_with("// bob"));
}

#[tokio::test]
async fn a_comment_needs_a_line_that_exists_and_an_assistant_deletes_only_their_own() {
    let class = Class::new().await;
    let courses = &class.fixture.engine.courses;
    let ring = class.save_assignment(RING, |_| {}).await;
    let hand_in = class
        .hand_in(&ring, &class.ada, results(&ring, true, 1.0))
        .await;
    let comment = async |actor, file: &str, line: u32| {
        let new = parsed(json!({"file": file, "line": line, "text": " One.\r\nTwo. "}));
        courses.gradebook.comment(actor, hand_in, new).await
    };
    for (file, line) in [("ring.c", 0), ("ring.c", 3), ("other.c", 1)] {
        assert_eq!(verdict(comment(&class.tess, file, line).await), "invalid");
    }

    let watch = courses.hand_ins.watch();
    let by_tess = comment(&class.tess, "ring.c", 2).await.unwrap();
    assert!(watch.has_changed().unwrap());
    assert_eq!(by_tess.text, "One.\nTwo.");
    let by_alex = comment(&class.alex, "ring.c", 1).await.unwrap();
    for (id, expected) in [
        (by_tess.id, "forbidden"),
        (by_alex.id, "ok"),
        (by_alex.id, "not found"),
    ] {
        assert_eq!(
            verdict(
                courses
                    .gradebook
                    .delete_comment(&class.alex, hand_in, id)
                    .await
            ),
            expected
        );
    }
    assert_eq!(
        courses
            .hand_ins
            .get(&class.ada, hand_in)
            .await
            .unwrap()
            .comments,
        [by_tess]
    );
}

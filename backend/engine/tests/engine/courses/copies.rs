//! Copies of courses, and the course that comes with Skep.

use serde_json::json;
use skep_courses::rest::CourseRole;
use skep_courses::shipped;

use super::{COURSE, Class, hours_from_now, parsed, verdict};

#[tokio::test]
async fn a_copy_has_the_work_with_later_dates_and_none_of_the_students() {
    let class = Class::new().await;
    let courses = &class.fixture.engine.courses;
    let tess = &class.tess;
    for _ in 0..2 {
        courses
            .copies
            .install_introduction(tess, COURSE)
            .await
            .unwrap();
    }
    let first = courses
        .assignments
        .list(tess, COURSE)
        .await
        .unwrap()
        .remove(0);
    let due = hours_from_now(1);
    let schedule = skep_courses::Schedule {
        due: Some(due),
        ..first.schedule
    };
    courses
        .assignments
        .reschedule(tess, COURSE, first.name.as_str(), schedule)
        .await
        .unwrap();

    let copy = json!({"name": "next", "shift_days": 182});
    courses
        .copies
        .copy(tess, COURSE, parsed(copy.clone()))
        .await
        .unwrap();
    assert_eq!(
        verdict(courses.copies.copy(tess, COURSE, parsed(copy)).await),
        "name taken"
    );
    assert_eq!(courses.members.list(tess, "next").await.unwrap().len(), 1);

    let copied = courses
        .assignments
        .list(tess, "next")
        .await
        .unwrap()
        .remove(0);
    assert_eq!(copied.files, first.files);
    // A change of the clocks may lie between the two dates.
    let hours_later = copied.schedule.due.unwrap().since(due).as_secs() / 3600;
    assert!(hours_later.abs_diff(182 * 24) <= 2, "{hours_later}");
    courses
        .members
        .set(tess, "next", parsed(json!({"students": ["ada"]})))
        .await
        .unwrap();
    let grades = courses.gradebook.grades(&class.ada, "next").await.unwrap();
    assert_eq!(
        grades.len(),
        shipped::assignments().len() + shipped::quizzes().len()
    );
}

#[tokio::test]
async fn self_study_is_installed_once_and_gives_nobody_the_rights_of_a_teacher() {
    let class = Class::new().await;
    let courses = &class.fixture.engine.courses;
    let squatting = courses
        .members
        .set(&class.tess, "Intro-MPI", parsed(json!({})))
        .await;
    assert_eq!(verdict(squatting), "name taken");

    let answers = tokio::join!(
        courses.copies.self_study(&class.ada),
        courses.copies.self_study(&class.bob)
    );
    for course in [answers.0.unwrap(), answers.1.unwrap()] {
        assert_eq!(course.role, Some(CourseRole::Student));
        assert_eq!(course.teachers, []);
    }
    let due = courses.gradebook.due(&class.ada).await.unwrap();
    assert_eq!(
        due.len(),
        shipped::assignments().len() + shipped::quizzes().len()
    );

    let closing = parsed(json!({"open": false}));
    courses
        .members
        .set(&class.fixture.admin, "intro-mpi", closing)
        .await
        .unwrap();
    assert_eq!(
        verdict(courses.copies.self_study(&class.tess).await),
        "wrong state"
    );
}

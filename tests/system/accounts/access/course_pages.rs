//! The forms of the pages of courses, and which of those pages students and assistants may use.

use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};

use super::{Fixture, Row, fresh_name};
use crate::harness::{Reply, User};

/// These answer a student as they do a teacher.
const STUDENTS_MAY: &[&str] = &[
    "GET /courses/{course}",
    "POST /courses/{course}/join",
    "GET /courses/{course}/grades",
    "GET /courses/{course}/history",
    "GET /courses/{course}/assignments/{assignment}",
    "POST /courses/{course}/assignments/{assignment}/start",
    "POST /courses/{course}/assignments/{assignment}/nickname",
    "POST /courses/{course}/assignments/{assignment}/hand-in",
    "POST /editor/courses/{course}/assignments/{assignment}",
    "GET /hand-ins/{id}",
    "GET /live/hand-ins/{id}",
];

const ASSISTANTS_ALSO_MAY: &[&str] = &[
    "GET /courses/{course}/members",
    "GET /courses/{course}/assignments/{assignment}/edit",
    "POST /courses/{course}/assignments/{assignment}/open",
    "GET /courses/{course}/assignments/{assignment}/class",
    "POST /courses/{course}/assignments/{assignment}/adjust",
    "GET /live/courses/{course}/assignments/{assignment}",
    "POST /hand-ins/{id}/comments",
    "POST /hand-ins/{id}/comments/{comment}/delete",
];

/// Sends the form that belongs to this path, unless the path is not of a course's page. No form
/// starts a build: those that would are refused for their contents, once access has been granted.
pub(super) fn post(user: &User, path: &str) -> Option<Reply> {
    let is_of_course = path.contains("/courses/") || path.starts_with("/hand-ins/");
    if !is_of_course {
        return None;
    }
    let upload = |form: Form| user.send(Method::POST, path, |request| request.multipart(form));
    let only_token = Form::new().text("csrf", user.csrf.clone());
    let name = fresh_name();
    let overlong_key = "k".repeat(1000);

    let fields: &[(&str, &str)] = match path.rsplit('/').next()? {
        "upload" | "hand-in" => return Some(upload(only_token)),
        "class-list" => {
            let list = Part::text("username\nbea\n").file_name("class.csv");
            return Some(upload(only_token.part("file", list)));
        }
        "members" => &[("action", "new_link")],
        "copy" | "new-assignment" => &[("name", &name)],
        "delete" if path.contains("/assignments/") => &[("confirmation", "one")],
        "delete" => &[("confirmation", "two")],
        "push" => &[("folder", "teaching/two/one")],
        "extend" => &[("student", "cy"), ("extra_attempts", "1")],
        "adjust" => &[("student", "cy"), ("points", "1"), ("reason", "Tidy.")],
        "regrade" => &[("action", "discard")],
        "comments" => &[("file", "one.c"), ("line", "1"), ("text", "Good.")],
        "one" => &[("kind", "check"), ("key", &overlong_key)],
        _ => &[],
    };
    Some(user.form(path, fields))
}

/// Calls each page of a course as its student and as its assistant. Each gets what the teacher gets
/// from the pages that are listed for them, and 403 from all others.
pub(super) fn check_members(
    fixture: &Fixture,
    rows: &[Row],
    call: impl Fn(&User, Method, &str) -> u16,
) {
    let [student, assistant] = ["cy", "alan"].map(|name| fixture.cluster.anonymous().log_in(name));
    for (route, [_, _, for_teacher, _]) in rows {
        let is_of_course = route.contains("{course}") || route.contains("hand-ins/{id}");
        if !is_of_course || route.contains("quiz") {
            continue;
        }

        let (method, template) = route.split_once(' ').unwrap();
        let path = fixture.fill(template);
        let student_may = STUDENTS_MAY.contains(route);
        let assistant_may = student_may || ASSISTANTS_ALSO_MAY.contains(route);
        for (role, user, may) in [
            ("a student", &student, student_may),
            ("an assistant", &assistant, assistant_may),
        ] {
            let status = if path.starts_with("/live") {
                user.socket(&path).err().unwrap_or(101)
            } else {
                call(user, method.parse().unwrap(), &path)
            };
            assert_eq!(
                status,
                if may { *for_teacher } else { 403 },
                "{route} as {role}"
            );
        }
    }
    fixture.check_quiz_members(rows, [&student, &assistant], call);
}

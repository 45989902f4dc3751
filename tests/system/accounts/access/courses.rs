//! The course that the routes name, and what its students and assistants may do.

use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::json;

use super::{Fixture, Row};
use crate::harness::User;
use crate::system::courses::program_that_prints;

const COURSE: &str = "/api/v1/courses/one";
const DEFINITION: &str =
    "title = \"One\"\nleaderboard = true\n[[check]]\nname = \"greets\"\nranks = [1]\npoints = 1\n";

/// The routes of the API that answer a student as they do a teacher.
const STUDENTS_MAY: &[&str] = &[
    "GET /api/v1/courses/{course}",
    "POST /api/v1/courses/{course}/join",
    "PUT /api/v1/courses/{course}/nickname",
    "GET /api/v1/courses/{course}/grades",
    "GET /api/v1/courses/{course}/grade-changes",
    "GET /api/v1/courses/{course}/assignments",
    "GET /api/v1/courses/{course}/assignments/{assignment}",
    "POST /api/v1/courses/{course}/assignments/{assignment}/start",
    "GET /api/v1/courses/{course}/assignments/{assignment}/hand-ins",
    "POST /api/v1/courses/{course}/assignments/{assignment}/hand-ins",
    "GET /api/v1/courses/{course}/assignments/{assignment}/leaderboard",
    "GET /api/v1/hand-ins/{id}",
    "GET /api/v1/hand-ins/{id}/files/{path}",
];
const ASSISTANTS_ALSO_MAY: &[&str] = &[
    "GET /api/v1/courses/{course}/members",
    "GET /api/v1/courses/{course}/grades.csv",
    "GET /api/v1/courses/{course}/assignments/{assignment}/files/{path}",
    "POST /api/v1/courses/{course}/assignments/{assignment}/copy-to-home",
    "GET /api/v1/courses/{course}/assignments/{assignment}/archive",
    "GET /api/v1/courses/{course}/assignments/{assignment}/progress",
    "POST /api/v1/courses/{course}/assignments/{assignment}/adjustments",
    "GET /api/v1/courses/{course}/assignments/{assignment}/regrade",
    "POST /api/v1/hand-ins/{id}/comments",
    "DELETE /api/v1/hand-ins/{id}/comments/{comment}",
];

/// Ada teaches the course `one`, which has an assignment `one`. Cy is its student, and has handed
/// in. Bob is no member.
pub(super) struct CourseFixture {
    student: User,
    assistant: User,
    hand_in: i64,
}

impl CourseFixture {
    fn new(fixture: &Fixture) -> Self {
        let Fixture { cluster, ada, .. } = fixture;
        let student = cluster.user("cy");
        let assistant = cluster.user("alan");
        // Dee is there to be taken out of the course, and never logs in.
        cluster
            .admin
            .post("/api/v1/users", json!({"name": "dee"}))
            .expect(201);
        let members = json!({"students": ["cy"], "assistants": ["alan"]});
        ada.set("courses/one", members).expect(200);

        let program = program_that_prints("hello");
        let files = form_with(&[
            ("assignment.toml", DEFINITION),
            ("README.md", "Greet."),
            ("starter/one.c", &program),
            ("solution/one.c", &program),
        ]);
        let assignment = format!("{COURSE}/assignments/one");
        ada.send(Method::PUT, &assignment, |request| request.multipart(files))
            .expect(200);

        let files = form_with(&[("one.c", &program)]);
        let hand_in = student
            .send(Method::POST, &format!("{assignment}/hand-ins"), |request| {
                request.multipart(files)
            })
            .id();
        let graded = student.get(&format!("/api/v1/hand-ins/{hand_in}?wait=90"));
        assert_eq!(graded.json()["state"], "graded");

        Self {
            student,
            assistant,
            hand_in,
        }
    }
}

fn form_with(files: &[(&str, &str)]) -> Form {
    let mut form = Form::new().percent_encode_noop();
    for (name, text) in files {
        form = form.part(
            "file",
            Part::text(text.to_string()).file_name(name.to_string()),
        );
    }
    form
}

impl Fixture {
    /// The course is made when a route first needs it, since that takes two builds.
    fn course(&self) -> &CourseFixture {
        self.course.get_or_init(|| CourseFixture::new(self))
    }

    /// Replaces the course `two` with a copy of `one` that has no hand-ins, and returns the secret
    /// of its join link.
    fn renew_copy(&self) -> String {
        self.course();
        self.ada.delete("/api/v1/courses/two");
        self.ada
            .post(&format!("{COURSE}/copy"), json!({"name": "two"}))
            .expect(201);

        let change = json!({"students": ["cy", "dee"], "assistants": ["alan"], "join_link": true});
        let course = self.ada.set("courses/two", change).expect(200).json();
        let link = course["join_path"].as_str().unwrap();
        link.rsplit('/').next().unwrap().to_owned()
    }

    /// Fills in the parameters of a route about a course, a hand-in or a join link.
    pub(super) fn fill_course(&self, route: &str) -> String {
        let mut path = route.to_owned();
        if route.contains("{course}") || route.contains("{secret}") {
            path = path
                .replace("{course}", "two")
                .replace("{secret}", &self.renew_copy())
                .replace("{assignment}", "one")
                .replace("members/{user}", "members/dee")
                .replace("{user}", "cy")
                .replace("{path}", "solution/one.c");
        }
        if route.contains("hand-ins/{id}") {
            let id = self.course().hand_in;
            path = path
                .replace("{id}", &id.to_string())
                .replace("{path}", "one.c");
            if route.contains("{comment}") {
                let comment = json!({"file": "one.c", "line": 1, "text": "Good."});
                let author = &self.course().assistant;
                let added = author.post(&format!("/api/v1/hand-ins/{id}/comments"), comment);
                path = path.replace("{comment}", &added.id().to_string());
            }
        }
        path
    }

    /// Calls each route about an assignment, a hand-in or a course as its student and as its
    /// assistant. Each gets what the teacher gets from the routes that are listed for them, and is
    /// refused by all others.
    pub(super) fn check_course_members(
        &self,
        rows: &[Row],
        call: impl Fn(&User, Method, &str) -> u16,
    ) {
        let CourseFixture {
            student, assistant, ..
        } = self.course();
        for (route, [_, _, for_teacher, _]) in rows {
            let is_about_course = route.contains("{course}") || route.contains("hand-ins/{id}");
            if !is_about_course || route.contains("/quizzes") {
                continue;
            }

            let (method, template) = route.split_once(' ').unwrap();
            let path = self.fill(template);
            let student_may = STUDENTS_MAY.contains(route);
            let assistant_may = student_may || ASSISTANTS_ALSO_MAY.contains(route);
            for (role, user, may) in [
                ("a student", student, student_may),
                ("an assistant", assistant, assistant_may),
            ] {
                let status = call(user, method.parse().unwrap(), &path);

                if may {
                    assert_eq!(status, *for_teacher, "{route} as {role}");
                } else {
                    assert!(matches!(status, 403 | 404), "{route} as {role}: {status}");
                }
            }
        }
        self.check_quiz_members(rows, [student, assistant], call);
    }
}

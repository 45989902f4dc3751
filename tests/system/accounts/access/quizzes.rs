//! The quiz that the routes name, and what a course's students and assistants may do with it.

use reqwest::Method;
use serde_json::json;

use super::{Fixture, Row, fresh_name};
use crate::harness::{Reply, User};

const GIFT: &str = "The first rank is 0. {TRUE}";

impl Fixture {
    /// Adds the quiz `basics` to the course `two`. The attempt is a preview that ada has open.
    pub(super) fn fill_quiz(&self, path: String) -> String {
        if !path.contains("{quiz}") {
            return path;
        }
        let quiz = "courses/two/quizzes/basics";
        self.ada.set(quiz, json!({"gift": GIFT})).expect(200);
        let attempt = self
            .ada
            .post(&format!("/api/v1/{quiz}/attempts"), json!({}))
            .expect(200)
            .json();
        path.replace("{quiz}", "basics")
            .replace("{id}", &attempt["id"].to_string())
    }

    /// Calls each route about quizzes, of the API or of the pages, as a student and an assistant.
    pub(super) fn check_quiz_members(
        &self,
        rows: &[Row],
        [student, assistant]: [&User; 2],
        call: impl Fn(&User, Method, &str) -> u16,
    ) {
        for &(route, [_, _, for_teacher, _]) in
            rows.iter().filter(|(route, _)| route.contains("quiz"))
        {
            let (method, template) = route.split_once(' ').unwrap();
            let expected = match (method, template.rsplit('/').next().unwrap()) {
                ("GET", "quizzes" | "{quiz}") | ("POST", "attempts") => [for_teacher; 2],
                ("GET", "gift" | "results" | "edit" | "class") => [403, for_teacher],
                ("GET", "{id}") | ("POST", "run") => [404, for_teacher],
                (_, "{id}" | "submit") => [404, 403],
                _ => [403, 403],
            };

            let path = self.fill(template);
            let statuses =
                [student, assistant].map(|user| call(user, method.parse().unwrap(), &path));
            assert_eq!(statuses, expected, "{route} as a student and an assistant");
        }
    }
}

/// Sends the form that belongs to this path, unless the path is not of a quiz's page.
pub(super) fn post(user: &User, path: &str) -> Option<Reply> {
    let name = fresh_name();
    let fields = [
        ("name", name.as_str()),
        ("gift", GIFT),
        ("confirmation", "basics"),
        ("student", "cy"),
        ("extra_attempts", "1"),
    ];
    path.contains("quiz").then(|| user.form(path, &fields))
}

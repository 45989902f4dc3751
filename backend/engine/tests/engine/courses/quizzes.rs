//! Quizzes, from their import to their grades.

use serde_json::{Value, json};
use skep_courses::rest::{QuizAnswers, QuizAttempt, QuizRun, SavedQuiz};
use skep_engine::{AttemptAddress, Result};
use skep_model::User;

use super::{COURSE, Class, hours_from_now, parsed, verdict};

const QUIZ: &str = "basics";
const GIFT: &str = "\
::Secret title::Which? {=first ~second#Secret feedback ####Secret explanation}

How many?
```c run ranks=1
int main(void) {}
```
{#4711}";

fn address(attempt: &QuizAttempt) -> AttemptAddress {
    AttemptAddress {
        course: COURSE.into(),
        quiz: QUIZ.into(),
        id: attempt.summary.id,
    }
}

fn answers(choice: u32, number: &str) -> QuizAnswers {
    parsed(
        json!({"answers": [{"question": 1, "choices": [choice]}, {"question": 2, "text": number}]}),
    )
}

fn tells_answers(attempt: &QuizAttempt) -> bool {
    let sent = serde_json::to_string(attempt).unwrap();
    sent.contains("Secret") || sent.contains("right_choices") || sent.contains("4711")
}

impl Class {
    async fn set_quiz(&self, change: Value) -> Result<SavedQuiz> {
        self.fixture
            .engine
            .courses
            .quizzes
            .set(&self.tess, COURSE, QUIZ, parsed(change))
            .await
    }

    async fn start_quiz(&self, user: &User) -> Result<QuizAttempt> {
        self.fixture
            .engine
            .courses
            .quizzes
            .start(user, COURSE, QUIZ)
            .await
    }

    /// Lists the points after each change of a grade, oldest first.
    async fn quiz_history(&self) -> Vec<Option<f64>> {
        let changes = self
            .fixture
            .engine
            .courses
            .gradebook
            .history(&self.tess, COURSE, None)
            .await
            .unwrap();
        changes.iter().rev().map(|change| change.after).collect()
    }
}

#[tokio::test]
async fn answers_stay_hidden_until_the_last_attempt_and_a_new_key_marks_again() {
    let class = Class::new().await;
    let quizzes = &class.fixture.engine.courses.quizzes;
    let ada = &class.ada;
    class
        .set_quiz(
            json!({"gift": GIFT, "shuffle": false, "schedule": {"attempts": 2, "counts": "last"}}),
        )
        .await
        .unwrap();
    assert_eq!(
        verdict(
            class
                .set_quiz(json!({"gift": "Essay {}", "title": "New"}))
                .await
        ),
        "invalid"
    );

    let (one, other) = tokio::join!(class.start_quiz(ada), class.start_quiz(ada));
    let first = one.unwrap();
    assert_eq!(first, other.unwrap());
    assert_eq!(first.title, QUIZ);
    assert!(!tells_answers(&first));

    let at = address(&first);
    let run = QuizRun {
        question: 2,
        program: 1,
    };
    assert_eq!(
        verdict(quizzes.run_program(ada, &at, run).await),
        "wrong state"
    );
    assert_eq!(
        verdict(quizzes.submit(ada, &at, &answers(1, "many")).await),
        "invalid"
    );
    assert_eq!(
        quizzes.attempt(ada, &at).await.unwrap().questions[1].typed,
        "many"
    );

    let submitted = quizzes.submit(ada, &at, &answers(1, "7")).await.unwrap();
    assert_eq!(submitted.summary.points, Some(1.0));
    assert!(!tells_answers(&submitted));
    assert_eq!(
        quizzes.submit(ada, &at, &answers(1, "7")).await.unwrap(),
        submitted
    );
    assert_eq!(
        verdict(quizzes.submit(ada, &at, &answers(1, "4711")).await),
        "wrong state"
    );
    assert_eq!(verdict(quizzes.attempt(&class.bob, &at).await), "not found");

    let second = address(&class.start_quiz(ada).await.unwrap());
    assert!(!tells_answers(&quizzes.attempt(ada, &at).await.unwrap()));
    assert!(tells_answers(
        &quizzes
            .submit(ada, &second, &answers(2, "7"))
            .await
            .unwrap()
    ));
    assert_eq!(verdict(class.start_quiz(ada).await), "wrong state");

    // The second choice becomes the right one, and the quiz gets two more questions.
    let corrected = GIFT.replace("=first ~second", "~first =second") + "\n\nA {T}\n\nB {T}";
    assert_eq!(
        class
            .set_quiz(json!({"gift": corrected}))
            .await
            .unwrap()
            .grades_changed,
        1
    );
    assert_eq!(
        quizzes.attempt(ada, &second).await.unwrap().questions.len(),
        2
    );

    quizzes.delete(&class.tess, COURSE, QUIZ).await.unwrap();
    assert_eq!(
        class.quiz_history().await,
        [Some(1.0), Some(0.0), Some(2.0), None]
    );
}

#[tokio::test]
async fn the_deadline_submits_what_was_saved_and_an_extension_opens_the_quiz_again() {
    let class = Class::new().await;
    let courses = &class.fixture.engine.courses;
    let quizzes = &courses.quizzes;
    let Class { ada, bob, tess, .. } = &class;
    let unopened =
        json!({"gift": GIFT, "shuffle": false, "schedule": {"opens": hours_from_now(1)}});
    class.set_quiz(unopened).await.unwrap();
    assert_eq!(quizzes.list(ada, COURSE).await.unwrap(), []);
    assert_eq!(verdict(class.start_quiz(ada).await), "not found");
    let preview = address(&class.start_quiz(tess).await.unwrap());
    quizzes
        .submit(tess, &preview, &answers(1, "4711"))
        .await
        .unwrap();

    class
        .set_quiz(json!({"schedule": {"due": hours_from_now(1), "counts": "best"}}))
        .await
        .unwrap();
    let at = address(&class.start_quiz(ada).await.unwrap());
    quizzes
        .save_answers(ada, &at, &answers(1, "7"))
        .await
        .unwrap();
    class.start_quiz(bob).await.unwrap();
    let mut quiz = class
        .store
        .quizzes(class.store.course_named(COURSE).await.unwrap().unwrap().id)
        .await
        .unwrap()
        .remove(0);

    // The deadline passes, with no request that could notice it.
    quiz.settings.schedule.due = Some(hours_from_now(-1));
    let cause = skep_store::GradeCause {
        by: None,
        reason: "",
        at: hours_from_now(0),
    };
    class
        .store
        .change_quiz(quiz.id, &quiz.settings, None, &cause)
        .await
        .unwrap();

    let grades = courses.gradebook.grades(tess, COURSE).await.unwrap();
    assert_eq!(
        Vec::from_iter(grades.iter().map(|grade| (grade.points, grade.attempts))),
        [(1.0, 1), (0.0, 0)]
    );
    assert_eq!(
        verdict(quizzes.save_answers(ada, &at, &answers(1, "4711")).await),
        "wrong state"
    );
    assert!(tells_answers(&quizzes.attempt(ada, &at).await.unwrap()));
    assert_eq!(verdict(class.start_quiz(bob).await), "wrong state");

    quizzes
        .extend(
            tess,
            COURSE,
            QUIZ,
            parsed(json!({"users": ["bob"], "due": hours_from_now(1)})),
        )
        .await
        .unwrap();
    let late = address(&class.start_quiz(bob).await.unwrap());
    assert!(!tells_answers(
        &quizzes.submit(bob, &late, &answers(2, "8")).await.unwrap()
    ));
    assert_eq!(class.quiz_history().await, [Some(1.0), Some(0.0)]);

    let hardest = quizzes
        .results(&class.alex, COURSE, QUIZ)
        .await
        .unwrap()
        .questions
        .remove(0);
    assert_eq!((hardest.number, hardest.students, hardest.right), (2, 2, 0));
}

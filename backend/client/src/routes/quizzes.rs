//! The routes about quizzes, and about attempts at them.

use std::str::FromStr;

use reqwest::Method;
use skep_courses::Slug;
use skep_courses::rest::{
    NewExtension, QuizAnswers, QuizAttempt, QuizChange, QuizResults, QuizRun, QuizView, SavedQuiz,
};
use skep_model::Invalid;
use skep_protocol::rest::{Job, List};
use tokio::io::AsyncWrite;

use crate::{Client, Error};

/// Names a quiz. It is written `COURSE/QUIZ`.
#[derive(Debug, Clone)]
pub struct QuizId {
    pub course: Slug,
    pub name: Slug,
}

impl QuizId {
    /// Returns the quiz's route, with `rest` appended.
    fn route(&self, rest: &str) -> String {
        format!("courses/{}/quizzes/{}{rest}", self.course, self.name)
    }
}

impl FromStr for QuizId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let Some((course, name)) = text.split_once('/') else {
            return Err(Invalid(
                "Name the course and the quiz, as in mpi101/basics.".into(),
            ));
        };
        Ok(Self {
            course: course.parse()?,
            name: name.parse()?,
        })
    }
}

impl Client {
    pub async fn quizzes(&self, course: &Slug) -> Result<List<QuizView>, Error> {
        let request = self.api(Method::GET, &format!("courses/{course}/quizzes"));
        self.json(request).await
    }

    pub async fn quiz(&self, quiz: &QuizId) -> Result<QuizView, Error> {
        let request = self.api(Method::GET, &quiz.route(""));
        self.json(request).await
    }

    pub async fn set_quiz(&self, quiz: &QuizId, change: &QuizChange) -> Result<SavedQuiz, Error> {
        let request = self.api(Method::PUT, &quiz.route("")).json(change);
        self.json(request).await
    }

    pub async fn delete_quiz(&self, quiz: &QuizId) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &quiz.route(""));
        self.send_without_answer(request).await
    }

    pub async fn export_quiz(
        &self,
        quiz: &QuizId,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        let request = self.api(Method::GET, &quiz.route("/gift"));
        self.download(request, to).await
    }

    pub async fn quiz_results(&self, quiz: &QuizId) -> Result<QuizResults, Error> {
        let request = self.api(Method::GET, &quiz.route("/results"));
        self.json(request).await
    }

    pub async fn extend_quiz(&self, quiz: &QuizId, extension: &NewExtension) -> Result<(), Error> {
        let request = self
            .api(Method::POST, &quiz.route("/extensions"))
            .json(extension);
        self.send_without_answer(request).await
    }

    pub async fn start_quiz_attempt(&self, quiz: &QuizId) -> Result<QuizAttempt, Error> {
        let request = self.api(Method::POST, &quiz.route("/attempts"));
        self.json(request).await
    }

    pub async fn quiz_attempt(&self, quiz: &QuizId, id: i64) -> Result<QuizAttempt, Error> {
        let request = self.api(Method::GET, &quiz.route(&format!("/attempts/{id}")));
        self.json(request).await
    }

    pub async fn save_quiz_answers(
        &self,
        quiz: &QuizId,
        id: i64,
        answers: &QuizAnswers,
    ) -> Result<(), Error> {
        let request = self
            .api(Method::PATCH, &quiz.route(&format!("/attempts/{id}")))
            .json(answers);
        self.send_without_answer(request).await
    }

    pub async fn submit_quiz_attempt(&self, quiz: &QuizId, id: i64) -> Result<QuizAttempt, Error> {
        let request = self.api(Method::POST, &quiz.route(&format!("/attempts/{id}/submit")));
        self.json(request).await
    }

    pub async fn run_quiz_program(
        &self,
        quiz: &QuizId,
        id: i64,
        run: QuizRun,
    ) -> Result<Job, Error> {
        let request = self
            .api(Method::POST, &quiz.route(&format!("/attempts/{id}/run")))
            .json(&run);
        self.json(request).await
    }
}

//! Takes a student through a quiz. A teacher's or an assistant's attempt is a preview, which no
//! schedule limits and which counts for nothing.

use bytes::Bytes;
use skep_courses::quiz::{Disclosure, closing_time};
use skep_courses::rest::{QuizAnswers, QuizAttempt, QuizRun};
use skep_model::{Action, JobSpec, User};
use skep_protocol::rest::Job;
use skep_store::{AttemptRefusal, NewQuizAttempt, QuizAttemptRecord, QuizRecord};

use super::{Quizzes, closed_because, no_such_quiz};
use crate::courses::lookup::CourseAccess;
use crate::support::now;
use crate::{Error, Result};

const PROGRAM_TIME_LIMIT_S: u32 = 60;

/// Names an attempt, as an address does.
#[derive(Debug, Clone, serde::Deserialize)]
pub struct AttemptAddress {
    pub course: String,
    pub quiz: String,
    pub id: i64,
}

/// An attempt that the actor may see, with its quiz and its course.
struct Found {
    access: CourseAccess,
    quiz: QuizRecord,
    attempt: QuizAttemptRecord,
}

fn no_such_attempt(id: i64) -> Error {
    Error::NotFound(format!("attempt {id} at this quiz"))
}

fn random() -> u64 {
    getrandom::u64().expect("Linux always has random numbers")
}

fn unless_refused(refusal: Option<AttemptRefusal>, id: i64) -> Result<()> {
    match refusal {
        None => Ok(()),
        Some(AttemptRefusal::Deleted) => Err(no_such_attempt(id)),
        Some(AttemptRefusal::Submitted) => Err(Error::WrongState(
            "This attempt has been submitted, by you or because the quiz closed. Its answers stay \
             as they were."
                .into(),
        )),
        Some(AttemptRefusal::Blank) => {
            Err(Error::invalid("You have not answered any question yet."))
        }
        Some(AttemptRefusal::Invalid(fault)) => Err(fault.into()),
    }
}

impl Quizzes {
    /// Starts an attempt, or returns the actor's attempt that is still open.
    pub async fn start(&self, actor: &User, course: &str, name: &str) -> Result<QuizAttempt> {
        let (access, quiz) = self.find(actor, Action::HandIn, course, name).await?;
        let standing = self.standing(&quiz, actor.id).await?;

        let (latest, number) = if access.may(actor, Action::Grade) {
            (standing.preview.as_ref(), None)
        } else {
            let schedule = quiz.settings.schedule.extended(standing.extension);
            if let Some(cause) = closed_because(&schedule, &standing, now()) {
                return Err(Error::WrongState(cause.into()));
            }
            (
                standing.attempts.last(),
                Some(standing.attempts_submitted() + 1),
            )
        };

        let id = match latest {
            Some(open) if open.submitted_at.is_none() => open.id,
            _ => {
                let new = NewQuizAttempt {
                    user: actor.id,
                    number,
                    at: now(),
                    random: if quiz.settings.shuffle { random } else { || 0 },
                };
                self.store
                    .start_quiz_attempt(quiz.id, new)
                    .await?
                    .ok_or_else(|| no_such_quiz(name))?
            }
        };
        self.attempt(
            actor,
            &AttemptAddress {
                course: course.to_owned(),
                quiz: name.to_owned(),
                id,
            },
        )
        .await
    }

    /// Returns an attempt to its student, or to a teacher or an assistant.
    pub async fn attempt(&self, actor: &User, address: &AttemptAddress) -> Result<QuizAttempt> {
        let Found {
            access,
            quiz,
            attempt,
        } = self.find_attempt(actor, address).await?;
        let standing = self.standing(&quiz, attempt.user).await?;
        let schedule = quiz.settings.schedule.extended(standing.extension);

        let mut unmarked_because = None;
        if attempt.is_submitted && !access.may(actor, Action::Grade) {
            let may_go_on = closed_because(&schedule, &standing, now()).is_none();
            unmarked_because = quiz.settings.reveal.refusal(&schedule, may_go_on, now());
        }
        let disclosure = if attempt.is_submitted && unmarked_because.is_none() {
            Disclosure::Marking
        } else {
            Disclosure::Questions
        };

        let mut summaries = standing.attempts.into_iter().chain(standing.preview);
        let summary = summaries.find(|summary| summary.id == attempt.id);
        Ok(QuizAttempt {
            summary: summary.ok_or_else(|| no_such_attempt(attempt.id))?,
            course: access.course.name,
            quiz: quiz.name,
            title: quiz.settings.title,
            user: attempt.user_name,
            max_points: quiz.max_points,
            closes: attempt.number.and(closing_time(&schedule)),
            questions: attempt.paper.view(disclosure),
            unmarked_because: unmarked_because.map(String::from),
        })
    }

    /// Saves answers in the actor's open attempt.
    pub async fn save_answers(
        &self,
        actor: &User,
        address: &AttemptAddress,
        answers: &QuizAnswers,
    ) -> Result<()> {
        let arrived_at = now();
        let found = self.find_attempt(actor, address).await?;
        if found.attempt.user != actor.id {
            return Err(Error::Forbidden(
                "Only the student who started an attempt may answer it.",
            ));
        }

        let refusal = self
            .store
            .save_quiz_answers(found.quiz.id, address.id, &answers.answers, arrived_at)
            .await?;
        unless_refused(refusal, address.id)
    }

    /// Saves these last answers and submits the attempt. They stay saved if it is then refused.
    pub async fn submit(
        &self,
        actor: &User,
        address: &AttemptAddress,
        answers: &QuizAnswers,
    ) -> Result<QuizAttempt> {
        let arrived_at = now();
        self.save_answers(actor, address, answers).await?;

        let (_, quiz) = self
            .find(actor, Action::HandIn, &address.course, &address.quiz)
            .await?;
        let refusal = self
            .store
            .submit_quiz_attempt(quiz.id, address.id, &answers.answers, arrived_at)
            .await?;
        unless_refused(refusal, address.id)?;
        self.attempt(actor, address).await
    }

    /// Runs a program of a submitted attempt's question, as an ordinary job of the actor's.
    pub async fn run_program(
        &self,
        actor: &User,
        address: &AttemptAddress,
        run: QuizRun,
    ) -> Result<Job> {
        let QuizRun { question, program } = run;
        let Found { quiz, attempt, .. } = self.find_attempt(actor, address).await?;
        if !attempt.is_submitted {
            return Err(Error::WrongState(
                "Submit your answers first. You can then run the program.".into(),
            ));
        }
        let missing = || Error::NotFound(format!("program {program} in question {question}"));
        let program = attempt
            .paper
            .program(question, program)
            .ok_or_else(missing)?;

        let mut upload = self.uploads.begin(actor);
        let content = futures_util::stream::iter([Ok(Bytes::from(program.source))]);
        upload.add(program.file_name, content).await?;
        let spec = JobSpec {
            name: Some(format!("{:.40}-question-{question}", quiz.name)),
            ranks: Some(program.ranks),
            strict: program.strict.then_some(true),
            time_limit_s: Some(PROGRAM_TIME_LIMIT_S),
            ..JobSpec::default()
        };
        self.submissions.submit(actor, spec, upload, None).await
    }

    async fn find_attempt(&self, actor: &User, address: &AttemptAddress) -> Result<Found> {
        let (access, quiz) = self
            .find(actor, Action::HandIn, &address.course, &address.quiz)
            .await?;
        let is_staff = access.may(actor, Action::Grade);
        match self.store.quiz_attempt(quiz.id, address.id).await? {
            // Somebody who is no longer an assistant has lost their preview too.
            Some(attempt) if is_staff || (attempt.user == actor.id && attempt.number.is_some()) => {
                Ok(Found {
                    access,
                    quiz,
                    attempt,
                })
            }
            _ => Err(no_such_attempt(address.id)),
        }
    }
}

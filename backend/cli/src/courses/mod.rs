//! The commands about courses, their assignments and quizzes, hand-ins and grades.

mod assignments;
mod catalogue;
mod feedback;
mod folders;
mod grades;
mod hand_ins;
mod outages;
mod progress;
mod quizzes;
mod regrade;
mod schedule;
mod submit;

use std::process::ExitCode;

use skep_courses::rest::HandInKind;

use crate::accounts::login::client;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List your courses, join one, or make and change one that you teach.
    Courses(catalogue::Options),
    /// List what is due, or start an assignment; teachers also write and follow them.
    Assignments(assignments::Options),
    /// Try a program against an assignment's visible checks; exits 0 only if it passes.
    Check(submit::Options),
    /// Hand in a program, and wait for its points.
    Handin(submit::Options),
    /// List, show and download hand-ins, or comment on them.
    #[command(subcommand, alias = "hand-ins")]
    Handins(hand_ins::Command),
    /// Take a course's quizzes; teachers also write and follow them.
    Quizzes(quizzes::Options),
    /// Show a course's grades, or export them.
    Grades(grades::Options),
}

pub(crate) async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Courses(options) => catalogue::run(&client()?, options).await?,
        Command::Assignments(options) => assignments::run(options).await?,
        Command::Check(options) => {
            return submit::run(&client()?, HandInKind::Check, options).await;
        }
        Command::Handin(options) => {
            return submit::run(&client()?, HandInKind::HandIn, options).await;
        }
        Command::Handins(command) => hand_ins::run(&client()?, command).await?,
        Command::Quizzes(options) => return quizzes::run(&client()?, options).await,
        Command::Grades(options) => grades::run(&client()?, options).await?,
    }
    Ok(ExitCode::SUCCESS)
}

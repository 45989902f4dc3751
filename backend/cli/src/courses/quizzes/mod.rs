//! `skep quizzes`.

mod taking;
mod teaching;

use std::process::ExitCode;

use skep_client::{Client, QuizId};
use skep_courses::Slug;
use skep_courses::quiz::Reveal;
use skep_courses::rest::{QuizAttemptSummary, QuizView};

use super::grades::{out_of, refuse_to_lose_grades};
use super::schedule;
use crate::output::{Clock, Facts, Table, or_blank, print, print_json, print_list};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, as the API gives it.
    #[arg(long, global = true)]
    json: bool,
}

/// The argument that names a quiz.
#[derive(clap::Args)]
struct Named {
    #[arg(value_name = "COURSE/QUIZ")]
    quiz: QuizId,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List a course's quizzes.
    List { course: Slug },
    /// Show its deadline and your attempts.
    Show(Named),
    /// Start an attempt or go on with yours, and print its questions. For teachers, it is a preview.
    Start(Named),
    /// Save the answer to one question of your attempt.
    Answer(taking::AnswerFlags),
    /// Submit your attempt, and print its points.
    Submit(Named),
    /// Print an attempt, with the right answers once they are shown.
    Review(taking::ChosenAttempt),
    /// Run a question's program as a job, once you have submitted your answers.
    Run(taking::RunFlags),
    /// Make or replace the quiz that is named after a GIFT file.
    Push(teaching::PushFlags),
    /// Print its questions as a GIFT file that Moodle imports.
    Export(Named),
    /// Change what is given of its settings. An empty value takes a time or a limit away.
    Set {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        settings: teaching::SettingFlags,
    },
    /// Give students more time or more attempts. With neither, take their extension back.
    Extend {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        extension: schedule::ExtensionFlags,
    },
    /// Show each student's points, and the questions that most got wrong.
    Results(Named),
    /// Delete one, with its attempts and its grades.
    Delete {
        #[command(flatten)]
        named: Named,
        /// Even if students have grades for it.
        #[arg(long)]
        force: bool,
    },
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<ExitCode> {
    let as_json = options.json;
    match options.command {
        Command::List { course } => {
            let quizzes = client.quizzes(&course).await?;
            print_list(&quizzes, as_json, |all| quiz_table(all, &Clock::system()))?;
        }
        Command::Show(Named { quiz }) => show(&client.quiz(&quiz).await?, as_json)?,
        Command::Start(Named { quiz }) => {
            taking::print_attempt(&client.start_quiz_attempt(&quiz).await?, as_json)?;
        }
        Command::Answer(flags) => taking::answer(client, flags).await?,
        Command::Submit(Named { quiz }) => taking::submit(client, &quiz, as_json).await?,
        Command::Review(chosen) => taking::review(client, &chosen, as_json).await?,
        Command::Run(flags) => return taking::run_program(client, flags, as_json).await,
        Command::Push(flags) => teaching::push(client, flags, as_json).await?,
        Command::Export(Named { quiz }) => teaching::export(client, &quiz).await?,
        Command::Set { named, settings } => {
            teaching::save(client, &named.quiz, settings, None, as_json).await?;
        }
        Command::Extend { named, extension } => {
            let extension = extension.read()?;
            client.extend_quiz(&named.quiz, &extension).await?;
            schedule::remark_on(&extension);
        }
        Command::Results(Named { quiz }) => teaching::print_results(client, &quiz, as_json).await?,
        Command::Delete {
            named: Named { quiz },
            force,
        } => {
            if !force {
                refuse_to_lose_grades(client, &quiz.course, Some(&quiz.name)).await?;
            }
            client.delete_quiz(&quiz).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn show(quiz: &QuizView, as_json: bool) -> std::io::Result<()> {
    if as_json {
        return print_json(quiz);
    }
    let clock = Clock::system();
    print(quiz_facts(quiz, &clock))?;
    if !quiz.attempts.is_empty() {
        print(format!(
            "\n{}",
            attempt_table(&quiz.attempts, quiz.max_points, &clock)
        ))?;
    }
    Ok(())
}

fn quiz_facts(quiz: &QuizView, clock: &Clock) -> Facts {
    let mut facts = Facts::new();
    facts.add("Quiz", format!("{}/{}", quiz.course, quiz.name));
    facts.add("Title", &quiz.title);
    facts.add("Questions", quiz.max_points);
    schedule::add_facts(&mut facts, &quiz.schedule, clock);
    facts.add("Shuffled", if quiz.shuffle { "yes" } else { "no" });
    facts.add(
        "Answers shown",
        match quiz.reveal {
            Reveal::AtEnd => "at the end",
            Reveal::AfterAttempt => "after each attempt",
            Reveal::Never => "never",
        },
    );
    facts.add_optional("Your points", quiz.points);
    facts.add_optional("Closed", quiz.closed_because.as_ref());
    facts
}

fn attempt_table(attempts: &[QuizAttemptSummary], max_points: f64, clock: &Clock) -> Table<5> {
    let mut table = Table::titled(["ID", "ATTEMPT", "SUBMITTED", "POINTS", ""]);
    for attempt in attempts {
        table.add([
            attempt.id.to_string(),
            attempt
                .number
                .map_or("preview".into(), |number| number.to_string()),
            clock.format_or(attempt.submitted_at, "not yet"),
            out_of(attempt.points, max_points),
            or_blank(attempt.counts.then_some("counts")),
        ]);
    }
    table
}

fn quiz_table(quizzes: &[QuizView], clock: &Clock) -> Table<5> {
    let mut table = Table::titled(["QUIZ", "OPENS", "DUE", "POINTS", "TITLE"]);
    for quiz in quizzes {
        table.add([
            format!("{}/{}", quiz.course, quiz.name),
            clock.format_or(quiz.schedule.opens, ""),
            clock.format_or(quiz.schedule.due, ""),
            out_of(quiz.points, quiz.max_points),
            quiz.title.clone(),
        ]);
    }
    table
}

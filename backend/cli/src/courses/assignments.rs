//! `skep assignments`.

use std::path::PathBuf;

use skep_client::{AssignmentId, Client};
use skep_courses::Slug;
use skep_courses::rest::{AssignmentView, DueWork};
use skep_model::words::join;

use super::grades::{out_of, refuse_to_lose_grades};
use super::{folders, grades, progress, regrade, schedule};
use crate::accounts::login::client;
use crate::output::{Clock, Facts, Table, or_blank, print, print_json, print_list, printable};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON, as the API gives it.
    #[arg(long, global = true)]
    json: bool,
}

/// The argument that names an assignment.
#[derive(clap::Args)]
pub struct Named {
    #[arg(value_name = "COURSE/ASSIGNMENT")]
    pub assignment: AssignmentId,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List a course's assignments or, without a course, the work that you can still do.
    List { course: Option<Slug> },
    /// Show the task, the deadline and the checks.
    Show {
        #[command(flatten)]
        named: Named,
        /// Show only what a student sees.
        #[arg(long)]
        as_student: bool,
    },
    /// Download the starter files. A file that is there already is left alone.
    Start(folders::CopyFlags),
    /// List the fastest programs, under nicknames.
    Leaderboard(Named),
    /// Make a folder with a small working assignment, to edit and push.
    New {
        folder: PathBuf,
        /// Its title [default: the folder's name].
        #[arg(long, value_name = "TEXT")]
        title: Option<String>,
    },
    /// Make or replace the assignment that is named after a folder, once its solution has passed.
    Push(folders::PushFlags),
    /// Download its whole folder, to edit and push again.
    Pull {
        #[command(flatten)]
        flags: folders::CopyFlags,
        /// Replace files that exist.
        #[arg(short, long, conflicts_with = "home")]
        force: bool,
    },
    /// Change what is given of its schedule. An empty value takes a time or a limit away.
    Set(schedule::SetFlags),
    /// Give students more time or more attempts. With neither, take their extension back.
    Extend(schedule::ExtendFlags),
    /// Show how each student is doing, the checks that most fail and the commonest findings.
    Progress(Named),
    /// Add points to a student's grade, or take some away.
    Adjust(grades::AdjustFlags),
    /// Grade every hand-in again, and show whose grades would change.
    Regrade(regrade::Flags),
    /// Download all hand-ins as one zip.
    Download(folders::DownloadFlags),
    /// Delete one, with its hand-ins and its grades.
    Delete {
        #[command(flatten)]
        named: Named,
        /// Even if students have grades for it.
        #[arg(long)]
        force: bool,
    },
}

pub(super) async fn run(options: Options) -> anyhow::Result<()> {
    let as_json = options.json;
    match options.command.unwrap_or(Command::List { course: None }) {
        Command::List { course } => list(&client()?, course, as_json).await,
        Command::Show { named, as_student } => {
            show(&client()?, &named.assignment, as_student, as_json).await
        }
        Command::Start(flags) => folders::start(&client()?, flags).await,
        Command::Leaderboard(named) => {
            progress::print_leaderboard(&client()?, &named.assignment, as_json).await
        }
        // This is the only one that needs no server.
        Command::New { folder, title } => folders::write_skeleton(&folder, title),
        Command::Push(flags) => folders::push(&client()?, flags, as_json).await,
        Command::Pull { flags, force } => folders::pull(&client()?, flags, force).await,
        Command::Set(flags) => schedule::set(&client()?, flags, as_json).await,
        Command::Extend(flags) => schedule::extend(&client()?, flags).await,
        Command::Progress(named) => {
            progress::print_progress(&client()?, &named.assignment, as_json).await
        }
        Command::Adjust(flags) => grades::adjust(&client()?, flags, as_json).await,
        Command::Regrade(flags) => regrade::run(&client()?, flags, as_json).await,
        Command::Download(flags) => folders::download_hand_ins(&client()?, flags).await,
        Command::Delete { named, force } => delete(&client()?, &named.assignment, force).await,
    }
}

async fn list(client: &Client, course: Option<Slug>, as_json: bool) -> anyhow::Result<()> {
    let clock = Clock::system();
    match course {
        Some(course) => {
            let assignments = client.assignments(&course).await?;
            print_list(&assignments, as_json, |all| assignment_table(all, &clock))?;
        }
        None => print_list(&client.due_work().await?, as_json, |work| {
            due_table(work, &clock)
        })?,
    }
    Ok(())
}

async fn show(
    client: &Client,
    id: &AssignmentId,
    as_student: bool,
    as_json: bool,
) -> anyhow::Result<()> {
    let assignment = client.assignment(id, as_student).await?;
    if as_json {
        return Ok(print_json(&assignment)?);
    }

    print(assignment_facts(&assignment, &Clock::system()))?;
    if !assignment.task.trim().is_empty() {
        print(format!("\n{}", printable(assignment.task.trim_end())))?;
    }
    Ok(print(format!("\n{}", check_table(&assignment)))?)
}

async fn delete(client: &Client, id: &AssignmentId, force: bool) -> anyhow::Result<()> {
    if !force {
        refuse_to_lose_grades(client, &id.course, Some(&id.name)).await?;
    }
    Ok(client.delete_assignment(id).await?)
}

fn assignment_facts(assignment: &AssignmentView, clock: &Clock) -> Facts {
    let mut facts = Facts::new();
    facts.add(
        "Assignment",
        format!("{}/{}", assignment.course, assignment.name),
    );
    facts.add("Title", &assignment.title);
    schedule::add_facts(&mut facts, &assignment.schedule, clock);
    facts.add(
        "Your points",
        out_of(assignment.points, assignment.max_points),
    );
    facts.add("Attempts used", assignment.attempts_used);
    facts.add_optional("Closed", assignment.closed_because.as_ref());
    facts.add("Starter", join(&assignment.starter));
    facts
}

fn check_table(assignment: &AssignmentView) -> Table<4> {
    let mut table = Table::titled(["CHECK", "POINTS", "", ""]);
    for check in &assignment.checks {
        table.add([
            check.name.clone(),
            check.points.to_string(),
            or_blank(check.hidden.then_some("hidden")),
            check.description.join("\n"),
        ]);
    }
    table
}

fn assignment_table(assignments: &[AssignmentView], clock: &Clock) -> Table<5> {
    let mut table = Table::titled(["ASSIGNMENT", "OPENS", "DUE", "POINTS", "TITLE"]);
    for assignment in assignments {
        table.add([
            format!("{}/{}", assignment.course, assignment.name),
            clock.format_or(assignment.schedule.opens, ""),
            clock.format_or(assignment.schedule.due, ""),
            out_of(assignment.points, assignment.max_points),
            assignment.title.clone(),
        ]);
    }
    table
}

fn due_table(all_work: &[DueWork], clock: &Clock) -> Table<5> {
    let mut table = Table::titled(["WORK", "KIND", "DUE", "POINTS", "TITLE"]);
    for work in all_work {
        table.add([
            format!("{}/{}", work.course, work.name),
            work.kind.to_string(),
            clock.format_or(work.due, ""),
            out_of(work.points, work.max_points),
            work.title.clone(),
        ]);
    }
    table
}

//! `skep assignments progress` and `skep assignments leaderboard`.

use skep_client::{AssignmentId, Client};
use skep_courses::CheckStatus;
use skep_courses::grades::Extension;
use skep_courses::rest::{CheckProgress, CommonFinding, LeaderboardEntry, StudentProgress};
use skep_model::words::{count, join, percent};

use super::grades::points_of;
use crate::output::{Clock, Table, or_blank, print, print_json, print_list};

pub(super) async fn print_progress(
    client: &Client,
    id: &AssignmentId,
    as_json: bool,
) -> anyhow::Result<()> {
    let progress = client.class_progress(id).await?;
    if as_json {
        return Ok(print_json(&progress)?);
    }

    print(student_table(&progress.students, &Clock::system()))?;
    print(format!("\n{}", check_table(&progress.checks)))?;
    if !progress.findings.is_empty() {
        print(format!("\n{}", finding_table(&progress.findings)))?;
    }
    Ok(())
}

pub(super) async fn print_leaderboard(
    client: &Client,
    id: &AssignmentId,
    as_json: bool,
) -> anyhow::Result<()> {
    Ok(print_list(
        &client.leaderboard(id).await?,
        as_json,
        leaderboard_table,
    )?)
}

fn student_table(students: &[StudentProgress], clock: &Clock) -> Table<7> {
    let mut table = Table::titled([
        "USER",
        "POINTS",
        "ATTEMPTS",
        "LATEST",
        "HANDED IN",
        "EXTENSION",
        "FAILS",
    ]);
    for student in students {
        let failed = student
            .checks
            .iter()
            .filter(|(_, status)| *status == CheckStatus::Failed);
        let mut latest = or_blank(student.latest);
        if student.grading {
            latest += " (grading)";
        }
        table.add([
            student.grade.user.to_string(),
            points_of(&student.grade),
            student.grade.attempts.to_string(),
            latest,
            clock.format_or(student.latest_at, ""),
            describe_extension(student.extension.unwrap_or_default(), clock),
            join(failed.map(|(name, _)| name)),
        ]);
    }
    table
}

fn describe_extension(extension: Extension, clock: &Clock) -> String {
    let mut terms = Vec::new();
    if let Some(due) = extension.due {
        terms.push(format!("until {}", clock.format(due)));
    }
    if extension.extra_attempts > 0 {
        terms.push(count(extension.extra_attempts, "more attempt"));
    }
    join(terms)
}

fn check_table(checks: &[CheckProgress]) -> Table<3> {
    let mut table = Table::titled(["CHECK", "FAILED", "PASSED"]);
    for check in checks {
        table.add([
            check.name.clone(),
            check.failed.to_string(),
            check.passed.to_string(),
        ]);
    }
    table
}

fn finding_table(findings: &[CommonFinding]) -> Table<2> {
    let mut table = Table::titled(["STUDENTS", "A FINDING SUCH AS"]);
    for finding in findings {
        table.add([finding.students.to_string(), finding.example.clone()]);
    }
    table
}

fn leaderboard_table(entries: &[LeaderboardEntry]) -> Table<4> {
    let mut table = Table::titled(["PLACE", "NICKNAME", "OF THE SOLUTION'S SPEED", ""]);
    for (index, entry) in entries.iter().enumerate() {
        table.add([
            (index + 1).to_string(),
            entry.nickname.clone(),
            percent(entry.speed),
            or_blank(entry.is_you.then_some("you")),
        ]);
    }
    table
}

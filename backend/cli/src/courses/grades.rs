//! `skep grades` and `skep assignments adjust`.

use anyhow::{Context, ensure};
use skep_client::Client;
use skep_courses::Slug;
use skep_courses::grades::rounded;
use skep_courses::rest::{GradeChange, GradeFormat, GradeRow, NewAdjustment};
use skep_model::words::count;
use skep_model::{Action, UserName};

use super::assignments::Named;
use crate::output::{Clock, Table, or_blank, print, print_json, print_list};

#[derive(clap::Args)]
pub struct Options {
    course: Slug,
    /// Print JSON, as the API gives it.
    #[arg(long, conflicts_with = "export")]
    json: bool,
    /// Print plain CSV.
    #[arg(long, group = "export")]
    csv: bool,
    /// Print the CSV that Canvas imports.
    #[arg(long, group = "export")]
    canvas: bool,
    /// Print the CSV that Moodle imports.
    #[arg(long, group = "export")]
    moodle: bool,
    /// List every change of a grade, with its cause.
    #[arg(long, conflicts_with = "export")]
    history: bool,
    /// Only this student's.
    #[arg(long, conflicts_with = "export")]
    user: Option<UserName>,
}

impl Options {
    fn export_format(&self) -> Option<GradeFormat> {
        if self.csv {
            Some(GradeFormat::Csv)
        } else if self.canvas {
            Some(GradeFormat::Canvas)
        } else if self.moodle {
            Some(GradeFormat::Moodle)
        } else {
            None
        }
    }
}

#[derive(clap::Args)]
pub(super) struct AdjustFlags {
    #[command(flatten)]
    named: Named,
    user: UserName,
    /// The points to add, such as 2 or -0.5.
    #[arg(allow_negative_numbers = true, value_parser = parse_points)]
    points: f64,
    /// Why. The student sees it in the history of the grade.
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

fn parse_points(text: &str) -> anyhow::Result<f64> {
    let points = text.parse::<f64>().ok();
    points
        .filter(|points| points.is_finite())
        .context("Write it like 2 or -0.5.")
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let course = &options.course;
    if let Some(format) = options.export_format() {
        client
            .export_grades(course, format, &mut tokio::io::stdout())
            .await?;
    } else if options.history {
        let changes = client.grade_changes(course, options.user.as_ref()).await?;
        print_list(&changes, options.json, |changes| {
            history_table(changes, &Clock::system())
        })?;
    } else {
        let mut grades = client.grades(course).await?;
        if let Some(user) = &options.user {
            grades
                .items
                .retain(|grade| grade.user.as_str().eq_ignore_ascii_case(user.as_str()));
        }
        print_list(&grades, options.json, grade_table)?;
    }
    Ok(())
}

pub(super) async fn adjust(
    client: &Client,
    flags: AdjustFlags,
    as_json: bool,
) -> anyhow::Result<()> {
    let adjustment = NewAdjustment {
        user: flags.user,
        points: flags.points,
        reason: flags.reason,
    };
    let grade = client
        .adjust_grade(&flags.named.assignment, &adjustment)
        .await?;
    if as_json {
        return Ok(print_json(&grade)?);
    }
    Ok(print(grade_table(&[grade]))?)
}

/// Stops a deletion that would take grades with it, whether of a course or of one piece of work.
pub(super) async fn refuse_to_lose_grades(
    client: &Client,
    course: &Slug,
    work: Option<&Slug>,
) -> anyhow::Result<()> {
    // Somebody who may not delete gets the server's refusal, which says why.
    if !client
        .course(course)
        .await?
        .actions
        .contains(&Action::Delete)
    {
        return Ok(());
    }

    let mut grades = client.grades(course).await?.items;
    grades.retain(|grade| grade.graded || grade.attempts > 0);
    if let Some(work) = work {
        grades.retain(|grade| {
            grade
                .assignment
                .as_str()
                .eq_ignore_ascii_case(work.as_str())
        });
    }
    ensure!(
        grades.is_empty(),
        "That would delete {} for good. To do it anyway, add --force.",
        count(grades.len() as u64, "grade")
    );
    Ok(())
}

/// Writes points as `4` or `3.6`, and a dash if there are none yet.
pub(super) fn points(points: Option<f64>) -> String {
    points.map_or("-".into(), |points| rounded(points).to_string())
}

/// Writes points as `3.6 of 4`.
pub(super) fn out_of(earned: Option<f64>, max_points: f64) -> String {
    format!("{} of {}", points(earned), rounded(max_points))
}

pub(super) fn points_of(grade: &GradeRow) -> String {
    out_of(grade.graded.then_some(grade.points), grade.max_points)
}

fn grade_table(grades: &[GradeRow]) -> Table<7> {
    let mut table = Table::titled([
        "USER", "WORK", "POINTS", "ATTEMPTS", "HAND-IN", "LATE", "ADJUSTED",
    ]);
    let signed = |points: f64| or_blank((points != 0.0).then(|| format!("{:+}", rounded(points))));
    for grade in grades {
        table.add([
            grade.user.to_string(),
            grade.assignment.to_string(),
            points_of(grade),
            grade.attempts.to_string(),
            or_blank(grade.hand_in),
            signed(-grade.late_penalty),
            signed(grade.adjustment),
        ]);
    }
    table
}

fn history_table(changes: &[GradeChange], clock: &Clock) -> Table<7> {
    let mut table = Table::titled(["TIME", "USER", "WORK", "BEFORE", "AFTER", "BY", "REASON"]);
    for change in changes {
        table.add([
            clock.format(change.at),
            change.user.to_string(),
            change.assignment.to_string(),
            points(change.before),
            points(change.after),
            or_blank(change.by.as_ref()),
            change.reason.clone(),
        ]);
    }
    table
}

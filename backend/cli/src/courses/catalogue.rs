//! `skep courses`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use skep_client::Client;
use skep_courses::Slug;
use skep_courses::rest::{Course, CourseChange, CourseCopy, CourseMember};
use skep_model::words::{count, join};
use skep_model::{Action, Name, UserName, parse_names};

use super::grades::refuse_to_lose_grades;
use crate::output::{Facts, Table, or_blank, print, print_json, print_list};

// These aliases hide `Vec` from clap, which would otherwise make the flag one that is repeated.
type Names = Vec<Name>;
type UserNames = Vec<UserName>;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON, as the API gives it.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List your courses and the open ones.
    List,
    /// Show one.
    Show { course: Slug },
    /// Become a student of an open course, or of the course that a link leads to.
    Join {
        #[arg(value_name = "COURSE|LINK")]
        course: String,
    },
    /// Choose your name on a course's leaderboards. An empty one takes you off them.
    Nickname { course: Slug, nickname: String },
    /// Take "Introduction to MPI" by yourself, or add its work to a course that you teach.
    Introduction {
        /// The course to add it to, which is made if need be.
        course: Option<Slug>,
    },
    /// Make one, or change what is given. A list replaces the earlier one.
    Set {
        course: Slug,
        #[command(flatten)]
        flags: SetFlags,
    },
    /// List its teachers, assistants and students.
    Members { course: Slug },
    /// Add the students of a class list, which is a CSV file with user names or addresses.
    Add { course: Slug, file: PathBuf },
    /// Take people out of it.
    Remove {
        course: Slug,
        #[arg(value_name = "USER", required = true, value_delimiter = ',')]
        users: Vec<UserName>,
    },
    /// Make a new course with its assignments and quizzes, and none of its students.
    Copy {
        course: Slug,
        new_course: Slug,
        /// The new course's title.
        #[arg(long, value_name = "TEXT")]
        title: Option<String>,
        /// Make every date this many days later.
        #[arg(long, value_name = "N", default_value_t = 0)]
        shift_days: u32,
    },
    /// Delete one, with its hand-ins and its grades.
    Delete {
        course: Slug,
        /// Even if students have grades in it.
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
struct SetFlags {
    /// Its title [default: its name].
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Who may change it [default: you].
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    teachers: Option<UserNames>,
    /// Who may grade, without changing the course.
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    assistants: Option<UserNames>,
    /// Who takes it.
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    students: Option<UserNames>,
    /// The members of these groups are students too.
    #[arg(long, value_name = "GROUP,...", value_parser = parse_names::<Name>)]
    groups: Option<Names>,
    /// Print a new link with which students join, or with =false withdraw the link.
    #[arg(long, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    join_link: Option<bool>,
    /// Let anybody join (for admins).
    #[arg(long, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    open: Option<bool>,
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let as_json = options.json;
    let course = match options.command.unwrap_or(Command::List) {
        Command::List => return Ok(print_list(&client.courses().await?, as_json, course_table)?),
        Command::Members { course } => {
            let members = client.course_members(&course).await?;
            return Ok(print_list(&members, as_json, member_table)?);
        }
        Command::Set { course, flags } => return set(client, &course, flags, as_json).await,
        Command::Add { course, file } => {
            return add_class_list(client, &course, &file, as_json).await;
        }
        Command::Remove { course, users } => {
            for user in &users {
                client.remove_course_member(&course, user).await?;
            }
            return Ok(());
        }
        Command::Delete { course, force } => {
            if !force {
                refuse_to_lose_grades(client, &course, None).await?;
            }
            return Ok(client.delete_course(&course).await?);
        }
        Command::Show { course } => client.course(&course).await?,
        Command::Join { course } => match course.trim().trim_end_matches('/').rsplit_once("/join/")
        {
            Some((_, secret)) => client.join_course(secret).await?,
            None => client.join_open_course(&course.parse()?).await?,
        },
        Command::Nickname { course, nickname } => {
            let nickname = (!nickname.is_empty()).then_some(nickname);
            client.set_nickname(&course, nickname).await?
        }
        Command::Introduction {
            course: Some(course),
        } => client.add_introduction(&course).await?,
        Command::Introduction { course: None } => client.begin_self_study().await?,
        Command::Copy {
            course,
            new_course,
            title,
            shift_days,
        } => {
            let copy = CourseCopy {
                name: new_course,
                title,
                shift_days,
            };
            client.copy_course(&course, &copy).await?
        }
    };

    if as_json {
        return Ok(print_json(&course)?);
    }
    Ok(print(course_facts(client, &course))?)
}

async fn set(client: &Client, name: &Slug, flags: SetFlags, as_json: bool) -> anyhow::Result<()> {
    let change = CourseChange {
        title: flags.title,
        open: flags.open,
        teachers: flags.teachers,
        assistants: flags.assistants,
        students: flags.students,
        groups: flags
            .groups
            .map(|groups| groups.iter().map(Name::to_string).collect()),
        join_link: flags.join_link,
    };
    let course = client.set_course(name, &change).await?;

    if as_json {
        print_json(&course)?;
    } else if change.join_link == Some(true) {
        print(or_blank(join_link(client, &course)))?;
    }

    // A misspelt name would otherwise go unnoticed until its student complained.
    let names_people =
        change.teachers.is_some() || change.assistants.is_some() || change.students.is_some();
    if names_people && course.actions.contains(&Action::Grade) {
        let members = client.course_members(name).await?.items;
        let unknown = members.into_iter().filter(|member| !member.has_account);
        report_without_account(unknown.map(|member| member.user).collect());
    }
    Ok(())
}

async fn add_class_list(
    client: &Client,
    course: &Slug,
    file: &Path,
    as_json: bool,
) -> anyhow::Result<()> {
    let list = std::fs::read(file).with_context(|| format!("Cannot read {}", file.display()))?;
    let enrolment = client.add_class_list(course, list).await?;
    if as_json {
        return Ok(print_json(&enrolment)?);
    }

    let added = count(enrolment.added.len() as u64, "student");
    match enrolment.already_members.len() {
        0 => eprintln!("Added {added}."),
        members => eprintln!("Added {added}. The course already had {members} of the list."),
    }
    report_without_account(enrolment.without_account);
    Ok(())
}

fn report_without_account(users: Vec<UserName>) {
    if !users.is_empty() {
        eprintln!(
            "skep: These have no account yet, and get in once they have one: {}.",
            join(users)
        );
    }
}

fn join_link(client: &Client, course: &Course) -> Option<url::Url> {
    let path = course.join_path.as_ref()?;
    Some(client.url(path.trim_start_matches('/')))
}

fn course_facts(client: &Client, course: &Course) -> Facts {
    let mut facts = Facts::new();
    facts.add("Course", &course.name);
    facts.add("Title", &course.title);
    facts.add_optional("Your role", course.role);
    facts.add("Teachers", join(&course.teachers));
    facts.add("Assistants", join(&course.assistants));
    facts.add("Groups", join(&course.groups));
    facts.add_optional("Open to", course.open.then_some("everybody"));
    facts.add_optional("Join link", join_link(client, course));
    facts.add_optional("Nickname", course.nickname.as_ref());
    facts
}

fn course_table(courses: &[Course]) -> Table<4> {
    let mut table = Table::titled(["COURSE", "YOUR ROLE", "TEACHERS", "TITLE"]);
    for course in courses {
        table.add([
            course.name.to_string(),
            or_blank(course.role),
            join(&course.teachers),
            course.title.clone(),
        ]);
    }
    table
}

fn member_table(members: &[CourseMember]) -> Table<4> {
    let mut table = Table::titled(["USER", "ROLE", "GROUP", ""]);
    for member in members {
        table.add([
            member.user.to_string(),
            member.role.to_string(),
            or_blank(member.group.as_ref()),
            or_blank((!member.has_account).then_some("no account yet")),
        ]);
    }
    table
}

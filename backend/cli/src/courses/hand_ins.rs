//! `skep handins`.

use std::path::PathBuf;

use anyhow::Context;
use skep_client::Client;
use skep_courses::rest::{HandIn, HandInState, NewComment};
use skep_model::words::join;
use skep_model::{FilePath, UserName};

use super::assignments::Named;
use super::feedback;
use super::grades::out_of;
use crate::output::{Clock, Facts, Table, or_blank, print, print_json, print_list};
use crate::transfer::download::{Download, save_all};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List your hand-ins to an assignment, newest first.
    List {
        #[command(flatten)]
        named: Named,
        /// This student's (for teachers and assistants).
        #[arg(long)]
        user: Option<UserName>,
        /// Print JSON, as the API gives it.
        #[arg(long)]
        json: bool,
    },
    /// Show one, with its results and its comments.
    Show {
        id: i64,
        /// Print JSON, as the API gives it.
        #[arg(long)]
        json: bool,
    },
    /// Download its files.
    Fetch {
        id: i64,
        /// The folder to put them in [default: hand-in-ID].
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
        /// Replace files that exist.
        #[arg(short, long)]
        force: bool,
    },
    /// Comment on one of its lines, and print the comment's id (for teachers and assistants).
    Comment {
        id: i64,
        #[arg(value_name = "FILE:LINE", value_parser = parse_place)]
        place: Place,
        text: String,
    },
    /// Delete a comment (for teachers and assistants).
    Uncomment { id: i64, comment: i64 },
}

/// A line of a hand-in's source.
#[derive(Clone)]
pub struct Place {
    file: FilePath,
    line: u32,
}

fn parse_place(text: &str) -> anyhow::Result<Place> {
    let advice = "Write it like ring.c:12.";
    let (file, line) = text.rsplit_once(':').context(advice)?;
    Ok(Place {
        file: file.parse()?,
        line: line.parse().context(advice)?,
    })
}

pub(super) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::List { named, user, json } => {
            let hand_ins = client.hand_ins(&named.assignment, user.as_ref()).await?;
            print_list(&hand_ins, json, |all| hand_in_table(all, &Clock::system()))?;
        }
        Command::Show { id, json: true } => print_json(&client.hand_in(id, 0).await?)?,
        Command::Show { id, json: false } => {
            let hand_in = client.hand_in(id, 0).await?;
            print(hand_in_facts(&hand_in, &Clock::system()))?;
            print(format!("\n{}", feedback::describe(&hand_in)))?;
        }
        Command::Fetch { id, output, force } => {
            let folder = output.unwrap_or_else(|| format!("hand-in-{id}").into());
            let downloads = Download::all_into(&folder, client.hand_in(id, 0).await?.files);
            save_all(downloads, force, async |path, partial, meter| {
                client.hand_in_file(id, path, partial, meter).await
            })
            .await?;
        }
        Command::Comment { id, place, text } => {
            let comment = NewComment {
                file: place.file,
                line: place.line,
                text,
            };
            print(client.add_comment(id, &comment).await?.id)?;
        }
        Command::Uncomment { id, comment } => client.delete_comment(id, comment).await?,
    }
    Ok(())
}

fn attempt_of(hand_in: &HandIn) -> String {
    match hand_in.attempt {
        Some(attempt) => attempt.to_string(),
        None => "only a check".into(),
    }
}

fn hand_in_facts(hand_in: &HandIn, clock: &Clock) -> Facts {
    let mut facts = Facts::new();
    facts.add("Hand-in", hand_in.id);
    facts.add(
        "Assignment",
        format!("{}/{}", hand_in.course, hand_in.assignment),
    );
    facts.add("User", &hand_in.user);
    facts.add("Attempt", attempt_of(hand_in));
    facts.add("Handed in", clock.format(hand_in.handed_in_at));
    facts.add("Counts", if hand_in.counts { "yes" } else { "no" });
    facts.add("Files", join(&hand_in.files));
    facts
}

fn hand_in_table(hand_ins: &[HandIn], clock: &Clock) -> Table<5> {
    let mut table = Table::titled(["ID", "ATTEMPT", "HANDED IN", "POINTS", ""]);
    for hand_in in hand_ins {
        let points = match hand_in.state {
            HandInState::Grading => "grading".into(),
            HandInState::Graded => out_of(hand_in.points, hand_in.max_points),
        };
        table.add([
            hand_in.id.to_string(),
            attempt_of(hand_in),
            clock.format(hand_in.handed_in_at),
            points,
            or_blank(hand_in.counts.then_some("counts")),
        ]);
    }
    table
}

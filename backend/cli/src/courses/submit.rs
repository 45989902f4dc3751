//! `skep handin` and `skep check`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use skep_client::{AssignmentId, Client, FileSource, LocalFile, TransferMeter};
use skep_courses::rest::{HandIn, HandInKind, HandInState};
use skep_model::{FilePath, JobSpec};
use skep_protocol::transfer::Purpose;

use super::assignments::Named;
use super::feedback;
use super::outages::through_outages;
use crate::advice::with_submission_advice;
use crate::jobs::submit::idempotency_key;
use crate::jobs::upload::gather_files;
use crate::output::{Clock, print, print_json, printable};
use crate::transfer::parse_remote_path;
use crate::transfer::send_ahead::send_ahead;

/// A hand-in that gets no answer is sent again for this long.
const SENDING_PATIENCE: Duration = Duration::from_secs(120);
/// The grading's progress is reported after each wait of this length, if it has changed.
const WAIT_S: u32 = 5;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    named: Named,
    /// The program's source files, or the folder that holds them.
    #[arg(value_name = "FILE", required_unless_present = "from")]
    files: Vec<PathBuf>,
    /// Take this folder of your home folder on the server, instead of files of this machine.
    #[arg(long, value_name = "FOLDER", value_parser = parse_remote_path, conflicts_with = "files")]
    from: Option<FilePath>,
    /// Print its id as soon as it is recorded, and do not wait for the checks.
    #[arg(long)]
    no_wait: bool,
    /// Print JSON, as the API gives it.
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(
    client: &Client,
    kind: HandInKind,
    options: Options,
) -> anyhow::Result<ExitCode> {
    let id = &options.named.assignment;
    // This also ends the command at once if the address or the assignment is wrong.
    let starter = client.assignment(id, true).await?.starter;
    let source = match options.from {
        Some(folder) => FileSource::Home(folder),
        None => {
            let mut files = local_files(&options.files, &starter)?;
            send_ahead(client, &mut files, Purpose { for_job: true }).await?;
            FileSource::Local(files)
        }
    };

    let mut hand_in = send(client, id, kind, &source).await?;
    report_recorded(&hand_in);
    if !options.no_wait {
        hand_in = wait_until_graded(client, hand_in).await?;
    }

    if options.json {
        print_json(&hand_in)?;
    } else if options.no_wait {
        print(hand_in.id)?;
    } else {
        print(feedback::describe(&hand_in))?;
    }
    let has_failed =
        hand_in.build_failure.is_some() || hand_in.checks.iter().any(|check| !check.passed);
    if kind == HandInKind::Check && !options.no_wait && has_failed {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// Lists the files as `skep run` would. Single files then lose the folders that they all share, so
/// that `work/ring.c` arrives as the `ring.c` that the assignment may expect.
fn local_files(paths: &[PathBuf], starter: &[FilePath]) -> anyhow::Result<Vec<LocalFile>> {
    let mut files = gather_files(paths, &mut JobSpec::default())?;
    if paths.iter().any(|path| path.is_dir()) {
        return Ok(files);
    }

    while !files.iter().any(|file| starter.contains(&file.name))
        && let Some(names) = beneath_common_folder(&files)
    {
        for (file, name) in files.iter_mut().zip(names) {
            file.name = name;
        }
    }
    Ok(files)
}

/// Returns the files' names without their first folder, if that is the same for all.
fn beneath_common_folder(files: &[LocalFile]) -> Option<Vec<FilePath>> {
    let (folder, _) = files.first()?.name.as_str().split_once('/')?;
    files
        .iter()
        .map(|file| file.name.beneath(folder)?.parse().ok())
        .collect()
}

async fn send(
    client: &Client,
    id: &AssignmentId,
    kind: HandInKind,
    source: &FileSource,
) -> anyhow::Result<HandIn> {
    let key = idempotency_key()?;
    let meter = TransferMeter::default();
    let submit = async || client.submit_hand_in(id, kind, source, &key, &meter).await;
    let answer = through_outages("It may not have arrived", SENDING_PATIENCE, submit).await;
    answer.map_err(with_submission_advice)
}

fn report_recorded(hand_in: &HandIn) {
    let id = hand_in.id;
    match hand_in.attempt {
        Some(attempt) => eprintln!(
            "skep: Hand-in {id} is recorded as attempt {attempt}, at {}. If you stop waiting, see \
             its results with: skep handins show {id}",
            Clock::system().format(hand_in.handed_in_at)
        ),
        None => eprintln!("skep: Running the visible checks. This is not a hand-in."),
    }
}

async fn wait_until_graded(client: &Client, mut hand_in: HandIn) -> anyhow::Result<HandIn> {
    let id = hand_in.id;
    let mut reported = None;
    while hand_in.state == HandInState::Grading {
        let ask = async || client.hand_in(id, WAIT_S).await;
        hand_in = through_outages("Your program is safe", Duration::MAX, ask).await?;

        if let Some(progress) = &hand_in.progress
            && hand_in.state == HandInState::Grading
            && hand_in.progress != reported
        {
            eprintln!("skep: {}", printable(progress));
            reported = hand_in.progress.clone();
        }
    }
    Ok(hand_in)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_without_common_folder(names: &[&str]) -> Option<Vec<String>> {
        let file = |name: &&str| LocalFile {
            name: name.parse().unwrap(),
            path: name.into(),
            size: 0,
            facts: Default::default(),
        };
        let files: Vec<LocalFile> = names.iter().map(file).collect();
        Some(
            beneath_common_folder(&files)?
                .iter()
                .map(FilePath::to_string)
                .collect(),
        )
    }

    #[test]
    fn only_a_folder_that_all_files_share_is_taken_off() {
        assert_eq!(
            names_without_common_folder(&["work/ring.c", "work/lib/ring.h"]).unwrap(),
            ["ring.c", "lib/ring.h"]
        );
        assert_eq!(
            names_without_common_folder(&["src/ring.c", "Makefile"]),
            None
        );
        assert_eq!(names_without_common_folder(&["src/a.c", "src2/b.c"]), None);
    }
}

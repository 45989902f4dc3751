//! Moves an assignment's folder between this machine and the server.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use skep_client::{AssignmentId, Client, FileSource, LocalFile, TransferMeter};
use skep_courses::Slug;
use skep_courses::assignment::{DATA_FOLDER, DEFINITION_FILE, STARTER_FOLDER, skeleton};
use skep_courses::rest::Pushed;
use skep_model::words::count;
use skep_model::{FOLDER_MARK, FilePath};
use skep_protocol::transfer::Purpose;

use super::assignments::Named;
use crate::advice::with_submission_advice;
use crate::output::{print, print_json, printable};
use crate::transfer::download::{Download, save_all};
use crate::transfer::local_files::{self, base_name};
use crate::transfer::parse_remote_path;
use crate::transfer::progress::{progress_bar, with_progress};
use crate::transfer::send_ahead::send_ahead;

#[derive(clap::Args)]
pub(super) struct PushFlags {
    course: Slug,
    /// The folder that holds assignment.toml.
    folder: PathBuf,
    /// The assignment's name [default: the folder's].
    #[arg(long)]
    name: Option<Slug>,
    /// The folder is in your home folder on the server, and not on this machine.
    #[arg(long)]
    home: bool,
}

#[derive(clap::Args)]
pub(super) struct CopyFlags {
    #[command(flatten)]
    named: Named,
    /// The folder to put the files in [default: one named after the assignment].
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Put them in your home folder on the server, and not on this machine.
    #[arg(long, conflicts_with = "output")]
    home: bool,
}

impl CopyFlags {
    fn local_folder(&self) -> PathBuf {
        let name = &self.named.assignment.name;
        self.output.clone().unwrap_or_else(|| name.as_str().into())
    }
}

#[derive(clap::Args)]
pub(super) struct DownloadFlags {
    #[command(flatten)]
    named: Named,
    /// The file to write [default: COURSE-ASSIGNMENT.zip].
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the file if it exists.
    #[arg(short, long)]
    force: bool,
}

pub(super) fn write_skeleton(folder: &Path, title: Option<String>) -> anyhow::Result<()> {
    let name = name_after(folder)?;
    let files = skeleton(title.as_deref().unwrap_or(name.as_str()));
    for (path, _) in &files {
        let target = folder.join(path.as_str());
        ensure!(
            target.symlink_metadata().is_err(),
            "{} exists, so nothing was written.",
            target.display()
        );
    }

    for (path, text) in files {
        let target = folder.join(path.as_str());
        fs::create_dir_all(folder.join(path.parent()))
            .and_then(|()| fs::write(&target, text))
            .with_context(|| format!("Cannot write {}", target.display()))?;
        print(target.display())?;
    }
    eprintln!(
        "skep: Edit these, and then: skep assignments push COURSE {}",
        folder.display()
    );
    Ok(())
}

fn name_after(folder: &Path) -> anyhow::Result<Slug> {
    base_name(folder)?
        .as_str()
        .parse()
        .context("An assignment is named after its folder")
}

pub(super) async fn push(client: &Client, flags: PushFlags, as_json: bool) -> anyhow::Result<()> {
    let name = match flags.name {
        Some(name) => name,
        None => name_after(&flags.folder)?,
    };
    let id = AssignmentId {
        course: flags.course,
        name,
    };

    let mut unsent_bytes = 0;
    let source = if flags.home {
        FileSource::Home(parse_remote_path(&flags.folder.to_string_lossy())?)
    } else {
        let mut files = files_to_push(&flags.folder)?;
        send_ahead(client, &mut files, Purpose { for_job: true }).await?;
        let unsent = files.iter().filter(|file| file.facts.digest.is_none());
        unsent_bytes = unsent.map(|file| file.size).sum();
        FileSource::Local(files)
    };

    eprintln!("skep: Trying the solution of {id} against its checks.");
    let meter = TransferMeter::default();
    let bar = progress_bar("Uploading", unsent_bytes);
    let answer = with_progress(&bar, &meter, client.push_assignment(&id, &source, &meter)).await;
    // The refusal quotes what the solution has printed.
    let pushed = answer
        .map_err(|error| anyhow::anyhow!(printable(&with_submission_advice(error).to_string())))?;

    if as_json {
        return Ok(print_json(&pushed)?);
    }
    report_push(&id, &pushed);
    Ok(())
}

fn files_to_push(folder: &Path) -> anyhow::Result<Vec<LocalFile>> {
    let metadata =
        fs::metadata(folder).with_context(|| format!("Cannot read {}", folder.display()))?;
    ensure!(
        metadata.is_dir(),
        "{} is not a folder. Name the folder that holds {DEFINITION_FILE}.",
        folder.display()
    );

    // A check must get its input, whatever that is called.
    let mut files = local_files::list_with_data(folder, "", Some(folder.join(DATA_FOLDER)))?;
    // An empty `data` or `starter` folder is the same as none.
    files.retain(|file| file.name.file_name() != FOLDER_MARK || file.name.parent().contains('/'));
    Ok(files)
}

fn report_push(id: &AssignmentId, pushed: &Pushed) {
    for note in &pushed.notes {
        eprintln!("skep: {}", printable(note));
    }
    let checks = count(pushed.assignment.checks.len() as u64, "check");
    eprintln!("skep: Pushed {id}. Its solution has passed {checks}.");
    if pushed.regrading > 0 {
        eprintln!(
            "skep: The checks have changed, so Skep is grading {} again. To see whose grades \
             would change: skep assignments regrade {id}",
            count(pushed.regrading, "hand-in")
        );
    }
}

pub(super) async fn start(client: &Client, flags: CopyFlags) -> anyhow::Result<()> {
    let id = &flags.named.assignment;
    if flags.home {
        return Ok(print(client.start_assignment(id).await?.folder)?);
    }

    let folder = flags.local_folder();
    let mut downloads = Vec::new();
    for path in client.assignment(id, true).await?.starter {
        let target = folder.join(path.as_str());
        if target.symlink_metadata().is_ok() {
            eprintln!(
                "skep: {} is there already, and stays as it is.",
                target.display()
            );
        } else {
            let source = format!("{STARTER_FOLDER}/{path}").parse()?;
            downloads.push(Download::of_unknown_size(source, target));
        }
    }
    fs::create_dir_all(&folder).with_context(|| format!("Cannot make {}", folder.display()))?;
    fetch_files(client, id, downloads, false).await?;

    eprintln!("skep: Read the task with: skep assignments show {id}");
    eprintln!(
        "skep: Try your program with: skep check {id} {}",
        folder.display()
    );
    Ok(())
}

pub(super) async fn pull(client: &Client, flags: CopyFlags, force: bool) -> anyhow::Result<()> {
    let id = &flags.named.assignment;
    if flags.home {
        return Ok(print(client.copy_assignment_to_home(id).await?.folder)?);
    }

    let paths = client.assignment(id, false).await?.files;
    ensure!(
        !paths.is_empty(),
        "Only teachers and assistants get the whole folder. For the starter files: \
         skep assignments start {id}"
    );
    let downloads = Download::all_into(&flags.local_folder(), paths);
    fetch_files(client, id, downloads, force).await
}

async fn fetch_files(
    client: &Client,
    id: &AssignmentId,
    downloads: Vec<Download>,
    force: bool,
) -> anyhow::Result<()> {
    save_all(downloads, force, async |path, partial, meter| {
        client.assignment_file(id, path, partial, meter).await
    })
    .await
}

pub(super) async fn download_hand_ins(client: &Client, flags: DownloadFlags) -> anyhow::Result<()> {
    let id = &flags.named.assignment;
    let name: FilePath = format!("{}-{}.zip", id.course, id.name).parse()?;
    let target = flags.output.unwrap_or_else(|| name.as_str().into());
    let download = Download::of_unknown_size(name, target);
    save_all(vec![download], flags.force, async |_, partial, meter| {
        client.hand_in_archive(id, partial, meter).await
    })
    .await
}

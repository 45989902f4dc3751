//! Turns flags and local files into a submission.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use skep_client::Client;
use skep_model::{FilePath, JobSpec, parse_duration, parse_memory_mb};
use skep_protocol::rest::Job;

#[derive(clap::Args)]
pub struct Request {
    /// How many ranks [default: one on each node]
    #[arg(short = 'n', long)]
    ranks: Option<u32>,
    /// Spread the ranks evenly over this many nodes [default: as few as are needed]
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// Cores for each rank, and OMP_NUM_THREADS [default: 1]
    #[arg(long, value_name = "N")]
    threads: Option<u32>,
    /// The time limit, such as 90s, 10m or 01:30:00 [default: 1h]
    #[arg(long, value_parser = parse_duration)]
    time: Option<u32>,
    /// Memory for the whole job, such as 512M or 4G [default: its cores' share]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory_mb)]
    memory: Option<u64>,
    /// The job's name [default: the first file's]
    #[arg(long)]
    name: Option<String>,
    /// Set a variable for the job; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = parse_variable)]
    env: Vec<(String, String)>,
    /// A shell line that replaces the compile command
    #[arg(long, value_name = "LINE")]
    build: Option<String>,
    /// A shell line to run on the first node, in place of "mpirun PROGRAM"
    #[arg(long, value_name = "LINE")]
    command: Option<String>,
    /// Arguments for the program
    #[arg(last = true, value_name = "ARG")]
    args: Vec<String>,
}

#[derive(clap::Args)]
pub struct Submission {
    /// The source file or program, then any other sources, headers and data
    #[arg(value_name = "FILE", required_unless_present = "command")]
    files: Vec<PathBuf>,
    /// Upload this file too, as the standard input of rank 0
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    #[command(flatten)]
    request: Request,
}

fn parse_variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("Write it as NAME=VALUE.")
}

impl Request {
    pub(crate) fn into_spec(self) -> JobSpec {
        JobSpec {
            name: self.name,
            ranks: self.ranks,
            nodes: self.nodes,
            threads: self.threads,
            time_limit_s: self.time,
            memory_mb: self.memory,
            args: (!self.args.is_empty()).then_some(self.args),
            env: (!self.env.is_empty()).then(|| self.env.into_iter().collect()),
            build: self.build,
            command: self.command,
            ..JobSpec::default()
        }
    }
}

/// A file beneath the present folder keeps its path, so that the program finds it where it does
/// here. Any other goes to the top of the job's folder.
fn name_in_job(path: &Path) -> anyhow::Result<FilePath> {
    let metadata = std::fs::metadata(path).with_context(|| format!("Cannot read {}", path.display()))?;
    ensure!(!metadata.is_dir(), "{} is a folder. Name the files in it instead.", path.display());
    ensure!(metadata.is_file(), "{} is not an ordinary file.", path.display());
    let Some(text) = path.to_str() else { bail!("The name {} is not UTF-8. Rename the file.", path.display()) };
    let last_part = text.rsplit('/').next().unwrap_or(text);
    Ok(text.trim_start_matches("./").parse().or_else(|_| last_part.parse())?)
}

impl Submission {
    pub(crate) async fn send(mut self, client: &Client) -> anyhow::Result<Job> {
        let stdin = self.stdin.as_deref().map(name_in_job).transpose()?;
        self.files.extend(self.stdin);
        let mut files: Vec<(FilePath, PathBuf)> = Vec::new();
        for path in self.files {
            let name = name_in_job(&path)?;
            // "main.c *.c" names one file twice.
            if !files
                .iter()
                .any(|(earlier, same)| *earlier == name && same.canonicalize().ok() == path.canonicalize().ok())
            {
                files.push((name, path));
            }
        }
        let spec = JobSpec { stdin: stdin.map(|name| name.to_string()), ..self.request.into_spec() };

        // With the key, trying again after a lost answer cannot make a second job.
        let mut key = [0; 16];
        getrandom::fill(&mut key).map_err(anyhow::Error::msg)?;
        let key = hex::encode(key);
        let mut pauses = [200, 1000].into_iter();
        loop {
            match (client.submit(&spec, &files, &key).await, pauses.next()) {
                (Err(skep_client::Error::Unreachable { .. }), Some(pause)) => {
                    tokio::time::sleep(Duration::from_millis(pause)).await
                }
                (result, _) => return Ok(result?),
            }
        }
    }
}

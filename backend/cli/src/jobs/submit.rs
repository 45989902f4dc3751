//! Turns flags and local files into a submission.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use skep_client::{Client, LocalFile, Meter};
use skep_model::{
    Choices, Dependency, Email, Invalid, JobSpec, MailEvent, Timestamp, parse_dependencies,
    parse_duration, parse_memory_mb, parse_time,
};
use skep_protocol::rest::{Job, Plan};
use skep_protocol::transfer::Purpose;

use crate::local;
use crate::progress::{bar, show};
use crate::send_ahead::send_ahead;

/// What a job asks of the scheduler, which can be changed while it waits.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Terms {
    /// How many ranks [default: one on each node]
    #[arg(short = 'n', long)]
    ranks: Option<u32>,
    /// Spread the ranks evenly over this many nodes [default: as few as are needed]
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// Cores for each rank, and OMP_NUM_THREADS [default: 1]
    #[arg(long, value_name = "N")]
    threads: Option<u32>,
    /// The time limit, such as 90s, 10m or 01:30:00 [default: the queue's, or 1h]
    #[arg(long, value_parser = parse_duration)]
    time: Option<u32>,
    /// Memory for the whole job, such as 512M or 4G [default: its cores' share]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory_mb)]
    memory: Option<u64>,
    /// The job's name [default: the first file's]
    #[arg(long)]
    name: Option<String>,
    /// The queue [default: the default one, or else one that takes the job]
    #[arg(short, long)]
    queue: Option<String>,
    /// Share its nodes with no other job
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    exclusive: Option<bool>,
    /// Only nodes that have all of these labels
    #[arg(long, alias = "label", value_name = "LABEL,...", value_delimiter = ',')]
    labels: Option<Vec<String>>,
    /// Only these nodes
    #[arg(long, alias = "host", value_name = "NODE,...", value_delimiter = ',')]
    hosts: Option<Vec<String>>,
    /// Start only within this reservation
    #[arg(long, value_name = "NAME")]
    reservation: Option<String>,
    /// Which of your groups is charged [default: the first by name]
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// The earliest start, such as 18:00, +2h or "2027-01-05 14:00"
    #[arg(long, value_name = "TIME", value_parser = local_time)]
    begin: Option<Timestamp>,
    /// Wait for other jobs: after, afterok, afternotok or afterany, as in afterok:12:13
    #[arg(long, value_name = "CONDITION:JOB", value_parser = parse_dependencies)]
    depend: Option<std::vec::Vec<Dependency>>,
}

#[derive(clap::Args)]
pub struct Request {
    #[command(flatten)]
    terms: Terms,
    /// Build it, and then wait for "skep release"
    #[arg(long)]
    hold: bool,
    /// Run it once for each index, which is in SKEP_ARRAY_INDEX: 1-100, or 1-100%5 for 5 at a time
    #[arg(long, value_name = "INDICES")]
    array: Option<String>,
    /// A signal before the time limit: USR1@60 for the ranks a minute before, B:USR1@60 for the script
    #[arg(long, value_name = "SIGNAL@SECONDS")]
    signal: Option<String>,
    /// When to send mail about it: begin, end, fail
    #[arg(long, value_name = "EVENT,...", value_delimiter = ',')]
    mail: Option<Vec<MailEvent>>,
    /// Where to [default: your account's address]
    #[arg(long, value_name = "ADDRESS", requires = "mail")]
    mail_to: Option<Email>,
    /// Set a variable for the job; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = parse_variable)]
    env: Vec<(String, String)>,
    /// The source, script or makefile to start from [default: the first file; in a folder, Skep looks]
    #[arg(long, value_name = "FILE")]
    main: Option<String>,
    /// The folder in which to build and run [default: the makefile's]
    #[arg(long, value_name = "DIR")]
    root: Option<String>,
    /// Which program to run, if the build makes several
    #[arg(long, value_name = "FILE")]
    program: Option<String>,
    /// openmpi or mpich, with a version if it matters: openmpi/5
    #[arg(long)]
    mpi: Option<String>,
    /// A shell line that replaces the compile command
    #[arg(long, value_name = "LINE")]
    build: Option<String>,
    /// A shell line to run on the first node, in place of "mpirun PROGRAM"
    #[arg(long, value_name = "LINE")]
    command: Option<String>,
    /// Make sends and collectives wait for their peers, and build with AddressSanitizer, UBSan and bounds checks
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    strict: Option<bool>,
    /// Run it again from its inputs if one of its nodes is lost
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    requeue: Option<bool>,
    /// Start without the files of the jobs that it depends on, or of earlier members of its array
    #[arg(long)]
    no_inherit: bool,
    /// Build it even if an earlier build could be reused
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    rebuild: Option<bool>,
    /// Do not follow its MPI calls: no deadlocks, mistakes or profile
    #[arg(long, overrides_with = "watch")]
    no_watch: bool,
    /// Follow them, in a rerun of a job that did not
    #[arg(long, hide = true)]
    watch: bool,
    /// Arguments for the program
    #[arg(last = true, value_name = "ARG")]
    args: Vec<String>,
}

#[derive(clap::Args)]
pub struct Submission {
    /// A folder or an archive; or a source, script or program, and then what else it needs
    #[arg(value_name = "FILE", required_unless_present_any = ["command", "from", "template"])]
    files: Vec<PathBuf>,
    /// Take files from this folder in your home folder on the server
    #[arg(long, value_name = "FOLDER")]
    from: Option<String>,
    /// Take the settings and files that are not given from this template
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// Show what would be built and run, and stop
    #[arg(long)]
    pub dry_run: bool,
    /// The standard input of rank 0: a file here, which is sent too, or one of the job's
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    #[command(flatten)]
    request: Request,
}

fn parse_variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("Write it as NAME=VALUE.")
}

fn local_time(text: &str) -> Result<Timestamp, Invalid> {
    parse_time(
        if text.is_empty() { "now" } else { text },
        &jiff::Zoned::now(),
    )
}

impl Terms {
    pub(crate) fn into_spec(self) -> JobSpec {
        // An empty value takes the list away.
        let names = |list: Vec<String>| list.into_iter().filter(|name| !name.is_empty()).collect();
        JobSpec {
            name: self.name,
            ranks: self.ranks,
            nodes: self.nodes,
            threads: self.threads,
            time_limit_s: self.time,
            memory_mb: self.memory,
            queue: self.queue,
            exclusive: self.exclusive,
            labels: self.labels.map(names),
            hosts: self.hosts.map(names),
            reservation: self.reservation,
            group: self.group,
            earliest_start: self.begin,
            depends_on: self.depend,
            ..JobSpec::default()
        }
    }
}

impl Request {
    pub(crate) fn into_spec(self) -> JobSpec {
        JobSpec {
            hold: self.hold.then_some(true),
            strict: self.strict,
            requeue: self.requeue,
            inherit: self.no_inherit.then_some(false),
            rebuild: self.rebuild,
            watch: (self.watch || self.no_watch).then_some(self.watch),
            array: self.array,
            signal: self.signal,
            mail: self.mail,
            mail_to: self.mail_to,
            args: (!self.args.is_empty()).then_some(self.args),
            env: (!self.env.is_empty()).then(|| self.env.into_iter().collect()),
            build: self.build,
            command: self.command,
            main: self.main,
            root: self.root,
            program: self.program,
            mpi: self.mpi,
            ..self.terms.into_spec()
        }
    }
}

impl Submission {
    /// A folder that comes first is the project, and its contents are the top of the job.
    pub(crate) fn gather(self) -> anyhow::Result<(JobSpec, Vec<LocalFile>)> {
        let mut spec = JobSpec {
            folder: self.from,
            template: self.template,
            ..self.request.into_spec()
        };
        let mut files = Vec::new();
        for (at, path) in self.files.iter().enumerate() {
            if at == 0
                && path.is_dir()
                && !self.files[1..]
                    .iter()
                    .any(|other| other.is_dir() && other.parent() == path.parent())
            {
                files = local::files(path, "")?;
                spec.main.get_or_insert_default();
                spec.name = spec.name.or_else(|| {
                    Some(
                        local::last_part(path)
                            .ok()?
                            .as_str()
                            .chars()
                            .take(100)
                            .collect(),
                    )
                });
            } else if path.is_dir() && path.canonicalize()? == std::env::current_dir()? {
                files.extend(local::files(path, "")?);
            } else {
                files.extend(local::files(path, local::name_of(path)?.as_str())?);
            }
        }
        if self.files.first().is_some_and(|first| first.is_dir()) {
            spec.main.get_or_insert_default();
        }
        if let Some(stdin) = self.stdin {
            let is_within_the_job = !stdin.exists()
                && (spec.folder.is_some()
                    || spec.template.is_some()
                    || spec.depends_on.is_some()
                    || !files.is_empty());
            let real = stdin.canonicalize().ok();
            let sent = files.iter().find(|file| {
                file.path.file_name() == stdin.file_name() && file.path.canonicalize().ok() == real
            });
            let name = sent.map_or_else(|| local::name_of(&stdin), |file| Ok(file.name.clone()))?;
            if !is_within_the_job {
                files.extend(local::files(&stdin, name.as_str())?);
            }
            spec.stdin = Some(name.to_string());
        }
        // "main.c *.c" names one file twice.
        let mut seen = HashMap::new();
        files.retain(|file| {
            let earlier = seen.insert(file.name.clone(), file.path.clone());
            earlier
                .is_none_or(|earlier| earlier.canonicalize().ok() != file.path.canonicalize().ok())
        });
        Ok((spec, files))
    }
}

const FOR_JOB: Purpose = Purpose { for_job: true };

pub(crate) async fn plan(
    client: &Client,
    (spec, mut files): (JobSpec, Vec<LocalFile>),
) -> anyhow::Result<Plan> {
    send_ahead(client, &mut files, FOR_JOB).await?;
    client.plan(&spec, &files).await.map_err(with_advice)
}

pub(crate) async fn send(
    client: &Client,
    (spec, mut files): (JobSpec, Vec<LocalFile>),
) -> anyhow::Result<Job> {
    send_ahead(client, &mut files, FOR_JOB).await?;
    let unsent = files.iter().filter(|file| file.facts.digest.is_none());
    let unsent_bytes = unsent.map(|file| file.size).sum();
    let meter = Meter::default();

    // With the key, trying again after a lost answer cannot make a second job.
    let mut key = [0; 16];
    getrandom::fill(&mut key).map_err(anyhow::Error::msg)?;
    let key = hex::encode(key);
    let mut pauses = [200, 1000].into_iter();
    loop {
        let submitting = client.submit(&spec, &files, &key, &meter);
        let result = show(&bar("Uploading", unsent_bytes), &meter, submitting).await;
        match (result, pauses.next()) {
            (Err(skep_client::Error::Unreachable { .. }), Some(pause)) => {
                tokio::time::sleep(Duration::from_millis(pause)).await
            }
            (result, _) => return result.map_err(with_advice),
        }
    }
}

/// Puts a refusal's remedy in the terms of the command line.
pub(crate) fn with_advice(error: skep_client::Error) -> anyhow::Error {
    match &error {
        skep_client::Error::Refused(problem) if let Some(choices) = &problem.choices => {
            anyhow::anyhow!("{error}\n{}", flags_for(choices))
        }
        skep_client::Error::Refused(problem) if problem.code == "too_large" => {
            anyhow::anyhow!("{error} A .skepignore file leaves files out of a folder.")
        }
        _ => error.into(),
    }
}

pub(crate) fn flags_for(Choices { field, options }: &Choices) -> String {
    let flag = |option: &String| {
        format!(
            "    --{field} {}",
            shlex::try_quote(option).unwrap_or_default()
        )
    };
    options.iter().map(flag).collect::<Vec<_>>().join("\n")
}

//! Reads PBS and Slurm scripts. docs/reference/batch-scripts.md lists what is supported.
//!
//! What Skep lacks becomes a note, unless ignoring it would change the result. Then it is refused.

mod commands;
mod directives;
mod lookalikes;
mod pbs;
mod slurm;
#[cfg(test)]
mod tests;
mod units;

use std::collections::BTreeMap;
use std::path::Path;

use skep_model::home::{GROUPS_IN_SANDBOX, home_in_sandbox};
use skep_model::{
    BatchScript, Dialect, Email, FilePath, GpuRequest, Invalid, JobSpec, THREADS_VARIABLE,
};

use crate::error::Result;
use crate::{Cluster, Refusal};
pub(crate) use commands::{compiles, launches, mpi_module};

/// This stands for the part of an output file's name that [`name_outputs`] fills in.
const PLACEHOLDER: &str = "\u{1}";

/// What a script's directives ask for.
#[derive(Debug, Default)]
pub(crate) struct Script {
    pub spec: JobSpec,
    pub batch: Option<BatchScript>,
    pub folder: Option<String>,
    pub shell: Option<String>,
    /// The memory that each node is to have. `spec` has an estimate of the sum.
    pub node_memory_mb: Option<u64>,
    /// These cards take the place of those in `spec`, once the job's queue and size are known.
    pub unspread_gpus: Option<UnspreadGpus>,
}

/// Cards that a script counts in another way than by the node.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum UnspreadGpus {
    Total(GpuRequest),
    PerTask(GpuRequest),
}

impl Script {
    /// Forgets what the directives imply about the fields that `spec` gives.
    pub fn give_way_to(&mut self, spec: &JobSpec) {
        if spec.memory_mb.is_some() {
            self.node_memory_mb = None;
        }
        if spec.gpus.is_some() {
            self.unspread_gpus = None;
        }
        if let Some(batch) = &mut self.batch {
            batch.fills_nodes &=
                spec.ranks.is_none() && spec.scaling.is_none() && spec.exclusive != Some(false);
        }
    }
}

/// Where a job works, which decides what folders its directives may name.
#[derive(Clone, Copy, PartialEq)]
enum Workplace {
    Copy,
    /// The job sees its owner's home folder and their groups' folders.
    InPlace,
}

impl Workplace {
    fn of(spec: &JobSpec) -> Self {
        if spec.works_in_place() {
            Self::InPlace
        } else {
            Self::Copy
        }
    }
}

/// The words of one directive, or of the command line.
#[derive(Debug, Clone, PartialEq)]
struct Directive {
    /// Where it is, as a message says that: `Line 3 of job.pbs`.
    place: String,
    /// The line number is `None` for the command line.
    line: Option<usize>,
    words: Vec<String>,
}

/// The value of an option or a resource, and the directive that gave it.
struct Setting<'a> {
    value: String,
    directive: &'a Directive,
}

/// Settings by their names.
type Settings<'a> = BTreeMap<String, Setting<'a>>;

impl Directive {
    fn of_command(command: &str, words: &[String]) -> Self {
        Self {
            place: command.into(),
            line: None,
            words: words.to_vec(),
        }
    }

    /// Quotes one of its options in a list of several directives' options.
    fn locate(&self, option: &str) -> String {
        match self.line {
            Some(line) => format!("{option} (line {line})"),
            None => option.to_owned(),
        }
    }

    fn unreadable(&self, cause: Invalid) -> Refusal {
        self.refusal(cause.0.trim_end_matches('.'))
    }

    fn refusal(&self, cause: impl std::fmt::Display) -> Refusal {
        Refusal::Invalid(format!("{}: {cause}.", self.place))
    }
}

pub(crate) fn is_named_like_a_script(path: &FilePath) -> bool {
    matches!(
        &*path.stem_and_extension().1.to_lowercase(),
        "sh" | "bash" | "pbs" | "qsub" | "torque" | "slurm" | "sbatch" | "sl" | "job"
    )
}

/// Returns the system whose directives come before the script's first command.
pub(crate) fn dialect(text: &str) -> Option<Dialect> {
    let is_heading =
        |line: &&str| line.trim().is_empty() || line.trim().starts_with(['#', ':', '-']);
    let heading: Vec<&str> = text.split(['\n', '\r']).take_while(is_heading).collect();
    let has_indented = |prefix| {
        heading
            .iter()
            .any(|line| line.trim_start().starts_with(prefix))
    };

    if heading.iter().any(|line| line.starts_with("#SBATCH")) {
        Some(Dialect::Slurm)
    } else if has_indented("#PBS") {
        Some(Dialect::Pbs)
    } else {
        has_indented("#SBATCH").then_some(Dialect::Slurm)
    }
}

/// Reads a script's directives, which the spec's options for `sbatch` or `qsub` override. Those
/// for `sbatch` make it a Slurm script. Those for `qsub` make it a PBS script, unless it has only
/// Slurm's directives.
pub(crate) fn read(
    path: &FilePath,
    text: &str,
    spec: &JobSpec,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<Script> {
    let Some(dialect) = choose_dialect(text, spec) else {
        notes.extend(lookalikes::notes(path, text, None));
        return Ok(Script::default());
    };
    let word = match dialect {
        Dialect::Slurm => "SBATCH",
        Dialect::Pbs => "PBS",
    };
    notes.extend(lookalikes::notes(path, text, Some(word)));

    let directives = directives::read(path, text, dialect, notes)?;
    let mut script = interpret(dialect, directives, spec, cluster, notes)?;
    if dialect == Dialect::Slurm
        && let Some(batch) = &mut script.batch
    {
        batch.names_its_threads = text.contains(THREADS_VARIABLE);
    }
    Ok(script)
}

/// Reads the spec's options for `sbatch` or `qsub`, for a job that runs a command or a terminal in
/// place of a script.
pub(crate) fn read_options(
    spec: &JobSpec,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<Script> {
    let Some(dialect) = choose_dialect("", spec) else {
        return Ok(Script::default());
    };
    let mut script = interpret(dialect, Vec::new(), spec, cluster, notes)?;

    if spec.is_attended()
        && let Some(batch) = &mut script.batch
    {
        batch.stdout = None;
        batch.stderr = None;
    }
    Ok(script)
}

/// Returns what the directives and the spec's options together ask for.
fn interpret(
    dialect: Dialect,
    mut directives: Vec<Directive>,
    spec: &JobSpec,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<Script> {
    let workplace = Workplace::of(spec);
    let qsub = spec
        .qsub
        .as_deref()
        .map(|words| Directive::of_command("qsub", words));
    let sbatch = spec
        .sbatch
        .as_deref()
        .map(|words| Directive::of_command("The command line", words));

    let mut script = match dialect {
        Dialect::Pbs => {
            directives.extend(qsub);
            pbs::read(&directives, cluster, workplace, notes)?
        }
        Dialect::Slurm => {
            directives.extend(sbatch);
            let mut script = slurm::read(&directives, cluster, workplace, notes)?;
            apply_qsub_options(&mut script, qsub.as_slice(), cluster, notes)?;
            script
        }
    };

    if workplace == Workplace::InPlace {
        script.folder = script.folder.map(|folder| expand_home(&folder, cluster));
        if let Some(batch) = &mut script.batch {
            batch.stdin = script
                .spec
                .stdin
                .take()
                .map(|path| expand_home(&path, cluster));
        }
    }
    Ok(script)
}

fn choose_dialect(text: &str, spec: &JobSpec) -> Option<Dialect> {
    let has_lines = |prefix: &str| {
        text.lines()
            .any(|line| line.trim_start().starts_with(prefix))
    };
    match dialect(text) {
        _ if spec.sbatch.is_some() => Some(Dialect::Slurm),
        Some(Dialect::Slurm) if !has_lines("#PBS") => Some(Dialect::Slurm),
        _ if spec.qsub.is_some() => Some(Dialect::Pbs),
        Some(dialect) => Some(dialect),
        // The directives come too late to count, and a note will say so.
        None if has_lines("#PBS") => Some(Dialect::Pbs),
        None if has_lines("#SBATCH") => Some(Dialect::Slurm),
        None => None,
    }
}

/// Lets `qsub`'s options override the directives of a Slurm script.
fn apply_qsub_options(
    script: &mut Script,
    options: &[Directive],
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<()> {
    let overrides = pbs::read(options, cluster, Workplace::Copy, notes)?.spec;
    if overrides.ranks.is_some() {
        script.spec.nodes = None;
    }
    script.give_way_to(&overrides);
    script.spec = std::mem::take(&mut script.spec).changed_by(overrides);

    let is_about_output = |word: &String| {
        ["-o", "-e", "-j"]
            .iter()
            .any(|option| word.starts_with(option))
    };
    if options
        .iter()
        .flat_map(|option| &option.words)
        .any(is_about_output)
    {
        notes.push(
            "This is a Slurm script, so its output goes where Slurm would put it, and not where \
             qsub says."
                .into(),
        );
    }
    Ok(())
}

/// Returns what `qalter`'s options ask for. Here an option that would have no effect is refused.
pub(crate) fn read_alterations(words: Vec<String>, cluster: &Cluster) -> Result<JobSpec> {
    let options = Directive::of_command("qalter", &words);
    let mut notes = Vec::new();
    let script = pbs::read(
        std::slice::from_ref(&options),
        cluster,
        Workplace::Copy,
        &mut notes,
    )?;
    let defaults = pbs::read(&[], cluster, Workplace::Copy, &mut notes)?;

    if let Some(note) = notes.pop() {
        let cause = note.replace(pbs::WERE_IGNORED, "");
        return Err(options.refusal(cause.trim_end_matches('.')));
    }
    if script.batch != defaults.batch || script.folder.is_some() || script.shell.is_some() {
        return Err(options.refusal("a job's output files, folder and shell cannot be changed"));
    }
    Ok(script.spec)
}

/// Completes the patterns of the output files, which depend on the job's name and on its being an
/// array.
pub(crate) fn name_outputs(mut batch: BatchScript, job_name: &str, is_array: bool) -> BatchScript {
    let short = job_name
        .chars()
        .take(50)
        .collect::<String>()
        .replace('%', "%%")
        .replace('/', "_");
    for pattern in [&mut batch.stdout, &mut batch.stderr].into_iter().flatten() {
        *pattern = match batch.dialect {
            Dialect::Pbs => {
                pattern.replace(PLACEHOLDER, &short) + if is_array { "-%a" } else { "" }
            }
            Dialect::Slurm => pattern.replace(PLACEHOLDER, if is_array { "%A_%a" } else { "%j" }),
        };
    }
    batch
}

/// Returns the first address of a list. A bare user name meant that user on another site's own
/// machine.
fn mail_address(list: &str, notes: &mut Vec<String>) -> Option<Email> {
    let address = list
        .split(',')
        .next()
        .and_then(|first| first.trim().parse().ok());
    match &address {
        None => notes.push(format!(
            "\"{list}\" is not a whole mail address, so any mail goes to your account's."
        )),
        Some(first) if list.contains(',') => {
            notes.push(format!("Mail goes only to the first address, {first}."));
        }
        Some(_) => {}
    }
    address
}

/// Replaces a leading `~` or `$HOME` by the path at which a job sees its owner's home folder.
fn expand_home(path: &str, cluster: &Cluster) -> String {
    let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    if matches!(first, "~" | "$HOME" | "${HOME}" | "$PBS_O_HOME") {
        home_in_sandbox(&cluster.user) + rest
    } else {
        path.to_owned()
    }
}

/// Returns whether a job that works in place can keep a file at this path.
fn is_reachable_in_place(path: &str, cluster: &Cluster) -> bool {
    let is_beneath = |folder: &str| Path::new(path).starts_with(folder);
    !path.starts_with(['/', '~', '$'])
        || is_beneath(&home_in_sandbox(&cluster.user))
        || is_beneath(GROUPS_IN_SANDBOX)
}

/// Returns an output file's path, or `None` if the output is discarded. Of a path in a folder that
/// the job does not have, such as another site's, only the name is kept.
fn output_path(
    given: &str,
    cluster: &Cluster,
    workplace: Workplace,
    notes: &mut Vec<String>,
) -> Option<String> {
    if given == "/dev/null" {
        return None;
    }
    if cluster.is_mounted(given) {
        return Some(given.to_owned());
    }
    if workplace == Workplace::InPlace {
        let path = expand_home(given.trim_start_matches("./"), cluster);
        if is_reachable_in_place(&path, cluster) {
            return Some(path);
        }
    }

    if given.starts_with(['/', '~', '$']) || given.split('/').any(|part| part == "..") {
        let name = given.rsplit('/').next().unwrap_or(given);
        notes.push(format!(
            "The output for {given} goes to the job's own folder."
        ));
        return Some(name.to_owned());
    }
    Some(given.trim_start_matches("./").to_owned())
}

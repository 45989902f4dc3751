//! Reads PBS and Slurm scripts. docs/batch-scripts.md lists what is supported.
//!
//! What Skep lacks becomes a note, unless ignoring it would change the result. Then it is refused.

mod directives;
mod lookalikes;
mod pbs;
mod slurm;
#[cfg(test)]
mod tests;
mod units;

use skep_model::{
    BatchScript, CompiledLanguage, Dialect, Email, FilePath, HDF5_WRAPPERS, Invalid, JobSpec,
    MpiRequest, THREADS_VARIABLE,
};

use crate::{Cluster, Refusal, Result};

/// Stands for the part of an output file's name that [`name_outputs`] fills in.
const UNSETTLED: &str = "\u{1}";

/// What a script's directives ask for.
#[derive(Debug, Default)]
pub(crate) struct Script {
    pub spec: JobSpec,
    pub batch: Option<BatchScript>,
    pub folder: Option<String>,
    pub shell: Option<String>,
    /// What each node is to have. `spec` has an estimate of the sum.
    pub node_memory_mb: Option<u64>,
}

impl Script {
    /// Forgets what the directives imply about the fields that `spec` gives.
    pub fn give_way_to(&mut self, spec: &JobSpec) {
        if spec.memory_mb.is_some() {
            self.node_memory_mb = None;
        }
        if let Some(batch) = &mut self.batch {
            batch.fills_nodes &=
                spec.ranks.is_none() && spec.scaling.is_none() && spec.exclusive != Some(false);
        }
    }
}

/// The words of one directive, or of the command line.
#[derive(Debug, Clone, PartialEq)]
struct Directive {
    /// For messages: `Line 3 of job.pbs`.
    place: String,
    /// `None` for the command line.
    line: Option<usize>,
    words: Vec<String>,
}

impl Directive {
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

/// Which system's directives come before the script's first command.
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

/// `qsub` are options that override the directives, and make it a PBS script whatever it has.
pub(crate) fn read(
    path: &FilePath,
    text: &str,
    qsub: Option<&[String]>,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<Script> {
    let has_pbs_lines = text
        .lines()
        .any(|line| line.trim_start().starts_with("#PBS"));
    let has_slurm_lines = text
        .lines()
        .any(|line| line.trim_start().starts_with("#SBATCH"));
    let dialect = match (qsub, dialect(text)) {
        (Some(_), Some(Dialect::Slurm)) if !has_pbs_lines => Dialect::Slurm,
        (Some(_), _) => Dialect::Pbs,
        (None, Some(dialect)) => dialect,
        // Its directives come too late to count, and a note will say so.
        (None, None) if has_pbs_lines => Dialect::Pbs,
        (None, None) if has_slurm_lines => Dialect::Slurm,
        (None, None) => {
            notes.extend(lookalikes::notes(path, text, None));
            return Ok(Script::default());
        }
    };
    let word = if dialect == Dialect::Slurm {
        "SBATCH"
    } else {
        "PBS"
    };
    notes.extend(lookalikes::notes(path, text, Some(word)));

    let options = qsub.map(|words| Directive {
        place: "qsub".into(),
        line: None,
        words: words.to_vec(),
    });
    if dialect == Dialect::Slurm {
        let mut script = slurm::read(
            &directives::read(path, text, "#SBATCH", notes)?,
            cluster,
            notes,
        )?;
        let overrides = pbs::read(options.as_slice(), cluster, notes)?.spec;
        if overrides.ranks.is_some() {
            script.spec.nodes = None;
        }
        script.give_way_to(&overrides);
        script.spec = script.spec.changed_by(overrides);
        if let Some(batch) = &mut script.batch {
            batch.names_its_threads = text.contains(THREADS_VARIABLE);
        }
        if qsub.into_iter().flatten().any(|word| {
            ["-o", "-e", "-j"]
                .iter()
                .any(|option| word.starts_with(option))
        }) {
            notes.push(
                "This is a Slurm script, so its output goes where Slurm would put it, and not where qsub says.".into(),
            );
        }
        return Ok(script);
    }
    let mut directives = directives::read(path, text, "#PBS", notes)?;
    directives.extend(options);
    pbs::read(&directives, cluster, notes)
}

/// What `qalter`'s options ask for. Here one that would have no effect is refused.
pub(crate) fn read_alterations(words: Vec<String>, cluster: &Cluster) -> Result<JobSpec> {
    let options = [Directive {
        place: "qalter".into(),
        line: None,
        words,
    }];
    let mut notes = Vec::new();
    let script = pbs::read(&options, cluster, &mut notes)?;
    let plain = pbs::read(&[], cluster, &mut notes)?;
    match notes.pop() {
        Some(note) => {
            Err(options[0].refusal(note.replace(", and were ignored", "").trim_end_matches('.')))
        }
        None if (script.batch, script.folder, script.shell) != (plain.batch, None, None) => {
            Err(options[0].refusal("a job's output files, folder and shell cannot be changed"))
        }
        None => Ok(script.spec),
    }
}

/// Completes the patterns of the output files, which depend on the job's name and on its being an array.
pub(crate) fn name_outputs(mut batch: BatchScript, job_name: &str, is_array: bool) -> BatchScript {
    let short = job_name
        .chars()
        .take(50)
        .collect::<String>()
        .replace('%', "%%")
        .replace('/', "_");
    for pattern in [&mut batch.stdout, &mut batch.stderr].into_iter().flatten() {
        *pattern = match batch.dialect {
            Dialect::Pbs => pattern.replace(UNSETTLED, &short) + if is_array { "-%a" } else { "" },
            Dialect::Slurm => pattern.replace(UNSETTLED, if is_array { "%A_%a" } else { "%j" }),
        };
    }
    batch
}

/// The first of a list. A bare user name meant that user on another site's own machine.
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
            notes.push(format!("Mail goes only to the first address, {first}."))
        }
        Some(_) => {}
    }
    address
}

/// An output file's path. Unless it is in a shared mount, another site's folder is not here, so only the name is kept.
fn output_path(given: &str, cluster: &Cluster, notes: &mut Vec<String>) -> Option<String> {
    if given == "/dev/null" {
        return None;
    }
    if cluster.is_mounted(given) {
        return Some(given.to_owned());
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

fn commands(text: &str) -> impl Iterator<Item = Vec<String>> {
    let lines: Vec<String> = text
        .replace("\\\n", " ")
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .map(str::to_owned)
        .collect();
    lines.into_iter().flat_map(|line| {
        let words = |command: &str| {
            shlex::split(command)
                .unwrap_or_else(|| command.split_whitespace().map(str::to_owned).collect())
        };
        line.split([';', '&', '|', '>', '<'])
            .map(words)
            .collect::<Vec<_>>()
    })
}

/// The words after each `mpirun`, `mpiexec` and `srun`.
pub(crate) fn launches(text: &str) -> impl Iterator<Item = Vec<String>> {
    commands(text).filter_map(|words| {
        let at = words.iter().position(|word| {
            matches!(word.rsplit('/').next(), Some("mpirun" | "mpiexec" | "srun"))
        })?;
        Some(words[at + 1..].to_vec())
    })
}

pub(crate) fn compiles(text: &str) -> bool {
    let tools = [
        "make", "gmake", "cmake", "ninja", "meson", "scons", "gcc", "g++", "gfortran", "f95", "cc",
        "c++", "clang", "clang++", "h5cc", "h5fc", "h5pc++", "nvcc", "$CC", "$CXX", "$FC",
        "$MPICC",
    ];
    let is_builder = |word: &String| {
        let name = word
            .rsplit(['/', '='])
            .next()
            .unwrap_or(word)
            .replace(['{', '}'], "");
        let name = name.split('.').next().unwrap_or_default();
        let is_compiler = |language: CompiledLanguage| {
            language.wrappers().contains(&name) || language.other_sites_compilers().contains(&name)
        };
        tools.contains(&name)
            || HDF5_WRAPPERS.contains(&name)
            || CompiledLanguage::ALL.into_iter().any(is_compiler)
    };
    commands(text)
        .filter(|words| {
            !matches!(
                words.first().map(String::as_str),
                Some("module" | "echo" | "which")
            )
        })
        .any(|words| {
            words.iter().take(2).any(is_builder) && !words.iter().any(|word| word == "--version")
        })
}

pub(crate) fn mpi_module(text: &str) -> Option<MpiRequest> {
    let loads = commands(text).filter(|words| matches!(&words[..], [module, verb, ..] if module == "module" && ["load", "add"].contains(&verb.as_str())));
    loads.flatten().find_map(|word| MpiRequest::parse(&word))
}

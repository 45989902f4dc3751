//! `qsub`. The server reads its options, as it does the script's directives. Only those that need
//! this machine are handled here.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use anyhow::Context;
use skep_client::Client;
use skep_model::JobSpec;

use super::BAD_USAGE;
use super::job_ids::full_id;
use crate::jobs::submit::{Submission, report_notes};
use crate::output::print;
use crate::transfer::local_files;

const OPTIONS_WITHOUT_A_VALUE: [&str; 8] = ["-f", "-h", "-I", "-n", "-V", "-x", "-X", "-z"];

/// `-V` does not pass these variables, or those with the prefixes below. They would describe this
/// machine and not the job's, or give away the user's login.
const LOCAL_VARIABLES: [&str; 12] = [
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "PWD", "OLDPWD", "TMPDIR", "HOSTNAME", "LANG",
    "SHLVL", "_",
];
const LOCAL_PREFIXES: [&str; 9] = [
    "SKEP_",
    "LD_",
    "LC_",
    "XDG_",
    "SSH_",
    "BASH_",
    "PYTHONHOME",
    "PBS_",
    "SLURM_",
];

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Options {
    /// Torque's options, such as -N NAME, -l nodes=2:ppn=4,walltime=10:00, -o FILE, -j oe, -v A=1
    /// and -V; then for qsub the script, which is otherwise read from standard input, and for
    /// qalter the jobs.
    #[arg(allow_hyphen_values = true, value_name = "OPTION|OPERAND")]
    words: Vec<String>,
    /// Print help.
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
}

#[derive(Default)]
pub(super) struct CommandLine {
    /// The options, each followed by its value if it takes one.
    pub options: Vec<String>,
    pub operands: Vec<String>,
}

impl Options {
    pub(super) fn into_command_line(self) -> CommandLine {
        let mut line = CommandLine::default();
        let mut words = self.words.into_iter();
        while let Some(word) = words.next() {
            if !word.starts_with('-') || word == "-" {
                line.operands.push(word);
                continue;
            }
            // A longer word, such as `-Nring`, holds its own value.
            let value_follows = word.len() == 2 && !OPTIONS_WITHOUT_A_VALUE.contains(&&*word);
            line.options.push(word);
            if value_follows && let Some(value) = words.next() {
                line.options.push(value);
            }
        }
        line
    }
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<u8> {
    let CommandLine { options, operands } = options.into_command_line();
    if has_option(&options, "--version") {
        print(concat!("Version: Skep ", env!("CARGO_PKG_VERSION")))?;
        return Ok(0);
    }
    if let [first, second, ..] = &operands[..] {
        eprintln!(
            "qsub: it takes one script, and was given {first} and {second}. \
             Pass arguments with -F \"a b\"."
        );
        return Ok(BAD_USAGE);
    }

    let mut piped_script = tempfile::NamedTempFile::new()?;
    let (path, name) = match operands.first() {
        Some(script) if script != "-" => {
            let path = Path::new(script);
            (path, local_files::name_in_job(path)?)
        }
        _ => {
            io::copy(&mut io::stdin(), &mut piped_script)?;
            (piped_script.path(), "STDIN".parse()?)
        }
    };
    let mut all_options = read_directives(path)?;
    all_options.extend(options.iter().cloned());

    // A PBS script expects the files of the folder from which it was submitted.
    let mut files = local_files::list(path, name.as_str())?;
    let folder_files = local_files::list(Path::new("."), "")?;
    files.extend(folder_files.into_iter().filter(|file| file.name != name));

    let spec = JobSpec {
        main: Some(name.to_string()),
        env: passed_variables(&all_options),
        qsub: Some(options),
        ..JobSpec::default()
    };
    let job = Submission { spec, files }.send(client).await?;
    report_notes("qsub", &job);
    if !has_option(&all_options, "-z") {
        print(full_id(&job))?;
    }
    Ok(0)
}

fn has_option(options: &[String], option: &str) -> bool {
    options.iter().any(|word| word == option)
}

/// Returns the words of the script's `#PBS` lines.
fn read_directives(script: &Path) -> anyhow::Result<Vec<String>> {
    let bytes = std::fs::read(script)
        .with_context(|| format!("Cannot read the script {}", script.display()))?;

    let mut words = Vec::new();
    for line in String::from_utf8_lossy(&bytes).lines() {
        let line = line.trim_start_matches('\u{feff}').trim();
        if let Some(directive) = line.strip_prefix("#PBS") {
            words.extend(shlex::split(directive).unwrap_or_default());
        }
    }
    Ok(words)
}

/// Returns the variables that `-V` and the bare names of `-v` take from the caller, if there are
/// any.
fn passed_variables(options: &[String]) -> Option<BTreeMap<String, String>> {
    let items = variable_items(options);
    let passes_all = has_option(options, "-V");

    let mut passed = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        let Some((name, value)) = name.to_str().zip(value.to_str()) else {
            continue;
        };
        let is_wanted = items.contains(&name) || (passes_all && !is_local_variable(name));
        let has_own_value = items
            .iter()
            .any(|item| item.split_once('=').is_some_and(|(given, _)| given == name));
        if is_wanted && !has_own_value {
            passed.insert(name.to_owned(), value.to_owned());
        }
    }
    (!passed.is_empty()).then_some(passed)
}

/// Returns the items of all lists that are given with `-v`. Each is `NAME` or `NAME=VALUE`.
fn variable_items(options: &[String]) -> Vec<&str> {
    let separate_lists = options
        .windows(2)
        .filter(|pair| pair[0] == "-v")
        .map(|pair| pair[1].as_str());
    let attached_lists = options.iter().filter_map(|word| word.strip_prefix("-v"));
    separate_lists
        .chain(attached_lists)
        .flat_map(|list| list.split(','))
        .collect()
}

fn is_local_variable(name: &str) -> bool {
    LOCAL_VARIABLES.contains(&name) || LOCAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

//! `qsub`. The server reads its options, as it does the script's, but for those that need this machine.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Context;
use skep_client::Client;
use skep_model::JobSpec;

use super::full_id;
use crate::{local, submit};

const WITHOUT_A_VALUE: [&str; 8] = ["-f", "-h", "-I", "-n", "-V", "-x", "-X", "-z"];
/// With `-V`, these would describe this machine and not the job's, or give away the user's login.
const NOT_PASSED: [&str; 12] = [
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "PWD", "OLDPWD", "TMPDIR", "HOSTNAME", "LANG",
    "SHLVL", "_",
];
const PREFIXES_NOT_PASSED: [&str; 9] = [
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
    /// Torque's options, such as -N NAME, -l nodes=2:ppn=4,walltime=10:00, -o FILE, -j oe, -v A=1 and -V;
    /// then for qsub the script, which is otherwise read from standard input, and for qalter the jobs
    #[arg(allow_hyphen_values = true, value_name = "OPTION|OPERAND")]
    words: Vec<String>,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
}

impl Options {
    /// The options with their values, and the other words.
    pub(super) fn split(self) -> (Vec<String>, Vec<String>) {
        let mut options = Vec::new();
        let mut operands = Vec::new();
        let mut words = self.words.into_iter();
        while let Some(word) = words.next() {
            if word.starts_with('-') && word != "-" {
                let value = (word.len() == 2 && !WITHOUT_A_VALUE.contains(&&*word))
                    .then(|| words.next())
                    .flatten();
                options.extend([word].into_iter().chain(value));
            } else {
                operands.push(word);
            }
        }
        (options, operands)
    }
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<u8> {
    let (given, mut scripts) = options.split();
    if given.iter().any(|word| word == "--version") {
        writeln!(
            std::io::stdout(),
            "Version: Skep {}",
            env!("CARGO_PKG_VERSION")
        )?;
        return Ok(0);
    } else if let [first, second, ..] = &scripts[..] {
        eprintln!(
            "qsub: it takes one script, and was given {first} and {second}. Pass arguments with -F \"a b\"."
        );
        return Ok(2);
    }
    let script = scripts.pop();

    let mut piped = tempfile::NamedTempFile::new()?;
    let (path, name) = match script.as_deref().filter(|&script| script != "-") {
        Some(script) => (Path::new(script), local::name_of(script.as_ref())?),
        None => {
            std::io::copy(&mut std::io::stdin(), &mut piped)?;
            (piped.path(), "STDIN".parse()?)
        }
    };
    let text = std::fs::read(path)
        .with_context(|| format!("Cannot read the script {}", path.display()))?;
    let mut files = local::files(path, name.as_str())?;
    files.extend(
        local::files(".".as_ref(), "")?
            .into_iter()
            .filter(|file| file.name != name),
    );

    let text = String::from_utf8_lossy(&text);
    let directives = text.lines().filter_map(|line| {
        shlex::split(
            line.trim_start_matches('\u{feff}')
                .trim()
                .strip_prefix("#PBS")?,
        )
    });
    let all: Vec<String> = directives.flatten().chain(given.clone()).collect();
    let spec = JobSpec {
        main: Some(name.to_string()),
        env: environment(&all),
        qsub: Some(given),
        ..JobSpec::default()
    };
    let job = submit::send(client, (spec, files)).await?;
    job.notes
        .iter()
        .chain(job.outcome.iter().map(|outcome| &outcome.message))
        .for_each(|note| eprintln!("qsub: {note}"));
    if !all.iter().any(|word| word == "-z") {
        writeln!(std::io::stdout(), "{}", full_id(&job))?;
    }
    Ok(0)
}

/// What `-V` and the bare names of `-v` take from the caller.
fn environment(options: &[String]) -> Option<BTreeMap<String, String>> {
    let after_flag = options
        .windows(2)
        .filter(|pair| pair[0] == "-v")
        .map(|pair| &*pair[1]);
    let lists = after_flag.chain(options.iter().filter_map(|word| word.strip_prefix("-v")));
    let items: Vec<&str> = lists.flat_map(|list| list.split(',')).collect();
    let passes_all = options.iter().any(|word| word == "-V");
    let is_passed = |name: &str| {
        let is_local = NOT_PASSED.contains(&name)
            || PREFIXES_NOT_PASSED
                .iter()
                .any(|prefix| name.starts_with(prefix));
        let has_own_value = items
            .iter()
            .any(|item| item.split_once('=').is_some_and(|(given, _)| given == name));
        !has_own_value && (items.contains(&name) || (passes_all && !is_local))
    };
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Some(
        variables
            .filter(|(name, _)| is_passed(name))
            .collect::<BTreeMap<_, _>>(),
    )
    .filter(|passed| !passed.is_empty())
}

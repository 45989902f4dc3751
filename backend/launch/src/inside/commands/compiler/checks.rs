//! Runs the compile that only checks the buffers of MPI calls, and prints its warnings.
//!
//! It comes after the real compile has succeeded, writes no file of the build's, and may fail
//! without a word. So it cannot change what the build makes, or whether that works.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use skep_diagnosis::build_checks::{self, BuildWarning};

use super::checked_line::{CheckedLine, is_fortran};
use crate::inside::calls::{Call, call_init};

/// One source's check may take this much longer than the real compile did.
const EXTRA_TIME: Duration = Duration::from_secs(10);
/// A large build goes unchecked from when its checks have taken this long together.
const TIME_FOR_ALL: Duration = Duration::from_secs(20);
/// After this long without a check, a shell is taken to have begun another build.
const PAUSE_BETWEEN_BUILDS: Duration = Duration::from_secs(600);
/// This file has a line for each check, with the milliseconds that it took.
const TIMES_FILE: &str = "/tmp/.skep-check-times";
const MAX_DUMP_BYTES: u64 = 32 << 20;
const MAX_SEARCHED_FILES: usize = 50;

/// The checks of one call of a compiler.
pub(super) struct Checks(CheckedLine);

impl Checks {
    /// Returns `None` if there is nothing to check. `arguments` are those of the real compile.
    pub fn of(arguments: &[OsString]) -> Option<Self> {
        let mut line = CheckedLine::parse(arguments)?;
        line.sources
            .retain(|source| calls_mpi(source, &line.include_folders));
        (!line.sources.is_empty()).then_some(Self(line))
    }

    /// `compile` is the real compile, which has succeeded in `compile_time`.
    ///
    /// The checks read whatever the compiler prints, and no surprise in that may fail a build or hold
    /// it up. So if they panic or take too long, this ends the process with success.
    pub fn run(&self, compile: &Command, compile_time: Duration) {
        std::panic::set_hook(Box::new(|_| std::process::exit(0)));
        let longest = TIME_FOR_ALL + compile_time + EXTRA_TIME;
        std::thread::spawn(move || {
            std::thread::sleep(longest);
            let _ = add_time_spent(longest);
            std::process::exit(0);
        });

        for source in &self.0.sources {
            if time_spent() >= TIME_FOR_ALL {
                return;
            }
            let began = Instant::now();
            let warnings = self.check(compile, source, compile_time + EXTRA_TIME);
            let _ = add_time_spent(began.elapsed());

            for warning in warnings.unwrap_or_default() {
                // One write keeps the line whole among those of a parallel build.
                let _ = io::stderr().write_all(format!("{warning}\n").as_bytes());
                let _ = call_init(&Call::BuildWarning(warning.to_string()));
            }
        }
    }

    fn check(
        &self,
        compile: &Command,
        source: &Path,
        time_limit: Duration,
    ) -> io::Result<Vec<BuildWarning>> {
        let folder = tempfile::tempdir()?;
        let mut command = Command::new("timeout");
        command
            .args(["--signal=KILL", &time_limit.as_secs().to_string()])
            .arg(compile.get_program());
        command.envs(
            compile
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        // With these, the compiler would write a makefile's dependencies once more.
        command
            .env_remove("DEPENDENCIES_OUTPUT")
            .env_remove("SUNPRO_DEPENDENCIES");

        if is_fortran(source) {
            command
                .arg("-J")
                .arg(folder.path())
                .arg(build_checks::FORTRAN_CHECKING_FLAG);
        } else {
            fs::write(folder.path().join("mpi.h"), build_checks::checking_header())?;
            command.arg("-I").arg(folder.path());
        }
        command
            .args(&self.0.flags)
            .args(build_checks::CHECKING_FLAGS.split_whitespace())
            .arg(source);

        let Some(dump) = output_of(command)? else {
            return Ok(Vec::new());
        };
        Ok(if is_fortran(source) {
            build_checks::check_fortran(&dump)
        } else {
            build_checks::check_c(&dump)
        })
    }
}

/// Returns `None` if the command fails, or prints too much.
fn output_of(mut command: Command) -> io::Result<Option<String>> {
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut output = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        stdout.take(MAX_DUMP_BYTES).read_to_end(&mut output)?;
    }
    let is_whole = child.wait()?.success() && (output.len() as u64) < MAX_DUMP_BYTES;
    Ok(is_whole.then(|| String::from_utf8_lossy(&output).into_owned()))
}

/// Returns whether a source, or a header that it includes in quotes, names a checked function.
fn calls_mpi(source: &Path, include_folders: &[PathBuf]) -> bool {
    let mut seen = BTreeSet::new();
    let mut pending = vec![source.to_owned()];
    while let Some(path) = pending.pop() {
        if seen.len() >= MAX_SEARCHED_FILES || !seen.insert(path.clone()) {
            continue;
        }
        let bytes = fs::read(&path).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        if build_checks::names_checked_call(&text) {
            return true;
        }

        for name in text.lines().filter_map(quoted_include) {
            let folders = path
                .parent()
                .into_iter()
                .chain(include_folders.iter().map(PathBuf::as_path));
            pending.extend(
                folders
                    .map(|folder| folder.join(name))
                    .find(|header| header.is_file()),
            );
        }
    }
    false
}

/// MPI's own header names every function, and calls none.
fn quoted_include(line: &str) -> Option<&str> {
    let directive = line.trim_start().strip_prefix('#')?.trim_start();
    let name = directive.strip_prefix("include")?.split('"').nth(1)?;
    (name != "mpi.h").then_some(name)
}

fn time_spent() -> Duration {
    let pause = fs::metadata(TIMES_FILE)
        .and_then(|file| file.modified())
        .ok()
        .and_then(|time| time.elapsed().ok());
    if pause.is_some_and(|pause| pause > PAUSE_BETWEEN_BUILDS) {
        let _ = fs::remove_file(TIMES_FILE);
    }
    let times = fs::read_to_string(TIMES_FILE).unwrap_or_default();
    let milliseconds = times.lines().filter_map(|line| line.parse::<u32>().ok());
    Duration::from_millis(milliseconds.map(u64::from).sum())
}

fn add_time_spent(time: Duration) -> io::Result<()> {
    let mut file = fs::File::options()
        .create(true)
        .append(true)
        .open(TIMES_FILE)?;
    file.write_all(format!("{}\n", time.as_millis()).as_bytes())
}

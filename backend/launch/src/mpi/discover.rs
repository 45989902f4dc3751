//! Finds the MPIs on this machine.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use super::{Installation, Kind};

/// The folders that may have an MPI's commands, each with the suffix that the commands have there.
/// The first MPI that is found is the default.
const USUAL_PLACES: [(&str, &str); 6] = [
    ("/usr/bin", ".openmpi"),
    ("/usr/lib64/openmpi/bin", ""),
    ("/usr/bin", ""),
    ("/usr/local/bin", ""),
    ("/usr/bin", ".mpich"),
    ("/usr/lib64/mpich/bin", ""),
];

const PRINT_MPI4PY_LIBRARY: &str = "import mpi4py; mpi4py.rc.initialize = False; \
                                    from mpi4py import MPI; print(MPI.Get_library_version())";

/// Returns the system's MPIs, and then those at `prefixes`, each of which must hold one.
pub fn discover(prefixes: &[PathBuf]) -> anyhow::Result<Vec<Installation>> {
    let mut found: Vec<Installation> = USUAL_PLACES
        .iter()
        .filter_map(|(bin, suffix)| examine(Path::new(bin), suffix))
        .collect();
    found.sort_by_key(|mpi| mpi.kind == Kind::Mpich);

    for prefix in prefixes {
        let mpi = at_prefix(prefix)?;
        // An admin's own build takes the place of the system's of the same version.
        match found.iter_mut().find(|other| other.name == mpi.name) {
            Some(same) => *same = mpi,
            None => found.push(mpi),
        }
    }

    let mut names = HashSet::new();
    found.retain(|mpi| names.insert(mpi.name.clone()));

    let mut pythons = Pythons::default();
    for mpi in &mut found {
        mpi.python = pythons.find_for(mpi);
    }
    Ok(found)
}

/// Fails unless each of the prefixes holds an MPI that can be used.
pub fn check_prefixes(prefixes: &[PathBuf]) -> anyhow::Result<()> {
    for prefix in prefixes {
        at_prefix(prefix)?;
    }
    Ok(())
}

fn at_prefix(prefix: &Path) -> anyhow::Result<Installation> {
    let missing = || {
        format!(
            "{} is not an MPI's prefix: its bin/mpirun is not Open MPI 4 or 5 or MPICH.",
            prefix.display()
        )
    };
    let mpi = prefix
        .canonicalize()
        .ok()
        .and_then(|prefix| examine(&prefix.join("bin"), ""))
        .with_context(missing)?;
    ensure!(
        !mpi.bin.to_string_lossy().contains([' ', ':', '\'']),
        "MPI does not work from a path like {}.",
        prefix.display()
    );
    Ok(mpi)
}

/// Returns what the command prints, if it succeeds.
pub(crate) fn stdout_of(command: &mut Command) -> Option<String> {
    let output = command
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Returns a command that runs as a job would run it, without what the worker's own environment
/// adds.
fn clean_command(program: &Path, mpi: &Installation) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", "/nonexistent")
        .current_dir("/");
    if let Some(path) = mpi.library_path() {
        command.env("LD_LIBRARY_PATH", path);
    }
    command
}

/// Returns the name of the MPI whose commands are in `bin`, if it is one that we support.
pub(crate) fn name_of_mpi_in(bin: &Path) -> Option<String> {
    Some(examine(bin, "")?.name)
}

/// Returns the MPI whose commands are in `bin`, if there is one that we support.
fn examine(bin: &Path, suffix: &str) -> Option<Installation> {
    let prefix = bin
        .parent()
        .filter(|prefix| *prefix != Path::new("/usr"))
        .map(Path::to_owned);
    let mut mpi = Installation {
        name: String::new(),
        kind: Kind::Mpich,
        bin: bin.into(),
        suffix: suffix.into(),
        prefix,
        python: None,
    };

    let banner = stdout_of(clean_command(&mpi.command("mpirun"), &mpi).arg("--version"))?;
    let word_after = |label: &str| banner.split_once(label)?.1.split_whitespace().next();
    if let Some(version) = word_after("(Open MPI)").or(word_after("(OpenRTE)"))
        && let Some(kind) = open_mpi_kind(version)
    {
        mpi.kind = kind;
        mpi.name = format!("openmpi/{version}");
    } else if banner.starts_with("HYDRA") {
        mpi.name = format!("mpich/{}", word_after("Version:")?);
    } else {
        return None;
    }
    Some(mpi)
}

pub(super) fn open_mpi_kind(version: &str) -> Option<Kind> {
    match version.split_once('.')? {
        ("4", _) => Some(Kind::OpenMpi4),
        ("5", _) => Some(Kind::OpenMpi5),
        _ => None,
    }
}

/// A Python, and the path on which it looks for libraries.
type PythonSetting = (PathBuf, Option<String>);

/// The MPI library that each Python's mpi4py has loaded, if any. The system's MPIs have the same
/// candidates, and asking one of those takes longer than all the rest of the search.
#[derive(Default)]
struct Pythons(HashMap<PythonSetting, Option<String>>);

impl Pythons {
    /// Finds a Python whose mpi4py uses this MPI. The first `python3` on the path often lacks
    /// mpi4py, or has it for another MPI.
    fn find_for(&mut self, mpi: &Installation) -> Option<PathBuf> {
        let (family, version) = mpi.name.split_once('/')?;
        let label = if family == "mpich" {
            "MPICH"
        } else {
            "Open MPI"
        };

        let candidates = [
            mpi.bin.join("python3"),
            "/usr/local/bin/python3".into(),
            "/usr/bin/python3".into(),
        ];
        candidates.into_iter().find(|python| {
            self.library_of(python, mpi)
                .is_some_and(|library| library.starts_with(label) && library.contains(version))
        })
    }

    fn library_of(&mut self, python: &Path, mpi: &Installation) -> Option<&str> {
        let ask = || stdout_of(clean_command(python, mpi).args(["-c", PRINT_MPI4PY_LIBRARY]));
        let setting = (python.to_owned(), mpi.library_path());
        self.0.entry(setting).or_insert_with(ask).as_deref()
    }
}

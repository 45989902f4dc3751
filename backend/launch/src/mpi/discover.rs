//! Finds the MPIs on this machine.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use super::{Installation, Kind};

/// Folders of commands, with the suffix that they have there. The first that is found is the default.
const USUAL_PLACES: [(&str, &str); 6] = [
    ("/usr/bin", ".openmpi"),
    ("/usr/lib64/openmpi/bin", ""),
    ("/usr/bin", ""),
    ("/usr/local/bin", ""),
    ("/usr/bin", ".mpich"),
    ("/usr/lib64/mpich/bin", ""),
];

const MPI4PY_LIBRARY: &str = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.Get_library_version())";

/// The system's MPIs, and then those at `prefixes`, each of which must hold one.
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
    let mut names = std::collections::HashSet::new();
    found.retain(|mpi| names.insert(mpi.name.clone()));
    std::thread::scope(|scope| {
        for mpi in &mut found {
            scope.spawn(|| mpi.python = python_for(mpi));
        }
    });
    Ok(found)
}

pub fn check_prefixes(prefixes: &[PathBuf]) -> anyhow::Result<()> {
    prefixes
        .iter()
        .try_for_each(|prefix| at_prefix(prefix).map(drop))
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

fn printed_by(command: &mut Command) -> Option<String> {
    let output = command
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// As a job would run it, and not with what the worker's own environment adds.
fn plainly(program: &Path, mpi: &Installation) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", "/nonexistent")
        .current_dir("/");
    command.envs(mpi.library_path().map(|path| ("LD_LIBRARY_PATH", path)));
    command
}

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
    let said = printed_by(plainly(&mpi.command("mpirun"), &mpi).arg("--version"))?;
    let after = |label: &str| said.split_once(label)?.1.split_whitespace().next();
    (mpi.kind, mpi.name) = match after("(Open MPI)").or(after("(OpenRTE)")) {
        Some(version) if version.starts_with("4.") => {
            (Kind::OpenMpi4, format!("openmpi/{version}"))
        }
        Some(version) if version.starts_with("5.") => {
            (Kind::OpenMpi5, format!("openmpi/{version}"))
        }
        _ => (
            Kind::Mpich,
            format!(
                "mpich/{}",
                after("Version:").filter(|_| said.starts_with("HYDRA"))?
            ),
        ),
    };
    Some(mpi)
}

/// The first `python3` on the path often lacks mpi4py, or has it for another MPI.
fn python_for(mpi: &Installation) -> Option<PathBuf> {
    let (family, version) = mpi.name.split_once('/')?;
    let label = if family == "mpich" {
        "MPICH"
    } else {
        "Open MPI"
    };
    [
        mpi.bin.join("python3"),
        "/usr/local/bin/python3".into(),
        "/usr/bin/python3".into(),
    ]
    .into_iter()
    .find(|python| {
        let library = printed_by(plainly(python, mpi).args(["-c", MPI4PY_LIBRARY]));
        library.is_some_and(|library| library.starts_with(label) && library.contains(version))
    })
}

//! Checks the sandbox, and finds the MPIs, compilers and build tools that jobs can use.

use skep_launch::Installation;
use skep_model::{EnvironmentTools, Toolchain};

use super::environments::{check_micromamba, check_pip};
use super::self_test::describe_sandbox_fault;
use super::trial::run_trial;
use super::{Check, Verdict};
use crate::node::{Node, machine};

/// This runs inside the sandbox, since only what is visible there counts.
const PRINT_VERSIONS: &str = r#"
for tool in mpicc mpicxx mpifort make cmake; do
    echo "$tool=$($tool --version 2>/dev/null | head -n 1)"
done
if command -v nvcc > /dev/null && said=$(nvcc --version 2>&1); then
    echo "nvcc=$(printf '%s\n' "$said" | grep -m 1 release || echo nvcc)"
fi
"#;

pub(crate) struct Examination {
    pub(super) checks: Vec<Check>,
    pub toolchain: Toolchain,
    pub environments: EnvironmentTools,
}

impl Examination {
    /// Returns the first reason why the node cannot run jobs.
    pub fn fault(&self) -> Option<String> {
        self.checks
            .iter()
            .find(|check| check.verdict == Verdict::Broken)
            .map(|check| check.text.clone())
    }
}

/// Makes the checks that a worker makes before it offers itself to the server.
pub(crate) async fn examine(node: &Node) -> Examination {
    let mut toolchain = Toolchain {
        arch: std::env::consts::ARCH.to_owned(),
        ..Toolchain::default()
    };
    let environments = skep_launch::find_environment_tools();
    let versions = match run_trial(node, "", PRINT_VERSIONS).await {
        Ok(output) => output,
        Err(fault) => {
            let checks = vec![Check::broken("sandbox", describe_sandbox_fault(&fault))];
            return Examination {
                checks,
                toolchain,
                environments,
            };
        }
    };

    let broken_mpis = node.broken_mpis.borrow().clone();
    toolchain.mpis = node
        .mpis
        .iter()
        .map(Installation::summary)
        .filter(|mpi| !broken_mpis.contains_key(&mpi.name))
        .collect();
    toolchain.c = version_of("mpicc", &versions);
    toolchain.cxx = version_of("mpicxx", &versions);
    toolchain.fortran = version_of("mpifort", &versions);
    toolchain.cuda = version_of("nvcc", &versions);

    let checks = vec![
        describe_working_sandbox(),
        check_mpi(&toolchain, broken_mpis.into_values().collect()),
        check_compiler("C compiler", toolchain.c.as_deref(), "gcc"),
        check_compiler("C++ compiler", toolchain.cxx.as_deref(), "g++"),
        check_compiler("Fortran compiler", toolchain.fortran.as_deref(), "gfortran"),
        check_tool("Make", "make", &versions),
        check_tool("CMake", "cmake", &versions),
        check_python(&toolchain),
        check_pip(&environments),
        check_micromamba(&environments),
    ];
    Examination {
        checks,
        toolchain,
        environments,
    }
}

/// Finds a tool's version in the output of [`PRINT_VERSIONS`].
fn version_of(tool: &str, versions: &str) -> Option<String> {
    let version = versions
        .lines()
        .find_map(|line| line.strip_prefix(tool)?.strip_prefix('='))?;
    (!version.is_empty()).then(|| version.to_owned())
}

fn describe_working_sandbox() -> Check {
    let user_id = if machine::is_root() {
        "an id that only its owner has"
    } else {
        "this user's id"
    };
    Check::good(
        "sandbox",
        format!("bubblewrap works; each job runs under {user_id}"),
    )
}

/// `faults` has a sentence on each MPI that is installed but has failed its test.
fn check_mpi(toolchain: &Toolchain, faults: Vec<String>) -> Check {
    let names: Vec<&str> = toolchain.mpis.iter().map(|mpi| &*mpi.name).collect();
    if !names.is_empty() {
        Check::good("MPI", names.join(", "))
    } else if !faults.is_empty() {
        Check::broken("MPI", faults.join(" "))
    } else {
        Check::broken(
            "MPI",
            "There is no Open MPI 4 or 5 or MPICH. Install one (apt install openmpi-bin \
             libopenmpi-dev), or name its prefix with --mpi.",
        )
    }
}

fn check_compiler(subject: &'static str, version: Option<&str>, package: &str) -> Check {
    match version {
        Some(version) => Check::good(subject, version),
        None => Check::lacking(
            subject,
            format!(
                "It is missing, so only binaries can run. Install it: apt install {package} \
                 libopenmpi-dev"
            ),
        ),
    }
}

fn check_tool(subject: &'static str, tool: &str, versions: &str) -> Check {
    match version_of(tool, versions) {
        Some(version) => Check::good(subject, version),
        None => Check::lacking(
            subject,
            format!("It is missing. Install it: apt install {tool}"),
        ),
    }
}

fn check_python(toolchain: &Toolchain) -> Check {
    match toolchain.mpis.iter().find(|mpi| mpi.mpi4py) {
        Some(mpi) => Check::good("Python", format!("mpi4py works with {}", mpi.name)),
        None => Check::lacking(
            "Python",
            "No Python has mpi4py, so Python jobs cannot run. Install it: apt install \
             python3-mpi4py",
        ),
    }
}

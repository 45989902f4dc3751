//! Each MPI's commands, as a job sees them.
//!
//! The compilers are short scripts that add what ordinary and older code counts on, for makefiles and
//! batch scripts as much as for Skep's own command. The defaults come first, so the user's flags win.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::Installation;

struct Compiler {
    wrapper: &'static str,
    /// With Intel's, which scripts from other sites call.
    names: &'static [&'static str],
    /// The variables that name what the wrapper calls, and the system's own compiler.
    fallback: ([&'static str; 2], &'static str),
    defaults: &'static str,
    /// What strict mode adds to [`SANITIZERS`].
    checks: &'static str,
}

/// Optimisation would merge calls that look alike, and a finding would then name the wrong line. Only GCC has these.
const EXACT_LINES: &str =
    "-g -fno-crossjumping -fno-tree-tail-merge -fno-optimize-sibling-calls -fno-ipa-icf";

/// AddressSanitizer says more of an overrun than the check of objects' sizes, which would come first.
const SANITIZERS: &str = "-fsanitize=address,undefined -fno-sanitize=object-size -fno-sanitize-recover=all -fno-omit-frame-pointer";

const COMPILERS: [Compiler; 3] = [
    Compiler {
        wrapper: "mpicc",
        names: &["mpicc", "mpiicc", "mpiicx", "mpigcc"],
        fallback: (["OMPI_CC", "MPICH_CC"], "gcc"),
        // GCC 10 stopped merging globals from headers, 14 made errors of these, and 15 moved to C23.
        defaults: "-std=gnu17 -fcommon -Wno-error=implicit-function-declaration -Wno-error=implicit-int \
                   -Wno-error=int-conversion -Wno-error=incompatible-pointer-types",
        checks: "",
    },
    Compiler {
        wrapper: "mpicxx",
        names: &["mpicxx", "mpic++", "mpiCC", "mpiicpc", "mpiicpx", "mpigxx"],
        fallback: (["OMPI_CXX", "MPICH_CXX"], "g++"),
        defaults: "",
        checks: "-D_GLIBCXX_ASSERTIONS",
    },
    Compiler {
        wrapper: "mpifort",
        names: &["mpifort", "mpif90", "mpif77", "mpiifort", "mpiifx"],
        fallback: (["OMPI_FC", "MPICH_FC"], "gfortran"),
        // Code that includes mpif.h passes buffers of many types to one routine.
        defaults: "-ffree-line-length-none -fallow-argument-mismatch -fallow-invalid-boz",
        checks: "-fcheck=bounds",
    },
];

/// Compilers that a script gets under these names only if the node has nothing else by that name.
pub(crate) const OTHER_SITES_COMPILERS: &str = "/run/skep/mpi/other-sites";

pub(crate) fn folder(etc: &Path, mpi: &Installation) -> PathBuf {
    etc.join("skep/mpi").join(mpi.name.replace('/', "-"))
}

pub(crate) fn write(etc: &Path, mpi: &Installation) -> io::Result<()> {
    let folder = folder(etc, mpi);
    fs::create_dir(&folder)?;
    fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    for compiler in COMPILERS
        .iter()
        .filter(|compiler| mpi.command(compiler.wrapper).exists())
    {
        let script = script(mpi, compiler);
        for name in compiler.names {
            fs::write(folder.join(name), &script)?;
            fs::set_permissions(folder.join(name), Permissions::from_mode(0o755))?;
        }
    }
    for helper in ["orted", "prted", "ompi_info", "mpichversion"]
        .into_iter()
        .filter(|helper| mpi.bin.join(helper).exists())
    {
        symlink(mpi.bin.join(helper), folder.join(helper))?;
    }
    let python = mpi
        .python
        .as_deref()
        .unwrap_or(Path::new("/usr/bin/python3"));
    ["python3", "python"]
        .into_iter()
        .filter(|_| python.exists())
        .try_for_each(|name| symlink(python, folder.join(name)))
}

fn script(mpi: &Installation, compiler: &Compiler) -> String {
    let real = mpi.command(compiler.wrapper);
    let shown = std::process::Command::new(&real)
        .arg("-show")
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let shown = String::from_utf8_lossy(&shown);
    let called = shown.split_whitespace().next().unwrap_or_default();
    // A packaged MPI may name the compiler that built it, which is not here.
    let is_here = ["/usr/bin", "/usr/local/bin"]
        .iter()
        .any(|bin| Path::new(bin).join(called).is_file());
    let ([open_mpi, mpich], gnu) = compiler.fallback;
    let choice = if is_here {
        String::new()
    } else {
        format!("export {open_mpi}={gnu} {mpich}={gnu}\n")
    };
    let defaults = if !is_here || called.ends_with(gnu) {
        compiler.defaults
    } else {
        ""
    };
    let real = real.display();
    let exact_lines = if !is_here || (called.ends_with(gnu) && !called.contains("clang")) {
        EXACT_LINES
    } else {
        ""
    };
    let (strict, checks) = (
        skep_diagnosis::STRICT_VARIABLE,
        if defaults == compiler.defaults {
            compiler.checks
        } else {
            ""
        },
    );
    // Questions, such as CMake asks, get the wrapper's own answer. -Werror is meant to cover everything.
    format!(
        "#!/bin/sh
{choice}case \"$1\" in ''|-show*|--show*|--version|--help|-v|-compile[-_]info|-link[-_]info) exec '{real}' \"$@\" ;; esac
case \"${{{open_mpi}:-{gnu}}} ${{{mpich}:-{gnu}}} $*\" in *' -cc='*|*' -cxx='*|*' -fc='*) ;; '{gnu} {gnu} '*) set -- {exact_lines} \"$@\" ;; esac
case \"${strict} $* \" in *' -static '*|*' -fsanitize='*) ;; 1*) set -- {SANITIZERS} {checks} \"$@\" ;; esac
case \" $* \" in *' -Werror '*) exec '{real}' \"$@\" -lm ;; esac
exec '{real}' {defaults} \"$@\" -lm
"
    )
}

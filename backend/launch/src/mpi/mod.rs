//! Everything that is particular to Open MPI 4, Open MPI 5 and MPICH.

mod discover;
mod mapping;
mod network;
pub(crate) mod options;
pub(crate) mod settings;
pub(crate) mod shims;

use std::fs::File;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::endian::AnyEndian;
use serde::{Deserialize, Serialize};
use skep_model::{Chunk, ENVIRONMENT_FOLDER};

use crate::environment::ENVIRONMENT_BIN;

pub use discover::{check_prefixes, discover};
pub(crate) use discover::{name_of_mpi_in, stdout_of};
pub(crate) use network::{DISCARD_PORT, Network};

/// Wheels that are built for MPICH ask for its library by this name. Debian gives it another.
const MPICH_LIBRARY: &str = "libmpi.so.12";

/// The processes that a stop request leaves alone, since they would kill the ranks at once.
pub(crate) const LAUNCHERS: [&str; 10] = [
    "orterun",
    "orted",
    "prterun",
    "prte",
    "prted",
    "hydra_pmi_proxy",
    "mpiexec.hydra",
    "mpirun.mpich",
    "mpirun.openmpi",
    "mpiexec.openmpi",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    OpenMpi4,
    OpenMpi5,
    Mpich,
}

/// One MPI on this node.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Installation {
    /// Its family and version, such as `openmpi/4.1.6`.
    pub name: String,
    kind: Kind,
    bin: PathBuf,
    /// The ending of its commands' names. Debian keeps several MPIs in one folder, as
    /// `mpicc.openmpi` and `mpicc.mpich`.
    suffix: String,
    /// The folder that it is installed in, or `None` if the loader finds its libraries by itself.
    pub prefix: Option<PathBuf>,
    /// A Python whose mpi4py uses this MPI.
    python: Option<PathBuf>,
}

impl Installation {
    /// Returns the MPI of this name that a task's environment brings.
    pub(crate) fn in_environment(name: &str) -> Option<Self> {
        let kind = match name.split_once('/')? {
            ("mpich", _) => Kind::Mpich,
            ("openmpi", version) => discover::open_mpi_kind(version)?,
            _ => return None,
        };
        Some(Self {
            name: name.into(),
            kind,
            bin: ENVIRONMENT_BIN.into(),
            suffix: String::new(),
            prefix: Some(ENVIRONMENT_FOLDER.into()),
            python: None,
        })
    }

    pub(crate) fn is_in_environment(&self) -> bool {
        self.bin == Path::new(ENVIRONMENT_BIN)
    }

    pub(crate) fn set_python(&mut self, python: Option<PathBuf>) {
        self.python = python;
    }

    /// Returns the path of its C library, if that is in one of the usual places.
    pub(crate) fn library(&self) -> Option<PathBuf> {
        let names: &[&str] = match self.kind {
            Kind::Mpich => &[MPICH_LIBRARY, "libmpich.so.12"],
            Kind::OpenMpi4 | Kind::OpenMpi5 => &["libmpi.so.40"],
        };
        let prefix = self.prefix.as_deref().unwrap_or(Path::new("/usr"));
        let folders = [
            "lib".into(),
            "lib64".into(),
            format!("lib/{}-linux-gnu", std::env::consts::ARCH),
        ];
        let mut paths = names.iter().flat_map(|name| {
            folders
                .iter()
                .map(move |folder| prefix.join(folder).join(name))
        });
        paths.find(|path| path.exists())
    }

    /// Returns the name by which mpi4py's wheel knows the interface of this family of MPIs.
    pub(crate) fn mpi4py_abi(&self) -> &'static str {
        if self.kind == Kind::Mpich {
            "mpich"
        } else {
            "openmpi"
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn python(&self) -> Option<&Path> {
        self.python.as_deref()
    }

    pub(crate) fn command(&self, name: &str) -> PathBuf {
        self.bin.join(format!("{name}{}", self.suffix))
    }

    pub fn summary(&self) -> skep_model::Mpi {
        let prefix = self
            .prefix
            .as_ref()
            .map(|prefix| prefix.display().to_string());
        skep_model::Mpi {
            name: self.name.clone(),
            prefix,
            mpi4py: self.python.is_some(),
        }
    }

    /// Returns the folders of its libraries, in the form of `LD_LIBRARY_PATH`.
    pub(crate) fn library_path(&self) -> Option<String> {
        let prefix = self.prefix.as_ref()?.display();
        Some(format!("{prefix}/lib:{prefix}/lib64"))
    }
}

/// Open MPI gives this harmless warning when our remote shell starts faster than it can set that
/// process's group, which the shell has by then done for itself.
const NOISE: &str = "sh: Warning: setpgid(";

/// Removes [`NOISE`] from a launcher's output, and returns `None` if nothing else is left.
pub(crate) fn without_noise(mut chunk: Chunk) -> Option<Chunk> {
    if chunk.rank.is_none() && chunk.text.contains(NOISE) {
        let lines = chunk.text.split_inclusive('\n');
        chunk.text = lines.filter(|line| !line.contains(NOISE)).collect();
    }
    (!chunk.text.is_empty()).then_some(chunk)
}

/// Removes [`NOISE`] from output that need not be text.
pub(crate) fn bytes_without_noise(output: &[u8]) -> Vec<u8> {
    let lines = output.split_inclusive(|&byte| byte == b'\n');
    let kept: Vec<&[u8]> = lines
        .filter(|line| !String::from_utf8_lossy(line).contains(NOISE))
        .collect();
    kept.concat()
}

/// Returns the family of MPIs that a program is linked to. A script is linked to none.
pub(crate) fn family_linked_by(program: &Path) -> Option<&'static str> {
    let file = File::open(program).ok()?;
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;

    let dynamic_entries = elf.dynamic().ok()??;
    let name_offsets: Vec<usize> = dynamic_entries
        .iter()
        .filter(|entry| entry.d_tag == elf::abi::DT_NEEDED)
        .map(|entry| entry.d_val() as usize)
        .collect();

    let header = *elf.section_header_by_name(".dynstr").ok()??;
    let names = elf.section_data_as_strtab(&header).ok()?;
    let libraries: Vec<&str> = name_offsets
        .into_iter()
        .filter_map(|offset| names.get(offset).ok())
        .collect();
    skep_model::linked_family(&libraries)
}

/// Returns how many ranks the launcher says that it has started.
pub(crate) fn launched_ranks() -> Option<String> {
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]
        .iter()
        .find_map(|name| std::env::var(name).ok())
}

/// The numbers that the launcher has given one rank.
#[derive(Clone, Copy)]
pub(crate) struct RankNumbers {
    pub world: u32,
    /// Its number among the ranks on its node.
    pub local: usize,
}

impl RankNumbers {
    /// Returns `None` unless a launcher has started this process.
    pub fn of_this_process() -> Option<Self> {
        let number = |names: [&str; 2]| {
            names
                .iter()
                .find_map(|name| std::env::var(name).ok()?.parse::<u32>().ok())
        };
        Some(Self {
            world: number(["OMPI_COMM_WORLD_RANK", "PMI_RANK"])?,
            local: number(["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"])? as usize,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_harmless_warning_of_the_launcher_is_dropped() {
        let warning = "[bee1:00002] plm:rsh: Warning: setpgid(7,7) failed in parent with \
                       errno=Permission denied(13)\n";
        let kept = |text: String| {
            without_noise(Chunk {
                rank: None,
                stream: skep_model::Stream::Stderr,
                text,
            })
            .map(|chunk| chunk.text)
        };
        assert_eq!(
            [kept(warning.into()), kept(format!("{warning}other\n"))],
            [None, Some("other\n".into())]
        );
    }
}

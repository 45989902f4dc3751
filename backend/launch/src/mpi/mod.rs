//! Everything that is particular to Open MPI 4, Open MPI 5 and MPICH.

mod discover;
mod network;
pub(crate) mod options;
pub(crate) mod settings;
pub(crate) mod shims;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use skep_model::Chunk;

pub use discover::{check_prefixes, discover};
pub(crate) use network::Network;

/// Processes that a stop request leaves alone, since they would kill the ranks at once.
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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Installation {
    pub name: String,
    kind: Kind,
    bin: PathBuf,
    /// Debian keeps several in one folder, as `mpicc.openmpi` and `mpicc.mpich`.
    suffix: String,
    /// `None` if the loader finds its libraries by itself.
    pub prefix: Option<PathBuf>,
    /// A Python whose mpi4py uses it.
    python: Option<PathBuf>,
}

impl Installation {
    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn python(&self) -> Option<&std::path::Path> {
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

    pub(crate) fn library_path(&self) -> Option<String> {
        self.prefix
            .as_ref()
            .map(|prefix| format!("{0}/lib:{0}/lib64", prefix.display()))
    }
}

/// Open MPI warns when our remote shell starts faster than it can set that process's group, which the
/// shell has by then done for itself. `None` if nothing else is left.
pub(crate) fn without_noise(mut chunk: Chunk) -> Option<Chunk> {
    const NOISE: &str = "sh: Warning: setpgid(";
    if chunk.rank.is_none() && chunk.text.contains(NOISE) {
        chunk.text = chunk
            .text
            .split_inclusive('\n')
            .filter(|line| !line.contains(NOISE))
            .collect();
    }
    Some(chunk).filter(|chunk| !chunk.text.is_empty())
}

/// `None` for a script, and for a program that links no MPI.
pub(crate) fn family_linked_by(program: &std::path::Path) -> Option<&'static str> {
    let mut elf = elf::ElfStream::<elf::endian::AnyEndian, _>::open_stream(
        std::fs::File::open(program).ok()?,
    )
    .ok()?;
    let needed: Vec<_> = elf
        .dynamic()
        .ok()??
        .iter()
        .filter(|entry| entry.d_tag == elf::abi::DT_NEEDED)
        .collect();
    let header = *elf.section_header_by_name(".dynstr").ok()??;
    let names = elf.section_data_as_strtab(&header).ok()?;
    skep_model::linked_family(
        &needed
            .iter()
            .filter_map(|entry| names.get(entry.d_val() as usize).ok())
            .collect::<Vec<_>>(),
    )
}

/// How many ranks the launcher says that it has started.
pub(crate) fn launched_ranks() -> Option<String> {
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]
        .iter()
        .find_map(|name| std::env::var(name).ok())
}

/// This process's rank, and its number among those on its node.
pub(crate) fn rank_numbers() -> Option<(u32, usize)> {
    let number = |names: [&str; 2]| {
        names
            .iter()
            .find_map(|name| std::env::var(name).ok()?.parse::<u32>().ok())
    };
    Some((
        number(["OMPI_COMM_WORLD_RANK", "PMI_RANK"])?,
        number(["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"])? as usize,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_harmless_warning_of_the_launcher_is_dropped() {
        let warning = "[bee1:00002] plm:rsh: Warning: setpgid(7,7) failed in parent with errno=Permission denied(13)\n";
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

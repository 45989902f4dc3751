//! MPI installations, and the loose names by which people and `module load` lines ask for one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One MPI on a node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Mpi {
    /// Such as `openmpi/4.1.4` or `mpich/4.0.2`.
    pub name: String,
    /// Where it is installed, unless it is the system's own.
    pub prefix: Option<String>,
    /// A Python there has mpi4py for it.
    pub mpi4py: bool,
}

impl Mpi {
    pub fn serves(&self, name: &str, needs_mpi4py: bool) -> bool {
        self.name == name && (self.mpi4py || !needs_mpi4py)
    }

    /// What these nodes have between them, the default first: the one that most of them have first.
    pub fn among<'a>(nodes: impl IntoIterator<Item = &'a [Self]>) -> Vec<Self> {
        let mut all: Vec<(Self, u32)> = Vec::new();
        for (place, mpi) in nodes.into_iter().flat_map(|mpis| mpis.iter().enumerate()) {
            let at = all
                .iter()
                .position(|(known, _)| known.name == mpi.name)
                .unwrap_or_else(|| {
                    all.push((mpi.clone(), 0));
                    all.len() - 1
                });
            all[at].0.mpi4py |= mpi.mpi4py;
            all[at].1 += u32::from(place == 0);
        }
        all.sort_by_key(|(_, firsts)| std::cmp::Reverse(*firsts));
        all.into_iter().map(|(mpi, _)| mpi).collect()
    }
}

/// Which family of MPI a program needs, by the names of the libraries that it links.
pub fn linked_family<S: AsRef<str>>(libraries: &[S]) -> Option<&'static str> {
    let needs = |starts: &[&str]| {
        libraries.iter().any(|library| {
            starts
                .iter()
                .any(|start| library.as_ref().starts_with(start))
        })
    };
    if needs(&["libmpich", "libmpi.so.12", "libmpifort."]) {
        Some("mpich")
    } else {
        needs(&["libmpi.so", "libmpi_"]).then_some("openmpi")
    }
}

/// A family, and as much of a version as was given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MpiRequest {
    pub family: &'static str,
    version: Vec<u32>,
}

impl MpiRequest {
    /// Reads `mpich`, `openmpi5`, `Open MPI 4.1`, `OpenMPI/4.1.1-GCC-10.3.0` or `mpi/openmpi-x86_64`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text
            .to_lowercase()
            .replace("x86_64", "")
            .replace("open-mpi", "openmpi")
            .replace("open mpi", "openmpi");
        let (family, rest) = ["openmpi", "mpich"]
            .into_iter()
            .find_map(|family| Some((family, text.split_once(family)?.1)))?;
        let number = rest
            .split(['/', '-', '_', ' ', '@'])
            .find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        let version = number
            .unwrap_or_default()
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect();
        Some(Self { family, version })
    }

    /// How many parts of the version agree, if the family does.
    fn agreement(&self, name: &str) -> Option<usize> {
        let other = Self::parse(name).filter(|other| other.family == self.family)?;
        Some(
            self.version
                .iter()
                .zip(&other.version)
                .take_while(|(a, b)| a == b)
                .count(),
        )
    }

    pub fn is_met_by(&self, name: &str) -> bool {
        self.agreement(name) == Some(self.version.len())
    }

    /// The first of this family whose version is nearest, since another site's exact one is seldom here.
    pub fn nearest<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let rated = names
            .into_iter()
            .filter_map(|name| Some((self.agreement(name)?, name)));
        rated
            .min_by_key(|(agreement, _)| std::cmp::Reverse(*agreement))
            .map(|(_, name)| name)
    }
}

#[cfg(test)]
mod tests {
    use super::MpiRequest;

    #[test]
    fn module_names_from_other_sites_find_the_nearest_mpi() {
        let nearest = |module| {
            MpiRequest::parse(module)?.nearest(["openmpi/4.1.4", "openmpi/5.0.7", "mpich/4.0.2"])
        };
        for module in [
            "openmpi",
            "OpenMPI/4.0.5-GCC-10.2.0",
            "mpi/openmpi-x86_64",
            "openmpi/gcc/1.10",
        ] {
            assert_eq!(nearest(module), Some("openmpi/4.1.4"), "{module}");
        }
        assert_eq!(
            [nearest("openmpi5"), nearest("mpich2/1.5"), nearest("gcc/9")],
            [Some("openmpi/5.0.7"), Some("mpich/4.0.2"), None]
        );
    }

    #[test]
    fn a_version_that_is_asked_for_must_be_met() {
        let wish = MpiRequest::parse("Open MPI 4.1").unwrap();
        assert!(
            wish.is_met_by("openmpi/4.1.4")
                && !wish.is_met_by("openmpi/4.10.0")
                && !wish.is_met_by("mpich/4.1")
        );
    }
}

//! MPI installations, and the loose names by which people and `module load` lines ask for one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One MPI on a node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Mpi {
    /// The MPI's family and version, such as `openmpi/4.1.4` or `mpich/4.0.2`.
    pub name: String,
    /// The folder in which it is installed. It is null for the system's own MPI.
    pub prefix: Option<String>,
    /// Whether a Python on the node has mpi4py for this MPI.
    pub mpi4py: bool,
}

impl Mpi {
    pub fn serves(&self, name: &str, needs_mpi4py: bool) -> bool {
        self.name == name && (self.mpi4py || !needs_mpi4py)
    }

    /// Returns every MPI that any of these nodes has. The first is the default of the most nodes.
    pub fn among<'a>(nodes: impl IntoIterator<Item = &'a [Self]>) -> Vec<Self> {
        // Each MPI is listed with the number of nodes whose default it is.
        let mut all: Vec<(Self, u32)> = Vec::new();
        for mpis in nodes {
            for (place, mpi) in mpis.iter().enumerate() {
                let as_default = u32::from(place == 0);
                match all.iter_mut().find(|(known, _)| known.name == mpi.name) {
                    Some((known, defaults)) => {
                        known.mpi4py |= mpi.mpi4py;
                        *defaults += as_default;
                    }
                    None => all.push((mpi.clone(), as_default)),
                }
            }
        }
        all.sort_by_key(|(_, defaults)| std::cmp::Reverse(*defaults));
        all.into_iter().map(|(mpi, _)| mpi).collect()
    }
}

/// Returns the family of MPI that a program needs, judging by the libraries that it links.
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

/// The MPI that somebody asks for: a family, and as much of a version as was given.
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
            .find(|word| word.starts_with(|first: char| first.is_ascii_digit()));
        let version = number
            .unwrap_or_default()
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect();
        Some(Self { family, version })
    }

    /// Counts the parts of the version that agree. Returns `None` if the family differs.
    fn agreement(&self, name: &str) -> Option<usize> {
        let other = Self::parse(name).filter(|other| other.family == self.family)?;
        Some(
            self.version
                .iter()
                .zip(&other.version)
                .take_while(|(wanted, found)| wanted == found)
                .count(),
        )
    }

    pub fn is_met_by(&self, name: &str) -> bool {
        self.agreement(name) == Some(self.version.len())
    }

    /// Returns the MPI of this family whose version is nearest, since another site's exact version
    /// is seldom installed here.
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
        let request = MpiRequest::parse("Open MPI 4.1").unwrap();
        assert!(
            request.is_met_by("openmpi/4.1.4")
                && !request.is_met_by("openmpi/4.10.0")
                && !request.is_met_by("mpich/4.1")
        );
    }
}

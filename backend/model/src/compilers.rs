//! The names under which makefiles and scripts from any site call their compilers.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum CompiledLanguage {
    C,
    Cxx,
    Fortran,
}

/// HDF5's compiler wrappers for MPI programs.
pub const HDF5_WRAPPERS: [&str; 3] = ["h5pcc", "h5pfc", "h5c++"];

impl CompiledLanguage {
    pub const ALL: [Self; 3] = [Self::C, Self::Cxx, Self::Fortran];

    /// Returns the name that every MPI has for its compiler wrapper.
    pub fn wrapper(self) -> &'static str {
        self.wrappers()[0]
    }

    /// Returns every name under which a job has that wrapper. Those after the first include
    /// Intel's, IBM's, PGI's and Fujitsu's.
    pub fn wrappers(self) -> &'static [&'static str] {
        match self {
            Self::C => &[
                "mpicc", "mpigcc", "mpiicc", "mpiicx", "mpixlc", "mpcc", "mpipgcc", "mpifcc",
            ],
            Self::Cxx => &[
                "mpicxx", "mpic++", "mpiCC", "mpigxx", "mpig++", "mpiicpc", "mpiicpx", "mpixlcxx",
                "mpixlC", "mpCC", "mpipgc++", "mpiFCC",
            ],
            Self::Fortran => &[
                "mpifort",
                "mpif90",
                "mpif77",
                "mpif95",
                "mpif08",
                "mpifc",
                "mpigfortran",
                "mpiifort",
                "mpiifx",
                "mpixlf",
                "mpixlf77",
                "mpixlf90",
                "mpfort",
                "mpipgf90",
                "mpifrt",
            ],
        }
    }

    /// Returns the compilers that few clusters have. A script that calls a missing one gets the
    /// wrapper instead.
    pub fn other_sites_compilers(self) -> &'static [&'static str] {
        match self {
            Self::C => &["icc", "icx", "pgcc", "nvc", "xlc"],
            Self::Cxx => &["icpc", "icpx", "pgc++", "nvc++", "xlC", "CC"],
            Self::Fortran => &[
                "ifort",
                "ifx",
                "pgf90",
                "pgfortran",
                "nvfortran",
                "xlf90",
                "ftn",
            ],
        }
    }

    /// Returns the language of the MPI wrapper with this name.
    pub fn of_wrapper(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|language| language.wrappers().contains(&name))
    }
}

//! A software environment is a tree of packages that is built once, packed into one archive, and
//! shown read-only to the jobs that use it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Content, FilePath};

/// Jobs see their environment here. It is built here too, since packages record where they are.
pub const ENVIRONMENT_FOLDER: &str = "/environment";

/// The task that builds an environment leaves the packed tree as this result.
pub const ENVIRONMENT_ARCHIVE_FILE: &str = "environment.tar.zst";
/// That task leaves its [`EnvironmentManifest`] as this result, in JSON.
pub const ENVIRONMENT_MANIFEST_FILE: &str = "environment.json";

/// What an environment is to hold. It names packages, and never a place to get them from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    /// Conda's packages, such as `numpy>=2`. If there are none, the environment is a virtual
    /// environment of the node's own Python.
    pub conda: Vec<String>,
    /// Python's requirements, such as `scipy==1.14; python_version > "3.9"`.
    pub pip: Vec<String>,
    /// These files of the task are wheels, which pip may use beside its index.
    pub wheels: Vec<FilePath>,
    /// This file of the task is an archive from conda-pack. The environment starts from it.
    pub packed: Option<FilePath>,
}

/// What a built environment holds, and what it needs of a node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct EnvironmentManifest {
    pub packages: Vec<Package>,
    /// The kind of processor that it was built for, such as `x86_64`.
    pub arch: String,
    /// The version of its Python, such as `3.11.2`, if it has one.
    pub python: Option<String>,
    /// If this is true, its Python is the node's own, so a node needs the same minor version.
    pub uses_node_python: bool,
    /// The MPI that it brings, such as `openmpi/5.0.8`. Otherwise it uses the node's.
    pub mpi: Option<String>,
    pub unpacked_bytes: u64,
}

/// One package of an environment, at its exact version.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// Conda's name for this build of the version. A package from pip has none.
    pub build: Option<String>,
    pub installer: Installer,
}

/// The program that installed a package.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Installer {
    Conda,
    Pip,
}

/// What a node needs to know to show an environment to a task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskEnvironment {
    pub archive: Content,
    pub unpacked_bytes: u64,
    /// This is the manifest's `mpi`.
    pub mpi: Option<String>,
}

/// What a node has for building and using environments.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnvironmentTools {
    /// The minor version of the Python that jobs see, such as `3.11`.
    pub python: Option<String>,
    /// The version of the C library, such as `2.36`.
    pub glibc: Option<String>,
    pub builds_with_pip: bool,
    pub builds_with_micromamba: bool,
}

//! A software environment is a tree of packages that is built once, packed into one archive, and
//! shown read-only to the jobs that use it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Content, FilePath};

/// Jobs see their environment here. It is built here too, since packages record where they are.
pub const ENVIRONMENT_FOLDER: &str = "/environment";

/// The task that builds an environment leaves the packed tree as this result.
pub const ENVIRONMENT_ARCHIVE_FILE: &str = "environment.tar.zst";
/// That task leaves its [`EnvironmentManifest`] as this result, in JSON.
pub const ENVIRONMENT_MANIFEST_FILE: &str = "environment.json";
/// If that task fails, it leaves the reason as this result.
pub const ENVIRONMENT_ERROR_FILE: &str = "environment-error.txt";

/// Returns whether a path in a sandbox is that of installed software, and so not the user's own code.
pub fn is_installed_path(path: impl AsRef<std::path::Path>) -> bool {
    let path = path.as_ref();
    path.starts_with("/usr") || path.starts_with(ENVIRONMENT_FOLDER)
}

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
    /// These limit the versions that pip may choose, as its `--constraint` does. They install
    /// nothing.
    pub constraints: Vec<String>,
    /// The wheel of each of these packages must have one of these SHA-256 hashes, which are in
    /// lower-case hex. The names are as [`normalised_package_name`] gives them.
    pub hashes: BTreeMap<String, Vec<String>>,
}

impl Recipe {
    /// Returns the files of the task that the environment is built from.
    pub fn files(&self) -> impl Iterator<Item = &FilePath> {
        self.wheels.iter().chain(&self.packed)
    }
}

/// Returns the one spelling by which pip compares names. `Foo_Bar` and `foo.bar` are both `foo-bar`.
pub fn normalised_package_name(name: &str) -> String {
    let parts: Vec<&str> = name
        .split(['-', '_', '.'])
        .filter(|part| !part.is_empty())
        .collect();
    parts.join("-").to_ascii_lowercase()
}

/// The environment that a job asks for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WantedEnvironment {
    /// This is the name of one of the owner's environments, or of a published one.
    Named(String),
    /// A file of the project, such as `requirements.txt`, describes it.
    Described { file: FilePath, recipe: Box<Recipe> },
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
    /// The version of the C library that it was built with. A node needs at least that.
    pub glibc: Option<String>,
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
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Installer {
    Conda,
    Pip,
}

/// Those to whom an environment is published.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Audience {
    /// An admin has published it.
    Everybody,
    /// A teacher has published it to the members of the courses that they teach.
    Courses,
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

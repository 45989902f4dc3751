//! Software environments on a node: how one is built, packed, unpacked and activated.
//!
//! A build uses two sandboxes, one after the other. The first has the node's network and its
//! settings for pip and micromamba. It only downloads, and runs no package's code. The second has
//! neither, and installs. `tools` gathers those settings, and `builder` is the program that runs in
//! both sandboxes.

pub(crate) mod activation;
pub(crate) mod archive;
pub(crate) mod builder;
pub(crate) mod tools;

use std::path::{Path, PathBuf};

use skep_model::Digest;

/// The folder beside the tasks' folders in which a worker keeps unpacked environments.
pub const ENVIRONMENTS: &str = "environments";

/// The Python that runs pip, and on which an environment without conda's packages is based.
pub(crate) const NODE_PYTHON: &str = "/usr/bin/python3";

pub(crate) const ENVIRONMENT_BIN: &str = "/environment/bin";
pub(crate) const ENVIRONMENT_LIB: &str = "/environment/lib";
pub(crate) const ENVIRONMENT_INCLUDE: &str = "/environment/include";
pub(crate) const ENVIRONMENT_PYTHON: &str = "/environment/bin/python";

/// Returns the folder that a sandbox shows as the environment with this archive. `base` is the
/// worker's folder of tasks.
pub fn environment_tree(base: &Path, archive: &Digest) -> PathBuf {
    base.join(ENVIRONMENTS).join(archive.as_str()).join("tree")
}

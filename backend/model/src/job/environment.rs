//! How jobs and software environments meet. One job builds an environment, and others wait for it
//! and then use it.

use serde::{Deserialize, Serialize};

use crate::{
    Content, EnvironmentManifest, EnvironmentTools, Installer, JobId, Launch, Name, Plan, Recipe,
    TaskEnvironment,
};

/// Neither Slurm nor Torque has an option that names a software environment, so this variable does.
pub const ENVIRONMENT_VARIABLE: &str = "SKEP_ENVIRONMENT";
/// Text such as `id:16` means an environment by its number, since not every one has a name.
pub const ENVIRONMENT_ID_PREFIX: &str = "id:";

/// The environment that a job was given. It never changes, whatever becomes of its name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GivenEnvironment {
    pub id: i64,
    /// The name that it had when the job was submitted.
    pub name: Option<Name>,
    /// The job that builds it, or has built it. It is `None` if another user's job has.
    pub build_job: Option<JobId>,
    /// This is `None` until it is built.
    pub built: Option<BuiltEnvironment>,
}

impl GivenEnvironment {
    /// Returns the variable through which the jobs that a task submits get this environment too.
    pub fn variable(&self) -> (String, String) {
        (
            ENVIRONMENT_VARIABLE.into(),
            format!("{ENVIRONMENT_ID_PREFIX}{}", self.id),
        )
    }
}

/// What the queue needs to know about an environment that is built.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuiltEnvironment {
    pub for_task: TaskEnvironment,
    pub needs: EnvironmentNeeds,
}

impl BuiltEnvironment {
    pub fn new(archive: Content, manifest: &EnvironmentManifest) -> Self {
        let minor_version =
            |version: &str| version.split('.').take(2).collect::<Vec<_>>().join(".");
        let node_python = if manifest.uses_node_python {
            manifest.python.as_deref()
        } else {
            None
        };
        Self {
            for_task: TaskEnvironment {
                archive,
                unpacked_bytes: manifest.unpacked_bytes,
                mpi: manifest.mpi.clone(),
            },
            needs: EnvironmentNeeds {
                arch: Some(manifest.arch.clone()),
                python: node_python.map(minor_version),
                glibc: manifest.glibc.clone(),
                installer: None,
            },
        }
    }
}

/// What a node must have in order to use or to build an environment. With no field set, any worker
/// will do that is new enough to know of environments.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct EnvironmentNeeds {
    pub arch: Option<String>,
    /// The node's own Python must have this minor version, such as `3.11`.
    pub python: Option<String>,
    /// The node's C library must have at least this version.
    pub glibc: Option<String>,
    /// The node must be able to build with this program.
    pub installer: Option<Installer>,
}

/// Returns the numbers of a version such as `2.36`, by which versions can be compared.
pub fn version_numbers(version: &str) -> Vec<u32> {
    version
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect()
}

impl EnvironmentNeeds {
    /// Returns what it takes to build this recipe.
    pub fn to_build(recipe: &Recipe) -> Self {
        let installer = if recipe.conda.is_empty() {
            Installer::Pip
        } else {
            Installer::Conda
        };
        Self {
            installer: Some(installer),
            ..Self::default()
        }
    }

    pub fn are_met_by(&self, arch: &str, tools: Option<&EnvironmentTools>) -> bool {
        let Some(tools) = tools else { return false };
        let has_glibc = match (&self.glibc, &tools.glibc) {
            (Some(needed), Some(own)) => {
                needed == own || version_numbers(needed) <= version_numbers(own)
            }
            (Some(_), None) => false,
            (None, _) => true,
        };
        let has_installer = match self.installer {
            Some(Installer::Pip) => tools.builds_with_pip,
            Some(Installer::Conda) => tools.builds_with_micromamba,
            None => true,
        };
        let has_python = self.python.is_none() || self.python == tools.python;
        let has_arch = self.arch.as_ref().is_none_or(|needed| needed == arch);
        has_arch && has_python && has_glibc && has_installer
    }
}

/// The text follows "has" in a sentence about a node.
impl std::fmt::Display for EnvironmentNeeds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut parts = Vec::new();
        parts.extend(self.arch.clone());
        parts.extend(
            self.python
                .iter()
                .map(|version| format!("Python {version}")),
        );
        parts.extend(
            self.glibc
                .iter()
                .map(|version| format!("glibc {version} or later")),
        );
        match self.installer {
            Some(Installer::Pip) => f.write_str("pip"),
            Some(Installer::Conda) => f.write_str("micromamba"),
            None if parts.is_empty() => f.write_str("a worker that supports software environments"),
            None => write!(
                f,
                "what its environment was built for ({})",
                parts.join(", ")
            ),
        }
    }
}

/// The environment that a job is to build. Such a job ends with its build.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnvironmentOrder {
    pub name: Option<Name>,
    pub recipe: Recipe,
    /// A hash of the recipe and its files, by which the environment is found again.
    pub key: String,
}

impl Plan {
    /// Ties the job to an environment, and to the nodes that suit it.
    pub fn give_environment(&mut self, given: GivenEnvironment) {
        let needs = given
            .built
            .as_ref()
            .map(|built| built.needs.clone())
            .unwrap_or_default();
        // An uploaded program has its own architecture. For any other, that was only a choice.
        let is_uploaded_program = self.build.is_none() && matches!(self.launch, Launch::Program(_));
        if needs.arch.is_some() && !is_uploaded_program {
            self.needs.arch.clone_from(&needs.arch);
        }
        self.needs.environment = Some(needs.into());
        self.given_environment = Some(given.into());
    }

    /// Returns the job that builds this job's environment, for as long as that is not built.
    pub fn awaited_environment(&self) -> Option<JobId> {
        let given = self.given_environment.as_ref()?;
        if given.built.is_some() {
            None
        } else {
            given.build_job
        }
    }

    /// Returns what the job's nodes need to know about its environment, once that is built.
    pub fn task_environment(&self) -> Option<&TaskEnvironment> {
        Some(&self.given_environment.as_ref()?.built.as_ref()?.for_task)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_needs_the_same_python_and_at_least_the_same_c_library() {
        let needs = EnvironmentNeeds {
            arch: Some("x86_64".into()),
            python: Some("3.11".into()),
            glibc: Some("2.9".into()),
            installer: None,
        };
        let suits = |arch, python: &str, glibc: &str| {
            let tools = EnvironmentTools {
                python: Some(python.into()),
                glibc: Some(glibc.into()),
                ..EnvironmentTools::default()
            };
            needs.are_met_by(arch, Some(&tools))
        };

        assert!(suits("x86_64", "3.11", "2.36"));
        assert!(!suits("x86_64", "3.11", "2.8"));
        assert!(!suits("x86_64", "3.12", "2.36"));
        assert!(!suits("aarch64", "3.11", "2.36"));
        assert!(!EnvironmentNeeds::default().are_met_by("x86_64", None));
    }
}

//! The bodies of the routes about software environments.

use serde::{Deserialize, Serialize};
pub use skep_model::Audience;
use skep_model::{
    Action, EnvironmentManifest, JobId, Name, Package, Timestamp, UserName, WantedEnvironment,
};
use utoipa::ToSchema;

/// A set of packages that is built once, and that jobs then see read-only.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Environment {
    pub id: i64,
    /// It is null if the environment was built from a project's own file, or if its name has been
    /// deleted or given to a newer one. Such an environment goes when nothing uses it any more.
    pub name: Option<Name>,
    pub owner: UserName,
    /// Those who may use it besides its owner. It is null unless the environment is published.
    pub published_to: Option<Audience>,
    pub state: EnvironmentState,
    /// Why it was not built, in the solver's words if the solver was the cause.
    pub failure: Option<String>,
    /// The job whose log tells how it was built. It is null if the caller cannot see such a job.
    pub build_job: Option<JobId>,
    /// The packages that were asked of conda.
    pub conda: Vec<String>,
    /// The packages that were asked of pip.
    pub pip: Vec<String>,
    /// What it holds, with exact versions. It is null until the environment is ready.
    pub manifest: Option<EnvironmentManifest>,
    /// The space that it takes of its owner's storage.
    pub stored_bytes: u64,
    pub created_at: Timestamp,
    /// The actions that the caller may take on the environment.
    #[serde(default)]
    pub actions: Vec<Action>,
}

impl Environment {
    /// Lists the first few packages that were asked for.
    pub fn summary(&self) -> String {
        first_packages(&[&self.conda[..], &self.pip[..]].concat())
    }
}

fn first_packages(packages: &[String]) -> String {
    const MAX_SHOWN: usize = 6;
    let first = skep_model::words::join(packages.iter().take(MAX_SHOWN));
    match packages.len().saturating_sub(MAX_SHOWN) {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// How far an environment's build has come. A ready environment never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EnvironmentState {
    Building,
    Ready,
    Failed,
}

/// A request to build an environment under a name. It may come with files: a `requirements.txt` or
/// an `environment.yml`, wheels, or an archive from conda-pack.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEnvironment {
    /// If you have an environment of this name, the new one takes its place once it is built.
    pub name: String,
    /// The packages to install, such as `scipy==1.14`.
    #[serde(default)]
    pub packages: Vec<String>,
    /// If this is true, `packages` are conda's. Otherwise they are pip's, unless one is written as
    /// only conda does, like `python=3.12`.
    #[serde(default)]
    pub conda: bool,
    /// The environment is built on a node of this queue, so that it suits those nodes.
    pub queue: Option<String>,
}

/// A request to publish an environment, or to withdraw it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EnvironmentChange {
    pub published: bool,
}

/// The environment that a job was given.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct JobEnvironment {
    pub id: i64,
    /// The name that it had when the job was submitted.
    pub name: Option<Name>,
    /// The file of the job that describes it, such as `requirements.txt`.
    pub file: Option<String>,
    /// This is false while the job waits for it, and if it was never built.
    pub is_built: bool,
    /// The job whose log tells how it was built. That job may be another user's, or be deleted.
    pub build_job: Option<JobId>,
    /// The exact versions. Lists of jobs leave them out.
    #[serde(default)]
    pub packages: Vec<Package>,
}

impl JobEnvironment {
    /// Returns its name, or else the file that it was made from.
    pub fn title(&self) -> String {
        match (&self.name, &self.file) {
            (Some(name), _) => name.to_string(),
            (None, Some(file)) => format!("from {file}"),
            (None, None) => format!("number {}", self.id),
        }
    }
}

/// The environment that a submission asks for. It has either a `name` or a `file`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PlannedEnvironment {
    pub name: Option<String>,
    /// The file of the job that describes it, such as `requirements.txt`.
    pub file: Option<String>,
    /// The packages that this file asks for.
    pub packages: Vec<String>,
}

impl From<WantedEnvironment> for PlannedEnvironment {
    fn from(wanted: WantedEnvironment) -> Self {
        match wanted {
            WantedEnvironment::Named(name) => Self {
                name: Some(name),
                file: None,
                packages: Vec::new(),
            },
            WantedEnvironment::Described { file, recipe } => Self {
                name: None,
                file: Some(file.to_string()),
                packages: [recipe.conda, recipe.pip].concat(),
            },
        }
    }
}

impl std::fmt::Display for PlannedEnvironment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.file {
            Some(file) if self.packages.is_empty() => write!(f, "Built once from {file}"),
            Some(file) => write!(
                f,
                "Built once from {file}: {}",
                first_packages(&self.packages)
            ),
            None => f.write_str(self.name.as_deref().unwrap_or_default()),
        }
    }
}

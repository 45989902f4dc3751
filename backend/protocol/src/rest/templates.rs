//! The bodies of the routes about job templates.

use serde::{Deserialize, Serialize};
use skep_model::{Action, FilePath, JobId, JobSpec, Timestamp, UserName};
use utoipa::ToSchema;

use super::known_fields;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Template {
    pub id: i64,
    pub name: String,
    pub about: String,
    pub owner: UserName,
    /// Everybody may use it, and read its files through the jobs that they make of it.
    pub published: bool,
    #[serde(deserialize_with = "known_fields")]
    pub spec: JobSpec,
    /// The first 20.
    pub files: Vec<FilePath>,
    pub saved_at: Timestamp,
    /// What the caller may do to the template.
    #[serde(default)]
    pub actions: Vec<Action>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTemplate {
    #[schema(min_length = 1, max_length = 60)]
    pub name: String,
    #[serde(default)]
    #[schema(max_length = 300)]
    pub about: String,
    /// The job whose spec it starts from.
    pub job: Option<JobId>,
    /// Whether it has that job's uploaded files too. Default: true.
    pub with_files: Option<bool>,
    /// Fields here replace the job's.
    #[serde(default)]
    pub spec: JobSpec,
    /// Whether it may take the place of a template of yours with this name.
    #[serde(default)]
    pub replace: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TemplateChange {
    pub published: bool,
}

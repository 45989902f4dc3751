//! The bodies of the routes about job templates.

use serde::{Deserialize, Serialize};
use skep_model::{Action, FilePath, JobId, JobSpec, Timestamp, UserName};
use utoipa::ToSchema;

use super::known_fields;

/// A saved spec, with any files, from which jobs can be made.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Template {
    pub id: i64,
    pub name: String,
    pub about: String,
    pub owner: UserName,
    /// If this is true, everybody may use the template, and read its files through the jobs that
    /// they make of it.
    pub published: bool,
    #[serde(deserialize_with = "known_fields")]
    pub spec: JobSpec,
    /// The first 20 of the template's files.
    pub files: Vec<FilePath>,
    pub saved_at: Timestamp,
    /// The actions that the caller may take on the template.
    #[serde(default)]
    pub actions: Vec<Action>,
}

/// A request to save a template.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTemplate {
    #[schema(min_length = 1, max_length = 60)]
    pub name: String,
    #[serde(default)]
    #[schema(max_length = 300)]
    pub about: String,
    /// The job whose spec the template starts from.
    pub job: Option<JobId>,
    /// If this is true, the template has that job's uploaded files too. The default is true.
    pub with_files: Option<bool>,
    /// The fields that are set here replace those of the job's spec.
    #[serde(default)]
    pub spec: JobSpec,
    /// If this is true, the template may take the place of a template of yours with this name.
    #[serde(default)]
    pub replace: bool,
}

/// A request to publish a template, or to withdraw it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TemplateChange {
    pub published: bool,
}

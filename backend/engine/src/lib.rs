//! The server's use cases. The pages, the REST API and the WebSockets all call the parts of an
//! [`Engine`]. Each use case takes the acting user, and asks [`access`] whether they may do it.
//!
//! A module uses only those that come before it in this list, and each part holds only what it uses.
//!
//! | Module | What it holds |
//! |---|---|
//! | `error`, `support`, `settings` | refusals, small helpers, and the configuration |
//! | `access` | every rule on who may do what |
//! | `audit`, `mail` | the audit log and the notice; the outbox and its sender |
//! | `running` | what is known about running jobs only in memory |
//! | `queue` | the one task that changes unfinished jobs, and what it publishes |
//! | `content` | stored file contents: uploads, downloads and quotas |
//! | `accounts` | users, logins, tokens, class lists, the directory and single sign-on |
//! | `slurm` | the task that talks to Slurm |
//! | `cluster` | nodes, their health, the setup, the schedule and usage |
//! | `inheritance` | the files that a job gets from earlier jobs |
//! | `workers` | all that the nodes' workers call |
//! | `homes` | home folders and groups' folders |
//! | `environments` | software environments, and the jobs that build them |
//! | `jobs` | submitting, controlling and looking at jobs; templates |
//! | `courses` | courses, assignments, the grading of hand-ins, quizzes and grades |
//! | `interactive` | shells, terminals, typed input, and the services that tasks reach |
//! | `storage` | what users store, and the sweep |
//! | `wiring` | makes the parts, and starts the background tasks |

pub mod access;
mod accounts;
mod audit;
mod cluster;
mod content;
mod courses;
mod environments;
mod error;
mod homes;
mod inheritance;
mod interactive;
mod jobs;
mod mail;
mod queue;
mod running;
mod settings;
mod slurm;
mod storage;
mod support;
mod wiring;
mod workers;

pub use accounts::offline::{admin_token, join_token, recover_admin};
pub use accounts::oidc::check::{SignOnFinding, check_single_sign_on};
pub use accounts::oidc::tickets::{LOGIN_TICKET_LIFE_S, page_after_login};
pub use accounts::oidc::{CALLBACK_PATH, Callback, SingleSignOn};
pub use cluster::health::JobCounts;
pub use cluster::usage::{time_zone, usage_csv};
pub use content::archive::Archive;
pub use content::download::Download;
pub use content::fair_limits::Permit;
pub use content::upload::Upload;
pub use courses::quizzes::attempts::AttemptAddress;
pub use error::{Error, Result};
pub use homes::in_place::KeptFolder;

pub use homes::writing::Expected;
pub use interactive::gateway::connections::Reached;
pub use interactive::gateway::origins::{ClientRoute, CookieScope, Destination, NotebookSite};
pub use interactive::gateway::ports::OpenedPort;
pub use interactive::gateway::tickets::Admitted;
pub use interactive::stream::{NodeStream, TerminalOutput, TerminalReader, TerminalWriter};
pub use interactive::terminals::TerminalAddress;
pub use jobs::logs::LiveJob;
pub use jobs::scaling::scaling_csv;
pub use settings::{Serving, Settings};
pub use skep_homes::{Entry as HomeEntry, HOMES_FOLDER, Kind as HomeEntryKind};
pub use skep_intake::MAX_ROSTER_BYTES;
pub use skep_queue::SetupChange;
pub use skep_store::{
    Credential, SESSION_ABOUT_KEY, SESSION_GENERATION_KEY, SESSION_USER_KEY, Sessions,
};
pub use support::secrets::{is_same_secret, new_secret};
pub use wiring::{Engine, Parts};
pub use workers::admission::NodeLogin;

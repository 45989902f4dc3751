//! Decides who may do what. Every such rule is here, and use cases ask through [`authorize`].
//!
//! To add a permission, add an [`Action`] or a [`Resource`], and give it an arm in [`authorize`].

use skep_courses::rest::CourseRole;
use skep_model::{Action, Job, JobId, User, UserId};
use tokio::sync::watch;

use crate::{Error, Result};

/// The thing that somebody wants to act on.
#[derive(Clone, Copy)]
pub enum Resource<'a> {
    /// The cluster as a whole, with its setup, its nodes and its audit log.
    Cluster,
    Job {
        id: JobId,
        owner: UserId,
        /// Whether the job works in a home folder, or has started with a copy of a part of one.
        is_from_home: bool,
    },
    /// A job that checks a hand-in. Only an admin sees it, since it has hidden inputs.
    GradingJob(JobId),
    /// Somebody else's job, which is shared with the actor or with one of their groups.
    SharedJob(&'a Job),
    Template {
        owner: UserId,
        is_published: bool,
    },
    Environment {
        id: i64,
        owner: UserId,
        is_for_everybody: bool,
        is_published_to_actor: bool,
        actor_teaches: bool,
    },
    Shell {
        id: i64,
        owner: UserId,
    },
    /// The account with this name, with its tokens and logins.
    Account(&'a str),
    /// The use of the cluster by the user with this name.
    Usage(&'a str),
    /// The account of what this user stores.
    Storage(&'a User),
    Group(&'a skep_model::Group),
    /// The home folder of the user with this name.
    Home(&'a str),
    /// The folder that a group's members share.
    GroupFolder(&'a skep_model::Group),
    /// A course, with all of its assignments, quizzes and grades.
    Course {
        name: &'a str,
        /// The actor's role in it.
        role: Option<CourseRole>,
        is_open: bool,
    },
}

impl<'a> From<&'a Job> for Resource<'a> {
    fn from(job: &Job) -> Self {
        if job.plan.grading.is_some() {
            return Self::GradingJob(job.id);
        }
        Self::Job {
            id: job.id,
            owner: job.owner,
            is_from_home: job.plan.in_place.is_some() || job.spec.folder.is_some(),
        }
    }
}

const ONLY_ADMINS: Error = Error::Forbidden("Only an admin may do this.");

/// Returns the refusal that the actor gets, unless they may take this action on this resource.
///
/// It does not look at the resource's state, such as whether a job has ended.
pub fn authorize(actor: &User, action: Action, resource: Resource) -> Result<()> {
    use Action::{Change, Delete, View};

    if action == Action::Enter {
        return authorize_entering(actor, resource);
    }
    if let Resource::Course {
        name,
        role,
        is_open,
    } = resource
    {
        authorize_courses(actor)?;
        return authorize_in_course(actor, action, name, role, is_open);
    }
    if matches!(resource, Resource::Environment { .. }) {
        return authorize_on_environment(actor, action, resource);
    }
    if actor.is_admin() && !matches!(resource, Resource::Home(_) | Resource::GroupFolder(_)) {
        return Ok(());
    }
    let is_actor = |name: &str| actor.name.as_str().eq_ignore_ascii_case(name);
    match (resource, action) {
        (Resource::Cluster, View) => Ok(()),

        (Resource::SharedJob(job), _) => authorize_viewer(actor, action, job),
        (Resource::GradingJob(id), _) => Err(Error::NotFound(format!("job {id}"))),

        // A refusal would show that somebody else's job exists.
        (Resource::Job { id, owner, .. }, _) if owner != actor.id => {
            Err(Error::NotFound(format!("job {id}")))
        }
        (Resource::Job { is_from_home, .. }, _) => authorize_owner(actor, action, is_from_home),

        (
            Resource::Template {
                owner,
                is_published,
            },
            View,
        ) if owner == actor.id || is_published => Ok(()),
        (
            Resource::Template {
                owner,
                is_published: false,
            },
            Change,
        ) if owner == actor.id => Ok(()),
        (Resource::Template { owner, .. }, Delete) if owner == actor.id => Ok(()),

        (Resource::Account(name), View | Change) if is_actor(name) => Ok(()),
        (Resource::Account(_), View | Change) => Err(Error::Forbidden(
            "Only an admin may see or change another user's account.",
        )),

        (Resource::Usage(name), View) if is_actor(name) => Ok(()),
        (Resource::Usage(_), View) => Err(Error::Forbidden(
            "Only an admin may see another user's usage.",
        )),

        (Resource::Storage(user), View) if user.id == actor.id => Ok(()),
        (Resource::Storage(user), View) => Err(Error::NotFound(format!("user \"{}\"", user.name))),

        (Resource::Group(group), View) if group.members.contains(&actor.name) => Ok(()),

        (Resource::Home(_) | Resource::GroupFolder(_), _) if actor.is_confined() => {
            Err(Error::Forbidden(
                "A job that works on a copy cannot reach home folders. Submit it with --in-place.",
            ))
        }
        (Resource::Home(name), _) if is_actor(name) => Ok(()),
        (Resource::Home(_), _) => Err(Error::Forbidden(
            "Nobody may reach another user's home folder.",
        )),
        (Resource::GroupFolder(group), _) if group.members.contains(&actor.name) => Ok(()),
        // A refusal would show that the group exists.
        (Resource::GroupFolder(group), _) => Err(no_such_group(group.name.as_str())),

        _ => Err(ONLY_ADMINS),
    }
}

pub(crate) fn no_such_group(name: &str) -> Error {
    Error::NotFound(format!("group \"{name}\" that you are a member of"))
}

/// Refuses whoever may have nothing to do with courses. Everybody else may list their own, join one
/// and make one.
pub(crate) fn authorize_courses(actor: &User) -> Result<()> {
    if actor.is_confined() {
        return Err(Error::Forbidden(
            "A job that works on a copy cannot reach courses. Submit it with --in-place.",
        ));
    }
    Ok(())
}

fn authorize_in_course(
    actor: &User,
    action: Action,
    name: &str,
    role: Option<CourseRole>,
    is_open: bool,
) -> Result<()> {
    use CourseRole::{Assistant, Teacher};

    let refusal = match (action, role) {
        _ if actor.is_admin() => return Ok(()),
        // A refusal would show that the course exists.
        (_, None) if !is_open => return Err(no_such_course(name)),
        (Action::View, _)
        | (Action::HandIn, Some(_))
        | (Action::Grade, Some(Teacher | Assistant))
        | (Action::Change | Action::Delete, Some(Teacher)) => return Ok(()),
        (Action::HandIn, None) => "Join the course first.",
        (Action::Grade, _) => "Only the course's teachers and assistants may do this.",
        (Action::Change | Action::Delete, _) => "Only the course's teachers may do this.",
        _ => return Err(ONLY_ADMINS),
    };
    Err(Error::Forbidden(refusal))
}

pub(crate) fn no_such_course(name: &str) -> Error {
    Error::NotFound(format!("course \"{name}\" that you are a member of"))
}

/// Refuses whoever may not make or change named environments. What those hold runs in jobs that
/// reach their owner's home folder.
pub(crate) fn authorize_environments(actor: &User) -> Result<()> {
    if actor.is_confined() {
        return Err(Error::Forbidden(
            "A job that works on a copy cannot make or change environments. Submit it with --in-place.",
        ));
    }
    Ok(())
}

fn authorize_on_environment(actor: &User, action: Action, resource: Resource) -> Result<()> {
    let Resource::Environment {
        id,
        owner,
        is_for_everybody,
        is_published_to_actor,
        actor_teaches,
    } = resource
    else {
        return Err(ONLY_ADMINS);
    };
    let is_owner = owner == actor.id;
    if !is_owner && !is_published_to_actor && !actor.is_admin() {
        return Err(Error::NotFound(format!("environment {id}")));
    }
    if action == Action::View {
        return Ok(());
    }

    authorize_environments(actor)?;
    let refusal = match action {
        _ if actor.is_admin() => return Ok(()),
        _ if !is_owner => "Only an environment's owner may do this.",
        _ if is_for_everybody => {
            "An admin has published this environment, so only an admin may replace, withdraw or delete it."
        }
        Action::Change | Action::Delete => return Ok(()),
        Action::Publish if actor_teaches => return Ok(()),
        _ => "Only a teacher or an admin may publish an environment.",
    };
    Err(Error::Forbidden(refusal))
}

/// Decides for a job's owner.
fn authorize_owner(actor: &User, action: Action, is_from_home: bool) -> Result<()> {
    use Action::{
        Browse, Cancel, Change, Collect, Delete, Extend, Hold, Release, Requeue, Rerun, Share,
        Signal, View,
    };

    match action {
        Browse | Rerun if is_from_home && actor.is_confined() => Err(Error::Forbidden(
            "A job that works on a copy cannot reach the files of a job from a home folder.",
        )),
        Share | Delete if actor.is_confined() => Err(Error::Forbidden(
            "A job that works on a copy may not share or delete its owner's jobs.",
        )),
        View | Change | Delete | Cancel | Signal | Hold | Release | Rerun | Collect | Extend
        | Requeue | Browse | Share => Ok(()),
        _ => Err(ONLY_ADMINS),
    }
}

/// Decides for somebody with whom a job is shared. They may look, and nothing more.
fn authorize_viewer(actor: &User, action: Action, job: &Job) -> Result<()> {
    // Such a job's files are a copy of a part of its owner's home folder, or of all of it.
    let has_files_from_home = job
        .plan
        .in_place
        .as_ref()
        .is_some_and(|in_place| in_place.builds_on_copy);

    match action {
        _ if !sees_shared_jobs(actor) => Err(Error::NotFound(format!("job {}", job.id))),
        Action::View => Ok(()),
        Action::Browse if !has_files_from_home => Ok(()),
        Action::Browse => Err(Error::Forbidden(
            "This job works in its owner's folder, so its files are not shared with it.",
        )),
        _ => Err(Error::Forbidden(
            "This job is shared with you only to look at.",
        )),
    }
}

/// Whether shares count for the actor, for single jobs and in lists. A job that works on a copy may
/// run anybody's code, which the owners of shared jobs have not agreed to.
pub(crate) fn sees_shared_jobs(actor: &User) -> bool {
    !actor.is_confined()
}

/// Whether the actor can see this job only because it is shared with them.
pub(crate) fn needs_share(actor: &User, job: &Job) -> bool {
    !may(actor, Action::View, job.into())
}

/// Whoever types in a terminal acts as its owner, so not even an admin gets into another user's.
fn authorize_entering(actor: &User, resource: Resource) -> Result<()> {
    match resource {
        // Through a job that works in place, a confined actor would reach the home folder.
        _ if actor.is_confined() => Err(Error::Forbidden(
            "A job that works on a copy cannot enter another job.",
        )),
        Resource::Job { owner, .. } | Resource::Shell { owner, .. } if owner == actor.id => Ok(()),
        Resource::Shell { id, .. } => Err(Error::NotFound(format!("shell {id}"))),
        _ => {
            authorize(actor, Action::View, resource)?;
            Err(Error::Forbidden(
                "Only a job's owner may enter it or type its input.",
            ))
        }
    }
}

pub fn may(actor: &User, action: Action, resource: Resource) -> bool {
    authorize(actor, action, resource).is_ok()
}

/// Returns those of the actions that the actor may take. Views carry this list.
pub(crate) fn allowed(
    actor: &User,
    actions: impl IntoIterator<Item = Action>,
    resource: Resource,
) -> Vec<Action> {
    actions
        .into_iter()
        .filter(|&action| may(actor, action, resource))
        .collect()
}

/// Refuses whoever may not run the cluster.
pub(crate) fn authorize_admin(actor: &User) -> Result<()> {
    authorize(actor, Action::Administer, Resource::Cluster)
}

/// Says whose jobs and usage a list may show to somebody. It agrees with [`Action::View`].
/// Shared jobs are listed apart, for those whom [`sees_shared_jobs`] allows.
pub(crate) enum ListFilter<'a> {
    Everybody,
    Only(&'a User),
}

impl<'a> ListFilter<'a> {
    pub fn of(actor: &'a User) -> Self {
        if actor.is_admin() {
            Self::Everybody
        } else {
            Self::Only(actor)
        }
    }
}

/// Wakes open connections when a login or a token may have stopped working, or a role has changed.
#[derive(Clone, Default)]
pub(crate) struct AccessChanges(watch::Sender<()>);

impl AccessChanges {
    pub fn notify(&self) {
        self.0.send_replace(());
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.0.subscribe()
    }
}

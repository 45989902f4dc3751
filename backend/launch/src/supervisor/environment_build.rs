//! Builds a software environment, in one sandbox that downloads and then in one that installs.

use std::fs;
use std::os::unix::fs::lchown;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::Context;
use skep_model::{ENVIRONMENT_FOLDER, Exit, Recipe, TaskEnd};
use skep_sandbox::{MappedFolder, Network, Sandbox};

use super::Supervisor;
use super::guard::Guard;
use super::sandbox::{self, RunningSandbox};
use super::stopping::Stage;
use crate::environment::builder::Step;
use crate::environment::tools::BuildTools;
use crate::image::NAME_SERVICES_WITH_DNS;
use crate::ipc::messages::ToInit;
use crate::setup::Setup;
use crate::{Assignment, TaskFolder};

impl Supervisor<'_> {
    /// Leaves the last step's sandbox in `running`, for the caller to destroy.
    pub(super) fn build_environment(
        &mut self,
        assignment: &mut Assignment,
        recipe: &Recipe,
        running: &mut Option<RunningSandbox>,
        terminals: &UnixListener,
    ) -> anyhow::Result<()> {
        let tools = BuildTools::load(&self.folder)
            .context("reading its settings for pip and micromamba")?;
        sandbox::make_cgroup(assignment).context("making its cgroup")?;
        sandbox::prepare_job_folders(&self.folder, &assignment.task, assignment.host_uid())?;

        for step in [Step::Download, Step::Install] {
            if let Some(mut download) = running.take() {
                download.bubblewrap.kill()?;
                skep_sandbox::wait_until_empty();
                self.ending = None;
            }

            let sandbox = running.insert(start(&self.folder, assignment, step, &tools, terminals)?);
            let setup = Setup::of_builder(assignment, recipe, step, &tools)?;
            sandbox.init.send(&ToInit::Setup(Box::new(setup)))?;
            let guard = Guard {
                folder: self.folder.clone(),
                limits: self.limits,
                cgroup: assignment.cgroup.clone(),
                homes: None,
            };
            self.run_event_loop(&mut sandbox.init, guard)?;

            if self.ending != Some(TaskEnd::Exited(Exit::Code(0))) {
                break;
            }
            // An order to stop that came as the download ended must not pass for success.
            if step == Step::Download && self.stage != Stage::Running {
                self.ending = Some(TaskEnd::Stopped);
                break;
            }
        }
        Ok(())
    }
}

/// Starts a sandbox that has none of the shared mounts, and nothing of its owner's but the task's
/// files.
fn start(
    folder: &TaskFolder,
    assignment: &Assignment,
    step: Step,
    tools: &BuildTools,
    terminals: &UnixListener,
) -> anyhow::Result<RunningSandbox> {
    let base = &assignment.base;
    let own = TaskFolder(folder.0.strip_prefix(base)?.to_owned());
    let etc = assignment.image.strip_prefix(base)?;
    let read_only = |source: PathBuf, target: &Path| MappedFolder {
        source,
        target: target.to_owned(),
        is_writable: false,
    };

    let mut shown: Vec<_> = tools.micromamba.iter().collect();
    let mut mapped = Vec::new();
    let network = match step {
        Step::Download => {
            shown.extend(&tools.shown);
            mapped.push(read_only(
                etc.join(NAME_SERVICES_WITH_DNS),
                "/etc/nsswitch.conf".as_ref(),
            ));
            Network::Host
        }
        Step::Install => {
            // This fails if the first sandbox has left anything in its place, such as a link.
            let tree = own.scratch().join("environment");
            fs::create_dir(base.join(&tree))?;
            lchown(
                base.join(&tree),
                assignment.host_uid(),
                assignment.host_uid(),
            )?;
            mapped.push(MappedFolder {
                source: tree,
                target: ENVIRONMENT_FOLDER.into(),
                is_writable: true,
            });
            Network::None
        }
    };
    mapped.extend(
        shown
            .into_iter()
            .map(|path| read_only(own.0.join(&path.source), &path.target)),
    );

    let sandbox = Sandbox {
        shared: Vec::new(),
        mapped,
        links: &[],
        passthrough: Default::default(),
        base,
        etc,
        work: &own.work(),
        scratch: Some(&own.scratch()),
        hostname: assignment.node.as_str(),
        network,
        host_uid: assignment.host_uid(),
        cpus: assignment.cpus.clone(),
        cgroup: &assignment.cgroup,
    };
    sandbox::start_init(sandbox, terminals)
}

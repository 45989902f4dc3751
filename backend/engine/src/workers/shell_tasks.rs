//! Keeps track of users' shells, and starts and ends their tasks.
//!
//! A shell books nothing and waits for nothing, so it bypasses the queue. Its node runs it as it
//! does a job's task. So it outlives the worker and the server, and is taken up again at each hello.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use skep_model::terminal::DEFAULT_COMMAND;
use skep_model::{
    GivenEnvironment, HomeAccess, Host, Interaction, Launch, NodeName, Task, TaskEnd, TaskId,
    TaskLimits, TaskResult, User, Work,
};
use skep_protocol::worker::ToWorker;
use skep_store::{ShellRecord, Store};

use crate::queue::feed::QueueFeed;
use crate::settings::Settings;
use crate::support::{lock, now};
use crate::workers::links::NodeLinks;
use crate::{Error, Result};

/// `mpirun` in a shell starts this many ranks unless it is told a number.
const DEFAULT_RANKS: u32 = 2;
const MAX_PROCESSES: u32 = 512;
const REMEMBERED_FAULTS: usize = 100;

pub(crate) struct ShellTasks {
    store: Store,
    settings: Arc<Settings>,
    feed: Arc<QueueFeed>,
    links: Arc<NodeLinks>,
    open: Mutex<BTreeMap<i64, ShellRecord>>,
    /// The latest shells that their nodes failed, so that their owners can be told why.
    faults: Mutex<VecDeque<(ShellRecord, String)>>,
}

impl ShellTasks {
    pub async fn load(
        store: Store,
        settings: Arc<Settings>,
        feed: Arc<QueueFeed>,
        links: Arc<NodeLinks>,
    ) -> skep_store::Result<Self> {
        let open = store
            .shells()
            .await?
            .into_iter()
            .map(|shell| (shell.id, shell));
        Ok(Self {
            open: Mutex::new(open.collect()),
            faults: Mutex::default(),
            store,
            settings,
            feed,
            links,
        })
    }

    pub fn get(&self, id: i64) -> Option<ShellRecord> {
        lock(&self.open).get(&id).cloned()
    }

    /// Returns all open shells, the oldest first.
    pub fn all(&self) -> Vec<ShellRecord> {
        lock(&self.open).values().cloned().collect()
    }

    /// Returns the refusal for a user who asks for a shell that is not open.
    pub fn not_found(&self, actor: &User, id: i64) -> Error {
        let faults = lock(&self.faults);
        match faults
            .iter()
            .find(|(shell, _)| shell.id == id && shell.owner == actor.id)
        {
            Some((shell, fault)) => Error::NotFound(format!(
                "shell {id} any more. Node {} failed it: {fault}",
                shell.node
            )),
            None => Error::NotFound(format!("shell {id}")),
        }
    }

    pub async fn start(
        &self,
        owner: &User,
        node: NodeName,
        folder: String,
        environment: Option<GivenEnvironment>,
    ) -> Result<ShellRecord> {
        let groups = self.feed.setup().groups_of(&owner.name);
        let shell = self
            .store
            .add_shell(owner.id, node, folder, groups, environment, now())
            .await?;
        lock(&self.open).insert(shell.id, shell.clone());
        if let Err(error) = self.send_start(&shell, owner) {
            self.end(&shell).await?;
            return Err(error);
        }
        Ok(shell)
    }

    /// If the shell's node is out of touch, it is told when it connects again.
    pub async fn end(&self, shell: &ShellRecord) -> Result<()> {
        self.store.delete_shell(shell.id).await?;
        lock(&self.open).remove(&shell.id);
        let _ = self.links.tell(
            &shell.node,
            ToWorker::Forget {
                task: TaskId::of_shell(shell.id),
            },
        );
        Ok(())
    }

    /// `kept` are the shells' tasks that the worker has.
    pub async fn on_connected(&self, node: &NodeName, kept: &[TaskId]) -> Result<()> {
        for &task in kept {
            if self.on_node(node, task).is_none() {
                self.links.tell(node, ToWorker::Forget { task })?;
            }
        }
        for shell in self.all().iter().filter(|shell| shell.node == *node) {
            match self.store.user(shell.owner).await? {
                Some(owner) if kept.contains(&TaskId::of_shell(shell.id)) => {
                    self.send_start(shell, &owner)?;
                }
                _ => self.end(shell).await?,
            }
        }
        Ok(())
    }

    pub async fn on_ended(&self, node: &NodeName, task: TaskId, result: TaskResult) -> Result<()> {
        let Some(shell) = self.on_node(node, task) else {
            return Ok(());
        };
        if let TaskEnd::Fault(fault) = result.ending {
            tracing::warn!("Node {node} failed shell {}: {fault}.", shell.id);
            let mut faults = lock(&self.faults);
            faults.truncate(REMEMBERED_FAULTS - 1);
            faults.push_front((shell.clone(), fault));
        }
        self.end(&shell).await
    }

    /// Returns the shell that this task runs, if that is open on this node.
    pub fn on_node(&self, node: &NodeName, task: TaskId) -> Option<ShellRecord> {
        self.get(task.shell()?).filter(|shell| shell.node == *node)
    }

    fn send_start(&self, shell: &ShellRecord, owner: &User) -> Result<()> {
        let task = self.task(shell, owner).into();
        self.links.tell(
            &shell.node,
            ToWorker::Start {
                task,
                spool_offset: 0,
            },
        )
    }

    fn task(&self, shell: &ShellRecord, owner: &User) -> Task {
        let setup = self.feed.setup();
        let settings = self.settings.for_queue();
        let built = shell
            .environment
            .as_ref()
            .and_then(|given| given.built.as_ref());
        Task {
            id: TaskId::of_shell(shell.id),
            files: Vec::new(),
            built: Default::default(),
            submitted_at: shell.opened_at,
            root: String::new(),
            mpi: String::new(),
            mounts: settings.mounts,
            env: BTreeMap::from_iter(shell.environment.as_ref().map(GivenEnvironment::variable)),
            limits: TaskLimits {
                time_s: skep_intake::MAX_TIME_LIMIT_S,
                memory_mb: self.settings.shell_memory_mb.get().into(),
                processes: MAX_PROCESSES,
                ..settings.build_limits
            },
            work: work(shell, owner),
            is_watched: false,
            is_strict: false,
            early_signal: None,
            inherits: false,
            owner: skep_queue::task_owner(owner.id, &owner.name, &setup),
            home: Some(HomeAccess {
                user: owner.name.clone(),
                groups: shell.groups.clone(),
                folder: shell.folder.clone(),
                builds_on_copy: false,
            }),
            interaction: Interaction::Terminal,
            terminal_idle_s: settings.terminal_idle_s,
            notebook_idle_s: 0,
            environment: built.map(|built| built.for_task.clone()),
            recipe: None,
            gpus: Vec::new(),
        }
    }
}

fn work(shell: &ShellRecord, owner: &User) -> Work {
    let host = Host {
        node: shell.node.clone(),
        address: Ipv4Addr::LOCALHOST.into(),
        ranks: DEFAULT_RANKS,
        cores: DEFAULT_RANKS,
        gpus: 0,
    };
    Work::Run {
        launch: Launch::Shell(DEFAULT_COMMAND.into()),
        args: Vec::new(),
        stdin: None,
        threads: 1,
        batch: None,
        member: None,
        queue: String::new(),
        job_name: String::new(),
        owner: owner.name.to_string(),
        hosts: vec![host],
        index: 0,
        cores: 0,
        cores_are_own: false,
        is_relayed: false,
        tunnels: Vec::new(),
        is_on_shared_storage: false,
        has_own_folders: false,
    }
}

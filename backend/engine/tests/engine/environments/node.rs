//! A worker that speaks the protocol to the engine, and runs nothing. It ends each job's task at
//! once, and leaves it to the test what becomes of an environment's build.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::{sink, stream};
use serde_json::json;
use skep_engine::Engine;
use skep_model::{
    Content, Digest, ENVIRONMENT_ARCHIVE_FILE, ENVIRONMENT_ERROR_FILE, ENVIRONMENT_MANIFEST_FILE,
    EnvironmentTools, Exit, FolderSharing, Health, JobFile, Machine, Mpi, NodeName, Phase,
    Resources, Task, TaskEnd, TaskId, TaskResult, Toolchain,
};
use skep_protocol::transfer::Wanted;
use skep_protocol::worker::{Pack, PackKind, Sample, ToServer, ToWorker};
use tokio::sync::mpsc;

use super::PATIENCE;

/// A task that the node was given, with the archive that it fetched for it.
#[derive(Clone)]
pub struct Started {
    pub task: Task,
    pub archive: Option<String>,
}

pub struct Node {
    link: Link,
    pub credential: String,
    builds: mpsc::UnboundedReceiver<Task>,
}

#[derive(Clone)]
struct Link {
    engine: Engine,
    name: NodeName,
    reports: mpsc::UnboundedSender<ToServer>,
    started: Arc<Mutex<Vec<Started>>>,
}

pub fn with_pip(python: &str) -> Option<EnvironmentTools> {
    Some(EnvironmentTools {
        python: Some(python.into()),
        glibc: Some("2.36".into()),
        builds_with_pip: true,
        ..EnvironmentTools::default()
    })
}

pub fn machine(environments: Option<EnvironmentTools>) -> Machine {
    let mpi = Mpi {
        name: "openmpi/4.1.4".into(),
        prefix: None,
        mpi4py: false,
    };
    Machine {
        resources: Resources {
            cores: 8,
            memory_mb: 8000,
            ..Resources::default()
        },
        toolchain: Toolchain {
            arch: "x86_64".into(),
            mpis: vec![mpi],
            ..Toolchain::default()
        },
        sharing: FolderSharing::MOUNTING,
        reaches_homes: true,
        has_terminals: true,

        environments,
        ..Machine::default()
    }
}

fn sample() -> Sample {
    let health = Health {
        memory_total_mb: 8000,
        disk_total_mb: 1 << 20,
        ..Health::default()
    };
    Sample {
        at: SystemTime::now().into(),
        health,
        tasks: Vec::new(),
        gpus: Vec::new(),
    }
}

impl Link {
    fn end(&self, task: TaskId, code: i32) {
        let result = TaskResult::of(TaskEnd::Exited(Exit::Code(code)));
        // The engine may have closed the connection, which the test then notices.
        let _ = self.reports.send(ToServer::Ended {
            task,
            result,
            collected: Box::default(),
        });
    }

    async fn fetch(&self, task: TaskId, digest: Digest) -> skep_engine::Result<String> {
        let files = &self.engine.workers.task_files;
        let download = files
            .content(&self.name, task, digest, &Wanted::default())
            .await?;
        Ok(String::from_utf8(download.read(u64::MAX).await?).unwrap())
    }

    async fn send_results(&self, task: TaskId, results: &[(&str, &str)]) {
        let file = |&(path, text): &(&str, &str)| JobFile {
            path: path.parse().unwrap(),
            digest: Digest::from(*blake3::hash(text.as_bytes()).as_bytes()),
            size: text.len() as u64,
            executable: true,
            modified_at: None,
        };
        let files: Vec<JobFile> = results.iter().map(file).collect();
        let attached: Vec<Content> = files.iter().map(JobFile::content).collect();
        let head = serde_json::to_vec(&Pack {
            kind: PackKind::Results,
            files,
            attached,
        })
        .unwrap();

        let mut body = (head.len() as u32).to_be_bytes().to_vec();
        body.extend(head);
        body.extend(results.iter().flat_map(|(_, text)| text.bytes()));
        let body = stream::iter([Ok(Bytes::from(body))]);
        self.engine
            .workers
            .task_files
            .receive_pack(&self.name, task, body)
            .await
            .unwrap();
    }

    async fn obey(
        self,
        mut orders: mpsc::UnboundedReceiver<ToWorker>,
        builds: mpsc::UnboundedSender<Task>,
    ) {
        while let Some(order) = orders.recv().await {
            match order {
                ToWorker::Start { task, .. } if task.recipe.is_some() => _ = builds.send(*task),
                ToWorker::Start { task, .. } => self.run(*task).await,
                ToWorker::Stop { task } => self.end(task, 143),
                ToWorker::Heartbeat => _ = self.reports.send(ToServer::Sample(sample())),
                _ => {}
            }
        }
    }

    async fn run(&self, task: Task) {
        let id = task.id;
        let mut archive = None;
        if let Some(environment) = &task.environment {
            archive = self
                .fetch(id, environment.archive.digest.clone())
                .await
                .ok();
        }
        self.started.lock().unwrap().push(Started { task, archive });
        if id.phase != Phase::Shell {
            self.end(id, 0);
        }
    }
}

impl Node {
    pub async fn join(engine: &Engine, name: &str, tools: Option<EnvironmentTools>) -> Self {
        Self::join_as(engine, name, machine(tools)).await
    }

    pub async fn join_as(engine: &Engine, name: &str, machine: Machine) -> Self {
        let identity = engine
            .workers
            .admission
            .join_own_worker(name.parse().unwrap())
            .await
            .unwrap();
        Self::connect(engine, identity.credential, machine).await
    }

    /// Returns once the queue knows of the node.
    pub async fn connect(engine: &Engine, credential: String, machine: Machine) -> Self {
        let login = engine
            .workers
            .admission
            .node_with_credential(&credential)
            .await
            .unwrap();
        let (reports, mut incoming) = mpsc::unbounded_channel();
        let (outgoing, orders) = mpsc::unbounded_channel();
        let link = Link {
            engine: engine.clone(),
            name: login.name.clone(),
            reports,
            started: Arc::default(),
        };
        let hello = ToServer::Hello {
            machine: machine.into(),
            tasks: Vec::new(),
            sample: sample().into(),
        };
        link.reports.send(hello).unwrap();

        let server = engine.clone();
        let (greeting, mut greeted) = tokio::sync::watch::channel(false);
        tokio::spawn(async move {
            let incoming = stream::poll_fn(|context| incoming.poll_recv(context));
            let outgoing = sink::unfold((), |(), order| {
                greeting.send_replace(true);
                std::future::ready(outgoing.send(order))
            });
            server
                .workers
                .sessions
                .serve(login, incoming, outgoing)
                .await;
        });
        greeted.wait_for(|&is_greeted| is_greeted).await.unwrap();

        let (found, builds) = mpsc::unbounded_channel();
        tokio::spawn(link.clone().obey(orders, found));
        Self {
            link,
            credential,
            builds,
        }
    }

    /// Waits until the node is told to build an environment.
    pub async fn next_build(&mut self) -> Task {
        tokio::time::timeout(PATIENCE, self.builds.recv())
            .await
            .unwrap()
            .unwrap()
    }

    /// Ends a build with an archive that holds this text, and with this version of NumPy.
    pub async fn finish(&self, build: &Task, archive: &str, numpy: &str) {
        let manifest = json!({
            "packages": [{"name": "numpy", "version": numpy, "build": null, "installer": "pip"}],
            "python": "3.11.2",
            "uses_node_python": true,
        });
        let results = [
            (ENVIRONMENT_ARCHIVE_FILE, archive),
            (ENVIRONMENT_MANIFEST_FILE, &manifest.to_string()),
        ];
        self.link.send_results(build.id, &results).await;
        self.link.end(build.id, 0);
    }

    pub async fn fail(&self, build: &Task, reason: &str) {
        self.link
            .send_results(build.id, &[(ENVIRONMENT_ERROR_FILE, reason)])
            .await;
        self.link.end(build.id, 1);
    }

    pub async fn fetch(&self, task: TaskId, digest: Digest) -> skep_engine::Result<String> {
        self.link.fetch(task, digest).await
    }

    /// Returns the tasks that the node has been given since the last call, apart from environments' builds.
    pub fn take_started(&self) -> Vec<Started> {
        std::mem::take(&mut self.link.started.lock().unwrap())
    }

    /// Waits for a task that has no end to wait for.
    pub async fn next_started(&self) -> Started {
        let waiting = async {
            loop {
                match self.take_started().pop() {
                    Some(started) => return started,
                    None => tokio::time::sleep(Duration::from_millis(5)).await,
                }
            }
        };
        tokio::time::timeout(PATIENCE, waiting).await.unwrap()
    }
}

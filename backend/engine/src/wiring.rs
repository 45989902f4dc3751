//! Makes the engine's parts, gives each the others that it uses, and starts the background tasks.

mod courses;
mod environments;
mod interactive;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use skep_store::Store;
use tokio::sync::Notify;

use self::courses::CourseParts;
use self::interactive::TaskServiceParts;
use crate::access::AccessChanges;
use crate::accounts::Accounts;
use crate::accounts::directory::DirectorySync;
use crate::accounts::import::ClassImport;
use crate::accounts::ldap::LdapClient;
use crate::accounts::logins::Logins;
use crate::accounts::oidc::SingleSignOn;
use crate::accounts::password_links::PasswordLinks;
use crate::accounts::passwords::Passwords;
use crate::accounts::tokens::Tokens;
use crate::accounts::users::Users;
use crate::audit::log::AuditLog;
use crate::audit::notice::NoticeBoard;
use crate::cluster::health::ClusterHealth;
use crate::cluster::monitor::{HistoryWriter, Monitor};
use crate::cluster::nodes::Nodes;
use crate::cluster::schedule::ScheduleView;
use crate::cluster::setup::ClusterSetup;
use crate::cluster::usage::Accounting;
use crate::content::Contents;
use crate::content::fair_limits::FairLimits;
use crate::content::pieces::PieceUploads;
use crate::content::quota::Quotas;
use crate::content::upload::UserUploads;
use crate::environments::Environments;
use crate::homes::Homes;
use crate::inheritance::InheritedFiles;
use crate::interactive::gateway::NotebookGateway;
use crate::interactive::shells::Shells;
use crate::interactive::terminals::Terminals;
use crate::jobs::build_reuse::BuildReuse;
use crate::jobs::control::JobControl;
use crate::jobs::diagnosis::JobDiagnosis;
use crate::jobs::drafts::Drafts;
use crate::jobs::files::JobFileAccess;
use crate::jobs::logs::JobLogs;
use crate::jobs::lookup::Jobs;
use crate::jobs::scaling::ScalingStudies;
use crate::jobs::sharing::JobSharing;
use crate::jobs::submission::Submissions;
use crate::jobs::templates::Templates;
use crate::mail::Outbox;
use crate::mail::sender::MailSender;
use crate::queue::commands::QueueHandle;
use crate::queue::feed::QueueFeed;
use crate::queue::task::QueueTask;
use crate::running::RunningJobs;
use crate::settings::Settings;
use crate::slurm::SlurmSync;
use crate::slurm::key::SlurmKey;
use crate::storage::UserStorage;
use crate::storage::sweeper::Sweeper;
use crate::workers::admission::Admission;
use crate::workers::links::NodeLinks;
use crate::workers::node_files::NodeFiles;
use crate::workers::recovery::Recovery;
use crate::workers::session::WorkerSessions;
use crate::workers::shell_tasks::ShellTasks;
use crate::workers::task_files::TaskFiles;

/// The engine is one pointer, because the router clones it dozens of times for each request.
#[derive(Clone)]
pub struct Engine(Arc<Parts>);

impl std::ops::Deref for Engine {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

pub struct Parts {
    pub settings: Arc<Settings>,
    pub audit: Arc<AuditLog>,
    pub notice: NoticeBoard,
    pub content: ContentParts,
    pub accounts: AccountParts,
    pub cluster: ClusterParts,
    pub workers: WorkerParts,
    pub homes: Arc<Homes>,
    pub environments: Arc<Environments>,
    pub jobs: JobParts,
    pub courses: CourseParts,
    pub shells: Arc<Shells>,
    pub terminals: Terminals,
    pub notebook_gateway: Arc<NotebookGateway>,
    pub task_services: TaskServiceParts,
    pub storage: UserStorage,
    store: Store,
    queue: QueueHandle,
}

pub struct ContentParts {
    pub stored: Arc<Contents>,
    pub quotas: Arc<Quotas>,
    pub uploads: Arc<UserUploads>,
    pieces: Arc<PieceUploads>,
    limits: Arc<FairLimits>,
}

pub struct AccountParts {
    pub users: Users,
    pub logins: Logins,
    pub single_sign_on: Option<SingleSignOn>,
    pub tokens: Tokens,
    pub links: Arc<PasswordLinks>,
    pub import: Arc<ClassImport>,
}

pub struct ClusterParts {
    pub nodes: Arc<Nodes>,
    pub health: ClusterHealth,
    pub setup: ClusterSetup,
    pub schedule: ScheduleView,
    pub usage: Accounting,
    monitor: Arc<Monitor>,
}

pub struct WorkerParts {
    pub admission: Admission,
    pub sessions: WorkerSessions,
    pub task_files: Arc<TaskFiles>,
    pub node_files: Arc<NodeFiles>,
    pub recovery: Recovery,
    links: Arc<NodeLinks>,
    inherited: Arc<InheritedFiles>,
}

pub struct JobParts {
    pub lookup: Arc<Jobs>,
    pub submission: Arc<Submissions>,
    pub control: Arc<JobControl>,
    pub files: JobFileAccess,
    pub logs: JobLogs,
    pub diagnosis: Arc<JobDiagnosis>,
    pub scaling: ScalingStudies,
    pub sharing: JobSharing,
    pub templates: Arc<Templates>,
}

impl Engine {
    /// The caller sees to it that no other server uses `data`.
    pub async fn start(data: &Path, settings: Settings) -> skep_store::Result<Self> {
        let core = Core::start(data, settings).await?;
        let slurm_key = SlurmKey::open(data)?;
        let slurm = SlurmSync::new(
            data,
            slurm_key,
            core.settings.clone(),
            core.queue.clone(),
            core.feed.clone(),
        );
        tokio::spawn(slurm.run());

        let content = core.content();
        let cluster = core.cluster(&content);
        let workers = core.workers(&content, &cluster, slurm_key).await?;
        let homes = core.homes(&content);
        let jobs = core.jobs(&content, &cluster, &workers, &homes);
        let accounts = core.accounts().await?;
        let shells = core.shells(&accounts, &workers, &jobs, &homes);
        core.start_sweeper(&content).await;

        Ok(Self(Arc::new(Parts {
            notice: NoticeBoard::load(core.store.clone(), core.audit.clone()).await?,
            courses: core.courses(&content, &homes, &jobs).await?,
            environments: jobs.submission.environments.clone(),
            terminals: core.terminals(&workers, &jobs, &shells),
            notebook_gateway: core
                .notebook_gateway(&accounts, &workers, &jobs, &shells)
                .await?,
            task_services: core.task_services(data, &workers, &homes),
            shells,
            accounts,
            storage: UserStorage {
                store: core.store.clone(),
                limits: content.limits.clone(),
                quotas: content.quotas.clone(),
                control: jobs.control.clone(),
            },
            content,
            cluster,
            workers,
            homes,
            jobs,
            settings: core.settings,
            audit: core.audit,
            store: core.store,
            queue: core.queue,
        })))
    }

    /// This returns only if the queue's task has died, after which the server must not carry on.
    pub async fn failed(&self) {
        self.queue.stopped().await;
    }

    /// Call this last, when the server stops.
    pub async fn checkpoint(&self) -> skep_store::Result<()> {
        self.store.checkpoint().await
    }
}

/// What most parts are made from.
struct Core {
    store: Store,
    homes_root: Arc<skep_homes::Root>,
    settings: Arc<Settings>,
    audit: Arc<AuditLog>,
    outbox: Arc<Outbox>,
    running: Arc<RunningJobs>,
    feed: Arc<QueueFeed>,
    queue: QueueHandle,
}

impl Core {
    async fn start(data: &Path, settings: Settings) -> skep_store::Result<Self> {
        let store = Store::open(data).await?;
        if let Err(error) = store.set_room_aside(data) {
            tracing::warn!(
                "Cannot set room aside for the database, so a full disk will stop logins too: {error}"
            );
        }

        let homes_root = store
            .open_homes(data, settings.homes_folder.as_deref())
            .await?;
        let settings = Arc::new(settings);
        let outbox = Arc::new(Outbox {
            store: store.clone(),
            is_enabled: settings.mail.is_some(),
            has_new_mail: Notify::new(),
        });
        let running = Arc::new(RunningJobs::default());
        let feed = Arc::new(QueueFeed::default());
        let queue = QueueTask::spawn(
            store.clone(),
            settings.clone(),
            feed.clone(),
            running.clone(),
            outbox.clone(),
        )
        .await?;
        if let Some(mail) = settings.mail.clone() {
            tokio::spawn(MailSender::new(mail, outbox.clone()).run());
        }
        Ok(Self {
            audit: Arc::new(AuditLog {
                store: store.clone(),
            }),
            store,
            homes_root,
            settings,
            outbox,
            running,
            feed,
            queue,
        })
    }

    fn content(&self) -> ContentParts {
        let limits = Arc::new(FairLimits::default());
        let quotas = Arc::new(Quotas::new(
            self.store.clone(),
            self.settings.clone(),
            self.homes_root.clone(),
        ));
        let pieces = Arc::new(PieceUploads {
            store: self.store.clone(),
        });
        ContentParts {
            stored: Arc::new(Contents {
                blobs: self.store.blobs.clone(),
                settings: self.settings.clone(),
                limits: limits.clone(),
            }),
            uploads: Arc::new(UserUploads {
                store: self.store.clone(),
                settings: self.settings.clone(),
                quotas: quotas.clone(),
                pieces: pieces.clone(),
                limits: limits.clone(),
            }),
            quotas,
            pieces,
            limits,
        }
    }

    async fn accounts(&self) -> skep_store::Result<AccountParts> {
        let accounts = Arc::new(Accounts {
            store: self.store.clone(),
            audit: self.audit.clone(),
            passwords: Passwords::default(),
            access_changes: AccessChanges::default(),
            exclusive: tokio::sync::Mutex::default(),
        });
        let links = Arc::new(PasswordLinks {
            accounts: accounts.clone(),
            outbox: self.outbox.clone(),
        });
        let directory = self.settings.ldap.clone().map(|settings| {
            Arc::new(DirectorySync {
                ldap: LdapClient { settings },
                accounts: accounts.clone(),
                queue: self.queue.clone(),
            })
        });
        if let Some(directory) = &directory {
            tokio::spawn(directory.clone().keep_rechecking());
        }

        let oidc = self.settings.oidc.as_ref();
        Ok(AccountParts {
            single_sign_on: oidc
                .map(|oidc| SingleSignOn::new(oidc.clone(), accounts.clone(), self.queue.clone())),
            users: Users {
                settings: self.settings.clone(),
                accounts: accounts.clone(),
                links: links.clone(),
                outbox: self.outbox.clone(),
                queue: self.queue.clone(),
                feed: self.feed.clone(),
            },
            import: Arc::new(ClassImport {
                accounts: accounts.clone(),
                links: links.clone(),
                queue: self.queue.clone(),
                feed: self.feed.clone(),
                settings: self.settings.clone(),
            }),
            logins: Logins::new(accounts.clone(), directory, oidc.is_some()).await?,
            tokens: Tokens {
                accounts,
                single_sign_on_life_s: oidc.and_then(|oidc| oidc.token_life_s()),
            },
            links,
        })
    }

    fn cluster(&self, content: &ContentParts) -> ClusterParts {
        let monitor = Arc::new(Monitor::default());
        tokio::spawn(
            HistoryWriter::new(monitor.clone(), self.store.clone(), self.feed.clone()).run(),
        );
        let nodes = Arc::new(Nodes {
            store: self.store.clone(),
            settings: self.settings.clone(),
            audit: self.audit.clone(),
            queue: self.queue.clone(),
            feed: self.feed.clone(),
            monitor: monitor.clone(),
        });
        ClusterParts {
            health: ClusterHealth {
                array_limit: self.settings.array_limit.get(),
                store: self.store.clone(),
                feed: self.feed.clone(),
                monitor: monitor.clone(),
                nodes: nodes.clone(),
            },
            setup: ClusterSetup {
                store: self.store.clone(),
                audit: self.audit.clone(),
                queue: self.queue.clone(),
                feed: self.feed.clone(),
            },
            schedule: ScheduleView {
                feed: self.feed.clone(),
            },
            usage: Accounting {
                store: self.store.clone(),
                limits: content.limits.clone(),
            },
            nodes,
            monitor,
        }
    }

    async fn workers(
        &self,
        content: &ContentParts,
        cluster: &ClusterParts,
        slurm_key: SlurmKey,
    ) -> skep_store::Result<WorkerParts> {
        let links = Arc::new(NodeLinks::default());
        let shells = ShellTasks::load(
            self.store.clone(),
            self.settings.clone(),
            self.feed.clone(),
            links.clone(),
        )
        .await?;
        let shells = Arc::new(shells);
        let inherited = Arc::new(InheritedFiles {
            store: self.store.clone(),
            contents: content.stored.clone(),
            queue: self.queue.clone(),
        });
        Ok(WorkerParts {
            admission: Admission {
                store: self.store.clone(),
                audit: self.audit.clone(),
                queue: self.queue.clone(),
                feed: self.feed.clone(),
                slurm_key,
            },
            sessions: WorkerSessions {
                store: self.store.clone(),
                settings: self.settings.clone(),
                queue: self.queue.clone(),
                running: self.running.clone(),
                quotas: content.quotas.clone(),
                monitor: cluster.monitor.clone(),
                links: links.clone(),
                shells: shells.clone(),
                next_id: AtomicU64::default(),
            },
            task_files: Arc::new(TaskFiles {
                store: self.store.clone(),
                settings: self.settings.clone(),
                running: self.running.clone(),
                contents: content.stored.clone(),
                quotas: content.quotas.clone(),
                pieces: content.pieces.clone(),
                inherited: inherited.clone(),
                shells,
            }),
            node_files: Arc::new(NodeFiles {
                store: self.store.clone(),
                links: links.clone(),
            }),
            recovery: Recovery {
                store: self.store.clone(),
                settings: self.settings.clone(),
                queue: self.queue.clone(),
                running: self.running.clone(),
                quotas: content.quotas.clone(),
            },
            links,
            inherited,
        })
    }

    fn homes(&self, content: &ContentParts) -> Arc<Homes> {
        Arc::new(Homes {
            store: self.store.clone(),
            feed: self.feed.clone(),
            settings: self.settings.clone(),
            limits: content.limits.clone(),
            contents: content.stored.clone(),
            quotas: content.quotas.clone(),
            pieces: content.pieces.clone(),
        })
    }

    fn jobs(
        &self,
        content: &ContentParts,
        cluster: &ClusterParts,
        workers: &WorkerParts,
        homes: &Arc<Homes>,
    ) -> JobParts {
        let jobs = Arc::new(Jobs {
            store: self.store.clone(),
            feed: self.feed.clone(),
            running: self.running.clone(),
        });

        let templates = Arc::new(Templates {
            environments: self.environments(content),
            store: self.store.clone(),
            audit: self.audit.clone(),
            contents: content.stored.clone(),
            quotas: content.quotas.clone(),
            jobs: jobs.clone(),
        });
        let drafts = Arc::new(Drafts {
            store: self.store.clone(),
            settings: self.settings.clone(),
            feed: self.feed.clone(),
            contents: content.stored.clone(),
            quotas: content.quotas.clone(),
            homes: homes.clone(),
            templates: templates.clone(),
        });
        JobParts {
            submission: Arc::new(self.submissions(content, workers, &jobs, &drafts)),
            control: Arc::new(JobControl {
                store: self.store.clone(),
                audit: self.audit.clone(),
                running: self.running.clone(),
                queue: self.queue.clone(),
                links: workers.links.clone(),
                limits: content.limits.clone(),
                jobs: jobs.clone(),
                drafts,
            }),
            sharing: JobSharing {
                audit: self.audit.clone(),
                jobs: jobs.clone(),
            },
            files: JobFileAccess {
                store: self.store.clone(),
                running: self.running.clone(),
                limits: content.limits.clone(),
                contents: content.stored.clone(),
                node_files: workers.node_files.clone(),
                homes: homes.clone(),
                jobs: jobs.clone(),
            },
            logs: JobLogs {
                logs: self.store.logs.clone(),
                jobs: jobs.clone(),
            },
            diagnosis: Arc::new(JobDiagnosis {
                store: self.store.clone(),
                running: self.running.clone(),
                monitor: cluster.monitor.clone(),
                jobs: jobs.clone(),
            }),
            scaling: ScalingStudies {
                store: self.store.clone(),
                feed: self.feed.clone(),
                jobs: jobs.clone(),
            },
            lookup: jobs,
            templates,
        }
    }

    fn submissions(
        &self,
        content: &ContentParts,
        workers: &WorkerParts,
        jobs: &Arc<Jobs>,
        drafts: &Arc<Drafts>,
    ) -> Submissions {
        Submissions {
            store: self.store.clone(),
            queue: self.queue.clone(),
            feed: self.feed.clone(),
            limits: content.limits.clone(),
            contents: content.stored.clone(),
            quotas: content.quotas.clone(),
            uploads: content.uploads.clone(),
            inherited: workers.inherited.clone(),
            jobs: jobs.clone(),
            drafts: drafts.clone(),
            environments: drafts.templates.environments.clone(),
            builds: BuildReuse {
                store: self.store.clone(),
                settings: self.settings.clone(),
                feed: self.feed.clone(),
                contents: content.stored.clone(),
                links: workers.links.clone(),
            },
        }
    }

    async fn start_sweeper(&self, content: &ContentParts) {
        let mut sweeper = Sweeper {
            store: self.store.clone(),
            settings: self.settings.clone(),
            running: self.running.clone(),
            queue: self.queue.clone(),
            quotas: content.quotas.clone(),
            users_over_quota: HashSet::new(),
        };
        // The first request must find the default quota set.
        sweeper.review_quotas().await;
        tokio::spawn(sweeper.run());
    }
}

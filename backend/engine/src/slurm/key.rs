//! The names and the secrets of the jobs that this server gives to Slurm. Both follow from one key, so neither
//! has to be stored before `sbatch` can be called.

use std::io::{self, Write};
use std::path::Path;

use skep_model::{AllocatedNode, Job, JobId, NodeName, Timestamp};

use crate::{is_same_secret, new_secret};

/// Names one allocation of one job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Ticket {
    pub job: JobId,
    pub asked_at: Timestamp,
}

impl Ticket {
    pub fn of(job: &Job) -> Option<Self> {
        Some(Self {
            job: job.id,
            asked_at: job.allocation()?.asked_at,
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Key([u8; 32]);

impl Key {
    /// A backup leaves it out, so that a restored copy cannot cancel the jobs of a server that still runs.
    pub fn open(data: &Path) -> io::Result<Self> {
        let path = data.join("slurm.key");
        if !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(data)?;
            file.write_all(new_secret("slurm").as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
        }
        Ok(Self(blake3::hash(&std::fs::read(path)?).into()))
    }

    fn sign(&self, text: &str) -> String {
        blake3::keyed_hash(&self.0, text.as_bytes()).to_string()
    }

    /// How the names of this server's jobs begin. Several servers may share a Unix user.
    pub fn prefix(&self) -> String {
        format!("skep-{:.8}-", self.sign("prefix"))
    }

    pub fn job_name(&self, Ticket { job, asked_at }: Ticket) -> String {
        format!("{}{job}-{}", self.prefix(), asked_at.millis())
    }

    pub fn secret(&self, Ticket { job, asked_at }: Ticket) -> String {
        let claim = format!("skep_job_{job}_{}", asked_at.millis());
        format!("{claim}_{}", self.sign(&claim))
    }

    /// A one-job worker's credential is its secret, a colon and its host's name.
    pub fn read_credential(&self, credential: &str) -> Option<(Ticket, NodeName)> {
        let (secret, host) = credential.split_once(':')?;
        let mut parts = secret.strip_prefix("skep_job_")?.split('_');
        let ticket = Ticket {
            job: parts.next()?.parse().ok()?,
            asked_at: Timestamp::from_millis(parts.next()?.parse().ok()?),
        };
        let host = host
            .parse()
            .ok()
            .filter(|_| is_same_secret(secret, &self.secret(ticket)))?;
        Some((ticket, AllocatedNode::name(&host, ticket.job)))
    }
}

//! The names and the secrets of the jobs that this server gives to Slurm. Both follow from one key, so neither
//! has to be stored before `sbatch` can be called.

use std::io;
use std::io::Write;
use std::path::Path;

use skep_model::{AllocatedNode, AllocationId, NodeName, Timestamp};

use crate::support::secrets::{is_same_secret, new_secret};

#[derive(Clone, Copy)]
pub(crate) struct SlurmKey([u8; 32]);

impl SlurmKey {
    /// Reads the key, or makes it. A backup leaves it out, so that a restored copy cannot cancel
    /// the jobs of a server that still runs.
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

    /// Returns the text with which the names of this server's jobs begin. Several servers may share
    /// a Unix user.
    pub fn prefix(&self) -> String {
        format!("skep-{:.8}-", self.sign("prefix"))
    }

    pub fn job_name(&self, AllocationId { job, asked_at }: AllocationId) -> String {
        format!("{}{job}-{}", self.prefix(), asked_at.millis())
    }

    pub fn secret(&self, AllocationId { job, asked_at }: AllocationId) -> String {
        let claim = format!("skep_job_{job}_{}", asked_at.millis());
        format!("{claim}_{}", self.sign(&claim))
    }

    /// Reads the credential of a worker that Slurm has started. That is the allocation's secret, a
    /// colon and the host's name.
    pub fn read_credential(&self, credential: &str) -> Option<(AllocationId, NodeName)> {
        let (secret, host) = credential.split_once(':')?;
        let mut parts = secret.strip_prefix("skep_job_")?.split('_');
        let allocation = AllocationId {
            job: parts.next()?.parse().ok()?,
            asked_at: Timestamp::from_millis(parts.next()?.parse().ok()?),
        };
        if !is_same_secret(secret, &self.secret(allocation)) {
            return None;
        }
        let host = host.parse().ok()?;
        Some((allocation, AllocatedNode::name(&host, allocation.job)))
    }
}

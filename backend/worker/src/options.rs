//! A worker's settings, which come from flags and from the table `[worker]` of the configuration
//! file.

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use skep_model::{JobId, NodeName};
use url::Url;

use crate::DeclaredGpu;
use crate::health::checks::Checks;

const MAX_CORES: u32 = 4096;
const DEFAULT_CHECK_INTERVAL_S: u32 = 30;

#[derive(Debug, Clone, Default, PartialEq, clap::Args, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[group(id = "worker")]
#[allow(
    clippy::doc_paragraphs_missing_punctuation,
    reason = "the fields' comments are the flags' help"
)]
pub struct Options {
    /// The server's address [default: the one that it joined]
    #[arg(long, value_name = "URL", value_parser = skep_client::parse_server_url)]
    #[serde(deserialize_with = "server_url")]
    pub server: Option<Url>,
    /// A join token from the admin page; needed only the first time
    #[arg(long, value_name = "TOKEN", env = "SKEP_JOIN", hide_env_values = true)]
    #[serde(skip)]
    pub join: Option<String>,
    /// A file that holds a join token, if it exists
    #[arg(long, value_name = "FILE")]
    pub join_file: Option<PathBuf>,
    /// Where to keep the credential and running jobs [default: ~/.local/share/skep/worker]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The node's name, when it joins [default: the host name]
    #[arg(long)]
    pub name: Option<NodeName>,
    /// Cores to offer; with more than there are, ranks are not pinned [default: all]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_CORES)))]
    #[serde(deserialize_with = "cores")]
    pub cores: Option<u32>,
    /// Where other nodes reach this one [default: the address that reaches the server]
    #[arg(long, value_name = "IP")]
    pub address: Option<IpAddr>,
    /// The UDP port on which jobs' private networks reach this node [default: from 20000 to 29999,
    /// by the data folder's path]
    #[arg(long, value_name = "PORT")]
    pub tunnel_port: Option<NonZeroU16>,
    /// A folder that other nodes have too, in which jobs on several nodes then keep their files
    /// [default: the first node serves them]
    #[arg(long, value_name = "DIR")]
    pub shared_storage: Option<PathBuf>,
    /// The most that the caches of inputs and of environments each keep, such as 50GB [default: a
    /// tenth of the disk]
    #[arg(long, value_name = "SIZE")]
    pub cache_size: Option<bytesize::ByteSize>,
    /// Where one more MPI is installed, such as /opt/openmpi-5; may be repeated
    #[arg(long, value_name = "PREFIX")]
    pub mpi: Vec<PathBuf>,
    /// A card to offer beyond those that are found, such as a100=/dev/nvidia0; may be repeated
    #[arg(long, value_name = "MODEL=DEVICE")]
    pub gpu: Vec<DeclaredGpu>,
    /// A program that tests this machine; while it fails, the node is drained with its first line.
    /// May be repeated
    #[arg(long, value_name = "PROGRAM")]
    pub check: Vec<PathBuf>,
    /// The time between checks [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = skep_model::parse_duration)]
    #[serde(deserialize_with = "duration")]
    pub check_every: Option<u32>,
    /// Offer the MPIs at once, and leave their first self-test to the later rounds of checks
    #[arg(long)]
    pub quick_start: bool,
    /// Exit when standard input closes, which is how a server's own worker ends with it
    #[arg(long, hide = true)]
    #[serde(skip)]
    pub embedded: bool,
    /// Serve this job alone, as a task that Slurm has started
    #[arg(long, hide = true)]
    #[serde(skip)]
    pub slurm_for: Option<JobId>,
}

fn server_url<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Url>, D::Error> {
    skep_client::parse_server_url(&String::deserialize(text)?)
        .map(Some)
        .map_err(D::Error::custom)
}

fn cores<'de, D: Deserializer<'de>>(number: D) -> Result<Option<u32>, D::Error> {
    let cores = u32::deserialize(number)?;
    if !(1..=MAX_CORES).contains(&cores) {
        return Err(D::Error::custom(format!(
            "give from 1 to {MAX_CORES} cores"
        )));
    }
    Ok(Some(cores))
}

fn duration<'de, D: Deserializer<'de>>(text: D) -> Result<Option<u32>, D::Error> {
    skep_model::parse_duration(&String::deserialize(text)?)
        .map(Some)
        .map_err(D::Error::custom)
}

fn first_nonempty<T>(flags: Vec<T>, file: Vec<T>) -> Vec<T> {
    if flags.is_empty() { file } else { flags }
}

impl Options {
    /// Fills in what the flags leave out from the configuration `file`.
    pub fn or(self, file: Self) -> Self {
        // What the file says of joining is for a worker that runs by itself.
        let file = if self.embedded { Self::default() } else { file };

        Self {
            server: self.server.or(file.server),
            join_file: self.join_file.or(file.join_file),
            data: self.data.or(file.data),
            name: self.name.or(file.name),
            cores: self.cores.or(file.cores),
            address: self.address.or(file.address),
            tunnel_port: self.tunnel_port.or(file.tunnel_port),
            shared_storage: self.shared_storage.or(file.shared_storage),
            cache_size: self.cache_size.or(file.cache_size),
            mpi: first_nonempty(self.mpi, file.mpi),
            gpu: first_nonempty(self.gpu, file.gpu),
            check: first_nonempty(self.check, file.check),
            check_every: self.check_every.or(file.check_every),
            quick_start: self.quick_start || file.quick_start,
            ..self
        }
    }

    pub fn checks(&self) -> Checks {
        Checks {
            scripts: self.check.clone(),
            every_s: self.check_every.unwrap_or(DEFAULT_CHECK_INTERVAL_S),
        }
    }
}

//! Runs one task on one node.
//!
//! ```text
//! worker ─ fork server ─ supervisor ─ bwrap ┊ init ─ mpirun or orted ─ rank wrapper ─ the program
//!                        │              ┊  ├ hears from rank wrappers and the remote-shell hook
//!                        ├ spool        ┊  ├ watcher, which reads the ranks' records
//!                        │              ┊  ├ terminals, once somebody enters or types
//!                        └ file client  ┊  └ file server, on the first of several nodes
//!                               outside ┊ inside the sandbox
//! ```
//!
//! All of our programs here are the `skep` binary under another name; `helpers` lists them. The
//! supervisor outlives its worker. Everything that touches the job's descriptors happens in init,
//! with the job's own privileges and limits. The supervisor only reads init's messages, and trusts
//! none of them.
//!
//! To follow a task from its start, read `supervisor`, then `setup`, and then `inside::init`.

mod batch;
mod build_record;
mod cpu_time;
mod environment;
mod gpus;
mod helpers;
mod image;
mod inside;
mod ipc;
mod mounts;
mod mpi;
mod relay;
mod setup;
mod supervisor;
mod task_folder;
mod task_sockets;

pub use build_record::BuildRecord;
pub use environment::archive::unpack_environment;
pub use environment::tools::{BuildTools, find_environment_tools};
pub use environment::{ENVIRONMENTS, environment_tree};
pub use gpus::{CudaSoftware, GpuAccess, GpuDevice, GpuPlatform};
pub use helpers::{GPU_TEST, INIT, SUPERVISOR, run_helper};
pub use image::make_image;
pub use image::node_files::NodeFiles;
pub use ipc::messages::{KEPT, Order, SWEPT};
pub use mounts::remote_folders::try_mounting;
pub use mounts::shared_inputs::{make_stub, try_stubs};
pub use mpi::{Installation, check_prefixes, discover};
pub use relay::try_relaying;
pub use setup::user_name;
pub use skep_sandbox::can_be_mounted;
pub use supervisor::fork_server::ForkServer;
pub use supervisor::sandbox::hand_over;
pub use task_folder::{Assignment, BALLAST, FORMAT_VERSION, LocalHomes, TaskFolder};

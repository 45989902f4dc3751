//! Working on the cluster as on a login node: shells, terminals and typed input, and the services
//! through which a task reaches its owner's folders and the API.

pub(crate) mod gateway;
pub(crate) mod home_mounts;
pub(crate) mod shells;
pub(crate) mod stream;
pub(crate) mod task_owners;
pub(crate) mod terminals;

//! Private networks between sandboxes on several machines.

pub(crate) mod overlay;
pub(crate) mod packet_socket;
pub(crate) mod relayed;

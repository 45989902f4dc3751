//! Private networks between sandboxes on several machines.
//!
//! Root has the kernel carry the traffic, in an [`overlay`]. Anybody else makes a [`relayed`]
//! network, whose frames a process must carry. Both give the machines the same addresses.

mod iproute2;
pub(crate) mod overlay;
pub(crate) mod packet_socket;
pub(crate) mod relayed;

/// The interface through which a sandbox reaches the other machines.
const INTERFACE: &str = "job0";

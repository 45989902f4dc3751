//! Sorts MPI's functions by what a rank can be waiting for in them.

use skep_model::{ROUTED_COLLECTIVES, UNROUTED_COLLECTIVES};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CallKind {
    Send,
    Receive,
    /// The call both sends and receives.
    Exchange,
    /// The call waits for, or looks for, a message that another call transfers.
    Wait,
    Barrier,
    /// The call is a blocking collective whose data is counted.
    Collective,
    /// The call works on a file, together with the other ranks that have that open.
    CollectiveFile,
    IndependentFile,
    Window,
    Finalize,
    Other,
}

impl CallKind {
    /// `call` is a name such as `MPI_Send`.
    pub fn of(call: &str) -> Self {
        let name = call.trim_start_matches("MPI_");
        match name {
            "Send" | "Ssend" | "Bsend" | "Rsend" | "Isend" | "Issend" | "Ibsend" | "Irsend" => {
                Self::Send
            }
            "Recv" | "Irecv" | "Mprobe" => Self::Receive,
            "Sendrecv" | "Sendrecv_replace" => Self::Exchange,
            "Probe" | "Iprobe" | "Improbe" => Self::Wait,
            "Barrier" => Self::Barrier,
            "Finalize" => Self::Finalize,
            _ if name.starts_with("Wait") || name.starts_with("Test") => Self::Wait,
            _ if name.starts_with("Win_") => Self::Window,
            _ if name.starts_with("File_") => Self::of_file_call(name),
            _ if ROUTED_COLLECTIVES.contains(&name) || UNROUTED_COLLECTIVES.contains(&name) => {
                Self::Collective
            }
            _ => Self::Other,
        }
    }

    fn of_file_call(name: &str) -> Self {
        let moves_data = name.contains("read") || name.contains("write");
        let is_joint = name.contains("_all") || name.contains("_ordered");
        if moves_data && !is_joint {
            Self::IndependentFile
        } else {
            Self::CollectiveFile
        }
    }

    pub fn is_point_to_point(self) -> bool {
        self == Self::Send || self.awaits_message()
    }

    pub fn awaits_message(self) -> bool {
        matches!(self, Self::Receive | Self::Exchange | Self::Wait)
    }

    /// Whether ranks meet in the call, so that the early ones wait for the late ones.
    pub fn is_meeting(self) -> bool {
        matches!(self, Self::Barrier | Self::Collective | Self::Finalize)
    }

    pub fn is_file(self) -> bool {
        matches!(self, Self::CollectiveFile | Self::IndependentFile)
    }
}

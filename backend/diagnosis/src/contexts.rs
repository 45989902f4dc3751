//! Names what collectives are called on. The records treat all such *contexts* as communicators,
//! and the call that made one tells what it really is.

use skep_model::{CallSite, CommunicatorId};

use crate::world::Rank;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ContextKind {
    Communicator,
    Window,
    File,
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    /// A predefined communicator has none.
    origin: Option<&'a CallSite>,
    is_world: bool,
}

impl<'a> Context<'a> {
    /// Returns the context as one of its members knows it.
    pub fn of(member: Rank<'a>, id: CommunicatorId) -> Self {
        let logs = member
            .snapshot
            .records
            .as_ref()
            .map(|records| &records.collectives);
        let origin = member.collective_log(id).and_then(|log| log.origin);
        Self {
            origin: origin.map(|site| member.site(site)),
            is_world: logs
                .and_then(|logs| logs.first())
                .is_some_and(|log| log.communicator == id),
        }
    }

    pub fn is_world(self) -> bool {
        self.is_world
    }

    pub fn kind(self) -> ContextKind {
        match self.origin.map(|site| site.call.as_str()) {
            Some("MPI_File_open") => ContextKind::File,
            Some(call) if call.starts_with("MPI_Win_") => ContextKind::Window,
            _ => ContextKind::Communicator,
        }
    }

    pub fn noun(self) -> &'static str {
        match self.kind() {
            ContextKind::Communicator => "communicator",
            ContextKind::Window => "window",
            ContextKind::File => "file",
        }
    }

    /// Returns words such as `MPI_COMM_WORLD` or `the file from the MPI_File_open at save.c:9`.
    pub fn name(self) -> String {
        match self.origin {
            Some(site) => format!(
                "the {} from the {}{}",
                self.noun(),
                site.call,
                site.location()
            ),
            None if self.is_world => "MPI_COMM_WORLD".into(),
            None => "MPI_COMM_SELF".into(),
        }
    }
}

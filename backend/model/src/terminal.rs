//! The conversation between a terminal in a sandbox and the person who looks at it.
//!
//! On a terminal's WebSocket, a binary message from the viewer is input. A binary message to the
//! viewer is output, after one byte that is [`STDOUT`] or [`STDERR`]. Text messages are the JSON of
//! [`ViewerMessage`] and [`TerminalMessage`]. The doc comments here are in the OpenAPI document.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::NodeName;

pub const STDOUT: u8 = 1;
/// Only a piped terminal tells the two streams apart.
pub const STDERR: u8 = 2;
/// The longest message in either direction.
pub const MAX_MESSAGE_BYTES: usize = 64 << 10;
/// The session in which a shell, or the command of an interactive allocation, runs.
pub const MAIN_SESSION: &str = "main";

/// The command of an interactive allocation that was given none.
pub const DEFAULT_COMMAND: &str = "bash";
/// A piped shell reads its script from its standard input, and this variable names that pipe as
/// `/proc` does. A launcher that passed such input on to its ranks would swallow the rest of the
/// script.
pub const SCRIPT_PIPE_VARIABLE: &str = "SKEP_SCRIPT_PIPE";
pub const MAX_TYPED_BYTES: usize = 16 << 10;

/// The choice of a terminal, and what the viewer is like.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TerminalOptions {
    /// The node of the job to enter. The default is its first.
    #[param(value_type = Option<String>)]
    pub node: Option<NodeName>,
    /// A name of your choice. A new name starts a new shell, and a name that is in use leads back to
    /// its shell. The default is `main`, which in an interactive allocation runs the job's command.
    pub session: Option<String>,
    /// The terminal's width. The default is 80.
    pub columns: Option<u16>,
    /// The terminal's height. The default is 24.
    pub rows: Option<u16>,
    /// The number of bytes of output that you have already. With it, a session that has ended is
    /// not started again. Without it, you get the whole scrollback.
    pub offset: Option<u64>,
    /// Whether a new shell gets pipes in place of a terminal, as a script wants.
    pub piped: Option<bool>,
    /// The most bytes that are sent beyond your last `ack`. Without it, you need send no `ack`.
    pub window: Option<u32>,
}

/// A text message from a viewer to a terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ViewerMessage {
    Resize {
        columns: u16,
        rows: u16,
    },
    /// The viewer has shown all output before this offset.
    Ack {
        offset: u64,
    },
    /// No more input follows. This closes the standard input of a piped shell.
    EndInput,
    /// End the shell, as closing a terminal's window does.
    HangUp,
}

/// A text message from a terminal to a viewer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TerminalMessage {
    /// The next output begins at this offset. This is the first message, and comes again if the
    /// viewer has fallen so far behind that output is left out.
    Position { offset: u64 },
    /// The shell has ended. This is the last message.
    Exit {
        code: i32,
        /// A sentence on why, if the shell did not end by itself.
        reason: Option<String>,
    },
}

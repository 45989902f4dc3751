//! The daemons' logs, which go to standard error.

use serde::Deserialize;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The table `[log]` of the configuration file.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Log {
    format: Format,
    level: MinLevel,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Text,
    Json,
}

/// The least severe level that is logged. None is finer than `Info`, since libraries would then log
/// what requests hold.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MinLevel {
    #[default]
    Info,
    Warn,
    Error,
}

impl Log {
    pub fn start(self) {
        let level = match self.level {
            MinLevel::Info => Level::INFO,
            MinLevel::Warn => Level::WARN,
            MinLevel::Error => Level::ERROR,
        };
        let filter = Targets::new().with_default(level);

        let log = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.format {
            Format::Text => log.finish().with(filter).init(),
            Format::Json => log
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .finish()
                .with(filter)
                .init(),
        }
    }
}

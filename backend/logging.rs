//! The daemons' logs, which go to standard error.

use serde::Deserialize;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Log {
    format: Format,
    level: Least,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Text,
    Json,
}

/// There is none finer, since libraries would then log what requests hold.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Least {
    #[default]
    Info,
    Warn,
    Error,
}

impl Log {
    pub fn begin(self) {
        let level = match self.level {
            Least::Info => Level::INFO,
            Least::Warn => Level::WARN,
            Least::Error => Level::ERROR,
        };
        // It reports each browser that does not like the certificate as an error of ours.
        let wanted = Targets::new()
            .with_default(level)
            .with_target("tls_listener", LevelFilter::OFF);
        let log = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.format {
            Format::Text => log.finish().with(wanted).init(),
            Format::Json => log
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .finish()
                .with(wanted)
                .init(),
        }
    }
}

//! Job templates.

use anyhow::Context;
use skep_client::Client;
use skep_model::{JobId, words};
use skep_protocol::rest::{NewTemplate, Template};

use crate::listing::{print_list, text};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON, as the API gives it
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Keep a job's settings and uploaded files under a name, for "skep run --template NAME"
    Save {
        name: String,
        job: JobId,
        /// A line on what it is for
        #[arg(
            long,
            value_name = "TEXT",
            default_value = "",
            hide_default_value = true
        )]
        about: String,
        /// Only its settings
        #[arg(long)]
        no_files: bool,
        /// Replace a template of this name
        #[arg(short, long)]
        force: bool,
    },
    /// Let everybody use a template (for admins)
    Publish { name: String },
    /// Make a published template its owner's alone (for admins)
    Withdraw { name: String },
    /// Delete a template
    Delete { name: String },
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let all = client.templates().await?;
    let find = |name: &str, is_wanted: fn(&Template) -> bool| {
        let found = all
            .items
            .iter()
            .find(|template| template.name == name && is_wanted(template));
        found
            .map(|template| template.id)
            .with_context(|| format!("There is no such template \"{name}\"."))
    };
    match options.action {
        None => print_list(
            &all,
            options.json,
            ["NAME", "OWNER", "", "FILES", "ABOUT"],
            |it| {
                let files = words::join(it.files.iter().take(3));
                [
                    it.name.clone(),
                    it.owner.to_string(),
                    text(it.published.then_some("published")),
                    files,
                    it.about.clone(),
                ]
            },
        )?,
        Some(Action::Save {
            name,
            job,
            about,
            no_files,
            force,
        }) => {
            let new = NewTemplate {
                name,
                about,
                job: Some(job),
                with_files: Some(!no_files),
                replace: force,
                ..Default::default()
            };
            client.save_template(&new).await?;
        }
        Some(Action::Publish { name }) => {
            client
                .publish_template(find(&name, |_| true)?, true)
                .await?
        }
        Some(Action::Withdraw { name }) => {
            client
                .publish_template(find(&name, |it| it.published)?, false)
                .await?
        }
        Some(Action::Delete { name }) => client.delete_template(find(&name, |_| true)?).await?,
    }
    Ok(())
}

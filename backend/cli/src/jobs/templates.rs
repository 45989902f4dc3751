//! `skep templates`.

use anyhow::Context;
use skep_client::Client;
use skep_model::words::join;
use skep_model::{Action, JobId};
use skep_protocol::rest::{NewTemplate, Template};

use crate::output::{Table, or_blank, print_list};

const MAX_FILES_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON, as the API gives it.
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Keep a job's settings and uploaded files under a name, for "skep run --template NAME".
    Save {
        name: String,
        job: JobId,
        /// A line on what it is for.
        #[arg(
            long,
            value_name = "TEXT",
            default_value = "",
            hide_default_value = true
        )]
        about: String,
        /// Only its settings.
        #[arg(long)]
        no_files: bool,
        /// Replace a template of this name.
        #[arg(short, long)]
        force: bool,
    },
    /// Let everybody use a template (for admins).
    Publish { name: String },
    /// Make a published template its owner's alone (for admins).
    Withdraw { name: String },
    /// Delete a template.
    Delete { name: String },
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let mut templates = client.templates().await?;
    match options.command {
        None => print_list(&templates, options.json, template_table)?,
        Some(Command::Save {
            name,
            job,
            about,
            no_files,
            force,
        }) => {
            let template = NewTemplate {
                name,
                about,
                job: Some(job),
                with_files: Some(!no_files),
                replace: force,
                ..NewTemplate::default()
            };
            client.save_template(&template).await?;
        }
        Some(Command::Publish { name }) => {
            let id = find(&templates.items, &name, Action::Publish)?;
            client.publish_template(id, true).await?;
        }
        Some(Command::Withdraw { name }) => {
            templates.items.retain(|template| template.published);
            let id = find(&templates.items, &name, Action::Publish)?;
            client.publish_template(id, false).await?;
        }
        Some(Command::Delete { name }) => {
            let id = find(&templates.items, &name, Action::Delete)?;
            client.delete_template(id).await?;
        }
    }
    Ok(())
}

/// Returns the id of the template that a name means.
///
/// The user's own template may share its name with a published one, so the one that allows the
/// action is preferred. If none does, the server is asked anyway, since its refusal says why.
fn find(templates: &[Template], name: &str, action: Action) -> anyhow::Result<i64> {
    let named: Vec<&Template> = templates
        .iter()
        .filter(|template| template.name == name)
        .collect();
    let allowed = named
        .iter()
        .find(|template| template.actions.contains(&action));
    let template = allowed
        .or(named.first())
        .with_context(|| format!("There is no such template \"{name}\"."))?;
    Ok(template.id)
}

fn template_table(templates: &[Template]) -> Table<5> {
    let mut table = Table::titled(["NAME", "OWNER", "", "FILES", "ABOUT"]);
    for template in templates {
        table.add([
            template.name.clone(),
            template.owner.to_string(),
            or_blank(template.published.then_some("published")),
            join(template.files.iter().take(MAX_FILES_SHOWN)),
            template.about.clone(),
        ]);
    }
    table
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::parse;

    fn templates() -> Vec<Template> {
        parse(json!([
            {
                "id": 1, "name": "lab", "owner": "grace", "published": true, "about": "Week 1",
                "spec": {}, "files": ["ring.c"], "saved_at": "2027-01-04T09:00:00.000Z",
            },
            {
                "id": 2, "name": "lab", "owner": "ada", "published": false, "about": "",
                "spec": {}, "files": [], "saved_at": "2027-01-05T09:00:00.000Z",
                "actions": ["delete"],
            },
        ]))
    }

    #[test]
    fn a_shared_name_means_the_template_that_allows_the_action() {
        assert_eq!(find(&templates(), "lab", Action::Delete).unwrap(), 2);
    }

    #[test]
    fn an_action_that_no_template_allows_is_left_to_the_server_to_refuse() {
        assert_eq!(find(&templates(), "lab", Action::Publish).unwrap(), 1);
    }

    #[test]
    fn the_list_of_templates() {
        insta::assert_snapshot!(template_table(&templates()));
    }
}

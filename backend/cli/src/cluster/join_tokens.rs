//! `skep join-tokens`.

use skep_client::Client;
use skep_model::parse_duration;
use skep_protocol::rest::{NewJoinToken, OpenJoinToken};

use crate::output::{Clock, Table, print, print_json, print_list};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON, as the API gives it.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make one, and print it.
    Add {
        /// How many nodes may join with it [default: 1].
        #[arg(long, value_name = "N")]
        uses: Option<u32>,
        /// How long it lasts [default: 1d].
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        expires: Option<u32>,
    },
    /// Let no more nodes join with one.
    Revoke { id: i64 },
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    match options.command {
        None => print_list(&client.join_tokens().await?, options.json, |tokens| {
            token_table(tokens, &Clock::system())
        })?,
        Some(Command::Add { uses, expires }) => {
            let request = NewJoinToken {
                uses,
                expires_in_s: expires,
            };
            let created = client.add_join_token(&request).await?;
            if options.json {
                print_json(&created)?;
            } else {
                print(created.token)?;
            }
        }
        Some(Command::Revoke { id }) => client.revoke_join_token(id).await?,
    }
    Ok(())
}

fn token_table(tokens: &[OpenJoinToken], clock: &Clock) -> Table<4> {
    let mut table = Table::titled(["ID", "USES LEFT", "EXPIRES", "MADE BY"]);
    for token in tokens {
        table.add([
            token.id.to_string(),
            token.uses_left.to_string(),
            clock.format(token.expires_at),
            token.created_by.clone(),
        ]);
    }
    table
}

//! Queues, groups, reservations and labels. They are few, and are read and written as a whole.

use skep_model::Setup;
use sqlx::SqliteConnection;

use crate::{Result, Store, from_json, parse, to_json};

fn read_all<T: serde::de::DeserializeOwned>(rows: Vec<String>) -> Result<Vec<T>> {
    rows.iter().map(|terms| from_json(terms)).collect()
}

impl Store {
    pub async fn setup(&self) -> Result<Setup> {
        let db = &self.readers;
        let queues = read_all(
            sqlx::query_scalar!("SELECT terms FROM queues ORDER BY name")
                .fetch_all(db)
                .await?,
        )?;
        let labels = sqlx::query!("SELECT name, labels FROM nodes WHERE labels != '[]'")
            .fetch_all(db)
            .await?;
        let shares = sqlx::query!("SELECT name, shares FROM users WHERE shares != 1")
            .fetch_all(db)
            .await?;
        Ok(Setup {
            shares: shares
                .iter()
                .map(|row| Ok((parse(&row.name)?, row.shares as u32)))
                .collect::<Result<_>>()?,
            queues: if queues.is_empty() {
                Setup::default().queues
            } else {
                queues
            },
            groups: read_all(
                sqlx::query_scalar!("SELECT terms FROM user_groups ORDER BY name")
                    .fetch_all(db)
                    .await?,
            )?,
            reservations: read_all(
                sqlx::query_scalar!("SELECT terms FROM reservations ORDER BY name")
                    .fetch_all(db)
                    .await?,
            )?,
            labels: labels
                .iter()
                .map(|row| Ok((parse(&row.name)?, from_json(&row.labels)?)))
                .collect::<Result<_>>()?,
        })
    }
}

/// Users' shares are saved with their accounts.
pub(crate) async fn save(db: &mut SqliteConnection, setup: &Setup) -> Result<()> {
    sqlx::raw_sql("DELETE FROM queues; DELETE FROM user_groups; DELETE FROM reservations")
        .execute(&mut *db)
        .await?;
    let [queues, groups, reservations, labels] = [
        to_json(&setup.queues),
        to_json(&setup.groups),
        to_json(&setup.reservations),
        to_json(&setup.labels),
    ];
    sqlx::query!(
        "INSERT INTO queues SELECT value ->> 'name', value FROM json_each(?)",
        queues
    )
    .execute(&mut *db)
    .await?;
    sqlx::query!(
        "INSERT INTO user_groups SELECT value ->> 'name', value FROM json_each(?)",
        groups
    )
    .execute(&mut *db)
    .await?;
    sqlx::query!(
        "INSERT INTO reservations SELECT value ->> 'name', value FROM json_each(?)",
        reservations
    )
    .execute(&mut *db)
    .await?;
    sqlx::query!("UPDATE nodes SET labels = '[]' WHERE labels != '[]'")
        .execute(&mut *db)
        .await?;
    sqlx::query!(
        "UPDATE nodes SET labels = value FROM json_each(?) WHERE name = key",
        labels
    )
    .execute(db)
    .await?;
    Ok(())
}

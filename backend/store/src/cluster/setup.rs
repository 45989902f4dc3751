//! Queues, groups, reservations and labels. They are few, and are read and written as a whole.

use std::collections::BTreeMap;

use skep_model::{Group, Setup};
use sqlx::SqliteConnection;

use crate::{Result, Store, from_json, parse, to_json};

fn all_from_json<T: serde::de::DeserializeOwned>(rows: &[String]) -> Result<Vec<T>> {
    rows.iter().map(|terms| from_json(terms)).collect()
}

impl Store {
    pub async fn setup(&self) -> Result<Setup> {
        let db = &self.readers;
        let queues = sqlx::query_scalar!("SELECT terms FROM queues ORDER BY name")
            .fetch_all(db)
            .await?;
        let reservations = sqlx::query_scalar!("SELECT terms FROM reservations ORDER BY name")
            .fetch_all(db)
            .await?;

        let mut labels = BTreeMap::new();
        for row in sqlx::query!("SELECT name, labels FROM nodes WHERE labels != '[]'")
            .fetch_all(db)
            .await?
        {
            labels.insert(parse(&row.name)?, from_json(&row.labels)?);
        }
        let mut shares = BTreeMap::new();
        for row in sqlx::query!("SELECT name, shares FROM users WHERE shares != 1")
            .fetch_all(db)
            .await?
        {
            shares.insert(parse(&row.name)?, row.shares as u32);
        }

        Ok(Setup {
            // The first queue is stored only once an admin has changed something.
            queues: if queues.is_empty() {
                Setup::default().queues
            } else {
                all_from_json(&queues)?
            },
            groups: self.groups().await?,
            reservations: all_from_json(&reservations)?,
            labels,
            shares,
        })
    }

    async fn groups(&self) -> Result<Vec<Group>> {
        let rows = sqlx::query!(
            r#"SELECT terms, (
                   SELECT json_group_array(users.name) FROM memberships JOIN users ON users.id = user_id
                   WHERE group_name = user_groups.name
               ) AS "members!: String"
               FROM user_groups ORDER BY name"#
        );
        let mut groups = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            let mut group: Group = from_json(&row.terms)?;
            group.members = from_json(&row.members)?;
            group.members.sort();
            groups.push(group);
        }
        Ok(groups)
    }
}

/// Users' shares are left out, since they are saved with their accounts.
pub(crate) async fn save(db: &mut SqliteConnection, setup: &Setup) -> Result<()> {
    sqlx::raw_sql("DELETE FROM queues; DELETE FROM reservations")
        .execute(&mut *db)
        .await?;
    sqlx::query!(
        "INSERT INTO queues SELECT value ->> 'name', value FROM json_each(?)",
        to_json(&setup.queues)
    )
    .execute(&mut *db)
    .await?;
    sqlx::query!(
        "INSERT INTO reservations SELECT value ->> 'name', value FROM json_each(?)",
        to_json(&setup.reservations)
    )
    .execute(&mut *db)
    .await?;
    save_groups(db, &setup.groups).await?;

    sqlx::query!("UPDATE nodes SET labels = '[]' WHERE labels != '[]'")
        .execute(&mut *db)
        .await?;
    sqlx::query!(
        "UPDATE nodes SET labels = value FROM json_each(?) WHERE name = key",
        to_json(&setup.labels)
    )
    .execute(db)
    .await?;
    Ok(())
}

async fn save_groups(db: &mut SqliteConnection, groups: &[Group]) -> Result<()> {
    let groups = to_json(&groups);
    sqlx::query!(
        "INSERT OR IGNORE INTO deleted_group_folders SELECT name FROM user_groups
         WHERE name NOT IN (SELECT value ->> 'name' FROM json_each(?))",
        &*groups
    )
    .execute(&mut *db)
    .await?;

    // The memberships are deleted with their groups.
    sqlx::query!("DELETE FROM user_groups")
        .execute(&mut *db)
        .await?;
    sqlx::query!(
        "INSERT INTO user_groups SELECT value ->> 'name', json_remove(value, '$.members') FROM json_each(?)",
        &*groups
    ).execute(&mut *db).await?;
    sqlx::query!(
        "INSERT OR IGNORE INTO memberships (group_name, user_id)
         SELECT one_group.value ->> 'name', users.id
         FROM json_each(?) AS one_group CROSS JOIN json_each(one_group.value, '$.members') AS member
         CROSS JOIN users ON users.name = member.value",
        &*groups
    )
    .execute(db)
    .await?;
    Ok(())
}

//! The shells that users have open.

use skep_model::{GivenEnvironment, Name, NodeName, Timestamp, UserId};

use crate::{Result, Store, from_json, parse, to_json};

#[derive(Debug, Clone)]
pub struct ShellRecord {
    pub id: i64,
    pub owner: UserId,
    pub node: NodeName,
    /// The folder in which the shell starts, as it sees that.
    pub folder: String,
    /// The groups whose folders the shell sees.
    pub groups: Vec<Name>,
    pub environment: Option<GivenEnvironment>,
    pub opened_at: Timestamp,
}

impl Store {
    pub async fn add_shell(
        &self,
        owner: UserId,
        node: NodeName,
        folder: String,
        groups: Vec<Name>,
        environment: Option<GivenEnvironment>,
        opened_at: Timestamp,
    ) -> Result<ShellRecord> {
        let group_names = to_json(&groups);
        let insert = sqlx::query!(
            "INSERT INTO shells (user_id, node, folder, group_names, environment, opened_at)
             VALUES (?, ?, ?, ?, ?, ?)",
            owner.0,
            node.as_str(),
            folder.as_str(),
            group_names,
            environment.as_ref().map(to_json),
            opened_at.millis()
        );
        let id = insert.execute(&self.writer).await?.last_insert_rowid();
        Ok(ShellRecord {
            id,
            owner,
            node,
            folder,
            groups,
            environment,
            opened_at,
        })
    }

    pub async fn shells(&self) -> Result<Vec<ShellRecord>> {
        let rows = sqlx::query!(
            "SELECT id, user_id, node, folder, group_names, environment, opened_at FROM shells"
        );
        let mut shells = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            shells.push(ShellRecord {
                id: row.id,
                owner: UserId(row.user_id),
                node: parse(&row.node)?,
                folder: row.folder,
                groups: from_json(&row.group_names)?,
                environment: row.environment.as_deref().map(from_json).transpose()?,
                opened_at: Timestamp::from_millis(row.opened_at),
            });
        }
        Ok(shells)
    }

    pub async fn delete_shell(&self, id: i64) -> Result<()> {
        sqlx::query!("DELETE FROM shells WHERE id = ?", id)
            .execute(&self.writer)
            .await?;
        Ok(())
    }
}

//! The users and the groups with which jobs are shared.

use skep_model::{JobId, Share, ShareKind, UserId};
use sqlx::SqliteConnection;

use crate::{Result, Store};

/// Returns the name of the share's user and that of its group, of which it has one.
fn names_of(share: &Share) -> (Option<&str>, Option<&str>) {
    match share.kind {
        ShareKind::User => (Some(&share.name), None),
        ShareKind::Group => (None, Some(&share.name)),
    }
}

impl Store {
    /// Whether the job is shared with the user, or with a group that the user is in now.
    pub async fn is_shared_with(&self, job: JobId, user: UserId) -> Result<bool> {
        let found = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT 1 FROM job_viewers WHERE job_id = ? AND user_id = ?) AS "found!: bool""#,
            job.0,
            user.0
        );
        Ok(found.fetch_one(&self.readers).await?)
    }

    /// Lists the groups and then the users, each by name.
    pub async fn job_shares(&self, job: JobId) -> Result<Vec<Share>> {
        let rows = sqlx::query!(
            r#"SELECT user_id IS NOT NULL AS "is_user!: bool", coalesce(users.name, group_name) AS "name!: String"
               FROM job_shares LEFT JOIN users ON users.id = user_id WHERE job_id = ? ORDER BY 1, 2"#,
            job.0
        );

        let mut shares = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            let kind = if row.is_user {
                ShareKind::User
            } else {
                ShareKind::Group
            };
            shares.push(Share {
                kind,
                name: row.name,
            });
        }
        Ok(shares)
    }

    /// Adds nothing if the share is there already, or if its job, user or group has just been deleted.
    pub async fn add_job_share(&self, job: JobId, share: &Share) -> Result<()> {
        let (user, group) = names_of(share);
        sqlx::query!(
            "INSERT OR IGNORE INTO job_shares (job_id, user_id, group_name)
             SELECT jobs.id, users.id, NULL FROM jobs, users WHERE jobs.id = ?1 AND users.name = ?2
             UNION ALL
             SELECT jobs.id, NULL, name FROM jobs, user_groups WHERE jobs.id = ?1 AND name = ?3",
            job.0,
            user,
            group
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Returns whether there was such a share.
    pub async fn delete_job_share(&self, job: JobId, share: &Share) -> Result<bool> {
        let (user, group) = names_of(share);
        let deletion = sqlx::query!(
            "DELETE FROM job_shares WHERE job_id = ?
             AND (user_id = (SELECT id FROM users WHERE name = ?) OR group_name = ? COLLATE NOCASE)",
            job.0, user, group);
        Ok(deletion.execute(&self.writer).await?.rows_affected() > 0)
    }
}

/// A deleted group's shares must not pass to a new group of the same name.
pub(crate) async fn delete_of_group(db: &mut SqliteConnection, group: &str) -> Result<()> {
    sqlx::query!("DELETE FROM job_shares WHERE group_name = ?", group)
        .execute(db)
        .await?;
    Ok(())
}

//! Keeps the passes to notebooks and the notebooks' ports, so that both outlive the server.

use skep_model::{JobId, Timestamp, User, UserId};

use crate::{Result, Store, secret_hash};

/// A notebook keeps only its newest passes.
const MAX_PASSES_PER_JOB: u32 = 32;

/// The secret with which somebody has shown who they are.
#[derive(Clone)]
pub enum Credential {
    /// The id of a browser's session.
    Login(String),
    ApiToken(String),
}

pub struct NotebookPort {
    pub port: u16,
    /// The job that has the port, unless that is free.
    pub job: Option<JobId>,
    pub is_reused: bool,
}

impl Store {
    /// Stores a pass that lasts as long as `credential`. Returns false if that has ended already.
    pub async fn add_notebook_pass(
        &self,
        pass: &str,
        job: JobId,
        credential: &Credential,
    ) -> Result<bool> {
        let (session, token) = match credential {
            Credential::Login(id) => (Some(secret_hash(id)), None),
            Credential::ApiToken(token) => (None, Some(secret_hash(token))),
        };
        let insert = sqlx::query!(
            "INSERT INTO notebook_passes (hash, job_id, session_id, token_id)
             SELECT ?1, ?2, id, NULL FROM sessions WHERE hash = ?3
             UNION ALL SELECT ?1, ?2, NULL, id FROM api_tokens WHERE hash = ?4",
            secret_hash(pass),
            job.0,
            session,
            token
        );
        let is_added = insert.execute(&self.writer).await?.rows_affected() > 0;

        let prune = sqlx::query!(
            "DELETE FROM notebook_passes WHERE job_id = ?1 AND id NOT IN
             (SELECT id FROM notebook_passes WHERE job_id = ?1 ORDER BY id DESC LIMIT ?2)",
            job.0,
            MAX_PASSES_PER_JOB
        );
        prune.execute(&self.writer).await?;
        Ok(is_added)
    }

    /// Returns the user whose pass to this job's notebook this is, for as long as it is good.
    pub async fn user_with_notebook_pass(
        &self,
        pass: &str,
        job: JobId,
        now: Timestamp,
    ) -> Result<Option<User>> {
        let found = sqlx::query_scalar!(
            r#"SELECT coalesce(sessions.user_id, api_tokens.user_id) AS "user_id?: i64"
               FROM notebook_passes
               LEFT JOIN sessions ON sessions.id = session_id
               LEFT JOIN api_tokens ON api_tokens.id = token_id
               WHERE notebook_passes.hash = ?1 AND job_id = ?2
               AND coalesce(sessions.expires_at, api_tokens.expires_at, ?3 + 1) > ?3"#,
            secret_hash(pass),
            job.0,
            now.millis()
        );
        match found.fetch_optional(&self.readers).await?.flatten() {
            Some(id) => self.user(UserId(id)).await,
            None => Ok(None),
        }
    }

    /// Lists the ports that notebooks have had. The one that was assigned longest ago is first.
    pub async fn notebook_ports(&self) -> Result<Vec<NotebookPort>> {
        let query = sqlx::query!(
            r#"SELECT port AS "port: u16", job_id, is_reused AS "is_reused: bool"
               FROM notebook_ports ORDER BY assigned_at"#
        );
        let rows = query.fetch_all(&self.readers).await?.into_iter();
        Ok(rows
            .map(|row| NotebookPort {
                port: row.port,
                job: row.job_id.map(JobId),
                is_reused: row.is_reused,
            })
            .collect())
    }

    pub async fn assign_notebook_port(&self, port: u16, job: JobId, now: Timestamp) -> Result<()> {
        let assign = sqlx::query!(
            "INSERT INTO notebook_ports (port, job_id, assigned_at) VALUES (?1, ?2, ?3)
             ON CONFLICT (port) DO UPDATE SET job_id = ?2, assigned_at = ?3, is_reused = 1",
            port,
            job.0,
            now.millis()
        );
        assign.execute(&self.writer).await?;
        Ok(())
    }

    /// Frees a port, unless another job has been given it meanwhile.
    pub async fn free_notebook_port(&self, port: u16, job: JobId) -> Result<()> {
        let free = sqlx::query!(
            "UPDATE notebook_ports SET job_id = NULL WHERE port = ? AND job_id = ?",
            port,
            job.0
        );
        free.execute(&self.writer).await?;
        Ok(())
    }
}

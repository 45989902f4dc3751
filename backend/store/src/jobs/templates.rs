//! Job templates: a spec, and files that go with it.

use skep_model::{JobFile, JobSpec, Timestamp, UserId, UserName};

use crate::{Result, Store, from_json, parse, to_json};

pub struct Template {
    pub id: i64,
    pub owner: UserId,
    pub owner_name: UserName,
    pub name: String,
    pub about: String,
    pub is_published: bool,
    pub spec: JobSpec,
    pub saved_at: Timestamp,
}

impl Store {
    /// Lists the user's own templates and the published ones by name. For one name, the user's own
    /// comes first.
    pub async fn templates(&self, user: UserId) -> Result<Vec<Template>> {
        let rows = sqlx::query!(
            r#"SELECT templates.id, owner_id, users.name AS owner_name, templates.name, about,
                      is_published AS "is_published: bool", spec, saved_at
               FROM templates JOIN users ON users.id = owner_id WHERE owner_id = ?1 OR is_published
               ORDER BY templates.name, owner_id != ?1"#,
            user.0
        );
        let mut templates = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            templates.push(Template {
                id: row.id,
                owner: UserId(row.owner_id),
                owner_name: parse(&row.owner_name)?,
                name: row.name,
                about: row.about,
                is_published: row.is_published,
                spec: from_json(&row.spec)?,
                saved_at: Timestamp::from_millis(row.saved_at),
            });
        }
        Ok(templates)
    }

    pub async fn template_files(&self, template: i64, limit: u32) -> Result<Vec<JobFile>> {
        let rows = sqlx::query!(
            "SELECT path, digest, size, executable, modified_at FROM template_files WHERE template_id = ? ORDER BY path LIMIT ?",
            template,
            limit
        );
        let rows = rows.fetch_all(&self.readers).await?;
        rows.iter()
            .map(|row| {
                crate::job_file(
                    &row.path,
                    &row.digest,
                    row.size,
                    row.executable,
                    row.modified_at,
                )
            })
            .collect()
    }

    /// Saves a template, and returns its id. It replaces the owner's template of that name, which
    /// keeps its id and stays published if it is. The given `id` is not looked at.
    pub async fn save_template(&self, template: &Template, files: &[JobFile]) -> Result<i64> {
        let mut transaction = self.begin().await?;
        let id = sqlx::query_scalar!(
            r#"INSERT INTO templates (owner_id, name, about, is_published, spec, saved_at) VALUES (?1, ?2, ?3, 0, ?4, ?5)
               ON CONFLICT (owner_id, name) DO UPDATE SET about = ?3, spec = ?4, saved_at = ?5 RETURNING id AS "id!""#,
            template.owner.0,
            template.name,
            template.about,
            to_json(&template.spec),
            template.saved_at.millis()
        );
        let id = id.fetch_one(&mut *transaction).await?;
        sqlx::query!("DELETE FROM template_files WHERE template_id = ?", id)
            .execute(&mut *transaction)
            .await?;
        sqlx::query!(
            "INSERT INTO template_files
             SELECT ?, value ->> 'path', value ->> 'digest', value ->> 'size',
                 value ->> 'executable', value ->> 'modified_at' FROM json_each(?)",
            id,
            crate::file_rows(files)
        )
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(id)
    }

    /// Returns false if another template of the same name is published.
    pub async fn publish_template(&self, id: i64, is_published: bool) -> Result<bool> {
        let update = sqlx::query!(
            "UPDATE OR IGNORE templates SET is_published = ? WHERE id = ?",
            is_published,
            id
        );
        Ok(update.execute(&self.writer).await?.rows_affected() > 0)
    }

    pub async fn delete_template(&self, id: i64) -> Result<()> {
        sqlx::query!("DELETE FROM templates WHERE id = ?", id)
            .execute(&self.writer)
            .await?;
        Ok(())
    }
}

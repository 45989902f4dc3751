//! Reads environments.

use skep_model::{
    Audience, BuiltEnvironment, Content, EnvironmentManifest, GivenEnvironment, JobFile, JobId,
    Name, Recipe, Timestamp, User, UserId, UserName,
};

use super::ARCHIVE_PATH;
use crate::{Result, Store, from_json, job_file, parse, to_json};

#[derive(Debug, Clone)]
pub struct EnvironmentRecord {
    pub id: i64,
    pub owner: UserId,
    pub owner_name: UserName,
    pub name: Option<Name>,
    pub audience: Option<Audience>,
    pub recipe: Recipe,
    /// This is `None` once the environment has been deleted or replaced.
    pub key: Option<String>,
    pub build_job: Option<JobId>,
    pub has_build_log: bool,
    pub manifest: Option<EnvironmentManifest>,
    /// An environment that was built loses this when it is only on record for old jobs.
    pub archive: Option<Content>,
    pub failure: Option<String>,
    pub stored_bytes: u64,
    pub created_at: Timestamp,
}

impl EnvironmentRecord {
    pub fn is_building(&self) -> bool {
        self.manifest.is_none() && self.failure.is_none()
    }

    pub fn built(&self) -> Option<BuiltEnvironment> {
        Some(BuiltEnvironment::new(
            self.archive.clone()?,
            self.manifest.as_ref()?,
        ))
    }

    /// Returns what a job or a shell keeps of the environment.
    pub fn given(&self) -> GivenEnvironment {
        GivenEnvironment {
            id: self.id,
            name: self.name.clone(),
            build_job: self.build_job,
            built: self.built(),
        }
    }
}

struct Row {
    id: i64,
    owner_id: i64,
    owner_name: String,
    name: Option<String>,
    audience: Option<String>,
    recipe: String,
    recipe_key: Option<String>,
    build_job: Option<i64>,
    has_build_log: bool,
    manifest: Option<String>,
    digest: Option<String>,
    size: Option<i64>,
    failure: Option<String>,
    stored_bytes: i64,
    created_at: i64,
}

impl Row {
    fn into_record(self) -> Result<EnvironmentRecord> {
        let archive = match self.digest.zip(self.size) {
            Some((digest, size)) => Some(Content {
                digest: parse(&digest)?,
                size: size as u64,
            }),
            None => None,
        };
        Ok(EnvironmentRecord {
            id: self.id,
            owner: UserId(self.owner_id),
            owner_name: parse(&self.owner_name)?,
            name: self.name.as_deref().map(parse).transpose()?,
            audience: self.audience.as_deref().map(parse).transpose()?,
            recipe: from_json(&self.recipe)?,
            key: self.recipe_key,
            build_job: self.build_job.map(JobId),
            has_build_log: self.has_build_log,
            manifest: self.manifest.as_deref().map(from_json).transpose()?,
            archive,
            failure: self.failure,
            stored_bytes: self.stored_bytes as u64,
            created_at: Timestamp::from_millis(self.created_at),
        })
    }
}

impl Store {
    /// Returns those of the environments that exist, the newest first.
    async fn environments_with_ids(&self, ids: &[i64]) -> Result<Vec<EnvironmentRecord>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT environments.id AS "id!", owner_id, users.name AS owner_name, environments.name, audience,
                   recipe, recipe_key, build_job, manifest, failure, environments.created_at,
                   archive.digest AS "digest?", archive.size AS "size?",
                   EXISTS (SELECT 1 FROM jobs WHERE id = build_job) AS "has_build_log!: bool",
                   (SELECT coalesce(sum(size), 0) FROM environment_files WHERE environment_id = environments.id)
                       AS "stored_bytes!: i64"
               FROM environments JOIN users ON users.id = owner_id
               LEFT JOIN environment_files AS archive ON environment_id = environments.id AND path = ?
               WHERE environments.id IN (SELECT value FROM json_each(?)) ORDER BY environments.id DESC"#,
            ARCHIVE_PATH,
            to_json(&ids)
        );
        rows.fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(Row::into_record)
            .collect()
    }

    pub async fn environment(&self, id: i64) -> Result<Option<EnvironmentRecord>> {
        Ok(self.environments_with_ids(&[id]).await?.pop())
    }

    pub async fn environment_built_by(&self, job: JobId) -> Result<Option<EnvironmentRecord>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT id AS "id!" FROM environments WHERE build_job = ?"#,
            job.0
        );
        Ok(self
            .environments_with_ids(&ids.fetch_all(&self.readers).await?)
            .await?
            .pop())
    }

    /// Returns the job that is building another environment under this one's name.
    pub async fn environment_replacing(&self, id: i64) -> Result<Option<JobId>> {
        let job = sqlx::query_scalar!(
            "SELECT new.build_job FROM environments AS old JOIN environments AS new USING (owner_id, name)
             WHERE old.id = ? AND new.id > old.id",
            id
        );
        Ok(job
            .fetch_optional(&self.readers)
            .await?
            .flatten()
            .map(JobId))
    }

    /// Lists the user's own environments and those that are published to them, the newest first.
    /// With a name, it lists only those that have it.
    pub async fn environments_for(
        &self,
        user: &User,
        name: Option<&str>,
    ) -> Result<Vec<EnvironmentRecord>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT id AS "id!" FROM environments
               WHERE recipe_key IS NOT NULL AND (?3 IS NULL OR name = ?3) AND (
                   owner_id = ?1 OR audience = 'everybody' OR (audience = 'courses' AND owner_id IN (
                       SELECT users.id FROM course_members JOIN users ON users.name = user_name
                       WHERE course_members.role = 'teacher' AND course_id IN (
                           SELECT course_id FROM course_members WHERE user_name = ?2
                           UNION ALL
                           SELECT course_id FROM course_groups JOIN memberships USING (group_name) WHERE user_id = ?1))))"#,
            user.id.0,
            user.name.as_str(),
            name
        );
        self.environments_with_ids(&ids.fetch_all(&self.readers).await?)
            .await
    }

    /// Returns who else owned the environment that the user's latest job had under this name.
    pub async fn last_publisher_of(&self, name: &Name, user: UserId) -> Result<Option<UserName>> {
        let owner = sqlx::query_scalar!(
            "SELECT users.name FROM jobs
             CROSS JOIN environments ON environments.id = environment_id
             JOIN users ON users.id = environments.owner_id
             WHERE jobs.owner_id = ?1 AND array_id IS NULL AND environments.owner_id != ?1
                 AND plan ->> '$.given_environment.name' = ?2 AND plan ->> 'grading' IS NULL
             ORDER BY jobs.id DESC LIMIT 1",
            user.0,
            name.as_str()
        );
        let owner = owner.fetch_optional(&self.readers).await?;
        owner.as_deref().map(parse).transpose()
    }

    /// Lists the owner's environments that have this recipe, no name and no failure, the newest first.
    pub async fn environments_with_key(
        &self,
        owner: UserId,
        key: &str,
    ) -> Result<Vec<EnvironmentRecord>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT id AS "id!" FROM environments
               WHERE recipe_key = ? AND owner_id = ? AND name IS NULL AND failure IS NULL ORDER BY id DESC LIMIT 10"#,
            key,
            owner.0
        );
        self.environments_with_ids(&ids.fetch_all(&self.readers).await?)
            .await
    }

    /// Lists anybody's environments without a name that have been built from this recipe since a
    /// time, the newest first.
    pub async fn environments_built_since(
        &self,
        key: &str,
        since: Timestamp,
    ) -> Result<Vec<EnvironmentRecord>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT id AS "id!" FROM environments
               WHERE recipe_key = ? AND created_at >= ? AND name IS NULL AND manifest IS NOT NULL
               ORDER BY id DESC LIMIT 10"#,
            key,
            since.millis()
        );
        self.environments_with_ids(&ids.fetch_all(&self.readers).await?)
            .await
    }

    /// Returns the uploaded files that an environment is built from.
    pub async fn environment_sources(&self, id: i64) -> Result<Vec<JobFile>> {
        let rows = sqlx::query!(
            "SELECT path, digest, size FROM environment_files WHERE environment_id = ? AND path != ? ORDER BY path",
            id,
            ARCHIVE_PATH
        );
        let rows = rows.fetch_all(&self.readers).await?;
        rows.iter()
            .map(|row| job_file(&row.path, &row.digest, row.size, 0, None))
            .collect()
    }

    /// Returns how much of the user's storage is the files of environments.
    pub async fn environment_bytes(&self, owner: UserId) -> Result<u64> {
        let bytes = sqlx::query_scalar!(
            r#"SELECT coalesce(sum(charge), 0) AS "bytes!: i64" FROM user_contents
               WHERE user_id = ?1 AND content IN (
                   SELECT digest FROM environment_files JOIN environments ON id = environment_id WHERE owner_id = ?1)"#,
            owner.0
        );
        Ok(bytes.fetch_one(&self.readers).await? as u64)
    }

    pub async fn teaches_a_course(&self, user: &User) -> Result<bool> {
        let course = sqlx::query_scalar!(
            "SELECT course_id FROM course_members WHERE user_name = ? AND role = 'teacher' LIMIT 1",
            user.name.as_str()
        );
        Ok(course.fetch_optional(&self.readers).await?.is_some())
    }
}

//! Stores jobs' profiles as gzipped JSON. The figures that a scaling study needs are columns of
//! their own.

use std::collections::HashMap;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use skep_model::records::PackedProfiles;
use skep_model::{JobId, Profile, ProfileTotals, UserId};
use sqlx::SqliteConnection;

use crate::{Error, Result, Store};

/// Compresses a job's profiles, and works out their totals.
pub fn pack_profiles(profiles: &[Profile]) -> PackedProfiles {
    const INFALLIBLE: &str = "writing to memory does not fail";
    let mut writer = std::io::BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    serde_json::to_writer(&mut writer, profiles).expect(INFALLIBLE);
    let encoder = writer.into_inner().expect(INFALLIBLE);

    let mut ranks = 0;
    let mut elapsed_ns = 0.0;
    let mut mpi_ns = 0.0;
    for profile in profiles {
        ranks = ranks.max(profile.ranks.len() as u32);
        elapsed_ns += profile.elapsed_ns as f64;
        mpi_ns += profile.elapsed_ns as f64 * profile.mpi_share;
    }
    PackedProfiles {
        totals: ProfileTotals {
            ranks,
            elapsed_ns: elapsed_ns as u64,
            mpi_share: mpi_ns / elapsed_ns.max(1.0),
        },
        gzipped_json: encoder.finish().expect(INFALLIBLE),
    }
}

pub(crate) async fn save(
    db: &mut SqliteConnection,
    job: JobId,
    profiles: &PackedProfiles,
) -> Result<()> {
    let ProfileTotals {
        ranks,
        elapsed_ns,
        mpi_share,
    } = profiles.totals;
    let elapsed_ns = elapsed_ns as i64;
    let packed = &profiles.gzipped_json;
    sqlx::query!(
        "INSERT OR REPLACE INTO job_profiles VALUES (?, ?, ?, ?, ?)",
        job.0,
        ranks,
        elapsed_ns,
        mpi_share,
        packed
    )
    .execute(db)
    .await?;
    Ok(())
}

impl Store {
    pub async fn members_totals(&self, array: JobId) -> Result<HashMap<JobId, ProfileTotals>> {
        let rows = sqlx::query!(
            "SELECT job_id, ranks, elapsed_ns, mpi_share FROM jobs JOIN job_profiles ON job_id = id WHERE array_id = ?",
            array.0
        );
        let totals = rows.fetch_all(&self.readers).await?.into_iter().map(|row| {
            (
                JobId(row.job_id),
                ProfileTotals {
                    ranks: row.ranks as u32,
                    elapsed_ns: row.elapsed_ns as u64,
                    mpi_share: row.mpi_share,
                },
            )
        });
        Ok(totals.collect())
    }

    /// Returns the ids and the names of the owner's newest scaling studies.
    pub async fn scaling_studies(&self, owner: UserId, limit: u32) -> Result<Vec<(JobId, String)>> {
        let rows = sqlx::query!(
            r#"SELECT id, plan ->> 'name' AS "name!: String" FROM jobs
               WHERE owner_id = ? AND json_type(spec, '$.scaling') IS NOT NULL ORDER BY id DESC LIMIT ?"#,
            owner.0,
            limit
        );
        Ok(rows
            .fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(|row| (JobId(row.id), row.name))
            .collect())
    }

    /// Returns the ids and the names of the owner's jobs before `before` that still have a profile,
    /// with the newest first. The jobs that check hand-ins are hidden from their owner.
    pub async fn profiled_jobs(
        &self,
        owner: UserId,
        before: JobId,
        name: Option<&str>,
        limit: u32,
    ) -> Result<Vec<(JobId, String)>> {
        // Only the newest jobs are searched, so that a long history costs nothing. The index has
        // them in that order only if the members of groups are left out.
        let rows = sqlx::query!(
            r#"SELECT id AS "id!", plan ->> 'name' AS "name!: String"
               FROM (SELECT id, plan FROM jobs WHERE owner_id = ?1 AND array_id IS NULL AND id < ?2
                     ORDER BY id DESC LIMIT 2000)
               JOIN job_profiles ON job_id = id
               WHERE typeof(profiles) = 'blob' AND plan ->> 'grading' IS NULL
                 AND (?3 IS NULL OR plan ->> 'name' = ?3)
               ORDER BY id DESC LIMIT ?4"#,
            owner.0,
            before.0,
            name,
            limit
        );
        Ok(rows
            .fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(|row| (JobId(row.id), row.name))
            .collect())
    }

    pub async fn has_profile(&self, job: JobId) -> Result<bool> {
        let row = sqlx::query_scalar!(
            "SELECT job_id FROM job_profiles WHERE job_id = ? AND typeof(profiles) = 'blob'",
            job.0
        );
        Ok(row.fetch_optional(&self.readers).await?.is_some())
    }

    pub async fn profiles(&self, job: JobId) -> Result<Vec<Profile>> {
        let packed =
            sqlx::query_scalar!("SELECT profiles FROM job_profiles WHERE job_id = ?", job.0);
        let Some(packed) = packed.fetch_optional(&self.readers).await?.flatten() else {
            return Ok(Vec::new());
        };
        let unpack =
            move || serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(&packed[..])));
        let unpacked = tokio::task::spawn_blocking(unpack)
            .await
            .map_err(|error| Error::Damaged(error.to_string()))?;
        unpacked.map_err(|error| Error::Damaged(error.to_string()))
    }
}

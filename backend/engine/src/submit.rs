//! Making jobs: from an upload, or from an earlier job's inputs.

use std::collections::BTreeSet;

use skep_intake::Input;
use skep_model::{FileOrigin, JobFile, JobId, JobSpec, Plan, Toolchain, User};
use skep_protocol::rest;
use skep_store::Idempotency;

use crate::owner::Command;
use crate::queue::{EarlierBuild, Submission, build_key};
use crate::upload::blocking;
use crate::{Engine, Error, Result, Upload};

const MAX_SPEC_BYTES: usize = 100 << 10;
const MAX_KEY_BYTES: usize = 255;

impl Engine {
    /// Returns once the job is on disk. A repeat of `idempotency_key` returns the first job.
    pub async fn submit(
        &self,
        actor: &User,
        spec: JobSpec,
        upload: Upload,
        idempotency_key: Option<&str>,
    ) -> Result<rest::Job> {
        self.make_job(actor, spec, upload.files, upload.notes, idempotency_key).await
    }

    /// A new job of the actor's from another's inputs, with none of its output.
    pub async fn rerun(
        &self,
        actor: &User,
        id: JobId,
        changes: JobSpec,
        idempotency_key: Option<&str>,
    ) -> Result<rest::Job> {
        let spec = self.visible_job(actor, id).await?.spec.changed_by(changes);
        let inputs = self.renew_contents(self.files_from(id, FileOrigin::Input).await?).await?;
        self.make_job(actor, spec, inputs, Vec::new(), idempotency_key).await
    }

    async fn files_from(&self, job: JobId, wanted: FileOrigin) -> Result<Vec<JobFile>> {
        Ok(self
            .store
            .job_files(job)
            .await?
            .into_iter()
            .filter(|(origin, _)| *origin == wanted)
            .map(|(_, file)| file)
            .collect())
    }

    async fn make_job(
        &self,
        actor: &User,
        mut spec: JobSpec,
        mut inputs: Vec<JobFile>,
        notes: Vec<String>,
        idempotency_key: Option<&str>,
    ) -> Result<rest::Job> {
        // The order of the upload is not stored, so what it decides is kept in the spec.
        spec.main = spec.main.or(inputs.first().map(|file| file.path.to_string()));
        inputs.sort_by(|a, b| a.path.cmp(&b.path));
        let spec_json = serde_json::to_vec(&spec).map_err(Error::internal)?;
        if spec_json.len() > MAX_SPEC_BYTES {
            return Err(Error::TooLarge(format!(
                "A spec may have at most {} KiB. Put long text in a file.",
                MAX_SPEC_BYTES >> 10
            )));
        }
        let idempotency = idempotency_key.map(|key| idempotency(key, &spec_json, &inputs)).transpose()?;

        let nodes = self.feeds.nodes();
        let machines = nodes.iter().filter(|node| !node.revoked).filter_map(|node| node.machine.as_ref());
        let toolchains: BTreeSet<&Toolchain> = machines.map(|machine| &machine.toolchain).collect();
        let plan = self.plan(&spec, &inputs, &toolchains).await?;
        let earlier_build = self.earlier_build(actor, &plan, &inputs, &toolchains).await?;
        let submission = Submission { owner: actor.clone(), spec, plan, inputs, notes, earlier_build, idempotency };
        let id = self.owner.ask(Command::Submit(Box::new(submission))).await?;
        self.job(actor, id.expect("a submission is answered with a job")).await
    }

    async fn plan(&self, spec: &JobSpec, files: &[JobFile], toolchains: &BTreeSet<&Toolchain>) -> Result<Plan> {
        let inputs: Vec<Input> = files
            .iter()
            .map(|file| Input { file: file.clone(), content: self.store.blobs.path(&file.digest) })
            .collect();
        let architectures: BTreeSet<String> = toolchains.iter().map(|toolchain| toolchain.arch.clone()).collect();
        let spec = spec.clone();
        blocking(move || {
            Ok(skep_intake::plan(&spec, &inputs, &architectures.iter().map(String::as_str).collect::<Vec<_>>())?)
        })
        .await
    }

    async fn earlier_build(
        &self,
        actor: &User,
        plan: &Plan,
        inputs: &[JobFile],
        toolchains: &BTreeSet<&Toolchain>,
    ) -> Result<Option<EarlierBuild>> {
        let Some(line) = &plan.build else { return Ok(None) };
        for toolchain in toolchains {
            let key = build_key(actor.id, inputs, line, toolchain);
            let Some(job) = self.store.job_with_build(&key).await? else { continue };
            let files = self.renew_contents(self.files_from(job, FileOrigin::Build).await?).await?;
            // That job may have been deleted just now.
            if !files.is_empty() {
                return Ok(Some(EarlierBuild { job, key, files }));
            }
        }
        Ok(None)
    }
}

fn idempotency(key: &str, spec_json: &[u8], inputs: &[JobFile]) -> Result<Idempotency> {
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(Error::invalid(format!("An Idempotency-Key has 1 to {MAX_KEY_BYTES} characters.")));
    }
    let mut hasher = blake3::Hasher::new();
    serde_json::to_writer(hasher.update(spec_json), inputs).map_err(Error::internal)?;
    Ok(Idempotency { key: key.to_owned(), request_hash: hasher.finalize().to_string() })
}

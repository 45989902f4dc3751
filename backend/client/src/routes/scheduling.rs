//! The routes about waiting jobs, the whole queue, its setup and its use.

use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_model::{Group, JobId, JobSpec, Name, NodeName, Queue, Reservation};
use skep_protocol::rest::{
    Changed, Force, Job, JobEvent, JobSummary, Known, Labels, List, ScheduleFilter, Timeline,
    Usage, UsageFilter,
};
use tokio::io::AsyncWrite;

use crate::{Client, Error};

/// What admins list, put and delete by name.
pub trait Configurable: Serialize + DeserializeOwned {
    const PATH: &str;
    fn name(&self) -> &Name;
}

macro_rules! configurable {
    ($($kind:ty: $path:literal),*) => {$(
        impl Configurable for $kind {
            const PATH: &str = $path;
            fn name(&self) -> &Name {
                &self.name
            }
        }
    )*};
}
configurable!(Queue: "api/v1/queues", Group: "api/v1/groups", Reservation: "api/v1/reservations");

impl Client {
    pub async fn hold(&self, job: JobId) -> Result<Job, Error> {
        self.json(self.request(Method::POST, &format!("api/v1/jobs/{job}/hold")))
            .await
    }

    pub async fn release(&self, job: JobId) -> Result<Job, Error> {
        self.json(self.request(Method::POST, &format!("api/v1/jobs/{job}/release")))
            .await
    }

    pub async fn expedite(&self, job: JobId) -> Result<Job, Error> {
        self.json(self.request(Method::POST, &format!("api/v1/jobs/{job}/expedite")))
            .await
    }

    pub async fn change(&self, job: JobId, changes: &JobSpec) -> Result<Job, Error> {
        self.json(
            self.request(Method::PATCH, &format!("api/v1/jobs/{job}"))
                .json(changes),
        )
        .await
    }

    pub async fn history(&self, job: JobId) -> Result<List<JobEvent>, Error> {
        self.json(self.request(Method::GET, &format!("api/v1/jobs/{job}/events")))
            .await
    }

    /// Every page of it.
    pub async fn schedule(&self, mut filter: ScheduleFilter) -> Result<Vec<JobSummary>, Error> {
        let mut jobs = Vec::new();
        let mut seen = std::collections::HashSet::new();
        loop {
            let page: List<JobSummary> = self
                .json(self.request(Method::GET, "api/v1/schedule").query(&filter))
                .await?;
            jobs.extend(page.items.into_iter().filter(|job| seen.insert(job.id)));
            filter.cursor = page.next;
            if filter.cursor.is_none() {
                return Ok(jobs);
            }
        }
    }

    pub async fn timeline(&self) -> Result<Timeline, Error> {
        self.json(self.request(Method::GET, "api/v1/timeline"))
            .await
    }

    pub async fn usage(&self, filter: &UsageFilter) -> Result<Usage, Error> {
        self.json(self.request(Method::GET, "api/v1/usage").query(filter))
            .await
    }

    pub async fn usage_csv(
        &self,
        filter: &UsageFilter,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        self.download(
            self.request(Method::GET, "api/v1/usage.csv").query(filter),
            to,
        )
        .await
    }

    pub async fn all<T: Configurable>(&self) -> Result<Vec<T>, Error> {
        let list: List<Known<T>> = self.json(self.request(Method::GET, T::PATH)).await?;
        Ok(list.items.into_iter().map(|item| item.fields).collect())
    }

    pub async fn put<T: Configurable>(&self, item: &T, force: bool) -> Result<Changed, Error> {
        self.json(
            self.request(Method::PUT, &format!("{}/{}", T::PATH, item.name()))
                .query(&Force { force })
                .json(item),
        )
        .await
    }

    pub async fn remove<T: Configurable>(
        &self,
        name: &Name,
        force: bool,
    ) -> Result<Changed, Error> {
        self.json(
            self.request(Method::DELETE, &format!("{}/{name}", T::PATH))
                .query(&Force { force }),
        )
        .await
    }

    pub async fn label(
        &self,
        node: &NodeName,
        labels: Vec<Name>,
        force: bool,
    ) -> Result<Changed, Error> {
        self.json(
            self.request(Method::PUT, &format!("api/v1/nodes/{node}/labels"))
                .query(&Force { force })
                .json(&Labels { labels }),
        )
        .await
    }
}

//! The routes about waiting jobs, the whole queue, its setup and its use.

use std::collections::HashSet;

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

/// A part of the cluster's setup that admins list, put and delete by name.
pub trait Configurable: Serialize + DeserializeOwned {
    const PATH: &str;

    fn name(&self) -> &Name;
}

impl Configurable for Queue {
    const PATH: &str = "api/v1/queues";

    fn name(&self) -> &Name {
        &self.name
    }
}

impl Configurable for Group {
    const PATH: &str = "api/v1/groups";

    fn name(&self) -> &Name {
        &self.name
    }
}

impl Configurable for Reservation {
    const PATH: &str = "api/v1/reservations";

    fn name(&self) -> &Name {
        &self.name
    }
}

impl Client {
    pub async fn hold(&self, job: JobId) -> Result<Job, Error> {
        let request = self.api(Method::POST, &format!("jobs/{job}/hold"));
        self.json(request).await
    }

    pub async fn release(&self, job: JobId) -> Result<Job, Error> {
        let request = self.api(Method::POST, &format!("jobs/{job}/release"));
        self.json(request).await
    }

    pub async fn expedite(&self, job: JobId) -> Result<Job, Error> {
        let request = self.api(Method::POST, &format!("jobs/{job}/expedite"));
        self.json(request).await
    }

    pub async fn change(&self, job: JobId, changes: &JobSpec) -> Result<Job, Error> {
        let request = self
            .api(Method::PATCH, &format!("jobs/{job}"))
            .json(changes);
        self.json(request).await
    }

    pub async fn history(&self, job: JobId) -> Result<List<JobEvent>, Error> {
        let request = self.api(Method::GET, &format!("jobs/{job}/events"));
        self.json(request).await
    }

    /// Returns the jobs of all pages. A job that moves between pages meanwhile is listed once.
    pub async fn schedule(&self, mut filter: ScheduleFilter) -> Result<Vec<JobSummary>, Error> {
        let mut jobs = Vec::new();
        let mut seen = HashSet::new();
        loop {
            let request = self.api(Method::GET, "schedule").query(&filter);
            let page: List<JobSummary> = self.json(request).await?;
            for job in page.items {
                if seen.insert(job.id) {
                    jobs.push(job);
                }
            }
            filter.cursor = page.next;
            if filter.cursor.is_none() {
                return Ok(jobs);
            }
        }
    }

    pub async fn timeline(&self) -> Result<Timeline, Error> {
        let request = self.api(Method::GET, "timeline");
        self.json(request).await
    }

    pub async fn usage(&self, filter: &UsageFilter) -> Result<Usage, Error> {
        let request = self.api(Method::GET, "usage").query(filter);
        self.json(request).await
    }

    pub async fn usage_csv(
        &self,
        filter: &UsageFilter,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        let request = self.api(Method::GET, "usage.csv").query(filter);
        self.download(request, to).await
    }

    /// Lists all queues, all groups or all reservations.
    pub async fn all<T: Configurable>(&self) -> Result<Vec<T>, Error> {
        let list: List<Known<T>> = self.json(self.request(Method::GET, T::PATH)).await?;
        Ok(list.items.into_iter().map(|item| item.fields).collect())
    }

    /// Makes or replaces a queue, a group or a reservation.
    pub async fn put<T: Configurable>(&self, item: &T, force: bool) -> Result<Changed, Error> {
        let request = self
            .request(Method::PUT, &format!("{}/{}", T::PATH, item.name()))
            .query(&Force { force })
            .json(item);
        self.json(request).await
    }

    pub async fn remove<T: Configurable>(
        &self,
        name: &Name,
        force: bool,
    ) -> Result<Changed, Error> {
        let request = self
            .request(Method::DELETE, &format!("{}/{name}", T::PATH))
            .query(&Force { force });
        self.json(request).await
    }

    /// Replaces a node's labels.
    pub async fn label(
        &self,
        node: &NodeName,
        labels: Vec<Name>,
        force: bool,
    ) -> Result<Changed, Error> {
        let request = self
            .api(Method::PUT, &format!("nodes/{node}/labels"))
            .query(&Force { force })
            .json(&Labels { labels });
        self.json(request).await
    }
}

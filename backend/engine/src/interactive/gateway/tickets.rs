//! Issues one-time tickets, exchanges them for passes, and checks those passes.

use std::time::Duration;

use skep_model::{Action, Interaction, Job, JobId, User, UserId};
use skep_protocol::rest::NotebookTicket;
use skep_store::Credential;
use tokio::time::Instant;

use super::NotebookGateway;
use super::origins::ClientRoute;
use crate::support::secrets::{is_same_secret, new_secret};
use crate::support::{lock, now};
use crate::{Error, Result};

const TICKET_LIFE_S: u32 = 30;
/// A further ticket takes the place of its user's oldest.
const MAX_TICKETS_PER_USER: usize = 32;

const USED_TICKET: Error = Error::Forbidden(
    "This link has been used, or is more than 30 seconds old. \
     Open the notebook again from its job's page.",
);
const NO_PASS: Error = Error::Forbidden(
    "Only its owner can open a notebook, from its job's page, and only while logged in.",
);

pub(crate) struct Ticket {
    secret: String,
    job: JobId,
    owner: UserId,
    credential: Credential,
    expires_at: Instant,
}

/// A notebook's owner, who has just shown a good pass.
pub struct Admitted {
    pub pass: String,
    pub owner: User,
    pub(super) job: Job,
}

impl NotebookGateway {
    /// Returns what comes before a ticket in its URL's path. That lies beneath the portal's path, so
    /// that a browser sends its login along where the two share their cookies.
    pub fn ticket_path(&self) -> String {
        format!("{}/notebook-tickets/", self.settings.root())
    }

    /// Makes a ticket to the actor's own notebook, which may still be waiting to start. The pass that
    /// the ticket is exchanged for ends with `credential`.
    pub async fn issue_ticket(
        &self,
        actor: &User,
        id: JobId,
        credential: Option<Credential>,
        route: &ClientRoute,
    ) -> Result<NotebookTicket> {
        let job = self.jobs.find(actor, Action::Enter, id).await?;
        if job.plan.interaction != Interaction::Notebook || job.is_group() {
            return Err(Error::invalid(format!("Job {id} is not a notebook.")));
        }
        if job.state.is_final() {
            return Err(Error::WrongState(format!(
                "The notebook of job {id} has ended. Start a new one."
            )));
        }
        let credential = credential.ok_or(Error::Forbidden(
            "A job or a shell cannot open a notebook. Open it from its job's page.",
        ))?;

        let mut url = self.origin_for(&job, route).await?;
        let secret = new_secret("ticket");
        url.set_path(&format!("{}{secret}", self.ticket_path()));
        self.keep(Ticket {
            secret,
            job: id,
            owner: actor.id,
            credential,
            expires_at: Instant::now() + Duration::from_secs(TICKET_LIFE_S.into()),
        });
        Ok(NotebookTicket {
            url: url.into(),
            expires_at: now().plus_seconds(TICKET_LIFE_S),
        })
    }

    fn keep(&self, ticket: Ticket) {
        let mut tickets = lock(&self.tickets);
        tickets.retain(|kept| kept.expires_at > Instant::now());
        let is_owners = |kept: &Ticket| kept.owner == ticket.owner;
        if tickets.iter().filter(|kept| is_owners(kept)).count() >= MAX_TICKETS_PER_USER
            && let Some(oldest) = tickets.iter().position(is_owners)
        {
            tickets.remove(oldest);
        }
        tickets.push_back(ticket);
    }

    /// Uses a ticket up at the origin of `job`, and returns a pass.
    ///
    /// `logged_in` are the users whose logins came with the request. The owner of a hostile notebook
    /// must not be able to lead somebody else into it with a ticket of their own.
    pub async fn redeem_ticket(
        &self,
        job: JobId,
        secret: &str,
        logged_in: &[UserId],
    ) -> Result<String> {
        let ticket = self.take(job, secret).ok_or(USED_TICKET)?;
        if logged_in.iter().any(|&user| user != ticket.owner) {
            return Err(Error::Forbidden(
                "This link leads to another user's notebook. Only its owner may open a notebook.",
            ));
        }

        let pass = new_secret("pass");
        if !self
            .store
            .add_notebook_pass(&pass, job, &ticket.credential)
            .await?
        {
            return Err(NO_PASS);
        }
        Ok(pass)
    }

    fn take(&self, job: JobId, secret: &str) -> Option<Ticket> {
        let mut tickets = lock(&self.tickets);
        let place = tickets
            .iter()
            .position(|kept| kept.job == job && is_same_secret(&kept.secret, secret))?;
        tickets
            .remove(place)
            .filter(|ticket| ticket.expires_at > Instant::now())
    }

    /// Admits whoever has a good pass among these. A browser may send several, since other pages on
    /// its host can plant cookies.
    pub async fn admit(&self, job: JobId, passes: &[String]) -> Result<Admitted> {
        for pass in passes {
            if let Some(owner) = self.store.user_with_notebook_pass(pass, job, now()).await? {
                let job = self.jobs.find(&owner, Action::Enter, job).await?;
                return Ok(Admitted {
                    pass: pass.clone(),
                    owner,
                    job,
                });
            }
        }
        Err(NO_PASS)
    }
}

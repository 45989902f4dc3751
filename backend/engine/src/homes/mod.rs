//! Home folders and groups' folders hold files that stay on the server.
//!
//! Each method takes paths as people type them. A path starts from the top of the actor's home
//! folder, unless it begins with `/home/NAME` or `/groups/NAME`.

pub(crate) mod copies;
mod environment_files;
pub(crate) mod in_place;
pub(crate) mod paths;
mod reading;
mod refusals;
pub(crate) mod writing;

use std::sync::Arc;

use skep_files::Quota;
use skep_homes::{Folder, MAX_FILES, Place};
use skep_model::{Action, Name, User, UserId};
use skep_protocol::rest;
use skep_store::Store;

use crate::Result;
use crate::access::{Resource, may};
use crate::content::Contents;
use crate::content::fair_limits::FairLimits;
use crate::content::pieces::PieceUploads;
use crate::content::quota::Quotas;
use crate::homes::paths::Spot;
use crate::queue::feed::QueueFeed;
use crate::settings::Settings;
use crate::support::blocking;

pub struct Homes {
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) limits: Arc<FairLimits>,
    pub(crate) contents: Arc<Contents>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) pieces: Arc<PieceUploads>,
}

impl Homes {
    /// Every request begins here, since this also decides whether the actor may use the folder.
    fn find(&self, actor: &User, typed: &str) -> Result<Spot> {
        Spot::find(actor, &self.feed.setup(), typed)
    }

    /// Works in a folder on a thread that may block, and has the user's ids.
    async fn try_work<T: Send + 'static>(
        &self,
        user: UserId,
        place: &Place,
        work: impl FnOnce(&Folder) -> skep_homes::Result<T> + Send + 'static,
    ) -> Result<skep_homes::Result<T>> {
        let permit = self.limits.home_work.acquire(user).await;
        let account = self.quotas.account_of(place).await?;
        let root = self.quotas.homes.root.clone();
        let place = place.clone();
        blocking(move || {
            // The work goes on even if the client hangs up, so it must keep the permit.
            let _permit = permit;
            Ok(root.work(&place, user, &account, work))
        })
        .await
    }

    /// Does what [`Self::try_work`] does, and puts a refusal into words for the user.
    async fn work<T: Send + 'static>(
        &self,
        user: UserId,
        place: &Place,
        work: impl FnOnce(&Folder) -> skep_homes::Result<T> + Send + 'static,
    ) -> Result<T> {
        match self.try_work(user, place, work).await? {
            Ok(done) => Ok(done),
            Err(refusal) => Err(self.explain(place, refusal).await),
        }
    }

    /// Lists the groups whose folders the actor may use.
    pub fn groups(&self, actor: &User) -> Vec<Name> {
        let setup = self.feed.setup();
        let own = setup
            .groups
            .iter()
            .filter(|group| may(actor, Action::View, Resource::GroupFolder(group)));
        own.map(|group| group.name.clone()).collect()
    }

    /// Says how full the folder is that holds this path.
    pub async fn summary(&self, actor: &User, path: &str) -> Result<rest::Home> {
        let mut home = self.usage(&self.find(actor, path)?.place).await?;
        home.groups = self.groups(actor);
        Ok(home)
    }

    async fn usage(&self, place: &Place) -> Result<rest::Home> {
        let account = self.quotas.account_of(place).await?;
        self.quotas.homes.refresh(place).await;
        let used = account.used();
        let mut home = rest::Home {
            used_bytes: used.bytes,
            quota_bytes: account.limit().bytes,
            other_bytes: 0,
            files: used.files,
            quota_files: MAX_FILES,
            groups: Vec::new(),
        };

        if let Place::Home(user) = place {
            let quota = self.quotas.of(*user).await?;
            home.quota_bytes = quota.bytes;
            home.other_bytes = quota.used.bytes() - quota.used.home_bytes;
        }
        Ok(home)
    }
}

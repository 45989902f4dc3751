//! The folder that holds all homes and all groups' folders.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::{Gid, Mode, Uid};
use skep_model::home::{HOMES_ID_FILE, stored_group, stored_home};
use skep_model::{Name, UserId};

use crate::digests::Digests;
use crate::folder::removing::remove_tree;
use crate::ownership::{
    Ownership, Recipient, can_take_users_ids, hand_over, is_job_uid, run_as, uid_of,
};
use crate::walk::{TO_EMPTY, handle_of, open_folder, path_of, unlock};
use crate::{Account, Folder, Result, random_text};

pub(crate) const USERS: &str = "users";
pub(crate) const GROUPS: &str = "groups";
const STICKY: u32 = 0o1000;

/// One of the folders that the server keeps.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Place {
    Home(UserId),
    Group(Name),
}

impl Place {
    /// Returns the folder's path within the folder of homes.
    pub fn stored_path(&self) -> PathBuf {
        match self {
            Self::Home(user) => stored_home(*user),
            Self::Group(group) => stored_group(group),
        }
    }

    pub(crate) fn name(&self) -> OsString {
        self.stored_path().file_name().unwrap_or_default().into()
    }
}

pub struct Root {
    path: PathBuf,
    id: String,
    users: Dir,
    groups: Dir,
    ownership: Ownership,
    digests: Digests,
}

/// Returns whether the folder is new.
pub(crate) fn make_folder(parent: &Dir, name: impl AsRef<Path>, mode: u32) -> io::Result<bool> {
    match rustix::fs::mkdirat(parent, name.as_ref(), Mode::from_raw_mode(mode)) {
        Ok(()) => Ok(true),
        Err(rustix::io::Errno::EXIST) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

impl Root {
    /// Returns the id of the folder of homes at this path, or `None` if there is none.
    pub fn id_at(path: &Path) -> io::Result<Option<String>> {
        match std::fs::read_to_string(path.join(HOMES_ID_FILE)) {
            Ok(text) => Ok(Some(text.trim().to_owned())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Opens a folder of homes for a server, and makes whatever it lacks of its layout.
    pub fn set_up(path: &Path, id: &str) -> io::Result<Self> {
        let top = open_folder(rustix::fs::CWD, path.canonicalize()?)?;
        let uses_users_ids = can_take_users_ids();
        let mut ownership = Ownership::Server;
        for name in [USERS, GROUPS] {
            make_folder(&top, name, 0o700)?;
            if uses_users_ids {
                ownership = open_to_users(&open_folder(&top, name)?)?;
            }
        }

        if Self::id_at(path)?.is_none() {
            let partial = format!("{HOMES_ID_FILE}.part");
            let mut file = top.create(&partial)?;
            writeln!(file, "{id}")?;
            rustix::fs::fchmod(&file, Mode::from_raw_mode(0o644))?;
            file.sync_all()?;
            top.rename(partial, &top, HOMES_ID_FILE)?;
            rustix::fs::fsync(&top)?;
        }
        Ok(Self {
            ownership,
            ..Self::open(path, id)?
        })
    }

    /// Opens a folder of homes that a server has set up, and changes nothing.
    pub fn open(path: &Path, id: &str) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let users = open_folder(rustix::fs::CWD, path.join(USERS))?;
        let groups = open_folder(rustix::fs::CWD, path.join(GROUPS))?;
        let ownership = if !can_take_users_ids() {
            Ownership::Server
        } else if users.dir_metadata()?.mode() & STICKY == 0 {
            Ownership::Users
        } else {
            Ownership::UsersWithoutRoot
        };
        Ok(Self {
            path,
            id: id.into(),
            users,
            groups,
            ownership,
            digests: Digests::default(),
        })
    }

    /// The path is absolute, and has no links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether files belong to the ids of their users' jobs, and not to the server.
    pub fn uses_users_ids(&self) -> bool {
        self.ownership != Ownership::Server
    }

    pub(crate) fn parent_of(&self, place: &Place) -> &Dir {
        match place {
            Place::Home(_) => &self.users,
            Place::Group(_) => &self.groups,
        }
    }

    /// Lists the folders that exist, whether or not their users and groups do.
    pub fn places(&self) -> io::Result<Vec<Place>> {
        let mut places = Vec::new();
        for entry in self.users.entries()? {
            let user = entry?.file_name().to_string_lossy().parse().map(UserId);
            places.extend(user.map(Place::Home));
        }
        for entry in self.groups.entries()? {
            places.extend(
                entry?
                    .file_name()
                    .to_string_lossy()
                    .parse()
                    .map(Place::Group),
            );
        }
        Ok(places)
    }

    /// Works in a folder on a user's behalf. The folder is made if it is missing.
    pub fn work<T: Send>(
        &self,
        place: &Place,
        user: UserId,
        account: &Account,
        work: impl FnOnce(&Folder) -> Result<T> + Send,
    ) -> Result<T> {
        let uid = self.uses_users_ids().then(|| uid_of(user));
        let is_group = matches!(place, Place::Group(_));
        let parent = self.parent_of(place);
        let name = place.name();
        let mode = if is_group && uid.is_some() {
            0o770
        } else {
            0o700
        };

        if self.ownership != Ownership::UsersWithoutRoot && make_folder(parent, &name, mode)? {
            rustix::fs::fsync(parent).map_err(io::Error::from)?;
        }
        if self.ownership == Ownership::Users {
            let recipient = if is_group {
                Recipient::Group
            } else {
                Recipient::User(uid_of(user))
            };
            hand_over(parent, &name, recipient)?;
        }

        run_as(uid, |server_files| {
            if self.ownership == Ownership::UsersWithoutRoot {
                self.make_as_user(place, mode)?;
            }
            // Nobody could undo a job's `chmod 0 ~`, since not even a shell would start.
            let handle = handle_of(parent, &name)?;
            unlock(&handle, TO_EMPTY)?;
            let top = open_folder(&handle, ".")?;
            work(&Folder::new(
                top,
                is_group && uid.is_some(),
                account,
                &self.digests,
                server_files,
            ))
        })?
    }

    fn make_as_user(&self, place: &Place, mode: u32) -> io::Result<()> {
        let parent = self.parent_of(place);
        let is_new = make_folder(parent, place.name(), mode)?;
        let handle = handle_of(parent, &place.name())?;
        let owner = parent.symlink_metadata(place.name())?.uid();

        let is_right_owner = match place {
            Place::Home(user) => owner == uid_of(*user),
            Place::Group(_) => is_job_uid(owner),
        };
        if !is_right_owner {
            let path = self.path.join(place.stored_path());
            return Err(io::Error::other(format!(
                "{} belongs to somebody else",
                path.display()
            )));
        }
        if is_new && matches!(place, Place::Group(_)) {
            skep_sandbox::open_to_group(path_of(&handle).as_ref())?;
        }
        Ok(())
    }

    /// Does work that must see all of a folder, under the ids that can. Returns `None` if the
    /// folder does not exist.
    pub(crate) fn survey<T: Send>(
        &self,
        place: &Place,
        work: impl FnOnce(&Dir) -> io::Result<T> + Send,
    ) -> io::Result<Option<T>> {
        let parent = self.parent_of(place);
        let owner = match parent.symlink_metadata(place.name()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            found => found?.uid(),
        };
        let needs_owner = self.ownership == Ownership::UsersWithoutRoot && is_job_uid(owner);
        run_as(needs_owner.then_some(owner), |_| work(parent))?.map(Some)
    }

    /// Deletes the home folder of a user who has been deleted.
    pub fn remove_home(&self, user: UserId) -> io::Result<()> {
        let place = Place::Home(user);
        self.survey(&place, |parent| {
            remove_tree(parent, &place.name(), &mut Default::default())
        })?;
        Ok(())
    }

    /// Gives a deleted group's folder a name that no group can have, and returns its new path. An
    /// empty folder is deleted instead.
    pub fn set_group_aside(&self, group: &Name) -> io::Result<Option<PathBuf>> {
        let aside = format!(".deleted-{group}-{}", &random_text()[..8]);
        let mut path = None;
        if self.groups.remove_dir(group.as_str()).is_err() {
            match self.groups.rename(group.as_str(), &self.groups, &aside) {
                Ok(()) => path = Some(self.path.join(GROUPS).join(aside)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        rustix::fs::fsync(&self.groups)?;
        Ok(path)
    }
}

/// Lets jobs' ids reach their folders in this one. Where root cannot give folders away, they must
/// also be able to make them.
fn open_to_users(parent: &Dir) -> io::Result<Ownership> {
    let (ownership, mode) = match rustix::fs::fchown(parent, Some(Uid::ROOT), Some(Gid::ROOT)) {
        Ok(()) => (Ownership::Users, 0o711),
        Err(_) => (Ownership::UsersWithoutRoot, STICKY | 0o733),
    };
    rustix::fs::fchmod(parent, Mode::from_raw_mode(mode))?;
    Ok(ownership)
}

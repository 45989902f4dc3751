//! The parts of the setup that concern a software environment: starting a task in one, and building
//! one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;

use skep_model::{ENVIRONMENT_FOLDER, Recipe};
use skep_sandbox::TEMPORARY_DIR;

use super::{SYSTEM_PATH, Setup};
use crate::Assignment;
use crate::environment::activation::Activation;
use crate::environment::builder::{INSTRUCTIONS_FILE, Instructions, Step};
use crate::environment::tools::BuildTools;
use crate::environment::tools::secrets::Secrets;
use crate::environment::{
    ENVIRONMENT_INCLUDE, ENVIRONMENT_LIB, ENVIRONMENT_PYTHON, environment_tree,
};
use crate::helpers::BUILDER;
use crate::image::{BIN, HOSTS_FILE, RESOLVER_FILE};
use crate::mpi::{Installation, settings};

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// With these variables, compilers and build tools find what the environment holds. The loader is
/// not told of it, since the node's own programs would then load its libraries too.
const SEARCH_PATHS: [(&str, &str); 6] = [
    ("C_INCLUDE_PATH", ENVIRONMENT_INCLUDE),
    ("CPLUS_INCLUDE_PATH", ENVIRONMENT_INCLUDE),
    ("LIBRARY_PATH", ENVIRONMENT_LIB),
    ("LD_RUN_PATH", ENVIRONMENT_LIB),
    ("CMAKE_PREFIX_PATH", ENVIRONMENT_FOLDER),
    (
        "PKG_CONFIG_PATH",
        "/environment/lib/pkgconfig:/environment/share/pkgconfig",
    ),
];

/// The environment that a task sees.
pub(super) struct ActiveEnvironment {
    activation: Activation,
    own_mpi: Option<Installation>,
}

impl ActiveEnvironment {
    pub fn of(assignment: &Assignment) -> Option<Self> {
        let environment = assignment.task.environment.as_ref()?;
        Some(Self {
            activation: Activation::load(&environment_tree(
                &assignment.base,
                &environment.archive.digest,
            )),
            own_mpi: environment
                .mpi
                .as_deref()
                .and_then(Installation::in_environment),
        })
    }
}

/// Returns the assignment with the MPIs that its task may use. An environment's own MPI is the only
/// one, so that no launcher ever meets another MPI's library.
pub(super) fn with_usable_mpis<'a>(
    assignment: &'a Assignment,
    environment: Option<&ActiveEnvironment>,
) -> Cow<'a, Assignment> {
    let Some(ActiveEnvironment {
        activation,
        own_mpi,
    }) = environment
    else {
        return Cow::Borrowed(assignment);
    };

    let mut assignment = assignment.clone();
    if let Some(mpi) = own_mpi {
        assignment.task.mpi.clone_from(&mpi.name);
        assignment.mpis = vec![mpi.clone()];
    }
    if activation.has_python {
        for mpi in &mut assignment.mpis {
            mpi.set_python(activation.has_mpi4py.then(|| ENVIRONMENT_PYTHON.into()));
        }
    }
    Cow::Owned(assignment)
}

impl Setup {
    /// Adds the environment's variables. What Skep itself has set stays.
    pub(super) fn activate(&mut self, environment: &ActiveEnvironment) {
        let mut variables = environment.activation.variables.clone();
        for (name, folders) in SEARCH_PATHS {
            variables.entry(name.into()).or_insert(folders.into());
        }

        // mpi4py's wheel would otherwise load the system's default MPI, whichever the job has.
        let chosen_mpi = self.runtime.mpis.iter().find(|mpi| mpi.name == self.mpi);
        if let Some(library) = chosen_mpi
            .filter(|mpi| !mpi.is_in_environment())
            .and_then(Installation::library)
        {
            variables.insert("MPI4PY_LIBMPI".into(), library.display().to_string());
        }
        for folder in variables
            .remove(LIBRARY_PATH)
            .iter()
            .flat_map(|path| path.split(':'))
        {
            self.append_to_library_path(folder);
        }

        for (name, value) in variables {
            self.runtime.env.entry(name).or_insert(value);
        }
        self.keep_on_paths(environment);
    }

    /// Adds what a task cannot do without to its paths, which the user's variables may have replaced.
    pub(super) fn keep_on_paths(&mut self, environment: &ActiveEnvironment) {
        self.put_on_path(environment);
        self.append_to_library_path(settings::LIBRARY_ALIASES);
    }

    fn append_to_library_path(&mut self, folder: &str) {
        let path = self.runtime.env.entry(LIBRARY_PATH.into()).or_default();
        if path.is_empty() {
            folder.clone_into(path);
        } else if !path.split(':').any(|listed| listed == folder) {
            *path = format!("{path}:{folder}");
        }
    }

    /// Puts the environment's programs on the path, after our own `mpirun`. They come before the
    /// selected MPI's commands, which include the node's Python. An MPI of the environment's own has
    /// no Python among them, and its compilers must be ours.
    fn put_on_path(&mut self, environment: &ActiveEnvironment) {
        let own_folders = &environment.activation.path;
        let path = self.runtime.env.remove("PATH").unwrap_or_default();
        let mut folders: Vec<&str> = path
            .split(':')
            .filter(|folder| !own_folders.iter().any(|own| own == folder))
            .collect();

        let predecessor = if environment.own_mpi.is_some() {
            settings::COMMANDS
        } else {
            BIN
        };
        let place = folders
            .iter()
            .position(|folder| *folder == predecessor)
            .map_or(0, |index| index + 1);
        folders.splice(place..place, own_folders.iter().map(String::as_str));
        self.set_variable("PATH", folders.join(":"));
    }

    /// Returns the setup of one step of an environment's build. Nothing of its owner's goes into it
    /// but the recipe, since another user may be given the same archive.
    pub fn of_builder(
        assignment: &Assignment,
        recipe: &Recipe,
        step: Step,
        tools: &BuildTools,
    ) -> anyhow::Result<Self> {
        let mut assignment = assignment.clone();
        assignment.task.mpi.clear();
        assignment.task.root.clear();
        assignment.task.home = None;
        assignment.task.is_watched = false;

        let mut setup = Self::without_command(&assignment)?;
        setup.is_build = true;
        setup.refuses_streams = true;
        setup.command = Some(vec![format!("{BIN}/{BUILDER}")]);
        setup.runtime.env = BTreeMap::from(
            [
                ("PATH", SYSTEM_PATH),
                ("HOME", TEMPORARY_DIR),
                ("LANG", "C.UTF-8"),
            ]
            .map(|(name, value)| (name.into(), value.into())),
        );
        setup.introduce_user(&assignment.task);

        let mut instructions = Instructions {
            step,
            recipe: recipe.clone(),
            conda_settings: Vec::new(),
            secrets: Secrets::default(),
        };
        if step == Step::Download {
            instructions
                .conda_settings
                .clone_from(&tools.conda_settings);
            instructions.secrets = Secrets::of(tools);
            setup.runtime.env.extend(tools.variables.clone());
            for (path, nodes_own) in [
                (HOSTS_FILE, "/etc/hosts"),
                (RESOLVER_FILE, "/etc/resolv.conf"),
            ] {
                setup.files.push((
                    path.into(),
                    fs::read_to_string(nodes_own).unwrap_or_default(),
                ));
            }
        }
        setup.files.push((
            INSTRUCTIONS_FILE.into(),
            serde_json::to_string(&instructions)?,
        ));
        Ok(setup)
    }
}

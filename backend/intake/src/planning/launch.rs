//! Decides what a job builds and what it runs, from its main file or its command.

use std::path::Path;

use skep_model::{JobSpec, Launch};

use super::mpi::{MpiHints, UploadedProgram};
use super::non_blank;
use crate::batch::{self, Script};
use crate::builds::build_files::{self, is_build_file};
use crate::builds::cuda::{self, NvccUse};
use crate::builds::{alternatives, compile};
use crate::error::{Result, refuse};
use crate::files::input::in_folder;
use crate::project::source::is_cuda;
use crate::project::{Kind, Project, any_uses_mpi4py, binary};
use crate::shell::{operand, quote};
use crate::{Cluster, Input, file_name};

/// What a job builds and runs, and what was learnt in deciding that.
pub(super) struct Steps {
    pub launch: Launch,
    pub build: Option<String>,
    /// What the main script's directives ask for. It is empty if the job has no such script.
    pub script: Script,
    /// The folder in which the job is built and run.
    pub root: String,
    /// The commands to offer if `build` makes no MPI program.
    pub other_builds: Vec<String>,
    /// The text of a script or a command that compiles for itself.
    pub self_building_script: Option<String>,
    pub mpi_hints: MpiHints,
    pub nvcc: NvccUse,
    pub notes: Vec<String>,
}

/// A build command, and the launch of the program that it makes.
struct Build {
    command: String,
    launch: Launch,
}

pub(super) struct Launcher<'a> {
    spec: &'a JobSpec,
    cluster: &'a Cluster,
    project: &'a Project<'a>,
    main_was_guessed: bool,
    /// The job works in place, and its script is in the job's own folder.
    has_own_script: bool,
    notes: Vec<String>,
    /// The root is `None` until the spec or the main file has decided it.
    root: Option<String>,
    other_builds: Vec<String>,
    self_building_script: Option<String>,
    mpi_hints: MpiHints,
    nvcc: NvccUse,
}

impl<'a> Launcher<'a> {
    pub fn new(
        spec: &'a JobSpec,
        cluster: &'a Cluster,
        project: &'a Project<'a>,
        main_was_guessed: bool,
        has_own_script: bool,
    ) -> Result<Self> {
        let root = match spec.root.as_deref().map(|root| root.trim_end_matches('/')) {
            None => None,
            // Planning has seen only some of the files of a job that works in place.
            Some(root) if spec.works_in_place() && !matches!(root, "" | ".") => {
                Some(file_name(root)?.to_string())
            }
            Some(root) => Some(project.folder(root)?),
        };
        Ok(Self {
            spec,
            cluster,
            project,
            main_was_guessed,
            has_own_script,
            notes: Vec::new(),
            root,
            other_builds: Vec::new(),
            self_building_script: None,
            mpi_hints: MpiHints::default(),
            nvcc: NvccUse::None,
        })
    }

    pub fn choose_steps(mut self, main: Option<&'a Input>, kind: Option<Kind>) -> Result<Steps> {
        let spec = self.spec;
        let command = non_blank(&spec.command);
        let mut script = match main {
            Some(_) => Script::default(),
            None => self.read_options_alone()?,
        };
        let mut build = None;

        let mut launch = match (command, main.zip(kind)) {
            (Some(line), found) => {
                let to_build = match found {
                    // A `.cu` file that was only guessed is built if the command names its program.
                    Some((main, _)) if is_cuda(&main.path) && non_blank(&spec.main).is_none() => {
                        None
                    }
                    Some((main, Kind::Source | Kind::BuildFile)) => Some(main),
                    _ => None,
                };
                build = self.build_for_shell(line, to_build)?;
                Launch::Shell(line.to_owned())
            }
            (None, Some((main, Kind::Script))) => {
                let text = main.text()?;
                script = batch::read(&main.path, &text, spec, self.cluster, &mut self.notes)?;
                let launch = self.launch_script(main, &text, &mut script);
                build = self.build_for_shell(&text, None)?;
                launch
            }
            (None, Some((main, Kind::Python))) => {
                self.mpi_hints.mpi4py = self.imports_mpi4py()?;
                let folder = self.project.working_folder(main, spec)?;
                self.root_or(folder);
                Launch::Python(main.path.clone())
            }
            (None, Some((main, Kind::Binary))) => {
                self.mpi_hints.program = Some(UploadedProgram::check(main, self.cluster)?);
                Launch::Program(main.path.clone())
            }
            (None, Some((main, Kind::Source | Kind::BuildFile))) => {
                let own = self.build_from(main, None)?;
                build = Some(own.command);
                own.launch
            }
            (None, None) if spec.build.is_some() && !self.project.inputs.is_empty() => {
                Launch::Built
            }
            (None, None) => return refuse(nothing_to_run(main, self.project.inputs)),
        };

        // The user's own build replaces Skep's, and may name its program differently.
        if spec.build.is_some() {
            build = non_blank(&spec.build).map(str::to_owned);
            self.nvcc = cuda::use_by_command(build.as_deref(), self.nvcc);
            if kind == Some(Kind::Source) && command.is_none() {
                launch = Launch::Built;
            }
        }
        if launch == Launch::Built && build.is_none() {
            return refuse(
                "With an empty build there is no program to run. Give a command, or upload the \
                 program.",
            );
        }

        Ok(Steps {
            launch,
            build,
            script,
            root: self.root.unwrap_or_default(),
            other_builds: self.other_builds,
            self_building_script: self.self_building_script,
            mpi_hints: self.mpi_hints,
            nvcc: self.nvcc,
            notes: self.notes,
        })
    }

    /// Reads the options of `sbatch` or `qsub` for a job that has no script.
    fn read_options_alone(&mut self) -> Result<Script> {
        let mut script = batch::read_options(self.spec, self.cluster, &mut self.notes)?;
        if let (Some(batch), Some(folder)) = (&mut script.batch, script.folder.take()) {
            if self.is_used_directly(&folder) {
                batch.mounted_folder = Some(folder);
            } else {
                self.root = Some(self.project.folder(&folder)?);
            }
        }
        Ok(script)
    }

    /// Returns the root, which becomes `folder` if nothing has decided it yet.
    fn root_or(&mut self, folder: &str) -> String {
        self.root.get_or_insert_with(|| folder.to_owned()).clone()
    }

    fn imports_mpi4py(&self) -> Result<bool> {
        let inputs = self.project.inputs.iter();
        any_uses_mpi4py(inputs.filter(|input| input.extension() == "py" || input.executable))
    }

    /// Builds from a source or a build file. `program_name` is what a script calls the program.
    fn build_from(&mut self, main: &'a Input, program_name: Option<&str>) -> Result<Build> {
        let build_file = if is_build_file(&main.path) {
            Some(main)
        } else {
            build_files::for_source(self.project, &main.path)?
        };
        let folder = match build_file {
            Some(file) => file.path.parent(),
            None => self.project.working_folder(main, self.spec)?,
        };
        let root = self.root_or(folder);

        // The user's own command needs no notes on the one that it replaces.
        let notes = if self.spec.build.is_some() {
            &mut Vec::new()
        } else {
            &mut self.notes
        };
        if let Some(file) = build_file {
            let command = build_files::command(self.project, file, &main.path, &root, notes)?;
            if self.spec.build.is_none() {
                self.other_builds = alternatives::suggest(file, &command, self.project)?;
            }
            self.nvcc = self.nvcc.max(cuda::use_by_own_build(self.project)?);
            return Ok(Build {
                command,
                launch: Launch::Built,
            });
        }

        let named = program_name
            .filter(|name| !name.contains('/'))
            .and_then(|name| in_folder(&root, name).parse().ok());
        let program = match named {
            Some(program) => program,
            None => compile::program_name(self.project, &main.path, &root)?,
        };
        if compile::needs_nvcc(self.project, &main.path)? {
            self.nvcc = NvccUse::Certain;
        }
        Ok(Build {
            command: compile::command(self.project, &main.path, &program, &root, notes)?,
            launch: Launch::Program(program),
        })
    }

    fn launch_script(&mut self, main: &Input, text: &str, script: &mut Script) -> Launch {
        let mounted_folder = script
            .folder
            .take_if(|folder| self.is_used_directly(folder));
        let folder = self.script_folder(main, script.folder.as_deref());
        let root = self.root_or(&folder);
        let path =
            if self.has_own_script || (mounted_folder.is_some() && !self.spec.works_in_place()) {
                format!("/job/{}", main.path)
            } else {
                main.path.seen_from(&root)
            };
        if let Some(batch) = &mut script.batch {
            batch.mounted_folder = mounted_folder;
        }

        let mut words = vec![script_command(&path, text, script.shell.as_deref())];
        let args = self.spec.args.as_ref().or(script.spec.args.as_ref());
        words.extend(args.into_iter().flatten().map(|arg| quote(arg)));
        Launch::Shell(words.join(" "))
    }

    /// Returns whether a script starts in this very folder, and not in a copy among the job's files.
    fn is_used_directly(&self, folder: &str) -> bool {
        self.spec.works_in_place() || self.cluster.is_mounted(folder)
    }

    /// Returns the folder in which a script starts. `asked` is the one that its directives name.
    fn script_folder(&mut self, main: &Input, asked: Option<&str>) -> String {
        let Some(asked) = asked else {
            let folder = if self.main_was_guessed {
                main.path.parent()
            } else {
                ""
            };
            return folder.to_owned();
        };
        if let Ok(folder) = self.project.folder(asked) {
            return folder;
        }
        self.notes.push(format!(
            "The script asks to start in {asked}, which is not among its files, so it starts at \
             their top."
        ));
        String::new()
    }

    /// Returns what has to be built before a script or a command can run, unless it builds for
    /// itself. `main` is what the user has named to build from.
    fn build_for_shell(&mut self, text: &str, main: Option<&'a Input>) -> Result<Option<String>> {
        // A launch names files that the job has, and programs such as `./solver` that it lacks.
        let words: Vec<String> = batch::launches(text).flatten().collect();
        let root = self.root.as_deref().unwrap_or_default();
        let mut launched = Vec::new();
        let mut missing = Vec::new();
        for word in &words {
            if let Some(file) = self
                .project
                .get(&in_folder(root, word.trim_start_matches("./")))
            {
                launched.push(file);
            } else if !word.contains('$')
                && let Some(name) = word.strip_prefix("./")
            {
                missing.push(name);
            }
        }
        self.mpi_hints.module = batch::mpi_module(text);
        self.mpi_hints.mpi4py =
            launched.iter().any(|file| file.extension() == "py") && self.imports_mpi4py()?;

        if batch::compiles(text) {
            self.self_building_script = Some(text.to_owned());
            if let Some(file) = main.filter(|main| is_build_file(&main.path)) {
                self.root_or(file.path.parent());
            }
            return Ok(None);
        }
        if let Some(main) = main {
            let default_program = format!("./{}", main.path.stem_and_extension().0);
            let program_name = if text.contains(&default_program) {
                None
            } else {
                missing.first().copied()
            };
            return Ok(Some(self.build_from(main, program_name)?.command));
        }

        // Somebody who works in place builds their programs there themselves.
        if self.spec.works_in_place() {
            return Ok(None);
        }
        let has_sources = !self.project.main_sources()?.is_empty();
        if let Some(file) = self.launched_binary(&launched, has_sources)? {
            self.mpi_hints.program = Some(UploadedProgram::check(file, self.cluster)?);
            if has_sources {
                self.notes.push(format!(
                    "\"{}\" runs as it was uploaded. To have it built from the sources, leave it \
                     out.",
                    file.path
                ));
            }
            return Ok(None);
        }
        if !has_sources || self.mpi_hints.mpi4py {
            return Ok(None);
        }
        self.build_missing_programs(text, &missing)
    }

    /// Returns the uploaded program that a script launches. One that cannot run here is passed over
    /// if the job has sources, since it may be built from those.
    fn launched_binary(
        &self,
        launched: &[&'a Input],
        has_sources: bool,
    ) -> Result<Option<&'a Input>> {
        for &file in launched {
            if binary::is_machine_code(&file.first_bytes(4)?)
                && (!has_sources || binary::check(file, self.cluster).is_ok())
            {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    /// Builds with the project's one build file, or else builds each program that the script names.
    fn build_missing_programs(&mut self, text: &str, missing: &[&str]) -> Result<Option<String>> {
        let project = self.project;
        let root = self.root_or("");
        let in_root = project
            .inputs
            .iter()
            .filter(|input| is_build_file(&input.path) && input.path.beneath(&root).is_some());
        if let [only] = build_files::outermost(project, in_root.collect())?[..] {
            return Ok(Some(self.build_from(only, None)?.command));
        }

        let words: Vec<&str> = text
            .split(|character: char| character.is_whitespace() || "/=\"';".contains(character))
            .collect();
        let mains = cuda::without_stray_programs(project.main_sources()?, &words);
        let mut commands = Vec::new();
        for main in mains.iter().filter_map(|path| project.get(path.as_str())) {
            let stem = main.path.stem_and_extension().0;
            let with_stem = missing
                .iter()
                .find(|name| name.split('.').next() == Some(stem));
            let program_name = match (with_stem, missing.first()) {
                (Some(name), _) => name,
                _ if words.contains(&stem) => stem,
                (_, Some(name)) if mains.len() == 1 => name,
                _ => continue,
            };
            commands.push(self.build_from(main, Some(program_name))?.command);
        }
        Ok((!commands.is_empty()).then(|| commands.join(" && ")))
    }
}

/// Returns the command that starts the script at `path`. `shell` is the one that its directives
/// name.
fn script_command(path: &str, text: &str, shell: Option<&str>) -> String {
    if let Some(shell) = shell {
        return format!("{} {}", quote(shell), operand(path));
    }
    let with_bash = format!("bash {}", operand(path));
    let Some(shebang) = text.strip_prefix("#!").and_then(|rest| rest.lines().next()) else {
        return with_bash;
    };

    // These are started by name, so that the message says which shell is missing if one is.
    let interpreter = shebang
        .split_whitespace()
        .next()
        .and_then(|path| path.rsplit('/').next());
    if let Some(shell @ ("csh" | "tcsh" | "ksh" | "zsh")) = interpreter {
        return format!("{shell} {}", operand(path));
    }
    match shebang.trim().rsplit(['/', ' ']).next() {
        // Scripts that say sh were mostly written where sh is bash.
        Some("sh" | "bash") => with_bash,
        _ => quote(&Path::new(".").join(path).to_string_lossy()),
    }
}

fn nothing_to_run(main: Option<&Input>, inputs: &[Input]) -> String {
    const KINDS: &str = "a source file (.c, .cpp, .cu, .f, .f90, .py), a makefile, a script or \
                         a Linux program";
    match main {
        Some(main) if main.size == 0 => format!("\"{}\" is empty.", main.path),
        Some(main) => format!(
            "\"{}\" is not {KINDS}. Upload one of those, or give a command.",
            main.path
        ),
        None if inputs.is_empty() => {
            "There is nothing to run. Upload a file, or give a command.".into()
        }
        None => format!(
            "There is nothing to run: none of the files is {KINDS}. A source file counts only if \
             it has a main program."
        ),
    }
}

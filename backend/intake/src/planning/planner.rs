//! Puts a plan together. The spec wins over a script's directives, and those over every guess.

use skep_model::{FilePath, JobSpec, Launch, Mpi, NodeRequirements, Plan};

use crate::batch::{self, Script};
use crate::mpi::{self, Signs};
use crate::project::{Kind, Project};
use crate::{
    Cluster, Input, Prepared, Result, binary, compile, file_name, listed, makefile, operand,
    other_builds, quote, refuse, request, scaling, terms,
};

pub struct Planned {
    pub plan: Plan,
    /// The file that the plan starts from.
    pub main: Option<FilePath>,
    /// Skep looked for it. It was neither named nor the first file.
    pub main_was_guessed: bool,
    pub notes: Vec<String>,
}

struct Planner<'a> {
    spec: &'a JobSpec,
    cluster: &'a Cluster,
    project: Project<'a>,
    /// `None` until the spec or a build file has settled it.
    root: Option<String>,
    main_was_guessed: bool,
    /// A script or command that compiles for itself.
    own_build: Option<String>,
    other_builds: Vec<String>,
    signs: Signs,
    notes: Vec<String>,
}

pub fn plan(spec: &JobSpec, prepared: &Prepared, cluster: &Cluster) -> Result<Planned> {
    let project = Project::new(&prepared.inputs);
    let mut notes = prepared.notes.clone();
    let main = project.main(spec, prepared.first.as_ref(), &mut notes)?;
    let root = spec
        .root
        .as_deref()
        .map(|root| project.folder(root))
        .transpose()?;
    let is_named = spec.main.as_deref().is_some_and(|main| !main.is_empty());
    let main_was_guessed = !is_named
        && (spec.main.is_some() || main.map(|main| &main.path) != prepared.first.as_ref());
    let mut planner = Planner {
        spec,
        cluster,
        project,
        root,
        main_was_guessed,
        own_build: None,
        other_builds: Vec::new(),
        signs: Signs::default(),
        notes,
    };
    let plan = planner.plan(main)?;
    Ok(Planned {
        plan,
        main: main.map(|main| main.path.clone()),
        main_was_guessed,
        notes: planner.notes,
    })
}

impl<'a> Planner<'a> {
    fn root(&self) -> &str {
        self.root.as_deref().unwrap_or_default()
    }

    fn plan(&mut self, main: Option<&'a Input>) -> Result<Plan> {
        let spec = self.spec;
        let kind = main
            .filter(|_| spec.qsub.is_none())
            .map_or(Ok(main.map(|_| Kind::Script)), Project::kind)?;
        let command = spec
            .command
            .as_deref()
            .filter(|line| !line.trim().is_empty());
        let mut script = Script::default();
        let (mut launch, mut build) = match (command, main.zip(kind)) {
            (Some(line), found) => {
                let build = found
                    .filter(|(_, kind)| matches!(kind, Kind::Source | Kind::BuildFile))
                    .map(|(main, _)| main);
                (
                    Launch::Shell(line.to_owned()),
                    self.build_for_shell(line, build)?,
                )
            }
            (None, Some((main, Kind::Script))) => {
                let text = main.text()?;
                script = batch::read(
                    &main.path,
                    &text,
                    spec.qsub.as_deref(),
                    self.cluster,
                    &mut self.notes,
                )?;
                (
                    self.script_launch(main, &text, &mut script)?,
                    self.build_for_shell(&text, None)?,
                )
            }
            (None, Some((main, Kind::Python))) => {
                self.signs.mpi4py = self.imports_mpi4py()?;
                let folder = self.project.working_folder(main, spec)?;
                self.root.get_or_insert_with(|| folder.to_owned());
                (Launch::Python(main.path.clone()), None)
            }
            (None, Some((main, Kind::Binary))) => {
                self.signs.linked =
                    Some((main.path.to_string(), binary::check(main, self.cluster)?));
                (Launch::Program(main.path.clone()), None)
            }
            (None, Some((main, Kind::Source | Kind::BuildFile))) => self
                .build(main, None)
                .map(|(launch, line)| (launch, Some(line)))?,
            (None, None) if spec.build.is_some() && !self.project.inputs.is_empty() => {
                (Launch::Built, None)
            }
            (None, None) => return refuse(nothing_to_run(main, self.project.inputs)),
        };
        if let Some(line) = &spec.build {
            build = Some(line.clone()).filter(|line| !line.trim().is_empty());
            if kind == Some(Kind::Source) && command.is_none() {
                launch = Launch::Built;
            }
        }
        if launch == Launch::Built && build.is_none() {
            return refuse(
                "With an empty build there is no program to run. Give a command, or upload the program.",
            );
        }

        terms::drop_foreign(&mut script.spec, self.cluster, &mut self.notes);
        script.give_way_to(spec);
        let mut asked = script.spec.changed_by(spec.clone());
        if spec.nodes.is_none() {
            asked.nodes = asked
                .nodes
                .map(|nodes| nodes.min(asked.ranks.unwrap_or(nodes)));
        }
        let default_name = main
            .map(|main| self.default_name(main, kind))
            .or(command)
            .unwrap_or_default();
        let (plan, note) = terms::route(&asked, self.cluster, |queue| {
            let mut plan =
                request::complete(&asked, queue, self.cluster, default_name, launch.clone())?;
            plan.node_memory_mb = script.node_memory_mb;
            self.choose_software(&mut plan.needs)?;
            Ok(plan)
        })?;
        self.notes.extend(note);
        let mut plan = Plan { build, ..plan };
        if script.batch.as_ref().is_some_and(|batch| batch.fills_nodes) {
            terms::fill_nodes(&mut plan, self.cluster);
        }
        // Slurm gives the script itself no signal unless the directive says "B:".
        if spec.signal.is_none()
            && let Some(early) = &mut plan.early_signal
            && early.target == skep_model::SignalTarget::Auto
        {
            early.target = skep_model::SignalTarget::Ranks;
        }
        if asked.scaling.is_some() && asked.exclusive.is_none() {
            self.notes
                .extend(scaling::claim_whole_nodes(&mut plan, self.cluster));
        }
        if let Some(name) = &asked.stdin {
            plan.stdin = Some(match self.project.find("stdin", name) {
                // A job that it depends on may yet write the file.
                Err(crate::Refusal::Invalid(_))
                    if !plan.starts_fresh && !plan.depends_on.is_empty() =>
                {
                    crate::file_name(name)?
                }
                found => found?.path.clone(),
            });
        }
        plan.batch = script
            .batch
            .map(|batch| batch::name_outputs(batch, &plan.name, plan.job_group.is_some()));
        self.complete(&mut plan)?;
        Ok(plan)
    }

    fn default_name(&self, main: &'a Input, kind: Option<Kind>) -> &'a str {
        let only_program = self
            .project
            .mains()
            .ok()
            .filter(|_| kind == Some(Kind::BuildFile))
            .filter(|mains| mains.len() == 1);
        only_program
            .map_or(&main.path, |mains| mains[0])
            .file_name()
    }

    fn choose_software(&self, needs: &mut NodeRequirements) -> Result<()> {
        let site = &self.cluster.site;
        let choose = |mpis: &[Mpi]| mpi::choose(self.spec.mpi.as_deref(), &self.signs, mpis);
        needs.mpi4py = self.signs.mpi4py;
        needs.arch = self
            .signs
            .linked
            .as_ref()
            .map(|(_, linked)| linked.arch.to_owned());
        if site.is_slurms(&needs.queue) {
            let by_module = self
                .signs
                .module
                .iter()
                .map(|module| module.family.to_owned());
            needs.mpi = [choose(&[])?]
                .into_iter()
                .chain(by_module)
                .find(|wish| !wish.is_empty())
                .unwrap_or_default();
            return Ok(());
        }
        // If its own nodes have none that will do, the scheduler says what keeps it from the others.
        let on_own_nodes = Some(mpi::allowed(site, needs))
            .filter(|mpis| !mpis.is_empty())
            .and_then(|mpis| choose(&mpis).ok());
        needs.mpi = on_own_nodes.map_or_else(|| choose(&self.cluster.mpis()), Ok)?;
        needs.arch = needs
            .arch
            .clone()
            .or_else(|| skep_scheduler::choose_arch(site, needs));
        Ok(())
    }

    fn complete(&mut self, plan: &mut Plan) -> Result<()> {
        plan.root = self.root().to_owned();
        plan.other_builds = std::mem::take(&mut self.other_builds);

        let uploads_its_program = self.signs.linked.is_some();
        if (plan.build.is_some() || self.own_build.is_some())
            && !uploads_its_program
            && !self.project.mains()?.is_empty()
        {
            plan.left_out = self.project.leftovers()?;
            if let Some(text) = self.own_build.as_ref().filter(|_| plan.build.is_none()) {
                plan.left_out =
                    makefile::made_by(text, &self.project, std::mem::take(&mut plan.left_out))?;
            }
            plan.left_out.retain(|path| {
                Some(path) != plan.stdin.as_ref()
                    && !plan.args.iter().any(|arg| arg == path.as_str())
            });
        }
        if !plan.left_out.is_empty() {
            self.notes.push(format!(
                "What an earlier build had made was left out, so that the sources are what runs: {}.",
                listed(&plan.left_out)
            ));
        }
        // Names were normalised, so the arguments that are those names must be.
        for arg in &mut plan.args {
            if let Some(name) = file_name(arg)
                .ok()
                .filter(|name| !arg.is_ascii() && self.project.get(name.as_str()).is_some())
            {
                *arg = name.to_string();
            }
        }
        let libraries = self
            .project
            .inputs
            .iter()
            .filter(|input| binary::is_library(&input.path) && input.executable);
        let folders: std::collections::BTreeSet<String> = libraries
            .map(|input| format!("/job/{}", input.path.parent()))
            .take(100)
            .collect();
        if uploads_its_program && !folders.is_empty() {
            plan.env
                .entry("LD_LIBRARY_PATH".into())
                .or_insert(folders.into_iter().collect::<Vec<_>>().join(":"));
        }
        Ok(())
    }

    fn imports_mpi4py(&self) -> Result<bool> {
        let mut scripts = self
            .project
            .inputs
            .iter()
            .filter(|input| input.path.stem_and_extension().1 == "py" || input.executable);
        scripts.try_fold(false, |found, input| {
            Ok(found || input.text()?.contains("mpi4py"))
        })
    }

    /// `name` is what a script calls the program.
    fn build(&mut self, main: &'a Input, name: Option<&str>) -> Result<(Launch, String)> {
        let build_file = if makefile::is_build_file(&main.path) {
            Some(main)
        } else {
            makefile::covering(&self.project, &main.path)?
        };
        let folder = build_file.map_or_else(
            || self.project.working_folder(main, self.spec),
            |file| Ok(file.path.parent()),
        )?;
        let root = self.root.get_or_insert_with(|| folder.to_owned()).clone();
        // The user's own command needs no notes on the one that it replaces.
        let notes = if self.spec.build.is_some() {
            &mut Vec::new()
        } else {
            &mut self.notes
        };
        if let Some(file) = build_file {
            let command = makefile::command(file, &main.path, &root, notes)?;
            if self.spec.build.is_none() {
                self.other_builds = other_builds::likely(file, &command, &self.project)?;
            }
            return Ok((Launch::Built, command));
        }
        let named = name.filter(|name| !name.contains('/')).and_then(|name| {
            format!("{root}/{name}")
                .trim_start_matches('/')
                .parse()
                .ok()
        });
        let program = named.map_or_else(
            || compile::program_name(&self.project, &main.path, &root),
            Ok,
        )?;
        let line = compile::command(&self.project, &main.path, &program, &root, notes)?;
        Ok((Launch::Program(program), line))
    }

    fn script_launch(&mut self, main: &Input, text: &str, script: &mut Script) -> Result<Launch> {
        let mounted_folder = script
            .folder
            .take_if(|folder| self.cluster.is_mounted(folder));
        let root = match script
            .folder
            .as_deref()
            .map(|folder| (folder, self.project.folder(folder)))
        {
            Some((_, Ok(folder))) => folder,
            Some((folder, Err(_))) => {
                self.notes.push(format!(
                    "The script asks to start in {folder}, which is not among its files, so it starts at their top."
                ));
                String::new()
            }
            None if self.main_was_guessed => main.path.parent().to_owned(),
            None => String::new(),
        };
        let mut path = main.path.seen_from(self.root.get_or_insert(root));
        if let (Some(batch), Some(folder)) = (&mut script.batch, mounted_folder) {
            batch.mounted_folder = Some(folder);
            path = format!("/job/{}", main.path);
        }
        let named = text.strip_prefix("#!").and_then(|rest| rest.lines().next());
        let start = match (&script.shell, named) {
            (Some(shell), _) => format!("{} {}", quote(shell), operand(&path)),
            // Scripts that say sh were mostly written where sh is bash.
            // By name, so that the message says which is missing if one is.
            (None, Some(line))
                if let Some(shell @ ("csh" | "tcsh" | "ksh" | "zsh")) = line
                    .split_whitespace()
                    .next()
                    .and_then(|path| path.rsplit('/').next()) =>
            {
                format!("{shell} {}", operand(&path))
            }
            (None, Some(line))
                if !matches!(line.trim().rsplit(['/', ' ']).next(), Some("sh" | "bash")) =>
            {
                quote(&std::path::Path::new(".").join(&path).to_string_lossy())
            }
            (None, _) => format!("bash {}", operand(&path)),
        };
        let args = self
            .spec
            .args
            .iter()
            .chain(&script.spec.args)
            .next()
            .into_iter()
            .flatten()
            .map(|arg| quote(arg));
        Ok(Launch::Shell(
            [start]
                .into_iter()
                .chain(args)
                .collect::<Vec<_>>()
                .join(" "),
        ))
    }

    /// What has to be built before a script or a command can run, unless it builds for itself.
    /// `main` is what the user has named to build from.
    fn build_for_shell(&mut self, text: &str, main: Option<&'a Input>) -> Result<Option<String>> {
        self.signs.module = batch::mpi_module(text);
        let launched: Vec<String> = batch::launches(text).flatten().collect();
        let in_root = |word: &str| {
            self.project.get(
                format!("{}/{}", self.root(), word.trim_start_matches("./"))
                    .trim_start_matches('/'),
            )
        };
        let files: Vec<&Input> = launched.iter().filter_map(|word| in_root(word)).collect();
        let absent: Vec<&str> = launched
            .iter()
            .filter(|word| in_root(word).is_none() && !word.contains('$'))
            .filter_map(|word| word.strip_prefix("./"))
            .collect();
        self.signs.mpi4py = files
            .iter()
            .any(|file| file.path.stem_and_extension().1 == "py")
            && self.imports_mpi4py()?;
        if batch::compiles(text) {
            self.own_build = Some(text.to_owned());
            if let Some(file) = main.filter(|main| makefile::is_build_file(&main.path)) {
                self.root
                    .get_or_insert_with(|| file.path.parent().to_owned());
            }
            return Ok(None);
        }
        if let Some(main) = main {
            return Ok(Some(
                self.build(
                    main,
                    absent.first().copied().filter(|_| {
                        !text.contains(&format!("./{}", main.path.stem_and_extension().0))
                    }),
                )?
                .1,
            ));
        }
        let mains = self.project.mains()?;
        for file in files {
            let start = file.start(4)?;
            // One for another system is of no use, but its source may be here too.
            if binary::is_native(&start)
                && (mains.is_empty() || binary::check(file, self.cluster).is_ok())
            {
                self.signs.linked =
                    Some((file.path.to_string(), binary::check(file, self.cluster)?));
                if !mains.is_empty() {
                    self.notes.push(format!(
                        "\"{}\" runs as it was uploaded. To have it built from the sources, leave it out.",
                        file.path
                    ));
                }
                return Ok(None);
            }
        }
        if mains.is_empty() || self.signs.mpi4py {
            return Ok(None);
        }
        let root = self.root.get_or_insert_default().clone();
        let build_files = self.project.inputs.iter().filter(|input| {
            makefile::is_build_file(&input.path) && input.path.beneath(&root).is_some()
        });
        if let [only] = makefile::outermost(&self.project, build_files.collect())?[..] {
            return Ok(Some(self.build(only, None)?.1));
        }
        let words: Vec<&str> = text
            .split(|c: char| c.is_whitespace() || "/=\"';".contains(c))
            .collect();
        let mut lines = Vec::new();
        for main in mains
            .iter()
            .filter_map(|main| self.project.get(main.as_str()))
            .collect::<Vec<_>>()
        {
            let stem = main.path.stem_and_extension().0;
            let by_stem = absent
                .iter()
                .copied()
                .find(|name| name.split('.').next() == Some(stem))
                .or(words.contains(&stem).then_some(stem));
            if let Some(name) = by_stem.or(absent.first().copied().filter(|_| mains.len() == 1)) {
                lines.push(self.build(main, Some(name))?.1);
            }
        }
        Ok((!lines.is_empty()).then(|| lines.join(" && ")))
    }
}

fn nothing_to_run(main: Option<&Input>, inputs: &[Input]) -> String {
    const KINDS: &str =
        "a source file (.c, .cpp, .f, .f90, .py), a makefile, a script or a Linux program";
    match main {
        Some(main) if main.size == 0 => format!("\"{}\" is empty.", main.path),
        Some(main) => format!(
            "\"{}\" is not {KINDS}. Upload one of those, or give a command.",
            main.path
        ),
        None if inputs.is_empty() => {
            "There is nothing to run. Upload a file, or give a command.".into()
        }
        None => format!("There is nothing to run: none of the files is {KINDS}."),
    }
}

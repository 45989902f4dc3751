//! Puts a plan together. The spec wins over a script's directives, and those over every guess.

use std::collections::BTreeSet;

use skep_model::{FilePath, JobSpec, Launch, Mpi, NodeRequirements, Plan, SignalTarget};

use super::launch::{Launcher, Steps};
use super::mpi::{self, MpiHints};
use super::{
    environment, gpu_spread, in_place, interaction, non_blank, placement, request, scaling,
};
use crate::batch::{self, Script};
use crate::builds::build_files;
use crate::error::{Result, listed};
use crate::files::in_place::Place;
use crate::project::{Kind, Project, binary};
use crate::{Cluster, Input, Prepared, Refusal, file_name};

pub struct Planned {
    pub plan: Plan,
    /// The file that the plan starts from.
    pub main: Option<FilePath>,
    /// Whether Skep had to look for `main`, which was neither named nor the first file.
    pub main_was_guessed: bool,
    pub notes: Vec<String>,
    /// The files that the recipe of the plan's environment names. A job that works in place does
    /// not have them among its inputs.
    pub environment_files: Vec<Input>,
    /// The files that the job is given, unless it gets all of them.
    kept_files: Option<BTreeSet<FilePath>>,
}

impl Planned {
    /// Returns whether the job is to be given this one of the files that it was planned from.
    pub fn keeps(&self, path: &FilePath) -> bool {
        self.kept_files
            .as_ref()
            .is_none_or(|kept| kept.contains(path))
    }
}

/// Decides what to build, what to run and what to ask of the scheduler.
pub fn plan(spec: &JobSpec, prepared: &Prepared, cluster: &Cluster) -> Result<Planned> {
    let spec = &*interaction::with_default_command(spec)?;
    let project = Project::new(&prepared.inputs);
    let mut notes = Vec::new();
    let has_options_alone = spec.has_batch_options() && non_blank(&spec.command).is_some();
    let main = if has_options_alone {
        None
    } else {
        project.main_file(spec, prepared.first.as_ref(), &mut notes)?
    };
    let main_was_guessed = match &spec.main {
        Some(name) => name.is_empty(),
        None => main.map(|main| &main.path) != prepared.first.as_ref(),
    };
    let kind = match main {
        None => None,
        // Whatever is given to qsub or sbatch is a script.
        Some(_) if spec.has_batch_options() => Some(Kind::Script),
        Some(main) => Kind::of(main)?,
    };

    let own_script = in_place::own_script(prepared, main, kind)?;
    let launcher = Launcher::new(
        spec,
        cluster,
        &project,
        main_was_guessed,
        own_script.is_some(),
    )?;
    let mut steps = launcher.choose_steps(main, kind)?;

    let environment = environment::Chooser {
        spec,
        cluster,
        main,
        steps: &steps,
    }
    .choose(prepared)?;
    // The nodes' own Python is not the one that runs.
    steps.mpi_hints.mpi4py &= environment.wanted.is_none();
    steps.notes.extend(environment.notes);
    let default_name = match main {
        Some(main) => default_name(&project, main, kind),
        None => non_blank(&spec.command).unwrap_or_default(),
    };

    let mut planner = Planner {
        spec,
        cluster,
        project: &project,
        place: prepared.place.as_ref(),
        notes,
    };
    let nvcc = steps.nvcc;
    let mut plan = planner.plan(steps, default_name)?;
    plan.environment = environment.wanted;
    super::nvcc::require(&mut plan, nvcc, &cluster.view)?;
    let mut planned = Planned {
        kept_files: in_place::kept_files(
            spec,
            &plan,
            &project,
            &prepared.inputs,
            kind,
            own_script,
        )?,
        plan,
        main: main.map(|main| main.path.clone()),
        main_was_guessed,
        notes: planner.notes,
        environment_files: environment.files,
    };

    // Repairs to copies that the job does not get would change nothing.
    if prepared.place.is_none()
        || prepared
            .inputs
            .iter()
            .any(|input| planned.keeps(&input.path))
    {
        planned.notes.splice(..0, prepared.notes.iter().cloned());
    }
    Ok(planned)
}

/// A job is named after its main file. If that is a build file for one program, the program's
/// source names it.
fn default_name<'a>(project: &Project<'a>, main: &'a Input, kind: Option<Kind>) -> &'a str {
    if kind == Some(Kind::BuildFile)
        && let Ok(&[only]) = project.main_sources().as_deref()
    {
        return only.file_name();
    }
    main.path.file_name()
}

struct Planner<'a> {
    spec: &'a JobSpec,
    cluster: &'a Cluster,
    project: &'a Project<'a>,
    place: Option<&'a Place>,
    notes: Vec<String>,
}

impl Planner<'_> {
    fn plan(&mut self, steps: Steps, default_name: &str) -> Result<Plan> {
        let Steps {
            launch,
            build,
            mut script,
            root,
            other_builds,
            self_building_script,
            mpi_hints,
            notes,
            ..
        } = steps;
        self.notes.extend(notes);

        let asked = self.merge_with_directives(&mut script);
        let mut plan = self.plan_resources(&asked, &script, &launch, &mpi_hints, default_name)?;
        plan.build = build;
        plan.root = root;
        plan.other_builds = other_builds;

        // Slurm gives the script itself no signal unless the directive says "B:".
        if self.spec.signal.is_none()
            && let Some(early) = &mut plan.early_signal
            && early.target == SignalTarget::Auto
        {
            early.target = SignalTarget::Ranks;
        }
        if let Some(place) = self.place {
            in_place::complete(&mut plan, place);
        }
        if let Some(name) = &asked.stdin
            && name != interaction::TYPED
        {
            plan.stdin = Some(self.find_stdin(name, &plan)?);
        }
        plan.interaction = interaction::choose(&asked, &plan)?;
        plan.batch = script
            .batch
            .map(|batch| batch::name_outputs(batch, &plan.name, plan.job_group.is_some()));

        if mpi_hints.program.is_some() {
            self.add_library_path(&mut plan);
        } else {
            self.leave_out_stale_outputs(&mut plan, self_building_script.as_deref())?;
        }
        self.normalise_file_arguments(&mut plan);
        Ok(plan)
    }

    /// Returns what the script's directives ask for, overridden by the spec.
    fn merge_with_directives(&mut self, script: &mut Script) -> JobSpec {
        placement::drop_unknown_names(&mut script.spec, self.cluster, &mut self.notes);
        script.give_way_to(self.spec);
        let mut asked = script.spec.clone().changed_by(self.spec.clone());

        // The spec may ask for fewer ranks than the script has nodes.
        if self.spec.nodes.is_none()
            && let (Some(nodes), Some(ranks)) = (asked.nodes, asked.ranks)
        {
            asked.nodes = Some(nodes.min(ranks));
        }
        asked
    }

    /// Starts the plan with what the scheduler needs: the job's queue, size and software.
    fn plan_resources(
        &mut self,
        asked: &JobSpec,
        script: &Script,
        launch: &Launch,
        hints: &MpiHints,
        default_name: &str,
    ) -> Result<Plan> {
        let (mut plan, note) = placement::choose_queue(asked, self.cluster, |queue| {
            let mut plan =
                request::complete(asked, queue, self.cluster, default_name, launch.clone())?;
            plan.node_memory_mb = script.node_memory_mb;
            self.choose_software(&mut plan.needs, hints)?;
            if let Some(wanted) = &script.unspread_gpus {
                gpu_spread::spread(&mut plan, wanted, asked.ranks.is_some(), self.cluster);
            }

            Ok(plan)
        })?;
        self.notes.extend(note);
        self.notes
            .extend(gpu_spread::surplus_note(&plan, self.cluster));

        if script.batch.as_ref().is_some_and(|batch| batch.fills_nodes) {
            placement::fill_nodes(&mut plan, self.cluster);
        }
        if asked.scaling.is_some() && asked.exclusive.is_none() {
            scaling::claim_whole_nodes(&mut plan, self.cluster, &mut self.notes);
        }
        Ok(plan)
    }

    fn choose_software(&self, needs: &mut NodeRequirements, hints: &MpiHints) -> Result<()> {
        let view = &self.cluster.view;
        let choose = |mpis: &[Mpi]| mpi::choose(self.spec.mpi.as_deref(), hints, mpis);
        needs.mpi4py = hints.mpi4py;
        needs.arch = hints
            .program
            .as_ref()
            .map(|program| program.linkage.arch.to_owned());

        // Slurm's nodes are not known until they join, so the plan only records what is wanted.
        if view.is_slurms(&needs.queue) {
            needs.mpi = choose(&[])?;
            if needs.mpi.is_empty()
                && let Some(module) = &hints.module
            {
                needs.mpi = module.family.to_owned();
            }
            return Ok(());
        }

        // If the job's own nodes have no MPI that will do, the scheduler says what keeps it from
        // the others.
        let allowed = mpi::on_allowed_nodes(view, needs);
        needs.mpi = match choose(&allowed) {
            Ok(name) if !allowed.is_empty() => name,
            _ => choose(&self.cluster.mpis())?,
        };
        if needs.arch.is_none() {
            needs.arch = skep_scheduler::choose_arch(view, needs);
        }
        Ok(())
    }

    fn find_stdin(&self, name: &str, plan: &Plan) -> Result<FilePath> {
        // The file is looked for when the job starts, since an earlier job may yet write it.
        if plan.in_place.is_some() {
            return Ok(file_name(name)?);
        }

        let inherits_files = !plan.starts_fresh && !plan.depends_on.is_empty();
        match self.project.find("stdin", name) {
            // A job that this one depends on may yet write the file.
            Err(Refusal::Invalid(_)) if inherits_files => Ok(file_name(name)?),
            found => Ok(found?.path.clone()),
        }
    }

    /// Leaves out what an earlier build made, if the job is going to make it again.
    fn leave_out_stale_outputs(
        &mut self,
        plan: &mut Plan,
        self_building_script: Option<&str>,
    ) -> Result<()> {
        let builds = plan.build.is_some() || self_building_script.is_some();
        let uses_folder_itself = plan
            .in_place
            .as_ref()
            .is_some_and(|in_place| !in_place.builds_on_copy);
        if !builds || uses_folder_itself || self.project.main_sources()?.is_empty() {
            return Ok(());
        }

        let mut stale = self.project.stale_outputs()?;
        if plan.build.is_none()
            && let Some(script) = self_building_script
        {
            stale = build_files::made_by(script, self.project, stale)?;
        }
        stale.retain(|path| {
            Some(path) != plan.stdin.as_ref() && !plan.args.iter().any(|arg| arg == path.as_str())
        });

        if !stale.is_empty() {
            self.notes.push(format!(
                "What an earlier build had made was left out, so that the sources are what runs: \
                 {}.",
                listed(&stale)
            ));
        }
        plan.left_out = stale;
        Ok(())
    }

    /// File names were normalised, so the arguments that are those names must be too.
    fn normalise_file_arguments(&self, plan: &mut Plan) {
        for arg in &mut plan.args {
            if !arg.is_ascii()
                && let Ok(name) = file_name(arg)
                && self.project.get(name.as_str()).is_some()
            {
                *arg = name.to_string();
            }
        }
    }

    /// Lets an uploaded program find the libraries that were uploaded with it.
    fn add_library_path(&self, plan: &mut Plan) {
        let top = self.place.map_or("/job", |place| &place.folder);
        let libraries = self
            .project
            .inputs
            .iter()
            .filter(|input| binary::is_library(&input.path) && input.executable);
        let folders: BTreeSet<String> = libraries
            .map(|input| format!("{top}/{}", input.path.parent()))
            .take(100)
            .collect();
        if !folders.is_empty() {
            let search_path = Vec::from_iter(folders).join(":");
            plan.env
                .entry("LD_LIBRARY_PATH".into())
                .or_insert(search_path);
        }
    }
}

//! Chooses a job's MPI.

use skep_model::{JobSpec, Mpi, MpiRequest, NodeRequirements};
use skep_scheduler::{ClusterView, Node, choose_arch};

use crate::error::{Result, listed, refuse};
use crate::project::binary::{self, Linkage};
use crate::{Cluster, Input};

/// What the job's files say about the MPI that they need.
#[derive(Default)]
pub(super) struct MpiHints {
    pub program: Option<UploadedProgram>,
    /// The MPI of the script's first `module load` that names one.
    pub module: Option<MpiRequest>,
    pub mpi4py: bool,
}

/// A program that runs as it was uploaded.
pub(super) struct UploadedProgram {
    pub name: String,
    pub linkage: Linkage,
}

impl UploadedProgram {
    pub fn check(file: &Input, cluster: &Cluster) -> Result<Self> {
        Ok(Self {
            name: file.path.to_string(),
            linkage: binary::check(file, cluster)?,
        })
    }
}

/// Returns the full name of one of `mpis`. While no node is registered there are none, and it
/// returns what the job wants, which may be empty.
pub(super) fn choose(asked: Option<&str>, hints: &MpiHints, mpis: &[Mpi]) -> Result<String> {
    let request = asked.map(parse_request).transpose()?;
    let program = hints.program.as_ref();
    let linked_family = program.and_then(|program| program.linkage.family);
    if let (Some(program), Some(family), Some(request)) = (program, linked_family, &request)
        && request.family != family
    {
        return refuse(format!(
            "\"{}\" is linked to {family}. Under {} it would run as separate programs of one \
             rank each.",
            program.name, request.family
        ));
    }
    if mpis.is_empty() {
        return Ok(asked.or(linked_family).unwrap_or_default().to_owned());
    }

    let installed = || listed(mpis.iter().map(|mpi| &mpi.name));
    let mut fitting: Vec<&Mpi> = mpis
        .iter()
        .filter(|mpi| {
            request
                .as_ref()
                .is_none_or(|request| request.is_met_by(&mpi.name))
        })
        .collect();
    if fitting.is_empty() {
        return refuse(format!(
            "No node has the MPI \"{}\". They have {}.",
            asked.unwrap_or_default(),
            installed()
        ));
    }

    if let (Some(program), Some(family)) = (program, linked_family) {
        let is_on_search_path = |mpi: &Mpi| {
            mpi.prefix.as_ref().is_some_and(|prefix| {
                program
                    .linkage
                    .search_path
                    .contains(&format!("{prefix}/lib"))
            })
        };
        fitting.retain(|mpi| mpi.name.starts_with(family));
        fitting.sort_by_key(|mpi| !is_on_search_path(mpi));
        if fitting.is_empty() {
            return refuse(format!(
                "\"{}\" is linked to {family}, and the nodes have only {}. Upload its source \
                 instead.",
                program.name,
                installed()
            ));
        }
    }

    if hints.mpi4py {
        fitting.retain(|mpi| mpi.mpi4py);
        if fitting.is_empty() {
            let which = asked
                .map(|asked| format!(" for {asked}"))
                .unwrap_or_default();
            return refuse(format!(
                "No node has Python with mpi4py{which}. Ask the admin to install it: apt install \
                 python3-mpi4py"
            ));
        }
    }

    let names = fitting.iter().map(|mpi| mpi.name.as_str());
    let by_module = hints
        .module
        .as_ref()
        .and_then(|module| module.nearest(names));
    Ok(by_module.unwrap_or(&fitting[0].name).to_owned())
}

fn parse_request(text: &str) -> Result<MpiRequest> {
    match MpiRequest::parse(text) {
        Some(request) => Ok(request),
        None => refuse(format!(
            "There is no MPI \"{text}\". Ask for openmpi or mpich, with a version if it matters: \
             openmpi/5."
        )),
    }
}

/// Returns the MPIs of the nodes that the job is allowed on, the default first.
pub(super) fn on_allowed_nodes(view: &ClusterView, needs: &NodeRequirements) -> Vec<Mpi> {
    let is_allowed = view.allowed_for(needs);
    let has_arch = |node: &Node| needs.arch.as_ref().is_none_or(|arch| *arch == node.arch);
    Mpi::among(
        view.nodes
            .iter()
            .filter(|node| is_allowed(node) && has_arch(node))
            .map(|node| &node.mpis[..]),
    )
}

/// Returns the one of `mpis` that comes nearest to the MPI that was planned.
pub fn nearest_mpi(spec: &JobSpec, needs: &NodeRequirements, mpis: &[Mpi]) -> Option<String> {
    let asked = spec.mpi.as_deref().and_then(MpiRequest::parse);
    let fits = |mpi: &&Mpi| {
        (mpi.mpi4py || !needs.mpi4py)
            && asked
                .as_ref()
                .is_none_or(|asked| asked.is_met_by(&mpi.name))
    };
    let mut names = mpis.iter().filter(fits).map(|mpi| mpi.name.as_str());
    let nearest = match MpiRequest::parse(&needs.mpi) {
        Some(planned) => planned.nearest(names),
        None => names.next(),
    };
    nearest.map(str::to_owned)
}

/// Returns the MPI and the processor for a waiting job that was submitted before its nodes had
/// joined, or whose own MPI they have lost in an upgrade.
pub fn substitute_software(
    spec: &JobSpec,
    needs: &NodeRequirements,
    view: &ClusterView,
) -> Option<(String, Option<String>)> {
    let mut needs = needs.clone();
    if !view.nodes.iter().any(|node| node.has_software(&needs)) {
        needs.mpi = nearest_mpi(spec, &needs, &on_allowed_nodes(view, &needs))?;
    } else if needs.arch.is_some() {
        return None;
    }
    let arch = choose_arch(view, &needs)?;
    Some((needs.mpi, Some(arch)))
}

//! Chooses a job's MPI.

use skep_model::{JobSpec, Mpi, MpiRequest, NodeRequirements};
use skep_scheduler::{ClusterView, Node, choose_arch};

use crate::binary::Linked;
use crate::{Result, listed, refuse};

/// What the job's files say about the MPI that they need.
#[derive(Default)]
pub(crate) struct Signs {
    /// An uploaded program's name, and what it links.
    pub linked: Option<(String, Linked)>,
    /// From the script's first `module load` of an MPI.
    pub module: Option<MpiRequest>,
    pub mpi4py: bool,
}

/// The MPI's full name, or the wish for one while no node is registered.
pub(crate) fn choose(asked: Option<&str>, signs: &Signs, mpis: &[Mpi]) -> Result<String> {
    let here = || listed(&mpis.iter().map(|mpi| &mpi.name).collect::<Vec<_>>());
    let wish = match asked.map(|text| (text, MpiRequest::parse(text))) {
        Some((text, None)) => {
            return refuse(format!(
                "There is no MPI \"{text}\". Ask for openmpi or mpich, with a version if it matters: openmpi/5."
            ));
        }
        other => other.and_then(|(_, wish)| wish),
    };
    let linked = signs
        .linked
        .as_ref()
        .and_then(|(name, linked)| Some((name, linked.family?, &linked.search_path)));
    if let Some(((name, family, _), wish)) = linked
        .zip(wish.as_ref())
        .filter(|((_, family, _), wish)| wish.family != *family)
    {
        return refuse(format!(
            "\"{name}\" is linked to {family}. Under {} it would run as separate programs of one rank each.",
            wish.family
        ));
    }
    if mpis.is_empty() {
        return Ok(asked
            .or(linked.map(|(_, family, _)| family))
            .unwrap_or_default()
            .to_owned());
    }

    let mut fitting: Vec<&Mpi> = mpis
        .iter()
        .filter(|mpi| wish.as_ref().is_none_or(|wish| wish.is_met_by(&mpi.name)))
        .collect();
    if fitting.is_empty() {
        return refuse(format!(
            "No node has the MPI \"{}\". They have {}.",
            asked.unwrap_or_default(),
            here()
        ));
    }
    if let Some((name, family, search_path)) = linked {
        fitting.retain(|mpi| mpi.name.starts_with(family));
        fitting.sort_by_key(|mpi| {
            !mpi.prefix
                .as_ref()
                .is_some_and(|prefix| search_path.contains(&format!("{prefix}/lib")))
        });
        if fitting.is_empty() {
            return refuse(format!(
                "\"{name}\" is linked to {family}, and the nodes have only {}. Upload its source instead.",
                here()
            ));
        }
    }
    if signs.mpi4py {
        fitting.retain(|mpi| mpi.mpi4py);
        if fitting.is_empty() {
            let which = asked
                .map(|asked| format!(" for {asked}"))
                .unwrap_or_default();
            return refuse(format!(
                "No node has Python with mpi4py{which}. Ask the admin to install it: apt install python3-mpi4py"
            ));
        }
    }
    let by_module = signs
        .module
        .as_ref()
        .and_then(|module| module.nearest(fitting.iter().map(|mpi| mpi.name.as_str())));
    Ok(by_module.unwrap_or(&fitting[0].name).to_owned())
}

/// The MPIs of the nodes that the job is allowed on, the default first.
pub(crate) fn allowed(site: &ClusterView, needs: &NodeRequirements) -> Vec<Mpi> {
    let is_allowed = site.allowed_for(needs);
    let has_arch = |node: &Node| needs.arch.as_ref().is_none_or(|arch| *arch == node.arch);
    Mpi::among(
        site.nodes
            .iter()
            .filter(|node| is_allowed(node) && has_arch(node))
            .map(|node| &node.mpis[..]),
    )
}

/// Which of `mpis` comes nearest to the one that was planned.
pub fn nearest_mpi(spec: &JobSpec, needs: &NodeRequirements, mpis: &[Mpi]) -> Option<String> {
    let asked = spec.mpi.as_deref().and_then(MpiRequest::parse);
    let fits = |mpi: &&Mpi| {
        (mpi.mpi4py || !needs.mpi4py)
            && asked
                .as_ref()
                .is_none_or(|asked| asked.is_met_by(&mpi.name))
    };
    let mut names = mpis.iter().filter(fits).map(|mpi| mpi.name.as_str());
    match MpiRequest::parse(&needs.mpi) {
        Some(planned) => planned.nearest(names),
        None => names.next(),
    }
    .map(str::to_owned)
}

/// The MPI and the processor for a waiting job that was submitted before its nodes had joined, or whose
/// own MPI they have lost in an upgrade.
pub fn substitute_software(
    spec: &JobSpec,
    needs: &NodeRequirements,
    site: &ClusterView,
) -> Option<(String, Option<String>)> {
    let mut needs = needs.clone();
    if !site.nodes.iter().any(|node| node.has_software(&needs)) {
        needs.mpi = nearest_mpi(spec, &needs, &allowed(site, &needs))?;
    } else if needs.arch.is_some() {
        return None;
    }
    let arch = choose_arch(site, &needs)?;
    Some((needs.mpi, Some(arch)))
}

//! Chooses a job's MPI.

use skep_model::{JobSpec, Mpi, MpiWish, Plan};

use crate::binary::Linked;
use crate::{Cluster, Result, listed, refuse};

/// What the job's files say about the MPI that they need.
#[derive(Default)]
pub(crate) struct Needs {
    /// An uploaded program's name, and what it links.
    pub linked: Option<(String, Linked)>,
    /// From the script's first `module load` of an MPI.
    pub module: Option<MpiWish>,
    pub mpi4py: bool,
}

/// The MPI's full name, or the wish for one while no node is registered.
pub(crate) fn choose(asked: Option<&str>, needs: &Needs, cluster: &Cluster) -> Result<String> {
    let here = || listed(&cluster.mpis.iter().map(|mpi| &mpi.name).collect::<Vec<_>>());
    let wish = match asked.map(|text| (text, MpiWish::parse(text))) {
        Some((text, None)) => {
            return refuse(format!(
                "There is no MPI \"{text}\". Ask for openmpi or mpich, with a version if it matters: openmpi/5."
            ));
        }
        other => other.and_then(|(_, wish)| wish),
    };
    let linked = needs.linked.as_ref().and_then(|(name, linked)| Some((name, linked.family?, &linked.search_path)));
    if let Some(((name, family, _), wish)) =
        linked.zip(wish.as_ref()).filter(|((_, family, _), wish)| wish.family != *family)
    {
        return refuse(format!(
            "\"{name}\" is linked to {family}. Under {} it would run as separate programs of one rank each.",
            wish.family
        ));
    }
    if cluster.mpis.is_empty() {
        return Ok(asked.or(linked.map(|(_, family, _)| family)).unwrap_or_default().to_owned());
    }

    let mut fitting: Vec<&Mpi> =
        cluster.mpis.iter().filter(|mpi| wish.as_ref().is_none_or(|wish| wish.is_met_by(&mpi.name))).collect();
    if fitting.is_empty() {
        return refuse(format!("No node has the MPI \"{}\". They have {}.", asked.unwrap_or_default(), here()));
    }
    if let Some((name, family, search_path)) = linked {
        fitting.retain(|mpi| mpi.name.starts_with(family));
        fitting.sort_by_key(|mpi| {
            !mpi.prefix.as_ref().is_some_and(|prefix| search_path.contains(&format!("{prefix}/lib")))
        });
        if fitting.is_empty() {
            return refuse(format!(
                "\"{name}\" is linked to {family}, and the nodes have only {}. Upload its source instead.",
                here()
            ));
        }
    }
    if needs.mpi4py {
        fitting.retain(|mpi| mpi.mpi4py);
        if fitting.is_empty() {
            let which = asked.map(|asked| format!(" for {asked}")).unwrap_or_default();
            return refuse(format!(
                "No node has Python with mpi4py{which}. Ask the admin to install it: apt install python3-mpi4py"
            ));
        }
    }
    let by_module =
        needs.module.as_ref().and_then(|module| module.nearest(fitting.iter().map(|mpi| mpi.name.as_str())));
    Ok(by_module.unwrap_or(&fitting[0].name).to_owned())
}

/// The MPI for a waiting job whose own no node has: it was submitted before any had joined, or the
/// nodes have been upgraded since.
pub fn substitute_mpi<'a>(spec: &JobSpec, plan: &Plan, mpis: &'a [Mpi]) -> Option<&'a str> {
    let asked = spec.mpi.as_deref().and_then(MpiWish::parse);
    let fits = |mpi: &&Mpi| {
        (mpi.mpi4py || !plan.needs_mpi4py) && asked.as_ref().is_none_or(|asked| asked.is_met_by(&mpi.name))
    };
    let mut names = mpis.iter().filter(fits).map(|mpi| mpi.name.as_str());
    match MpiWish::parse(&plan.mpi) {
        Some(planned) => planned.nearest(names),
        None => names.next(),
    }
}

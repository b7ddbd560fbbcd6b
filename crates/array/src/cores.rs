//! How many cores are this process's to use.

/// How many ranks of the job run on this node, by Open MPI, MPICH and Intel MPI, MVAPICH, PALS and Cray's PMI.
const LOCAL_SIZES: [&str; 5] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
    "PMI_LOCAL_SIZE",
];

pub(crate) fn count(text: &str) -> Option<usize> {
    text.trim().parse().ok().filter(|&count| count > 0)
}

/// The entry for `node` in a list such as `2(x3),1`.
fn slurm_entry(list: &str, mut node: usize) -> Option<usize> {
    for entry in list.split(',') {
        let (tasks, nodes) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
        match node.checked_sub(count(nodes)?) {
            Some(rest) => node = rest,
            None => return count(tasks),
        }
    }
    None
}

/// The innermost launcher counts, since `mpirun` and Flux may themselves be started by Slurm.
fn local_ranks(variable: &dyn Fn(&str) -> Option<String>) -> Option<usize> {
    let number = |name: &str| count(&variable(name)?);
    let flux = || Some(number("FLUX_JOB_SIZE")?.div_ceil(number("FLUX_JOB_NNODES")?));
    // A batch script has the job's counts too, but is one process. Only `srun` sets the step's.
    let slurm = || {
        let node = variable("SLURM_NODEID").and_then(|node| node.parse().ok());
        slurm_entry(&variable("SLURM_STEP_TASKS_PER_NODE")?, node.unwrap_or(0))
    };
    LOCAL_SIZES.into_iter().find_map(number).or_else(flux).or_else(slurm)
}

/// What OpenMP's setting and a launcher leave of the `available` cores, if either has a say.
fn limit_by(
    variable: &dyn Fn(&str) -> Option<String>,
    available: usize,
    of_job: impl FnOnce(usize) -> usize,
) -> Option<usize> {
    let open_mp = variable("OMP_NUM_THREADS").and_then(|list| count(list.split(',').next()?));
    let share = local_ranks(variable).filter(|&ranks| ranks > 1).map(|ranks| {
        let granted = variable("SLURM_CPUS_ON_NODE").and_then(|text| count(&text));
        of_job(available).min(granted.unwrap_or(usize::MAX)) / ranks
    });
    open_mp.into_iter().chain(share).min().map(|limit| limit.clamp(1, available))
}

/// The cores that the process may run on, and the limit that its environment sets.
pub(crate) fn survey(of_job: fn(usize) -> usize) -> (usize, Option<usize>) {
    let available = std::thread::available_parallelism().map_or(1, usize::from);
    (available, limit_by(&|name| std::env::var(name).ok(), available, of_job))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_takes_its_share_of_a_node_of_64_cores() {
        for (variables, available, expected) in [
            ("", 64, None),
            ("OMP_NUM_THREADS=4,2", 64, Some(4)),
            ("OMP_NUM_THREADS=100", 64, Some(64)),
            ("OMP_NUM_THREADS=many", 64, None),
            ("OMPI_COMM_WORLD_LOCAL_SIZE=8", 64, Some(8)),
            ("OMPI_COMM_WORLD_LOCAL_SIZE=8", 32, Some(8)),
            ("OMPI_COMM_WORLD_LOCAL_SIZE=8", 8, Some(8)),
            ("OMPI_COMM_WORLD_LOCAL_SIZE=8", 2, Some(2)),
            ("MPI_LOCALNRANKS=8 OMP_NUM_THREADS=2", 64, Some(2)),
            ("MPI_LOCALNRANKS=4 SLURM_STEP_TASKS_PER_NODE=1 SLURM_CPUS_ON_NODE=16", 16, Some(4)),
            ("MV2_COMM_WORLD_LOCAL_SIZE=128", 64, Some(1)),
            ("PALS_LOCAL_SIZE=12", 64, Some(5)),
            ("FLUX_JOB_SIZE=7 FLUX_JOB_NNODES=2", 64, Some(16)),
            ("SLURM_STEP_TASKS_PER_NODE=4(x3),2 SLURM_NODEID=2", 64, Some(16)),
            ("SLURM_STEP_TASKS_PER_NODE=4(x3),2 SLURM_NODEID=3", 64, Some(32)),
            ("SLURM_TASKS_PER_NODE=64 SLURM_PROCID=0", 64, None),
        ] {
            let variable = |name: &str| {
                variables.split(' ').find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
            };
            assert_eq!(limit_by(&variable, available, |_| 64), expected, "{variables}");
        }
    }
}

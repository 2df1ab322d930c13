"""ssm-simulators' diffusion model, at its default time step of a millisecond."""

from ssms.basic_simulators.simulator import simulator

from benchmarks.peers import best_seconds


def ddm(parameters, trials):
    """Trials a second on one thread, for rows of drift, separation, relative start and delay."""
    # Its barriers are at plus and minus `a`.
    theta = parameters * [1, 0.5, 1, 1]

    def job():
        simulator(theta, "ddm", trials, n_threads=1)

    return {"rate": len(theta) * trials / best_seconds(job)}

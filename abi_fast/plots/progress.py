"""How a method went: training losses, SMC generations and MCMC chains."""

from typing import Any

import numpy as np

from abi_fast.abc.smc import SmcDraws
from abi_fast.plots import canvas
from abi_fast.plots.canvas import BLUE, INK, Figure, Names
from abi_fast.plots.draws import one_dataset

MOST_CHAINS = 8


def loss(trained: Any) -> Figure:
    """Each recipe's held-out loss and, dotted, its training loss, from ``trained.history``."""
    history = trained.history
    figure = canvas.new_figure(6.5, 4.2, layout="constrained")
    axes = canvas.tidied(figure.add_subplot())
    curves = zip(history.training_loss.T, history.validation_loss.T, history.shares, strict=True)
    for index, (training, held_out, share) in enumerate(curves):
        label = f"recipe {index}: share {share:.0%}"
        axes.plot(history.epochs, held_out, ".-", color=f"C{index}", ms=3, lw=1.2, label=label)
        axes.plot(history.epochs, training, ":", color=f"C{index}", lw=1)
    axes.axhline(history.loss, color=INK, lw=0.8, label="their mixture")
    # The first checks are so high that they would flatten the rest.
    late = history.validation_loss[np.isfinite(history.validation_loss)]
    bottom, top = axes.get_ylim()
    least = np.nanmin(history.training_loss, initial=history.loss)
    if (span := 2 * (np.quantile(late, 0.8) - least)) > 0:
        axes.set_ylim(max(bottom, least - 0.05 * span), min(top, least + span))
    axes.set(xlabel="epochs", ylabel="negative log-density")
    return canvas.finish(figure, "Loss: held-out (solid) and training (dotted)", 1, 1)


def generations(draws: SmcDraws) -> Figure:
    """The tolerance, acceptance and effective size of ``smc_abc``, as it spent its simulations."""
    if not isinstance(draws, SmcDraws):
        raise TypeError(f"only smc_abc's draws have generations, not {type(draws).__name__}")
    epsilons, simulations, acceptances, sizes = np.array(draws.generations, np.float64).T
    figure, stacks = canvas.grid(3)
    curves = {"tolerance": epsilons, "acceptance": acceptances, "effective size": sizes}
    for (name, values), (axes,) in zip(curves.items(), stacks, strict=True):
        axes.plot(simulations.cumsum(), values, "o-", color=BLUE, ms=3, lw=1.2)
        if values.min() > 0 and values.max() > 20 * values.min():
            axes.set_yscale("log")
        else:
            axes.set_ylim(0, 1.1 * values[np.isfinite(values)].max(initial=0) or 1)
        axes.set_xlabel("simulations")
        canvas.name_panel(axes, name)
    return canvas.finish(figure, f"SMC generations, stopped by the {draws.stopped}", 1, 1)


def traces(draws: Any, parameters: Names = None) -> Figure:
    """A few of ``mcmc``'s chains for each parameter, with R-hat and the effective size."""
    if not hasattr(draws, "trace"):
        raise TypeError(f"only mcmc's draws have chains, not {type(draws).__name__}")
    one_dataset(draws)
    columns = draws.prior.columns
    shown = canvas.chosen(columns, parameters, [columns[draws.r_hats.argmax()]])
    figure, stacks = canvas.grid(len(shown), width=3.4)
    for column, (axes,) in zip(shown, stacks, strict=True):
        axes.plot(draws.trace[:MOST_CHAINS, :, column].T, lw=0.7, alpha=0.8)
        axes.set(xlabel="step", xmargin=0, ymargin=0.15)
        canvas.name_panel(axes, columns[column])
        r_hat, size = draws.r_hats[column], draws.effective_sizes[column]
        canvas.note(axes, f"R-hat {r_hat:.3f}, effective size {size:,.0f}")
    chains = len(draws.trace)
    return canvas.finish(figure, "Chains", min(chains, MOST_CHAINS), chains)

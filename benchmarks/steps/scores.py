"""Sets predicted steps against the published ones."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import print_cells, print_titles

from .fitting import Sample, leave_models_out
from .table import Prediction

SOURCES = "neusight", "mpt", "megatron", "simumax", "vtrain_multi", "gptfast"


@dataclass(frozen=True)
class Score:
    row: Mapping[str, str]
    prediction: Prediction

    @property
    def real_ms(self) -> float:
        return float(self.row["step_ms"])

    @property
    def source(self) -> str:
        return self.row["source"] if self.row["source"] in SOURCES else "others"


def _format_error(ratios: Sequence[float]) -> str:
    return f"{statistics.mean(abs(each - 1) for each in ratios):.1%}" if ratios else ""


def print_errors(scores: Sequence[Score]) -> None:
    samples = [
        Sample(
            x.prediction.run, x.prediction.step_ms / x.real_ms, x.prediction.nudged_ms / x.real_ms
        )
        for x in scores
    ]
    fits, unseen = leave_models_out(samples)
    print_titles(
        "Rows",
        "Steps",
        "Error",
        "Model left out",
        "Bias",
        "In the range",
        "Memory",
        "Its own predictor",
    )
    for source in *SOURCES, "others", "all":
        chosen = [n for n, each in enumerate(scores) if source in (each.source, "all")]
        own, ratios = [scores[n] for n in chosen], [samples[n].predicted for n in chosen]
        if not own:
            continue
        held = (x.prediction.low_ms <= x.real_ms <= x.prediction.high_ms for x in own)
        peaks = [
            x.prediction.peak_gib / float(gib) for x in own if (gib := x.row["peak_allocated_gib"])
        ]
        peers = [float(ms) / x.real_ms for x in own if (ms := x.row["peer_ms"])]
        print_cells(
            source,
            len(own),
            _format_error(ratios),
            _format_error([unseen[n] for n in chosen]),
            f"{statistics.mean(ratios) - 1:+.1%}",
            f"{statistics.mean(held):.0%}",
            *(_format_error(each) if len(each) == len(own) else "" for each in (peaks, peers)),
        )
    print_titles("Device", "Constant", "Models", "Built in", "Fitted")
    for fit in fits:
        print_cells(fit.constant.device, fit.constant, fit.models, fit.constant.value, fit.value)


def print_choices(scores: Sequence[Score]) -> None:
    """Plans for one model, length and machine are compared by their time for an example."""
    rivals = defaultdict(list)
    for score in scores:
        run = score.prediction.run
        rivals[
            score.row["source"], run.gpu, run.gpus, run.layers, run.hidden, run.seq, run.mode
        ].append(score)
    losses = []
    for plans in (
        each for each in rivals.values() if len(each) > 1 and each[0].prediction.run.gpus > 1
    ):
        chosen = min(plans, key=lambda x: x.prediction.step_ms / x.prediction.run.global_batch)
        real = [x.real_ms / x.prediction.run.global_batch for x in (chosen, *plans)]
        losses.append(real[0] / min(real) - 1)
    if losses:
        print(
            f"\nIn {len(losses)} choices among plans, prof's is {statistics.mean(losses):.1%}"
            f" slower than the best on average, and {max(losses):.1%} at worst."
        )


def plot(scores: Sequence[Score], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure((6.5, 5.5), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    axes.set(xlabel="Published step, ms", ylabel="Predicted step, ms")
    axes.axline((1, 1), (10, 10), color="0.7", linewidth=1, zorder=0)
    for source in *SOURCES, "others":
        points = [(x.real_ms, x.prediction.step_ms) for x in scores if x.source == source]
        axes.scatter([x for x, _ in points], [y for _, y in points], s=14, alpha=0.7, label=source)
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "prof"}):
        figure.savefig(path, metadata={"Date": None})

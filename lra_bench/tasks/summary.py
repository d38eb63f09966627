"""What is in a prepared task: the figures and the picture behind `lra-bench data TASK --show`."""

import io
import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lra_bench.catalog import SPLITS
from lra_bench.files import write_atomically
from lra_bench.tasks.loading import TaskData

QUANTILES = {"min": 0.0, "5%": 0.05, "25%": 0.25, "50%": 0.5, "75%": 0.75, "95%": 0.95, "max": 1.0}
PICTURE_COLUMNS = 8


@dataclass(frozen=True)
class SplitSummary:
    label_shares: dict[str, float]
    length_quantiles: dict[str, int]
    """Of whole documents, before any cut."""
    padding_share: float
    truncated_share: float


def summarise(data: TaskData, split: str) -> SplitSummary:
    examples = data[split]
    whole_lengths = examples.whole_lengths
    shares = np.bincount(examples.labels, minlength=data.spec.classes) / len(examples)
    quantiles = np.quantile(whole_lengths, list(QUANTILES.values()), method="inverted_cdf")
    return SplitSummary(
        label_shares=dict(zip(data.label_names, shares.tolist(), strict=True)),
        length_quantiles=dict(zip(QUANTILES, quantiles.tolist(), strict=True)),
        padding_share=float(1 - examples.lengths.mean() / data.spec.length),
        truncated_share=float((whole_lengths > data.spec.length).any(axis=1).mean()),
    )


def overlaps(data: TaskData) -> dict[str, int]:
    """For each two splits, how many distinct inputs are in both. Equal documents have equal numbers in a store."""
    inputs = {split: set(map(tuple, data.store.rows[split][:, :-1].tolist())) for split in SPLITS}
    return {f"{one} and {other}": len(inputs[one] & inputs[other]) for one, other in itertools.combinations(SPLITS, 2)}


def draw_examples(data: TaskData) -> Path:
    """Save the first training images of each class, a class to a row, beside the store."""
    from matplotlib.figure import Figure

    side = data.spec.image_side or 0
    inches = 1.0 if data.spec.classes > 2 else 2.0
    figure = Figure(figsize=(inches * PICTURE_COLUMNS, inches * data.spec.classes + 0.4), layout="constrained")
    figure.suptitle(f"{data.spec.name}, {data.origin} data, {side} × {side} pixels")
    for label, row in enumerate(figure.subplots(data.spec.classes, PICTURE_COLUMNS)):
        images = data.train.take(np.flatnonzero(data.train.labels == label)[:PICTURE_COLUMNS]).tokens
        for axes, image in itertools.zip_longest(row, images):
            axes.set(xticks=[], yticks=[], frame_on=False)
            if image is not None:
                axes.imshow(image.reshape(side, side), cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        row[0].set_ylabel(data.label_names[label])
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=140)
    path = data.store.path.with_name(f"{data.fingerprint}.png")
    write_atomically(path, picture.getvalue())
    return path

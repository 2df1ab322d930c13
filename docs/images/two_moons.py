"""Draws the README's picture: `python docs/images/two_moons.py`."""

import io
from pathlib import Path

from PIL import Image

import abi_fast as abi

HEIGHT = 440


def rendered(figure):
    picture = io.BytesIO()
    figure.savefig(picture, dpi=HEIGHT / figure.get_figheight())
    return Image.open(picture).convert("RGB")


model = abi.models.two_moons()
posterior = abi.npe(model, simulations=10_000, seed=1)
left = rendered(posterior.sample([0, 0], draws=2_000, seed=1).plot(zoom=True))
right = rendered(abi.diagnose(posterior, model, seed=1).plot())
both = Image.new("RGB", (left.width + right.width, HEIGHT), "white")
both.paste(left)
both.paste(right, (left.width, 0))
both.quantize(256, Image.Quantize.MAXCOVERAGE).save(
    Path(__file__).with_suffix(".png"), optimize=True
)

"""Update the figures and tables of gallery.md from the output directory of `softcommittee reproduce`."""

import re
import sys
from pathlib import Path

from PIL import Image

import softcommittee as sc
from softcommittee.studies.reproduction.catalogue import FIGURES
from softcommittee.studies.reproduction.claims import format_markdown

GALLERY_PATH = Path(__file__).with_name("gallery.md")


def update_gallery(output_directory):
    """Copy each figure with a 64-colour palette, and replace the table that follows its link."""
    page = GALLERY_PATH.read_text("utf-8")
    for name, figure in FIGURES.items():
        image_path = f"figures/gallery-{name}.png"
        with Image.open(output_directory / f"{name}.png") as image:
            image.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(
                GALLERY_PATH.parent / image_path, optimize=True
            )
        before, after = re.split(rf"(?<=\({image_path}\)\n\n)(?:\|.*\n)*", page)
        page = (
            before + format_markdown(figure.evaluate_claims(sc.load(output_directory / f"{name}.nc"))) + after
        )
    GALLERY_PATH.write_text(page, "utf-8")


if __name__ == "__main__":
    update_gallery(Path(sys.argv[1]))

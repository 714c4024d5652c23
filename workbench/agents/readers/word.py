"""Word documents, by way of HTML."""

from pathlib import Path

import mammoth

from workbench.agents.readers.html import as_markdown
from workbench.common.size_limits import check_archive


def read(path: Path) -> str:
    without_pixels = mammoth.images.img_element(lambda image: {})
    with path.open("rb") as file:
        check_archive(file, path.stat().st_size)
        html = mammoth.convert_to_html(
            file, convert_image=without_pixels, style_map="p.Title => h1:fresh"
        )
    return as_markdown(html.value)

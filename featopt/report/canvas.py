"""What every chart is drawn on. It needs no pyplot, so no window opens and no setting changes."""

import io
import warnings

from matplotlib.figure import Figure

BLUE, GREY = "#2563a8", "#8a94a0"


class Plot(Figure):
    """A matplotlib figure that a notebook can show before pyplot is imported."""

    def _repr_png_(self) -> bytes:
        return self.png()

    def png(self) -> bytes:
        picture = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # a label in another script
            self.savefig(picture, format="png", dpi=150)
        return picture.getvalue()

"""A plot that can be drawn, and what a request may say about it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.errors import InvalidInput, quoted

if TYPE_CHECKING:
    from app.plots.chart import Chart


class PlotQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["svg", "png", "gif"] = Field("svg", description="`gif` animates `clusters`.")
    x: str | None = Field(None, description="What goes across, such as `area` or `X[0]`.")
    y: str | None = Field(None, description="What goes up.")
    color: str | None = Field(None, description="A column of classes to mark the points by.")
    column: str | None = Field(None, description="The one column of a `histogram`.")
    depth: int | None = Field(None, ge=1, le=6, description="Levels of a `tree`; by default 4.")


@dataclass(frozen=True)
class Plot:
    name: str
    description: str
    draw: Callable[..., "Chart"]  # takes the options that were given, by name
    options: tuple[str, ...] = ()
    frames: Callable[..., Iterable["Chart"]] | None = None

    def listing(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "title": "ROC" if self.name == "roc" else self.name.replace("_", " ").capitalize(),
            "description": self.description,
            "formats": ["svg", "png", "gif"] if self.frames else ["svg", "png"],
            "options": self.options,
        }

    def image(self, query: PlotQuery) -> bytes:
        from app.plots.chart import animate, render

        options = query.model_dump(exclude={"format"}, exclude_none=True)
        if spare := [name for name in options if name not in self.options]:
            remedy = f"It takes {quoted(self.options)}." if self.options else "Leave it out."
            raise InvalidInput(f'The plot "{self.name}" has no option {quoted(spare)}. {remedy}')
        if query.format != "gif":
            return render(lambda: self.draw(**options), query.format)
        if (frames := self.frames) is None:
            raise InvalidInput(f'The plot "{self.name}" does not move. Use format=svg or png.')
        return animate(lambda: frames(**options))

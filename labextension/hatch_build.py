"""Puts plotly.js beside the extension when the wheel is built, so that saved reports open offline."""

from importlib import resources
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PlotlyHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = resources.files("plotly") / "package_data" / "plotly.min.js"
        build_data["shared_data"][str(source)] = "share/jupyter/labextensions/gradwidget/plotly.min.js"

"""The application on which the commands are registered."""

from cyclopts import App, Parameter

app = App(
    name="distcachalot",
    help="Range, depth and azimuth of a sperm whale from the clicks on one hydrophone.",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)


def format_usage(arguments: str) -> str:
    return f"Usage: distcachalot {arguments} -o OUTPUT [OPTIONS]"

"""The options by which a kernel that exchanges files declares itself."""

from typing import Any

import click

from rnnverify.cli.options import together
from rnnverify.sweep.selection import listed

declaration_options = together(
    click.option(
        "--gate-order",
        metavar="ORDER",
        multiple=True,
        help="Of w and dw, such as ifgo or rzn.  [default: ifog, zrn]",
    ),
    click.option("--forward-only", is_flag=True, help="The kernel has no backward passes."),
    click.option(
        "--outputs", metavar="NAMES", multiple=True, help="The only outputs that it writes, such as y,hy."
    ),
    click.option(
        "--padding", metavar="VALUE", help="In the padding of its y and dx: a number, or any.  [default: 0]"
    ),
    click.option("--convention", metavar="NAME", help="standard, miopen, onnxruntime or migraphx."),
    click.option("--tf32", is_flag=True, help="Its float32 products may use TF32."),
    click.option("--half-weight-sums", is_flag=True, help="In the half types, it sums dw in that type."),
    click.option("--relu-passes-zero", is_flag=True, help="Its relu has slope 1 at exactly 0."),
)
storage_option = click.option(
    "--format",
    "storage",
    type=click.Choice(["raw", "npz"], case_sensitive=False),
    default="raw",
    show_default=True,
    help="Raw little-endian files, or NumPy archives.",
)


def declared(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `Declaration` that `declaration_options` were given."""
    names = ("forward_only", "convention", "tf32", "half_weight_sums", "relu_passes_zero")
    given = {name: options[name] for name in names if options[name]}
    given |= {name: listed(options[name]) for name in ("gate_order", "outputs") if options[name]}
    if (padding := options["padding"]) is not None:
        try:
            given["padding"] = None if padding.lower() == "any" else float(padding)
        except ValueError:
            raise ValueError(f"--padding must be a number, or any; got {padding!r}") from None
    return given

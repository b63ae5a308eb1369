"""The options by which a kernel declares itself on the command line."""

from dataclasses import fields
from typing import Any

import click

from rnnverify.arithmetic import Arithmetic
from rnnverify.cli.options import together
from rnnverify.sweep.selection import listed

arithmetic_options = together(
    click.option(
        "--products", metavar="TYPE", help="Operands of its products: float16, bfloat16, float8 or int8."
    ),
    click.option("--sums", metavar="TYPE", help="It accumulates products in this type."),
    click.option("--states", metavar="TYPE", help="It keeps, takes and returns states in this type."),
    click.option(
        "--activation-error", type=float, metavar="E", help="The largest error of its tanh and sigmoid."
    ),
    click.option("--flushes-subnormals", is_flag=True, help="It may take a subnormal number for 0."),
    click.option("--tf32", is_flag=True, help="Its float32 products may use TF32."),
    click.option("--half-weight-sums", is_flag=True, help="In the half types, it sums dw in that type."),
    click.option("--relu-passes-zero", is_flag=True, help="Its relu has slope 1 at exactly 0."),
)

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
    arithmetic_options,
)

storage_option = click.option(
    "--format",
    "storage",
    type=click.Choice(["raw", "npz"], case_sensitive=False),
    default="raw",
    show_default=True,
    help="Raw little-endian files, or NumPy archives.",
)


def declared_arithmetic(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `Declaration` that `arithmetic_options` were given."""
    given = {field.name: options.get(field.name) for field in fields(Arithmetic)}
    return {name: value for name, value in given.items() if value is not None and value is not False}


def declared(options: dict[str, Any]) -> dict[str, Any]:
    """Likewise for `declaration_options`."""
    given = declared_arithmetic(options)
    given |= {name: options[name] for name in ("forward_only", "convention") if options[name]}
    given |= {name: listed(options[name]) for name in ("gate_order", "outputs") if options[name]}
    if (padding := options["padding"]) is not None:
        try:
            given["padding"] = None if padding.lower() == "any" else float(padding)
        except ValueError:
            raise ValueError(f"--padding must be a number, or any; got {padding!r}") from None
    return given

"""A model as a C99 file that needs only `math.h`."""

import string

import numpy as np

from neuroevo_jax.core.precision import LARGE
from neuroevo_jax.models.blueprint import Blueprint
from neuroevo_jax.models.program import number, program

_SAFE = frozenset((string.ascii_letters + string.digits + " _-+=.,:;()[]<>%#&|!'").encode())
_FILE = """\
/* A network from neuroevo-jax. Link with -lm.
 *
 * network_step takes raw inputs, in the order of network_input_names. A category is one input for
 * each of its values, 1 or 0. The state must begin as zeros.
 * {meaning}
 */
#include <math.h>

#define NETWORK_NUM_INPUTS {num_inputs}
#define NETWORK_NUM_OUTPUTS {num_results}
#define NETWORK_STATE_SIZE {state_size}

{tables}

void network_step(float *state, const float *inputs, float *outputs);

#define choose(condition, yes, no) ((condition) ? (yes) : (no))
#define divide(a, b) ((a) / (b))
#define given(code) ((float)(code))
{helpers}
void network_step(float *state, const float *inputs, float *outputs) {{
  double {variables};
{statements}
}}

#undef choose
#undef divide
#undef given
"""
_HELPERS = {
    "higher": "static double higher(double a, double b) { return a > b || isnan(a) ? a : b; }\n",
    "lower": "static double lower(double a, double b) { return a < b || isnan(a) ? a : b; }\n",
}


def _texts(name: str, texts: tuple[object, ...]) -> str:
    """An array of strings, in which all that could end one or a comment is an octal escape."""

    def literal(text: object) -> str:
        codes = str(text).encode(errors="surrogatepass")
        return '"' + "".join(chr(c) if c in _SAFE else f"\\{c:03o}" for c in codes) + '"'

    lines = "".join(f"  {literal(text)},\n" for text in texts)
    return f"const char *const {name}[] = {{\n{lines}}};"


def _check_floats_will_do(model: Blueprint) -> None:
    sides = (model.scaling.inputs, model.input_names), (model.scaling.outputs, model.output_names)
    for affine, names in sides:
        if affine is not None and affine.exceeds(LARGE):
            name = names[np.argmax(np.abs(affine.offset) / affine.scale)]
            raise ValueError(
                f"C's float is too coarse for {name!r}, whose mean is over {LARGE:,.0f} times its "
                "spread; subtract an offset before training, or export to Python or ONNX"
            )


def c_source(model: Blueprint) -> str:
    """See `Model.to_c`."""
    _check_floats_will_do(model)
    found = program(model)
    tables, lines = [_texts("network_input_names", model.input_names)], list(found.statements)
    results = [f"outputs[{o}] = (float)results[{o}]" for o in range(found.num_results)]
    meaning = "The outputs are what the model's predict gives."
    if found.labels is not None:
        tables.append(_texts("network_labels", found.labels))
        meaning = "The output is a place in network_labels."
        if all(
            isinstance(each, int | float) and float(np.float32(each)) == each
            for each in found.labels
        ):
            meaning = "The output is the label or action."
            values = ", ".join(map(number, found.labels))
            tables.append(f"static const float network_values[] = {{{values}}};")
            results = ["outputs[0] = network_values[(int)results[0]]"]
    variables = ["t", f"v[{found.num_values}]", f"results[{found.num_results}]"]
    variables += [f"w[{found.num_steps}]"] * (found.num_steps > 0)
    unused = ["(void)state"] * (not found.state_size)
    statements = "\n".join(f"  {line};" for line in (*unused, *lines, *results))
    return _FILE.format(
        meaning=meaning,
        num_inputs=model.arity[0],
        num_results=found.num_results,
        state_size=max(1, found.state_size),
        tables="\n".join(tables),
        helpers="".join(text for name, text in _HELPERS.items() if f"{name}(" in statements),
        variables=", ".join(variables),
        statements=statements,
    )

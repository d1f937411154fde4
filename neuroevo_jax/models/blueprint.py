"""A model as the exporters read it."""

from typing import NamedTuple

from neuroevo_jax.genomes.network import Wiring
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema


class Blueprint(NamedTuple):
    """One network with all that surrounds it."""

    wiring: Wiring
    scaling: Scaling
    schema: Schema
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    recurrent: bool

    @property
    def arity(self) -> tuple[int, int]:
        """The numbers of inputs and outputs."""
        return len(self.input_names), len(self.output_names)

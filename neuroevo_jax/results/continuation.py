"""What a checkpoint holds beyond the result so far."""

from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.results.front import Front
from neuroevo_jax.storage.leaves import Leaves


class CodeDigests(Pytree, tag="code-digests"):
    """What the user's code computed, by the argument that holds it.

    Attributes:
        environment: The versions under which they were made. Under others, traces differ.
        digests: A hash of each one's trace.
        sources: A hash of each one's code and of the values that it reads.
        python: The version whose bytecode those hashes are of.
    """

    environment: str
    digests: dict[str, str]
    sources: dict[str, str] | None = None
    python: str | None = None


class Continuation(Pytree, tag="continuation"):
    """The call that made the checkpoint, and the states from which its run goes on."""

    settings: dict[str, str]
    algorithm_state: Leaves
    problem_state: Leaves
    front: Front  # as the run has it, before any finalist is scored again
    clock: float  # the seconds that count towards `max_seconds`
    test_state: Leaves | None = None
    code: CodeDigests | None = None
    shortlist: Leaves = ()
    # Where several processes saved their own islands: the numbers of those in each file.
    parts: dict[str, tuple[int, ...]] | None = None

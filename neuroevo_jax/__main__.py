"""`python -m neuroevo_jax` is the `neuroevo-jax` command."""

from neuroevo_jax.cli import main

main()

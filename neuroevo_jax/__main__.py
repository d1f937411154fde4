"""`python -m neuroevo_jax` is the `neuroevo-jax` command."""

from neuroevo_jax.cli import main

if __name__ == "__main__":
    main()

"""Building blocks that know no genome: pytrees, settings, compiling, selection and tiling."""

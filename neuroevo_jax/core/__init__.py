"""Building blocks that know no genome: pytrees, settings, tracing, selection and tiling."""

"""Building blocks that know no genome: pytrees, settings, selection, tiling and files."""

"""A genome put to use: its scaling, the names of its inputs and outputs, and its exports."""

"""The kernels on a card, for which NVRTC compiles those in device/."""

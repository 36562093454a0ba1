"""A seeded simulator of droplet counts with planted cell types, markers, programs and donors."""

from glp_gpu.simulation.outputs import simulate, write_simulation
from glp_gpu.simulation.simulator import Simulator

__all__ = ["Simulator", "simulate", "write_simulation"]

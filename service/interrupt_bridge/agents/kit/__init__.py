"""The parts from which an agent's runtime is built."""

"""Seeded generators for ListOps, Pathfinder and document matching. None imports JAX."""

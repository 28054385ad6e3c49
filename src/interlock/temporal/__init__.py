"""Temporal as a provider. It distributes attempts and wakes them, and is told nothing but executions' ids."""

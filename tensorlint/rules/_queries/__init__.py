"""What rules ask of lineage, conditions and training state."""

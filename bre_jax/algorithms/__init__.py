"""The protocol that algorithms follow, the parts that they share, and the named presets."""
